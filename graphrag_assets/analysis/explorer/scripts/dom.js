// Building elements. Users' and models' text reaches the page only through `el`.

const byId = (id) => document.getElementById(id);

/** An element. Strings among the children become text, never markup. */
function el(tag, properties, ...children) {
  return fill(Object.assign(document.createElement(tag), properties), children);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

/** Text from the index, which may run from right to left. */
function written(tag, ...children) {
  return el(tag, { dir: "auto" }, children);
}

/** A name within our own words, whose direction must not spread to them. */
function named(text) {
  return el("bdi", {}, text);
}

function faint(...parts) {
  return el("p", { className: "faint" }, parts.filter(Boolean).map((part, place) => [place > 0 && " · ", part]));
}

function button(label, onclick, className = "") {
  return el("button", { type: "button", className, onclick }, label);
}

function number(value) {
  return value.toLocaleString("en");
}

function counted(count, noun) {
  return `${number(count)} ${count === 1 ? noun : noun.replace(/y$/, "ie") + "s"}`;
}

/** The key belongs to an input method. Safari says so only by the code. */
function isComposing(event) {
  return event.isComposing || event.keyCode === 229;
}

/** The source has nothing of that id. */
class NotFound extends Error {}

function failure(error, retry) {
  return el("div", { className: "note error", role: "alert" }, error.message, retry && button("Try again", retry));
}

/** For work that newer work replaces. Each call gives a test of whether it is still the latest. */
function latestOnly() {
  let turn = 0;
  return () => {
    const own = ++turn;
    return () => own === turn;
  };
}
