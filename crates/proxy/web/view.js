// What the reader chose to look at. It lives in the address, so that a view can be linked and Back works.

/** @typedef {typeof DEFAULTS} View */

/** The part of a view that has no statement open. */
export const CLOSED = { upstream: "", database: "", user: "", fingerprint: "" };

const DEFAULTS = { tab: "statements", search: "", sort: "total_ms", order: "desc", since: "", ...CLOSED };

/** @returns {View} */
export function currentView() {
  const given = new URLSearchParams(location.hash.slice(1));
  const view = { ...DEFAULTS };
  for (const name of names()) view[name] = given.get(name) ?? DEFAULTS[name];
  if (view.tab !== "connections") view.tab = DEFAULTS.tab;
  return view;
}

/**
 * The address of the current view with some changes.
 * @param {Partial<View>} changes
 */
export function link(changes) {
  const view = { ...currentView(), ...changes };
  // The tab is always there, since a bare "#" scrolls to the top.
  const kept = names().filter((name) => name === "tab" || view[name] !== DEFAULTS[name]);
  return `#${new URLSearchParams(kept.map((name) => [name, view[name]]))}`;
}

function names() {
  return /** @type {(keyof View)[]} */ (Object.keys(DEFAULTS));
}
