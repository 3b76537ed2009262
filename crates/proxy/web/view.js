// What the reader chose to look at. It lives in the address, so that a view can be linked and Back works.

/** The part of a view that has no panel open. */
export const CLOSED = { upstream: "", database: "", user: "", fingerprint: "", connection: "", incident: "", transaction: "" };
/** The part that has no span selected. */
export const UNSELECTED = { from: "", to: "", zoom: "" };

export const DEFAULTS = {
  tab: "statements",
  search: "",
  sort: "",
  order: "desc",
  since: "",
  ...UNSELECTED,
  /** What the load is stacked by. */
  by: "statement",
  /** What names a row of Routes. */
  group: "",
  /** The baseline of Compare: how much earlier it is, or FROM..TO. */
  before: "",
  tag: "",
  application: "",
  ...CLOSED,
};

const LENGTH = /^[1-9]\d{0,3}[smhd]$/;

/** What a part of the address must be, since people cut and edit addresses. @type {Record<string, (value: string) => boolean>} */
const RULES = {
  tab: (value) => ["statements", "routes", "transactions", "connections", "compare"].includes(value),
  order: (value) => value === "asc" || value === "desc",
  since: (value) => LENGTH.test(value),
  from: isTime,
  to: isTime,
  before: (value) => LENGTH.test(value) || isSpan(value.split("..")),
  tag: (value) => /^[^:]+:./.test(value),
  fingerprint: (value) => /^[0-9a-f]{4,16}$/i.test(value),
  incident: (value) => isTime(value.split(" ")[0]),
};

/** @returns {View} */
export function currentView() {
  return parse().view;
}

/** The names in the address whose values make no sense. */
export function ignoredNames() {
  return parse().ignored;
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

/**
 * The address that has just this in the panel.
 * @param {Partial<View>} subject
 */
export function opening(subject) {
  return link({ ...CLOSED, ...subject });
}

/**
 * Tells one content of the panel from another. It is empty while the panel is closed.
 * @param {View} view
 */
export function panelKey({ upstream, database, user, fingerprint, connection, incident, transaction }) {
  const subject = [fingerprint, connection, incident, transaction];
  return subject.some(Boolean) ? JSON.stringify([upstream, database, user, ...subject]) : "";
}

/**
 * The API's filters for the calls of one route or application.
 * @param {View} view
 */
export function narrowing({ tag, application }) {
  return { tag, application };
}

/**
 * The same in words, or nothing.
 * @param {View} view
 */
export function narrowingName({ tag, application }) {
  return [tag.replace(":", "="), application && `application=${application}`].filter(Boolean).join(" and ");
}

function parse() {
  const given = new URLSearchParams(location.hash.slice(1));
  const view = { ...DEFAULTS };
  const ignored = [];
  for (const name of names()) {
    const value = given.get(name);
    if (value && RULES[name]?.(value) === false) ignored.push(name);
    else if (value) view[name] = value;
  }
  if (view.from && view.to && !isSpan([view.from, view.to])) {
    ignored.push("from", "to");
    Object.assign(view, UNSELECTED);
  }
  view.fingerprint = view.fingerprint.toLowerCase();
  return { view, ignored };
}

/** @param {string} value */
function isTime(value) {
  return /^\d{4}-\d\d-\d\dT\d\d:\d\d/.test(value) && Date.parse(value) > 0;
}

/** @param {string[]} ends */
function isSpan(ends) {
  return ends.length === 2 && ends.every(isTime) && Date.parse(ends[0]) < Date.parse(ends[1]);
}

function names() {
  return /** @type {(keyof View)[]} */ (Object.keys(DEFAULTS));
}
