// The Documents view: a table that the server filters, sorts and counts, with a document beside it.
//
//   #documents?where=…&contains=…&sort=-date&page=2      a list
//   #documents?group=year&sum=cap                        groups, with the figures of a field
//   #documents/ID?…&field=cap                            the same, and a document open at a value's evidence

const ROWS_IN_A_PAGE = 50;
/** The most that the server gives at once. */
const ROWS_IN_A_REQUEST = 1000;
/** More columns of metadata than this push the table far off the screen, so they are hidden at first. */
const USUAL_COLUMNS = 6;
const LIST_OPTIONS = ["where", "contains", "sort", "group", "sum", "page"];
const FIGURES = ["sum", "mean", "min", "max"];
/** Names the list that is shown, which stays as it is while documents open beside it. */
let listShown;

const listOptions = () => Object.fromEntries([...readAddress().options].filter(([name]) => LIST_OPTIONS.includes(name)));
const listLink = (changes) => addressOf(["documents"], { ...listOptions(), page: undefined, ...changes });
const openLink = (id, options) => addressOf(["documents", id], { ...listOptions(), ...options });

function selectionOf(address) {
  const { contains, sort, group, sum } = Object.fromEntries(address.options);
  return { where: whereOf(conditionsIn(address)), contains, order_by: group ? undefined : sort, group_by: group, aggregate: sum };
}

/** A missing value is a link too, since the document says why it is missing. */
function valueLinks(row, { name: field, type }) {
  const values = [row.fields[field]].flat();
  return values.map((value, item) => [item > 0 && "; ", el("a",
    { href: openLink(row.id, { field, item: item || undefined }), className: value === null ? "missing" : "",
      title: value === null ? "No value" : valueText(value) },
    named(value === null ? "—" : type === "number" ? figure(value) : valueText(value)))]);
}

/** A year has no comma. Only a mean is rounded. */
function figure(value, name) {
  const digits = name === "mean" ? { maximumSignificantDigits: 3, maximumFractionDigits: 2, roundingPriority: "morePrecision" }
    : { maximumSignificantDigits: 15 };
  return value?.toLocaleString("en", { ...digits, useGrouping: "min2" }) ?? "";
}

/** A column's id is the field that sorts it. `render` gives the cell of a row. */
function documentColumns(hasPhrase) {
  const column = (id, render, more) => ({ id, header: id, accessorFn: (row) => row, render, sortDescFirst: false, ...more });
  const clipped = (text) => el("span", { title: text }, named(text));
  const ofField = (field) => column(field.name, {
    declared: (row) => valueLinks(row, field),
    metadata: (row) => clipped(valueText(Object.hasOwn(row.metadata, field.name) ? row.metadata[field.name] : null)),
    "built-in": (row) => row.date,
  }[field.origin], { hint: field.description, kind: field.type });
  const excerpt = ({ context, quote }) => {
    const span = findQuote(context, quote) ?? [0, 0];
    return marked(context, [widened(context, ...span, 80)[0], context.length], [], span);
  };
  const match = ({ id, matches: [first], match_count }) => el("a",
    { className: "match", href: openLink(id, { from: first.start_char, to: first.end_char }), title: first.context },
    match_count > 1 && el("b", {}, `${number(match_count)}× `), "…", el("bdi", {}, excerpt(first)));
  const name = (row) => [el("a", { href: openLink(row.id) }, named(row.title || row.id)),
    faint(row.later_version_id && el("b", {}, "earlier version"), row.title && named(row.id))];
  return [
    column(fieldNamed("title") ? "id" : "title", name, { header: "Document", enableHiding: false, kind: "name" }),
    hasPhrase && column(" matches", match, { header: "Matches", enableSorting: false, enableHiding: false }),
    ...catalog.fields.filter(({ name, origin }) => origin !== "built-in" || name === "date").map(ofField),
  ].filter(Boolean).filter((own, at, all) => all.findIndex(({ id }) => id === own.id) === at);
}

/** A group leads to its documents. */
function groupColumns({ group_by, aggregate }, conditions, total) {
  const field = fieldNamed(group_by) ? group_by : "date";
  const others = conditions.filter(([name, operator]) => name !== field || (operator !== "is" && operator !== "none"));
  const members = (value) => listLink(
    { group: undefined, sort: undefined, where: conditionsOption([...others, [field, value === null ? "none" : "is", value]]) });
  const label = ({ value }) => (value !== null && typeof value === "object" ? valueText(value)
    : el("a", { href: members(value) }, value === null ? el("i", {}, "no value") : named(valueText(value))));
  const column = (id, header, render, kind = "number") => ({ id, header, render, kind, enableHiding: false,
    accessorFn: (row) => row[id] ?? undefined, sortUndefined: "last", sortingFn: (a, b) => compared(a.original[id], b.original[id]) });
  return [
    column("value", group_by, label, "name"),
    column("documents", "Documents", (row) => [number(row.documents), el("progress", { max: total, value: row.documents, ariaHidden: true })]),
    ...(aggregate ? FIGURES : []).map((id) => column(id, `${id} of ${aggregate}`, (row) => figure(row[id], id))),
  ];
}

/** A CSV file's numbers come as text. */
function compared(a, b) {
  return a - b || valueText(a).localeCompare(valueText(b), "en", { numeric: true });
}

function groupRows({ groups, group_aggregates }) {
  return groups.map(([value, documents], at) => ({ value, documents, ...group_aggregates[at] }));
}

/** The address holds the table's state. With a `rowCount`, `data` is one page that the server has sorted. */
function tableOf(columns, data, { sort, page, rowCount }) {
  const key = `columns ${source.collection}`;
  const metadata = catalog.fields.filter((field) => field.origin === "metadata");
  const usual = metadata.filter((field) => field.is_usual).slice(0, USUAL_COLUMNS);
  const visible = Object.fromEntries(metadata.map((field) => [field.name, usual.includes(field)]));
  const fixed = Object.fromEntries(columns.filter((own) => own.enableHiding === false).map(({ id }) => [id, true]));
  const table = TableCore.createTable({
    columns, data, rowCount, getCoreRowModel: TableCore.getCoreRowModel(), autoResetPageIndex: false,
    ...rowCount === undefined
      ? { getSortedRowModel: TableCore.getSortedRowModel(), getPaginationRowModel: TableCore.getPaginationRowModel() }
      : { manualSorting: true, manualPagination: true },
    onSortingChange(update) {
      const [order] = TableCore.functionalUpdate(update, state.sorting);
      go(listLink({ sort: order && (order.desc ? "-" : "") + order.id }));
    },
    onPaginationChange: (update) => go(listLink({ page: TableCore.functionalUpdate(update, state.pagination).pageIndex + 1 })),
    onColumnVisibilityChange(update) {
      tabStorage.write(key, state.columnVisibility = TableCore.functionalUpdate(update, state.columnVisibility));
      fill(byId("rows"), tableView(table));
    },
  });
  const state = {
    ...table.initialState, columnVisibility: { ...visible, ...tabStorage.read(key), ...fixed },
    sorting: sort ? [{ id: sort.replace(/^-/, ""), desc: sort.startsWith("-") }] : [],
    pagination: { pageIndex: page, pageSize: ROWS_IN_A_PAGE },
  };
  table.setOptions((options) => ({ ...options, state }));
  return table;
}

function tableView(table) {
  const columns = table.getVisibleLeafColumns();
  const head = (column) => {
    const { header, hint = "", kind } = column.columnDef;
    const sorter = () => Object.assign(button(named(header), () => column.toggleSorting()), { id: `sort ${column.id}` });
    return el("th", { scope: "col", title: hint, className: kind ?? "", ariaSort: { asc: "ascending", desc: "descending" }[column.getIsSorted()] },
      column.getCanSort() ? sorter() : named(header));
  };
  const line = ({ original }) => el("tr", { documentId: original.id }, columns.map(({ columnDef: { render, kind } }) =>
    el("td", { className: kind ?? "" }, el("div", {}, render(original)))));
  return el("table", {}, el("thead", {}, el("tr", {}, columns.map(head))), el("tbody", {}, table.getRowModel().rows.map(line)));
}

function listControls(address, table) {
  const [conditions, { contains = "", group, sum }] = [conditionsIn(address), listOptions()];
  const filter = (changed) => go(listLink({ where: conditionsOption(changed) }));
  const phrase = el("input", { id: "contains", type: "search", dir: "auto", value: contains, placeholder: "Find a phrase", ariaLabel: "Phrase" });
  const find = () => go(listLink({ contains: phrase.value.trim() || undefined }));
  phrase.oninput = () => !phrase.value && find();
  const chooser = (option, label, chosen, names) => names.length > 0 && el("select",
    { id: option, ariaLabel: label, onchange: ({ target }) => go(listLink({ [option]: target.value || undefined, ...option === "group" && { sort: undefined } })) },
    el("option", { value: "" }, `${label}…`), names.map((name) => el("option", { value: name, selected: name === chosen }, `${label} ${name}`)));
  const namesOf = (test) => catalog.fields.filter(test).map((field) => field.name);
  const periods = fieldNamed("date") ? ["year", "month"].filter((name) => !fieldNamed(name)) : [];
  const hideable = table?.getAllLeafColumns().filter((column) => column.getCanHide()) ?? [];
  const toggle = (column) => el("label", {},
    el("input", { type: "checkbox", checked: column.getIsVisible(), onchange: () => column.toggleVisibility() }), named(column.id));
  const menu = el("div", { className: "menu", popover: "auto" }, el("h2", {}, "Columns"), hideable.map(toggle));
  return [
    el("div", { className: "controls" },
      el("form", { role: "search", onsubmit: (event) => (event.preventDefault(), find()) }, phrase),
      Object.assign(button("Add filter", () => filterDialog(conditions, filter)), { id: "add-filter" }),
      chooser("group", "Group by", group, [...periods, ...namesOf(() => true)]),
      chooser("sum", "Add up", sum, namesOf((field) => field.has_numbers)),
      hideable.length > 0 && [Object.assign(button("Columns"), { popoverTargetElement: menu }), menu],
      table && button("Download CSV", ({ target }) => download(selectionOf(address), target))),
    conditions.length > 0 && el("div", { className: "filters" }, filterChips(conditions, filter),
      !contains && el("a", { href: addressOf(["ask"], { where: conditionsOption(conditions) }) }, "Ask about these")),
  ];
}

function listSummary({ total, groups, group_count, aggregate, warnings }, asked, table) {
  const all = overview.totals.documents;
  const figures = aggregate?.count && FIGURES.map((name) => `${name} ${figure(aggregate[name], name)}`).join(", ");
  const pager = (label, turn, can) => Object.assign(button(label, turn), { id: label, disabled: !can });
  return [
    el("div", { className: "controls" },
      el("p", { id: "count", role: "status" },
        el("b", {}, total < all && `${number(total)} of `, counted(all, "document")),
        asked.group_by && `, in ${counted(group_count, "group")}`,
        aggregate && [" · ", named(asked.aggregate), `: ${figures || "no numbers"}`, aggregate.missing > 0 && `; ${number(aggregate.missing)} without a number`]),
      table.getPageCount() > 1 && el("nav", { className: "controls", ariaLabel: "Pages" },
        pager("Previous", table.previousPage, table.getCanPreviousPage()),
        faint(`Page ${number(table.getState().pagination.pageIndex + 1)} of ${number(table.getPageCount())}`),
        pager("Next", table.nextPage, table.getCanNextPage()))),
    warnings.length > 0 && el("p", { className: "note" }, warnings.join(" ")),
    group_count > groups.length && el("p", { className: "note" }, `The table has the ${number(groups.length)} largest groups. The CSV file has all.`),
  ];
}

async function showList(address, isCurrent) {
  const [asked, page] = [selectionOf(address), Math.max(offsetOf(address.options.get("page")) - 1, 0)];
  const [sort, key] = [address.options.get("sort"), JSON.stringify([listOptions(), source.snapshot])];
  if (key === listShown) return;
  listShown = undefined;
  byId("rows").ariaBusy = true;
  let table, content;
  try {
    const found = await source.documents({ ...asked, limit: asked.group_by ? 0 : ROWS_IN_A_PAGE, offset: page * ROWS_IN_A_PAGE });
    table = asked.group_by
      ? tableOf(groupColumns(asked, conditionsIn(address), found.total), groupRows(found), { sort, page })
      : tableOf(documentColumns(Boolean(asked.contains)), found.rows, { sort, page, rowCount: found.total });
    content = listSummary(found, asked, table);
  } catch (error) {
    content = failure(error, route);
  }
  if (!isCurrent()) return;
  const focused = document.activeElement.id;
  fill(byId("list-head"), listControls(address, table), content);
  fill(byId("rows"), table && (table.getRowCount() ? tableView(table) : el("p", {}, "No document matches."))).ariaBusy = false;
  byId("rows").scrollTop = 0;
  if (focused) byId(focused)?.focus();
  listShown = table && key;
}

async function showDocuments(address, isCurrent) {
  const opener = byId("rows").querySelector('[aria-current="true"] a');
  const [title] = await Promise.all([
    showBeside(byId("document"), address, isCurrent, listLink(listOptions())), showList(address, isCurrent)]);
  if (!isCurrent()) return;
  byId("documents-tab").href = location.hash;
  for (const line of byId("rows").querySelectorAll("tbody tr")) line.ariaCurrent = address.ids.length > 0 && line.documentId === address.ids[0];
  if (!address.ids.length && document.activeElement.closest("#document, body:not(:focus-within)")) opener?.focus({ preventScroll: true });
  return title ?? "Documents";
}

function documentsView() {
  return el("main", { id: "documents", className: "split", hidden: true },
    el("section", { ariaLabel: "Documents" }, el("div", { id: "list-head" }), el("div", { id: "rows", tabIndex: 0 })),
    el("aside", { id: "document", className: "panel", ariaLabel: "Document", hidden: true }));
}

// The list as a CSV file: all of its pages, and all of its columns.

async function download(asked, trigger) {
  trigger.disabled = true;
  try {
    const rows = await everyRow(asked);
    const lines = asked.group_by ? groupLines(rows, asked) : documentLines(rows, asked);
    // Excel reads a file as UTF-8 only if it begins with this mark.
    const file = new Blob(["\ufeff", ...lines.map((line) => `${line.map(csvCell).join(",")}\r\n`)], { type: "text/csv" });
    const link = el("a", { href: URL.createObjectURL(file), download: `${source.collection}-${asked.group_by ? "groups" : "documents"}.csv` });
    link.click();
    URL.revokeObjectURL(link.href);
  } catch (error) {
    showBanner(failure(error));
  }
  trigger.disabled = false;
}

async function everyRow(asked) {
  const rows = [];
  for (let snapshot; ;) {
    const found = await source.documents({ ...asked,
      ...asked.group_by ? { limit: 0, group_offset: rows.length } : { limit: ROWS_IN_A_REQUEST, offset: rows.length } });
    if ((snapshot ??= found.snapshot) !== found.snapshot) throw new Error("The index changed during the download. Download it again.");
    rows.push(...asked.group_by ? groupRows(found) : found.rows);
    if (rows.length >= (asked.group_by ? found.group_count : found.total)) return rows;
  }
}

function groupLines(rows, { group_by, aggregate }) {
  const figures = aggregate ? [...FIGURES, "missing"] : [];
  return [[group_by, "documents", ...figures.map((name) => `${aggregate} ${name}`)],
    ...rows.map((row) => [row.value, row.documents, ...figures.map((name) => row[name])])];
}

function documentLines(rows, { contains }) {
  const columns = new Map(["id", "title", "date", "later_version_id", ...contains ? ["match_count"] : []].map((name) => [name, (row) => row[name]]));
  for (const part of ["fields", "metadata"]) {
    for (const name of new Set(rows.flatMap((row) => Object.keys(row[part])))) {
      columns.set(columns.has(name) ? `${part}.${name}` : name, (row) => (Object.hasOwn(row[part], name) ? row[part][name] : null));
    }
  }
  return [[...columns.keys()], ...rows.map((row) => [...columns.values()].map((read) => read(row)))];
}

/** As `sql --csv` writes it: text is always quoted, and `'` goes before any that a spreadsheet would run. */
function csvCell(value) {
  if (value === null || typeof value === "number" || typeof value === "boolean") return String(value ?? "");
  const text = valueText(value);
  return `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}
