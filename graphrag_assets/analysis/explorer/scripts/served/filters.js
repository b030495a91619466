// Filters on a collection's own fields, for a question or for the table of documents.
//
// A condition is [field, operator, value]. A list of them becomes the `where` of a request.

const OPERATORS = { is: "is", not: "is not", from: "at least", to: "at most", none: "has no value", any: "has a value" };
const OF_DATES = { ...OPERATORS, is: "in", not: "not in", from: "from", to: "up to" };
const FOLDER = { name: "path", origin: "built-in", type: "text" };
/** The source's `fields` and `folders`. */
let catalog;

const fieldNamed = (name) => catalog.fields.find((field) => field.name === name);
const labelOf = (name) => (name === FOLDER.name && !fieldNamed(name) ? "folder" : name);
const wordsOf = (name) => (fieldNamed(name)?.type === "date" ? OF_DATES : OPERATORS);

/** A value of a field as text, however it is nested. */
function valueText(value) {
  if (Array.isArray(value)) return value.map(valueText).join("; ");
  return value !== null && typeof value === "object" ? JSON.stringify(value) : String(value ?? "");
}

function conditionText([name, operator, value]) {
  return `${labelOf(name)} ${wordsOf(name)[operator]} ${valueText(value)}`.trim();
}

/** Several values that one field may be are alternatives. All else must hold together. */
function whereOf(conditions) {
  const where = Object.create(null);
  for (const [name, operator, value] of conditions) {
    const own = where[name] ??= {};
    if (operator === "from" || operator === "to") own[operator === "from" ? "$gte" : "$lte"] = value;
    else (own[operator === "is" || operator === "none" ? "$in" : "$nin"] ??= []).push(value);
  }
  return conditions.length ? where : undefined;
}

/** A new bound replaces the old one. */
function withCondition(conditions, added) {
  const compared = added[1] === "from" || added[1] === "to" ? 2 : 3;
  return [...conditions.filter((own) => JSON.stringify(own.slice(0, compared)) !== JSON.stringify(added.slice(0, compared))), added];
}

function conditionsIn({ options }) {
  try {
    return JSON.parse(options.get("where") ?? "[]").map(([name, operator, value = null]) => {
      if (!Object.hasOwn(OPERATORS, operator)) throw new RangeError(operator);
      return [String(name), operator, value];
    });
  } catch {
    throw new Error("The filters in this link cannot be read. It may have been cut short.");
  }
}

const conditionsOption = (conditions) => (conditions.length ? JSON.stringify(conditions) : undefined);

/** With `onChange`, each can be removed. */
function filterChips(conditions, onChange) {
  return conditions.map((condition) => el("span", { className: "chip" }, named(conditionText(condition)),
    onChange && Object.assign(button("×", () => onChange(conditions.filter((own) => own !== condition))),
      { ariaLabel: `Remove the filter ${conditionText(condition)}` })));
}

/** The values that documents have, the commonest first, each with a note. `isAll` if there are no others. */
async function choicesOf(field) {
  if (field === FOLDER) return { choices: catalog.folders.map((folder) => [`${folder}/*`]), isAll: true };
  const { groups, group_count } = await source.documents({ group_by: field.name, limit: 0 });
  const choices = groups.filter(([value]) => typeof value !== "object").map(([value, count]) => [String(value), number(count)]);
  return { choices, isAll: groups.length === group_count };
}

function filterDialog(conditions, onChange) {
  const fields = [...catalog.fields];
  if (catalog.folders.length && !fieldNamed(FOLDER.name)) fields.splice(fields.filter((own) => own.origin === "built-in").length, 0, FOLDER);
  const picker = el("select", { ariaLabel: "Field" }, fields.map((field) => el("option", {}, labelOf(field.name))));
  const operator = el("select", { ariaLabel: "Condition" });
  const [about, slot, problem, newChoices] = [faint(), el("div"), el("div"), latestOnly()];
  const takesValue = () => operator.value !== "none" && operator.value !== "any";

  const showValue = async () => {
    const [field, isCurrent] = [fields[picker.selectedIndex], newChoices()];
    const input = el("input", { ariaLabel: "Value", required: true, dir: "auto", autocomplete: "off",
                                placeholder: field.type === "date" ? "2024, 2024-03 or 2024-03-31" : "" });
    fill(problem);
    fill(slot, takesValue() && input);
    if (!takesValue()) return;
    const { choices, isAll } = await choicesOf(field).catch(() => ({ choices: [] }));
    if (!isCurrent()) return;
    const options = choices.map(([value, count]) => el("option", { value }, count ? `${value} (${count})` : value));
    // A date, a number or a bound need not be one that a document has.
    const isClosed = isAll && choices.length > 0 && (field.type === "text" || field.type === "boolean");
    if (isClosed && document.activeElement !== input) return fill(slot, el("select", { ariaLabel: "Value" }, options));
    input.setAttribute("list", "choices");
    slot.append(el("datalist", { id: "choices" }, options));
  };
  const showField = () => {
    const field = fields[picker.selectedIndex];
    const isOrdered = field.type !== "text" && field.type !== "boolean";
    const unsuited = field === FOLDER ? ["from", "to", "none", "any"] : isOrdered ? [] : ["from", "to"];
    fill(about, field.description);
    fill(operator, Object.entries(wordsOf(field.name)).filter(([key]) => !unsuited.includes(key))
      .map(([value, words]) => el("option", { value }, words)));
    showValue();
  };
  const form = el("form", {}, el("h2", {}, "Add a filter"),
    fields.length ? [picker, about, operator, slot] : el("p", {}, "These documents have no dates, speakers, folders or metadata."),
    problem, el("div", { className: "controls" }, button("Cancel", () => dialog.close()),
      fields.length > 0 && el("button", { className: "primary" }, "Add")));
  const dialog = el("dialog", { ariaLabel: "Add a filter", onclose: () => dialog.remove() }, form);
  [picker.onchange, operator.onchange] = [showField, showValue];
  form.onsubmit = async (event) => {
    event.preventDefault();
    const value = takesValue() ? slot.firstChild.value.trim() : null;
    const changed = withCondition(conditions, [fields[picker.selectedIndex].name, operator.value, value]);
    try {
      // The server says here if the value does not suit the field, and not when a question is under way.
      await source.documents({ where: whereOf(changed), limit: 0 });
      if (!dialog.open) return;
      dialog.close();
      onChange(changed);
    } catch (error) {
      fill(problem, failure(error));
    }
  };
  if (fields.length) showField();
  document.body.append(dialog);
  dialog.showModal();
}
