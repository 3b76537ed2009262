// The states of a connection.

import { html } from "./dom.js";

/** @type {Record<string, string>} */
export const STATES = {
  active: "Active",
  idle_in_transaction: "Idle in transaction",
  idle_in_transaction_aborted: "Idle, aborted",
  idle: "Idle",
  encrypted: "Encrypted",
  unobserved: "Unobserved",
};

/** @param {string} state */
export function stateBadge(state) {
  return html("span", { class: `badge ${state}` }, STATES[state] ?? state);
}

/** @param {Pick<Connection, "upstream" | "pid" | "client">} connection */
export function connectionKey({ pid, client, upstream }) {
  return `${pid ?? "-"} ${client} ${upstream}`;
}
