// The reader's place in the details: how far they scrolled and what they opened. Each step of the history has its own.

const place = {
  values: {},
  timer: undefined,

  /** For when the address has changed. What was not yet saved belongs to the step before. */
  load() {
    clearTimeout(place.timer);
    place.timer = undefined;
    place.values = { ...history.state };
  },

  set(key, value) {
    place.values[key] = value;
    // Browsers limit how often the history may be written.
    place.timer ??= setTimeout(place.save, 200);
  },

  save() {
    if (place.timer === undefined) return;
    clearTimeout(place.timer);
    place.timer = undefined;
    history.replaceState(place.values, "");
  },
};
// This comes as the history moves. `hashchange` comes a moment later, when a save could reach the wrong step.
addEventListener("popstate", place.load);
addEventListener("click", place.save, true);
addEventListener("beforeunload", place.save);

function go(address) {
  place.save();
  location.hash = address;
}
