// The panel of one kind of transaction.

import { html } from "../dom.js";
import { approximate, duration, exact, loginName, percent } from "../format.js";
import { spanName } from "../span.js";
import { sqlLine } from "../sql.js";
import { opening } from "../view.js";
import { breakdownRow, callerName, facts, header, note, section } from "./parts.js";

/**
 * @param {Transaction} transaction
 * @param {Scene} scene
 */
export function transactionPanel(transaction, { view, status }) {
  const { upstream, database, user, statements, count, total_ms, idle_ms, callers } = transaction;
  const steps = statements.map(({ fingerprint, query, calls }) =>
    html(
      "li",
      {},
      html("a", { href: opening({ upstream, database, user, fingerprint }) }, sqlLine(query)),
      html("p", { class: "remark" }, calls === count ? "Once in each" : `${approximate(calls / count)} times on average`),
    ),
  );
  const figures = [
    ["Count", exact(count)],
    ["Total time", duration(total_ms)],
    ["Idle", `${duration(idle_ms)}, ${percent(idle_ms, total_ms)}`],
    ["Rollbacks", exact(transaction.rollbacks)],
    ["Mean", duration(transaction.mean_ms)],
    ["p99", duration(transaction.p99_ms)],
    ["Slowest", duration(transaction.max_ms)],
    ["Round trips", `${approximate(transaction.round_trips / count)} each`],
  ];
  const rows = callers.map((caller) => breakdownRow(callerName(caller), exact(caller.count), caller.count, count));
  return [
    header("Transaction", loginName(transaction, status)),
    section("Statements, in order of first use", html("ol", { class: "steps" }, steps), transaction.more_statements && note("It has more statements than these.")),
    section(`Transactions ${spanName(view)}`, facts(figures), note("Time runs from BEGIN to the end. While it is idle, the server waits for the client and keeps its locks.")),
    rows.length > 0 && section("Callers", html("ul", { class: "breakdown" }, rows)),
  ];
}
