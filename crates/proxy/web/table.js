// What the tables of statements and connections have in common.

import { html } from "./dom.js";
import { counted, exact } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {string} name
 * @param {HTMLElement[]} headings
 * @param {HTMLElement[]} rows
 * @param {Child} [lastRow]
 */
export function table(name, headings, rows, lastRow) {
  return html(
    "table",
    { "aria-label": name, "data-key": name },
    html("thead", {}, html("tr", {}, headings)),
    html("tbody", {}, rows),
    lastRow && html("tfoot", {}, lastRow),
  );
}

/**
 * The line under a table: how much of it is shown, and a way to see more.
 * @param {number} shown
 * @param {number} all
 * @param {string} noun
 * @param {string} remark
 */
export function tableSummary(shown, all, noun, remark) {
  return html(
    "p",
    { class: "summary" },
    html("span", {}, `${shown < all ? `${exact(shown)} of ` : ""}${counted(all, noun)}${remark}`),
    shown < all && html("button", { type: "button", "data-action": "more" }, "Show more"),
  );
}

/**
 * @param {string} heading
 * @param {Child[]} explanation
 */
export function emptyState(heading, ...explanation) {
  return html("div", { class: "empty", "data-key": "empty" }, html("h2", {}, heading), explanation);
}

/**
 * @param {Omit<import("./api.js").Key, "fingerprint">} key
 * @param {import("./api.js").Status} status
 */
export function login({ upstream, database, user }, status) {
  return `${user} on ${database}${status.proxies.length + status.taps.length > 1 ? ` at ${upstream}` : ""}`;
}
