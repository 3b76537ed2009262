// One connection, above the statement that it ran when it was opened.

import { keyOf } from "../api.js";
import { html } from "../dom.js";
import { duration } from "../format.js";
import { blame, incidentLink } from "../incidents.js";
import { sqlLine } from "../sql.js";
import { stateBadge } from "../states.js";
import { link } from "../view.js";
import { facts, note, section } from "./parts.js";

/**
 * @param {Opened} opened
 * @param {Scene} scene
 */
export function connectionSection({ connection, isClosed }, { view, incidents }) {
  if (!connection) {
    const [pid, client] = view.connection.split(" ");
    return section("Connection", facts([["PID", pid], ["Client", client]]), isClosed && note("It has closed."));
  }
  const { fingerprint, query, state_ms } = connection;
  const blamed = !isClosed && blame(connection, incidents);
  const current = fingerprint && query && fingerprint !== view.fingerprint && html("a", { href: link(keyOf({ ...connection, fingerprint })) }, "Has moved on to", sqlLine(query));
  return section(
    "Connection",
    blamed && html("p", {}, html("span", { class: "badge blocker" }, blamed.role), " ", html("a", { href: incidentLink(blamed.incident) }, "Show the chain")),
    isClosed && html("p", { class: "warning" }, html("b", {}, "It has closed. "), "This is how it was last seen."),
    clientFacts(connection, ["For", duration(state_ms)]),
    current && html("div", { class: "advice" }, current),
  );
}

/**
 * @param {Client} client
 * @param {Child[]} more another fact
 */
export function clientFacts({ pid, client, application, state, transaction_ms }, more) {
  const list = facts([
    ["PID", String(pid ?? "–")],
    ["Client", client],
    ["Application", application || "–"],
    ["State", stateBadge(state)],
    ["Transaction", transaction_ms === null ? "None" : `${duration(transaction_ms)} old`],
    more,
  ]);
  list.className = "client";
  return list;
}
