// The table of statements.

import { keyOf, keyText } from "./api.js";
import { shareBar } from "./charts.js";
import { html } from "./dom.js";
import { findingBadge, findingsOf } from "./findings.js";
import { count, duration, exact, moment, percent } from "./format.js";
import { sqlLine } from "./sql.js";
import { emptyState, login, table, tableSummary } from "./table.js";
import { link } from "./view.js";

/**
 * @typedef {import("./api.js").Statement} Statement
 * @typedef {import("./api.js").Totals} Totals
 * @typedef {import("./api.js").Reading} Reading
 * @typedef {import("./view.js").View} View
 */

/** `room` is the class that hides a column when the table is narrow, unless it is the sorted one. */
const COLUMNS = /** @type {const} */ ([
  { field: "total_ms", name: "Total time", format: duration, room: "" },
  { field: "calls", name: "Calls", format: count, room: "narrow" },
  { field: "mean_ms", name: "Mean", format: duration, room: "narrow" },
  { field: "p95_ms", name: "p95", format: duration, room: "wide" },
  { field: "p99_ms", name: "p99", format: duration, room: "medium" },
  { field: "rows", name: "Rows", format: count, room: "wide" },
  { field: "errors", name: "Errors", format: count, room: "medium" },
  { field: "idle_in_transaction_ms", name: "Idle after", format: duration, room: "wide" },
]);

/**
 * @param {import("./api.js").Statements} answer
 * @param {Reading} reading
 * @param {View} view
 */
export function statementTable({ statements, other, totals, matched, started }, reading, view) {
  const showsOther = other.calls > 0 && !view.search;
  if (statements.length === 0 && !showsOther) return [nothing(reading.status, view)];

  const headings = [html("th", { scope: "col" }, "Statement"), ...COLUMNS.map((column) => heading(column, view))];
  const rows = statements.map((statement) => row(statement, totals, reading, view));
  const remarks = [
    ` since ${moment(started)}.`,
    statements.some(({ estimated }) => estimated) && "~ marks an estimate from sampled calls; the rest is exact.",
    other.calls > 0 && view.search && `${exact(other.calls)} calls of evicted statements cannot be searched.`,
  ];
  return [
    table("Statements", headings, rows, showsOther && otherRow(other, totals, view)),
    tableSummary(rows.length, matched, "statement", remarks.filter(Boolean).join(" ")),
  ];
}

/**
 * @param {typeof COLUMNS[number]} column
 * @param {View} view
 */
function heading(column, { sort, order }) {
  const { field, name } = column;
  const sorted = sort === field && (order === "asc" ? "ascending" : "descending");
  const title = field === "idle_in_transaction_ms" && "Time that transactions sat idle after this statement";
  return html(
    "th",
    { scope: "col", class: classes(column, sort), "aria-sort": sorted },
    html("button", { type: "button", class: "plain", "data-action": "sort", value: field, title }, name),
  );
}

/**
 * @param {Statement} statement
 * @param {Totals} totals
 * @param {Reading} reading
 * @param {View} view
 */
function row(statement, totals, { status, findings }, view) {
  const key = keyText(statement);
  const name = html(
    "td",
    {},
    html("a", { href: link(keyOf(statement)), "aria-current": key === keyText(view) && "true", draggable: "false" }, sqlLine(statement.query)),
    html(
      "p",
      { class: "remark" },
      findingsOf(findings, statement).map(findingBadge),
      statement.truncated && html("span", { class: "badge" }, "Truncated"),
      login(statement, status),
    ),
  );
  return html("tr", { "data-key": key, "data-opens": "" }, name, figures(statement, totals, view));
}

/**
 * @param {Totals} other
 * @param {Totals} totals
 * @param {View} view
 */
function otherRow(other, totals, view) {
  const remark = html("p", { class: "remark" }, "Statements evicted to keep the table within stats.max");
  const name = html("td", {}, html("b", {}, "Other"), remark);
  return html("tr", {}, name, figures({ ...other, mean_ms: other.total_ms / other.calls }, totals, view));
}

/**
 * @param {Partial<Statement>} statement
 * @param {Totals} totals
 * @param {View} view
 */
function figures(statement, totals, { sort }) {
  return COLUMNS.map((column) => {
    const { field, format } = column;
    const base = classes(column, sort);
    const value = statement[field];
    if (!value) return html("td", { class: `${base} none` }, value === 0 ? "0" : "–");
    if (field === "total_ms") {
      const share = html("p", { class: "remark" }, shareBar(value, totals.total_ms), html("span", {}, percent(value, totals.total_ms)));
      return html("td", { class: base }, format(value), share);
    }
    const range = (field === "p95_ms" || field === "p99_ms") && statement.estimate?.[field];
    if (range) {
      const title = `An estimate: between ${duration(range[0])} and ${duration(range[1])} with 95% confidence`;
      return html("td", { class: base, title }, `~${format(value)}`);
    }
    return html("td", { class: field === "errors" ? `${base} bad` : base }, format(value));
  });
}

/**
 * @param {typeof COLUMNS[number]} column
 * @param {string} sort
 */
function classes({ field, room }, sort) {
  return field === "total_ms" ? "number total" : `number ${field === sort ? "" : room}`;
}

/**
 * @param {import("./api.js").Status} status
 * @param {View} view
 */
function nothing({ track, proxies }, { search, since }) {
  if (search) {
    return emptyState("No statement matches", html("p", {}, "Values are never stored, so search for a table, a column or a keyword."));
  }
  if (track === "none") {
    return emptyState("Tracking is off", html("p", {}, "Set ", html("code", {}, 'track = "top"'), " under [stats] and reload the proxy."));
  }
  if (since) {
    return emptyState("No statement ran in this period", html("p", {}, html("a", { href: link({ since: "" }) }, "Show all time")));
  }
  if (proxies.length === 0) {
    return emptyState("No statements yet", html("p", {}, "The tap counts each statement that reaches the server over TCP, without TLS."));
  }
  return emptyState(
    "No statements yet",
    html("p", {}, "Point a client at the proxy instead of the server, with its usual user and password:"),
    ...proxies.map(({ listen }) => html("pre", {}, psqlCommand(listen))),
    html("p", {}, "Each statement appears here as soon as it completes."),
  );
}

/** @param {string} listen a TCP address or a Unix socket's path */
function psqlCommand(listen) {
  const [, host, port] = /^(.*)\/\.s\.PGSQL\.(\d+)$/.exec(listen) ?? /^\[?(.*?)\]?:(\d+)$/.exec(listen) ?? ["", listen, "6433"];
  const reachable = host === "0.0.0.0" || host === "::" ? location.hostname.replace(/[[\]]/g, "") : host;
  return `psql -h ${reachable} -p ${port} -c 'SELECT 1'`;
}
