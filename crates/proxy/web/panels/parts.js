// What the contents of the panel are made of.

import { shareBar } from "../charts.js";
import { html } from "../dom.js";
import { percent } from "../format.js";
import { sqlBlock } from "../sql.js";
import { CLOSED, link } from "../view.js";

/** Stands where a text has lost a part. */
const GAP = "/* ... */";

/**
 * @param {string} title
 * @param {Child} remark
 * @param {Child} [action]
 */
export function header(title, remark, action) {
  return html(
    "header",
    {},
    html("div", {}, html("h2", { class: /^[0-9a-f]+$/.test(title) && "digits" }, title), html("p", { class: "remark" }, remark)),
    action,
    html("a", { class: "button", href: link(CLOSED), "aria-keyshortcuts": "Escape" }, "Close"),
  );
}

/**
 * @param {string} name
 * @param {Child[]} children
 */
export function section(name, ...children) {
  return html("section", { "data-key": name, "aria-label": name }, html("h3", {}, name), children);
}

/** @param {Child[][]} pairs */
export function facts(pairs) {
  return html("dl", {}, pairs.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

/** @param {Child[]} children */
export function note(...children) {
  return html("p", { class: "note" }, children);
}

/**
 * @param {string} label
 * @param {string} value
 * @param {string} done what the button says afterwards
 */
export function copyButton(label, value, done = "Copied") {
  // Browsers offer the clipboard only on localhost and over HTTPS.
  return isSecureContext && html("button", { type: "button", "data-action": "copy", "data-done": done, value }, label);
}

/**
 * A statement's text, and a button that copies it. What is not whole says so in both, since it might still run.
 * @param {string} query
 * @param {boolean} truncated
 */
export function sqlText(query, truncated) {
  const loss = truncated
    ? "Only its start was read (stats.max_observed_bytes)."
    : query.includes(GAP) && `A part is missing at ${GAP}, such as the middle of a text over 4 KiB.`;
  if (!loss) return { blocks: [sqlBlock(query)], button: copyButton("Copy SQL", query) };
  return {
    blocks: [html("p", { class: "warning" }, html("b", {}, "This SQL is incomplete, and so is a copy. "), loss), sqlBlock(query)],
    button: copyButton("Copy SQL (incomplete)", `/* Incomplete: pgtally did not keep all of this statement. */ ${query}`, "Copied, but incomplete"),
  };
}

/**
 * SQL to paste into psql.
 * @param {string} sql
 * @param {string} label
 */
export function command(sql, label) {
  return html("div", { class: "command" }, html("code", {}, sql), copyButton(label, sql));
}

/** @param {Tagged} caller */
export function callerName({ application, tags }) {
  const name = html("span", { class: application ? "application" : "application none" }, application || "No application_name");
  return [name, ...Object.entries(tags).map(([key, value]) => html("a", { class: "tag", href: link({ tag: `${key}:${value}` }), title: "Show only these calls" }, `${key}=${value}`))];
}

/**
 * @param {Child[]} name
 * @param {string} figures
 * @param {number} part
 * @param {number} whole
 */
export function breakdownRow(name, figures, part, whole) {
  const label = html("p", {}, name);
  return html(
    "li",
    { "data-key": label.textContent ?? "" },
    label,
    html("span", { class: "number" }, figures),
    shareBar(part, whole),
    html("span", { class: "number none" }, percent(part, whole)),
  );
}
