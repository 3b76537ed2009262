// The table of open connections, those most likely to hold others up first.

import { keyOf } from "../api.js";
import { html } from "../dom.js";
import { counted, duration, exact, loginName } from "../format.js";
import { blame, isStuck } from "../incidents.js";
import { findFingerprints, matcher } from "../search.js";
import { sqlLine } from "../sql.js";
import { STATES, connectionKey, stateBadge } from "../states.js";
import { opening } from "../view.js";
import { emptyState, row, rowLink, sorted, table, tableSummary } from "./table.js";

/** @typedef {{connections: Connection[], found: string[], partial_causes: string[]}} Rows */

/** Busy connections that are younger rank alike, so that they do not change places at every refresh. */
const YOUNG_MS = 1000;

/** @type {Tab<Rows>} */
export const connections = { name: "Connections", hint: "Search SQL, PID, client, application", read, draw };

/** @param {Scene} scene */
async function read(scene) {
  /** @type {[{connections: Connection[]}, string[]]} */
  const [{ connections }, found] = await Promise.all([scene.answers.getFresh("activity"), findFingerprints(scene)]);
  const encrypted = connections.filter(({ state }) => state === "encrypted").length;
  const partial_causes = encrypted > 0 ? [`The tap cannot see the statements of ${counted(encrypted, "encrypted connection")}.`] : [];
  return { connections: connections.toSorted((a, b) => (a.pid ?? 0) - (b.pid ?? 0)), found, partial_causes };
}

/**
 * @param {Rows} answer
 * @param {Scene} scene
 */
function draw({ connections, found }, scene) {
  const { status, view, limit } = scene;
  if (!status.track_activity) {
    const remedy = html("p", {}, "Set ", html("code", {}, "track_activity = true"), " under [stats] and reload the proxy.");
    return [emptyState("Connections are not tracked", remedy)];
  }
  const matches = matcher(view.search, found);
  const matching = connections.filter((one) => matches(one, [one.query, one.application, one.client, one.pid, STATES[one.state]].join(" ")));
  if (matching.length === 0) return [emptyState(connections.length > 0 ? "No connection matches" : "No client is connected")];

  const columns = layout(scene);
  const rows = sorted(columns, matching, view).slice(0, limit).map((one) => row(columns, one, connectionKey(one)));
  const byState = Object.entries(STATES).flatMap(([state, name]) => {
    const number = matching.filter((connection) => connection.state === state).length;
    return number > 0 ? `${exact(number)} ${name.toLowerCase()}` : [];
  });
  return [table(columns, view, rows), tableSummary(rows.length, matching.length, "connection", [`open, whatever the period: ${byState.join("; ")}.`])];
}

/**
 * @param {Scene} scene
 * @returns {import("./table.js").Layout<Connection>}
 */
function layout(scene) {
  return {
    name: "Connections",
    sort: "urgency",
    columns: [
      {
        field: "urgency",
        name: "Current or last statement",
        title: "Likely blockers first, then the oldest transactions",
        kind: "name",
        value: (connection) => urgency(connection, scene.incidents),
        cell: (connection) => name(connection, scene),
      },
      { field: "state", name: "State", kind: "text state", cell: ({ state }) => [stateBadge(state)] },
      { field: "state_ms", name: "For", format: duration },
      { field: "transaction_ms", name: "Transaction", kind: "number wide", format: duration },
      { field: "client", name: "Client", kind: "text client", cell: ({ client }) => [html("span", { title: client }, client)] },
      { field: "pid", name: "PID", format: String },
    ],
  };
}

/**
 * @param {Connection} connection
 * @param {Incident[]} incidents
 */
function urgency(connection, incidents) {
  const { state, state_ms, transaction_ms } = connection;
  const blamed = blame(connection, incidents);
  if (blamed) return Number.MAX_SAFE_INTEGER - blamed.rank;
  return ["idle", "encrypted", "unobserved"].includes(state) ? 0 : Math.max(YOUNG_MS, state_ms, transaction_ms ?? 0);
}

/**
 * @param {Connection} connection
 * @param {Scene} scene
 */
function name(connection, { view, status, incidents }) {
  const { application, fingerprint, query } = connection;
  const [key, blamed] = [connectionKey(connection), blame(connection, incidents)];
  const href = opening({ ...(fingerprint && keyOf({ ...connection, fingerprint })), connection: key });
  return [
    rowLink(href, key === view.connection, query ? sqlLine(query) : html("span", { class: "none" }, "No statement")),
    html(
      "p",
      { class: "remark" },
      blamed && html("span", { class: `badge blocker${blamed.rank === 0 ? " root" : ""}` }, blamed.role),
      !blamed && isStuck(connection, incidents) && html("span", { class: "badge stuck" }, "Stuck"),
      `${application ? `${application}, ` : ""}${loginName(connection, status)}`,
    ),
  ];
}
