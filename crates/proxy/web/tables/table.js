// What all tables have in common. No column is ever hidden: in a narrow table, table.css wraps the rows.

import { shareBar } from "../charts.js";
import { html } from "../dom.js";
import { count, counted, duration, exact, percent } from "../format.js";
import { isAllTime, spanName } from "../span.js";
import { UNSELECTED, link } from "../view.js";

/**
 * @template Row
 * @typedef {object} Layout
 * @property {string} name
 * @property {Column<Row>[]} columns the first names the row
 * @property {string} sort the field that it is sorted by at first
 */

/**
 * @template Row
 * @param {Layout<Row>} layout
 * @param {View} view
 * @param {HTMLElement[]} rows
 * @param {Child} [lastRow]
 */
export function table(layout, view, rows, lastRow) {
  const { name, columns } = layout;
  return html(
    "table",
    { "aria-label": name, "data-key": name, class: name.toLowerCase() },
    html("thead", {}, html("tr", {}, columns.map((column) => heading(column, sorting(layout, view))))),
    html("tbody", {}, rows),
    lastRow && html("tfoot", {}, lastRow),
  );
}

/**
 * @template Row
 * @param {Layout<Row>} layout
 * @param {Row} item
 * @param {string} key
 */
export function row({ columns }, item, key) {
  const cells = columns.map((column) => {
    const value = valueOf(column, item);
    const tone = !value && !column.kind ? " none" : column.field === "errors" ? " bad" : "";
    const text = typeof value === "number" ? (column.format ?? count)(value) : (value ?? "–");
    return html("td", { class: `${column.kind ?? "number"}${tone}` }, column.cell?.(item) ?? text);
  });
  return html("tr", { "data-key": key, "data-opens": cells[0].querySelector("a") ? "" : false }, cells);
}

/**
 * The view's order, or the table's own if it has no such column.
 * @template Row
 * @param {Layout<Row>} layout
 * @param {View} view
 */
export function sorting({ columns, sort }, view) {
  const isKnown = columns.some(({ field }) => field && field === view.sort);
  return { sort: isKnown ? view.sort : sort, order: isKnown || !view.sort ? view.order : "desc" };
}

/**
 * Equal rows keep their order, and those without a value come last.
 * @template Row
 * @param {Layout<Row>} layout
 * @param {Row[]} items
 * @param {View} view
 */
export function sorted(layout, items, view) {
  const { sort, order } = sorting(layout, view);
  const column = layout.columns.find(({ field }) => field === sort) ?? layout.columns[0];
  const collator = new Intl.Collator("en", { numeric: true });
  const entries = items.map((item) => ({ item, value: valueOf(column, item) }));
  entries.sort(({ value: a }, { value: b }) => {
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return (order === "asc" ? 1 : -1) * (typeof a === "string" ? collator.compare(a, String(b)) : a - Number(b));
  });
  return entries.map(({ item }) => item);
}

/**
 * The column of total time, with each row's share.
 * @param {number} whole
 * @returns {Column<{total_ms?: number}>}
 */
export function totalColumn(whole) {
  return {
    field: "total_ms",
    name: "Total time",
    kind: "number total",
    cell: ({ total_ms = 0 }) => [
      duration(total_ms),
      html("p", { class: "remark" }, shareBar(total_ms, whole), html("span", {}, percent(total_ms, whole))),
    ],
  };
}

/**
 * The link that a row opens.
 * @param {string} href
 * @param {boolean} isOpen
 * @param {Child[]} children
 */
export function rowLink(href, isOpen, ...children) {
  return html("a", { href, "aria-current": isOpen && "true", draggable: "false" }, children);
}

/**
 * The line under a table: how much of it is shown, and a way to see more.
 * @param {number} shown
 * @param {number} all
 * @param {string} noun
 * @param {(string | false)[]} remarks the first goes on with the sentence
 */
export function tableSummary(shown, all, noun, remarks) {
  return html(
    "p",
    { class: "summary" },
    html("span", {}, `${shown < all ? `${exact(shown)} of ` : ""}${counted(all, noun)} ${remarks.filter(Boolean).join(" ")}`),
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
 * An empty table, which names the period since that may be the cause.
 * @param {string} heading
 * @param {View} view
 * @param {Child[]} explanation
 */
export function emptyPeriod(heading, view, ...explanation) {
  if (isAllTime(view)) return emptyState(heading, html("p", {}, explanation));
  const widen = html("a", { href: link({ since: "", ...UNSELECTED }) }, "Show all time");
  return emptyState(`${heading} ${spanName(view)}`, html("p", {}, explanation, " ", widen));
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {Row} item
 * @returns {number | string | null}
 */
function valueOf(column, item) {
  return column.value ? column.value(item) : (/** @type {any} */ (item)[column.field] ?? null);
}

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {{sort: string, order: string}} current
 */
function heading({ field, name, title, kind = "number" }, { sort, order }) {
  const isSorted = field === sort;
  const [first, second] = kind.includes("text") ? ["asc", "desc"] : ["desc", "asc"];
  const value = link({ sort: field, order: isSorted && order === first ? second : first });
  return html(
    "th",
    { scope: "col", class: kind, "aria-sort": isSorted && `${order}ending` },
    field ? html("button", { type: "button", class: "plain", "data-action": "go", value, title }, name) : name,
  );
}
