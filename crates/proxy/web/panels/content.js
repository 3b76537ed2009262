// What the panel is about: a statement, a connection with its statement, a transaction or an incident.

import { keyText } from "../api.js";
import { html } from "../dom.js";
import { incidentKey } from "../incidents.js";
import { ends } from "../span.js";
import { connectionKey } from "../states.js";
import { transactionKey, transactions } from "../tables/transactions.js";
import { panelKey } from "../view.js";
import { connectionSection } from "./connection.js";
import { readDetail } from "./entry.js";
import { incidentPanel } from "./incident.js";
import { header, note } from "./parts.js";
import { statementPanel } from "./statement.js";
import { transactionPanel } from "./transaction.js";

/**
 * @param {Reading} reading with the panel of the reading before
 * @returns {Promise<Opened>}
 */
export async function readPanel(reading) {
  const { view, answers, paused } = reading;
  const known = atHand(view, reading);
  if (view.incident) {
    const from = Date.parse(view.incident.split(" ")[0]);
    /** @type {{incidents: Incident[]}} */
    const { incidents } = paused && known.incident ? reading : await answers.getFresh("incidents", ends({ from, to: from + 1000 }));
    return { ...known, incident: incidents.find((one) => incidentKey(one) === view.incident) ?? known.incident };
  }
  if (view.transaction) {
    const all = (await transactions.read({ ...reading, view: { ...view, search: "" } })).transactions;
    return { ...known, transaction: all.find((one) => transactionKey(one) === view.transaction) ?? findTransaction(view, reading) };
  }

  const detail = view.fingerprint ? await readDetail(reading) : null;
  // The row and its panel must agree.
  if (detail && paused) detail.statement = { ...detail.statement, ...findRow(view, reading) };
  if (!view.connection && (detail || known.query || !view.fingerprint)) return { ...known, detail };
  /** @type {{connections: Connection[]}} */
  const { connections } = await answers.getFresh("activity");
  const connection = connections.find((one) => connectionKey(one) === view.connection);
  const query = known.query ?? connections.find(({ fingerprint }) => fingerprint === view.fingerprint)?.query ?? undefined;
  return { ...known, detail, query, connection: connection ?? known.connection, isClosed: !connection };
}

/** @param {View} view */
export function panelName({ incident, transaction, connection }) {
  return incident ? "Incident" : transaction ? "Transaction" : connection ? "Connection and statement" : "Statement";
}

/**
 * @param {View} view
 * @param {Reading | null} reading
 * @param {boolean} isLoading
 * @returns {Child[]}
 */
export function panelContent(view, reading, isLoading) {
  const isRead = reading?.panel.key === panelKey(view);
  const missing = (/** @type {string} */ cause) => note(isRead ? cause : isLoading ? "Loading…" : "The proxy could not be asked for this.");
  const framed = (/** @type {Child[]} */ [top, ...body]) => [top, html("div", { class: "body", "data-key": panelKey(view) }, body)];
  if (!reading) return framed([header(panelName(view), ""), missing("")]);

  // Figures are named for the calls that they were read for, until others arrive.
  const { since, from, to, tag, application } = reading.view;
  const scene = { ...reading, view: { ...view, since, from, to, tag, application } };
  const opened = isRead ? reading.panel : atHand(view, reading);
  const { incident, transaction } = opened;
  if (view.incident) return framed(incident ? incidentPanel(incident, scene) : [header("Incident", ""), missing("History does not have this incident.")]);
  if (view.transaction) {
    return framed(transaction ? transactionPanel(transaction, scene) : [header("Transaction", ""), missing("No such transaction ended in this period.")]);
  }
  const [top, ...body] = view.fingerprint ? statementPanel(opened, scene, missing) : [header("Connection", "")];
  return framed([top, view.connection && connectionSection(opened, scene), ...body]);
}

/**
 * What the page knows without asking: from the row that was opened, or from the panel's last reading.
 * @param {View} view
 * @param {Reading} reading
 * @returns {Opened}
 */
function atHand(view, reading) {
  const { tables, findings, incidents, panel } = reading;
  const key = panelKey(view);
  if (panel.key === key) return panel;
  /** @type {Connection[]} */
  const connections = tables.connections?.rows.connections ?? [];
  const statement = findRow(view, reading);
  /** @type {{fingerprint: string | null, query: string | null}[]} */
  const named = [
    ...findings,
    ...connections,
    ...[...incidents, ...(panel.incident ? [panel.incident] : [])].flatMap(({ victims }) => victims),
    ...(panel.transaction?.statements ?? []),
    ...(tables.compare?.rows.diff?.changes ?? []),
  ];
  return {
    key,
    detail: statement && { statement },
    query: statement?.query ?? named.find(({ fingerprint, query }) => fingerprint === view.fingerprint && query)?.query ?? undefined,
    connection: connections.find((one) => connectionKey(one) === view.connection),
    incident: incidents.find((one) => incidentKey(one) === view.incident),
    transaction: findTransaction(view, reading),
  };
}

/**
 * @param {View} view
 * @param {Reading} reading
 * @returns {Statement | undefined}
 */
function findRow(view, { tables, view: { tab } }) {
  /** @type {Statement[]} */
  const rows = tab === "statements" ? tables.statements?.rows.statements : [];
  return rows.find((one) => one.fingerprint === view.fingerprint && keyText(one) === keyText(view));
}

/**
 * @param {View} view
 * @param {Reading} reading
 * @returns {Transaction | undefined}
 */
function findTransaction({ transaction }, { tables }) {
  return transaction ? tables.transactions?.rows.transactions.find((/** @type {Transaction} */ one) => transactionKey(one) === transaction) : undefined;
}
