// The table of open connections, those most likely to hold others up first.

import { keyOf, parseSearch } from "./api.js";
import { html } from "./dom.js";
import { duration, exact } from "./format.js";
import { sqlLine } from "./sql.js";
import { emptyState, login, table, tableSummary } from "./table.js";
import { link } from "./view.js";

/** @typedef {import("./api.js").Connection} Connection */

/** @type {Record<string, string>} */
const STATES = {
  active: "Active",
  idle_in_transaction: "Idle in transaction",
  idle_in_transaction_aborted: "Idle, aborted",
  idle: "Idle",
  encrypted: "Encrypted",
  unobserved: "Unobserved",
};

const HEADINGS = [
  ["Current or last statement", ""],
  ["State", "state"],
  ["For", "number narrow"],
  ["Transaction", "number age medium"],
  ["Client", "client wide"],
  ["PID", "number medium"],
];

/**
 * @param {Connection[]} connections
 * @param {import("./api.js").Status} status
 * @param {string} search
 * @param {number} limit
 */
export function connectionTable(connections, status, search, limit) {
  if (!status.track_activity) {
    const remedy = html("p", {}, "Set ", html("code", {}, "track_activity = true"), " under [stats] and reload the proxy.");
    return [emptyState("Connections are not tracked", remedy)];
  }
  const filter = parseSearch(search);
  const matching = connections.filter((connection) => matches(connection, filter));
  if (matching.length === 0) return [emptyState(connections.length > 0 ? "No connection matches" : "No client is connected")];

  matching.sort((a, b) => urgency(b) - urgency(a) || (a.pid ?? 0) - (b.pid ?? 0));
  const rows = matching.slice(0, limit).map((connection) => row(connection, status));
  const byState = Object.entries(STATES).flatMap(([state, name]) => {
    const number = matching.filter((connection) => connection.state === state).length;
    return number > 0 ? `${exact(number)} ${name.toLowerCase()}` : [];
  });
  const headings = HEADINGS.map(([name, classes]) => html("th", { scope: "col", class: classes }, name));
  return [table("Connections", headings, rows), tableSummary(rows.length, matching.length, "connection", `: ${byState.join("; ")}.`)];
}

/**
 * @param {Connection} connection
 * @param {ReturnType<typeof parseSearch>} filter
 */
function matches(connection, { search, ...key }) {
  const { query, application, client, pid, state } = connection;
  const text = [query, application, client, pid, STATES[state]].join(" ").toLowerCase();
  const fields = /** @type {(keyof typeof key)[]} */ (Object.keys(key));
  return text.includes(search.toLowerCase()) && fields.every((field) => !key[field] || key[field] === connection[field]);
}

/**
 * Whole seconds, so that busy connections do not change places at every refresh.
 * @param {Connection} connection
 */
function urgency({ state, state_ms, transaction_ms }) {
  return ["idle", "encrypted", "unobserved"].includes(state) ? -1 : Math.floor(Math.max(state_ms, transaction_ms ?? 0) / 1000);
}

/**
 * @param {Connection} connection
 * @param {import("./api.js").Status} status
 */
function row(connection, status) {
  const { upstream, pid, client, application, state, fingerprint, query, state_ms, transaction_ms } = connection;
  const statement =
    fingerprint && query
      ? html("a", { href: link(keyOf({ ...connection, fingerprint })), draggable: "false" }, sqlLine(query))
      : html("span", { class: "none" }, "No statement");
  return html(
    "tr",
    { "data-key": `${upstream} ${pid} ${client}`, "data-opens": fingerprint ? "" : false },
    html("td", {}, statement, html("p", { class: "remark" }, `${application ? `${application}, ` : ""}${login(connection, status)}`)),
    html("td", {}, html("span", { class: `badge ${state}` }, STATES[state] ?? state)),
    html("td", { class: "number narrow" }, duration(state_ms)),
    html("td", { class: "number medium" }, transaction_ms === null ? "–" : duration(transaction_ms)),
    html("td", { class: "wide", title: client }, client),
    html("td", { class: "number medium" }, String(pid ?? "–")),
  );
}
