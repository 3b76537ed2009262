// The fields that change the view: the search, the period, the selected span and the menus.

import { address } from "./api.js";
import { byId, html, patch } from "./dom.js";
import { onOneLine } from "./search.js";
import { callsQuery, ends, lengthName, lengthOf, selection } from "./span.js";
import { TABS } from "./tables/tabs.js";
import { UNSELECTED, currentView, link, narrowingName } from "./view.js";

const PERIODS = ["1m", "5m", "15m", "1h", "6h", "12h", "24h", "7d", "30d"];
/** The period's value while a span is selected. */
const SPAN = "span";

/** @param {() => void} onTyping */
export function offerControls(onTyping) {
  const search = field("search");
  search.addEventListener("input", () => {
    history.replaceState(null, "", link({ search: search.value }));
    onTyping();
  });
  search.addEventListener("paste", (event) => {
    const text = event.clipboardData?.getData("text") ?? "";
    if (!text.includes("\n")) return;
    event.preventDefault();
    search.setRangeText(onOneLine(text), search.selectionStart ?? 0, search.selectionEnd ?? 0, "end");
    search.dispatchEvent(new Event("input"));
  });

  field("since").addEventListener("change", () => {
    const [since, to] = [field("since").value, Date.now() - (Date.now() % 1000)];
    location.hash = link(since === SPAN ? ends({ from: to - lengthOf(currentView().since || "15m"), to }) : { since, ...UNSELECTED });
  });
  byId("span").addEventListener("change", () => {
    const span = { from: Date.parse(field("from").value) || 0, to: Date.parse(field("to").value) || Infinity };
    field("to").setCustomValidity(span.from < span.to ? "" : "The end must come after the start.");
    if (span.from < span.to) location.replace(link(ends(span)));
  });
  // Menus that the tabs and the chart draw are named for the part of the view that they set.
  addEventListener("change", ({ target }) => {
    if (target instanceof HTMLSelectElement && target.name) location.hash = link({ [target.name]: target.value });
  });
}

/** @param {View} view */
export function drawControls(view) {
  const [span, narrowed] = [selection(view), narrowingName(view)];
  const periods = PERIODS.includes(view.since) || !view.since ? PERIODS : [view.since, ...PERIODS];
  const options = [["", "All time"], ...periods.map((length) => [length, `Last ${lengthName(length)}`]), [SPAN, span ? "Selected span" : "From and to…"]];
  patch(field("since"), options.map(([value, name]) => html("option", { value, "data-key": value }, name)));
  set("since", span ? SPAN : view.since);
  set("search", view.search);
  field("search").placeholder = TABS[view.tab].hint;

  byId("span").hidden = !span;
  // A time that is half typed must not be written over.
  if (!byId("span").querySelector("input:focus")) {
    set("from", localTime(view.from));
    set("to", localTime(view.to));
    field("to").setCustomValidity("");
  }
  const button = (/** @type {Partial<View>} */ changes, /** @type {string} */ name) => html("a", { class: "button", href: link(changes) }, name);
  patch(byId("span-links"), [button({ zoom: view.zoom ? "" : "1" }, view.zoom ? "Zoom out" : "Zoom in"), button(UNSELECTED, "Clear")]);

  byId("snapshot").setAttribute("href", address("snapshot", callsQuery(view)));

  const tabs = Object.entries(TABS).map(([tab, { name }]) => html("a", { href: link({ tab }), "aria-current": view.tab === tab && "page" }, name));
  patch(byId("tabs"), tabs);
  const widen = { class: "chip", href: link({ tag: "", application: "" }), title: "Show all calls again" };
  patch(byId("narrowing"), [narrowed && view.tab !== "connections" && html("a", widen, html("span", {}, `Only ${narrowed}`))]);
}

/** @param {string} time */
function localTime(time) {
  if (!time) return "";
  const date = new Date(time);
  return new Date(date.getTime() - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, 19);
}

/**
 * @param {string} id
 * @param {string} value
 */
function set(id, value) {
  if (field(id).value !== value) field(id).value = value;
}

/** @param {string} id */
function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}
