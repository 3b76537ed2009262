// The table of transactions, one row for each sequence of statements.

import { html } from "../dom.js";
import { approximate, duration, exact, loginName, percent } from "../format.js";
import { findFingerprints, matcher, searchQuery } from "../search.js";
import { callsQuery, coveredName } from "../span.js";
import { sqlLine } from "../sql.js";
import { opening } from "../view.js";
import { emptyPeriod, row, rowLink, sorted, table, tableSummary, totalColumn } from "./table.js";

/** The browser sorts these, the heaviest. */
const MAX_READ = 500;
const STATEMENTS_IN_A_ROW = 3;

/** @type {Tab<Transactions>} */
export const transactions = { name: "Transactions", hint: "Search their statements, db:NAME", read, draw };

/**
 * A short name for the address: FNV-1a of what tells it from others.
 * @param {Transaction} transaction
 */
export function transactionKey({ upstream, database, user, statements, more_statements }) {
  const whole = JSON.stringify([upstream, database, user, more_statements, statements.map(({ fingerprint }) => fingerprint)]);
  let hash = 0x811c9dc5;
  for (let index = 0; index < whole.length; index++) hash = Math.imul(hash ^ whole.charCodeAt(index), 0x01000193);
  return (hash >>> 0).toString(16);
}

/**
 * @param {Scene} scene
 * @returns {Promise<Transactions>}
 */
async function read(scene) {
  const { view, answers, paused } = scene;
  /** @type {(typed: string) => Promise<Transactions>} */
  const ask = (typed) => answers.get("transactions", { ...callsQuery(view), ...searchQuery(typed), limit: String(MAX_READ) });
  if (!paused || !view.search || view.search === paused.view.search) return ask(view.search);
  // A paused page searches those that it holds.
  const [held, matches] = [await ask(""), matcher(view.search, await findFingerprints(scene))];
  const found = held.transactions.filter((one) => one.statements.some(({ fingerprint, query }) => matches({ ...one, fingerprint }, query)));
  return { ...held, transactions: found, matched: found.length };
}

/**
 * @param {Transactions} answer
 * @param {Scene} scene
 */
function draw(answer, scene) {
  const [all, { view, limit }] = [answer.transactions, scene];
  if (all.length === 0) {
    return [emptyPeriod(view.search ? "No transaction matches" : "No transaction ended", view, "Only those that start with BEGIN are listed.")];
  }
  const columns = layout(scene, all.reduce((sum, { total_ms }) => sum + total_ms, 0));
  const rows = sorted(columns, all, view).slice(0, limit).map((one) => row(columns, one, transactionKey(one)));
  const remarks = [`of transaction ${coveredName(answer, view)}.`, answer.matched > all.length && `These are the heaviest of ${exact(answer.matched)}; search for others.`];
  return [table(columns, view, rows), tableSummary(rows.length, all.length, "kind", remarks)];
}

/**
 * @param {Scene} scene
 * @param {number} wholeMs
 * @returns {import("./table.js").Layout<Transaction>}
 */
function layout(scene, wholeMs) {
  return {
    name: "Transactions",
    sort: "total_ms",
    columns: [
      { field: "", name: "Statements, in order", kind: "name", cell: (transaction) => name(transaction, scene) },
      totalColumn(wholeMs),
      { field: "count", name: "Count" },
      { field: "mean_ms", name: "Mean", format: duration },
      { field: "p99_ms", name: "p99", format: duration },
      { field: "max_ms", name: "Slowest", format: duration },
      {
        field: "idle_ms",
        name: "Idle",
        title: "The share of their time in which the server waited for the client",
        value: ({ idle_ms, total_ms }) => (total_ms > 0 ? idle_ms / total_ms : 0),
        format: (share) => percent(share, 1),
      },
      { field: "round_trips", name: "Trips", title: "Round trips of one transaction", value: (one) => one.round_trips / one.count, format: approximate },
      { field: "rollbacks", name: "Rollbacks" },
    ],
  };
}

/**
 * @param {Transaction} transaction
 * @param {Scene} scene
 */
function name(transaction, { view, status }) {
  const { statements, more_statements } = transaction;
  const [key, rest] = [transactionKey(transaction), statements.length - STATEMENTS_IN_A_ROW];
  const lines = statements.slice(0, STATEMENTS_IN_A_ROW).map(({ query }) => sqlLine(query));
  return [
    rowLink(opening({ transaction: key }), key === view.transaction, ...(lines.length > 0 ? lines : [html("span", { class: "none" }, "No statement")])),
    html("p", { class: "remark" }, rest > 0 && `and ${more_statements ? "over " : ""}${exact(rest)} more · `, loginName(transaction, status)),
  ];
}
