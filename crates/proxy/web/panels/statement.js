// The panel that tells everything about one statement.

import { keyOf } from "../api.js";
import { MEASURES, distributionChart, historyChart } from "../charts.js";
import { html } from "../dom.js";
import { findingBadge, findingSummary, findingTime, findingsOf } from "../findings.js";
import { approximate, counted, duration, exact, loginName, moment, size } from "../format.js";
import { isAllTime, spanName } from "../span.js";
import { sqlLine } from "../sql.js";
import { sqlstateName } from "../sqlstate.js";
import { narrowingName, opening } from "../view.js";
import { breakdownRow, callerName, command, facts, header, note, section, sqlText } from "./parts.js";

/**
 * @param {Opened} opened
 * @param {Scene} scene
 * @param {(cause: string) => Child} missing says why there are no figures
 */
export function statementPanel({ detail, query }, scene, missing) {
  const { view, findings, status } = scene;
  const key = detail?.statement ?? view;
  const text = detail?.statement.query ?? query;
  const sql = text === undefined ? null : sqlText(text, detail?.statement.truncated ?? false);
  const cause = sql
    ? "It has no figures: its first call has not finished, or it was evicted or reset."
    : "No statement with this fingerprint is known. The address may be cut, or the statement was evicted or reset.";
  return [
    header(key.fingerprint, key.user && loginName(key, status), sql?.button),
    ...(sql?.blocks ?? []),
    ...findingsOf(findings, key).map(advice),
    ...(detail ? figures(detail, scene) : [missing(cause)]),
  ];
}

/**
 * @param {Detail} detail
 * @param {Scene} scene
 */
function figures({ statement, lifetime, isOutside, others = [], buckets = [], points }, { view, status }) {
  const { samples = [], explain } = statement;
  const only = narrowingName(view) && `, only with ${narrowingName(view)}`;
  const earlierErrors = lifetime && lifetime.errors > statement.errors ? lifetime : null;
  const charts = [MEASURES.calls, MEASURES.mean].map((measure) => html("div", {}, html("h4", {}, measure.name), historyChart(points ?? [], measure)));
  const logins = others.map((other) => html("li", {}, html("a", { href: opening(keyOf(other)) }, loginName(other, status)), `: ${counted(other.calls, "call")}`));
  const times = [statement, lifetime ?? statement].flatMap(({ first_seen, last_seen }) => [Date.parse(first_seen), Date.parse(last_seen)]);
  const seen = `First seen ${moment(Math.min(...times))}, last seen ${moment(Math.max(...times))}.`;
  return [
    isOutside && html("p", { class: "warning" }, html("b", {}, `No call finished ${spanName(view)}. `), "These are the figures of all time."),
    section(`Calls ${isOutside ? "in all time" : spanName(view)}${only}`, facts(totals(statement, earlierErrors, only !== ""))),
    section("Latency", buckets.length > 0 && distributionChart(buckets, statement), facts(latency(statement)), ...caveats(statement, only !== "")),
    samples.length > 0 && section("Slow and failed calls", html("ul", { class: "samples" }, samples.map(sample))),
    points && section("History", html("div", { class: "pair" }, charts)),
    statement.errors > 0 ? section("Errors", errors(statement)) : earlierErrors && section("Errors outside this period", errors(earlierErrors)),
    statement.callers.length > 0 && section("Callers", ...callers(statement)),
    explain && section("Plan", command(explain, "Copy EXPLAIN"), note("Paste it into psql. It runs nothing, and needs PostgreSQL 16.")),
    logins.length > 0 && section("Also run by", html("ul", {}, logins)),
    (lifetime || isAllTime(view)) && note(seen),
  ];
}

/** @param {Finding} finding */
function advice(finding) {
  const { kind, route, inferred, body = [], parent_fingerprint: fingerprint, parent_query: query } = finding;
  /** @type {(relation: string, other: Named) => Child} */
  const related = (relation, other) => html("a", { href: opening({ ...keyOf(finding), fingerprint: other.fingerprint }) }, relation, sqlLine(other.query));
  return html(
    "div",
    { class: "advice", "data-key": `${kind} ${fingerprint} ${route}` },
    html("p", {}, findingBadge(finding), " ", findingSummary(finding)),
    note(`${findingTime(finding)}${route ? `, in ${route}` : ""}.`, inferred && " Its requests were inferred from pauses."),
    fingerprint && query && related("Follows", { fingerprint, query }),
    body.map((other) => related("Loops with", other)),
  );
}

/**
 * @param {Statement} statement
 * @param {Statement | null} earlierErrors all time, if that has errors that the period lacks
 * @param {boolean} isNarrowed
 */
function totals(statement, earlierErrors, isNarrowed) {
  // Bytes and planning time are not kept by caller, so one of several callers gets its share.
  const about = isNarrowed && statement.estimated ? "~" : "";
  return [
    ["Calls", exact(statement.calls)],
    ["Total time", duration(statement.total_ms)],
    ["Rows", exact(statement.rows)],
    ["Rows a call", approximate(statement.rows / Math.max(1, statement.calls))],
    ["Errors", `${exact(statement.errors)}${earlierErrors ? ` (${exact(earlierErrors.errors)} in all time)` : ""}`],
    ["Idle after", duration(statement.idle_in_transaction_ms)],
    ["Sent", about + size(statement.bytes_in)],
    ["Returned", about + size(statement.bytes_out)],
    ...(statement.plan_ms > 0 ? [["Planning", about + duration(statement.plan_ms)]] : []),
  ];
}

/** @param {Statement} statement */
function latency(statement) {
  const about = statement.estimated ? "~" : "";
  return [
    ["Mean", duration(statement.mean_ms)],
    ["Deviation", duration(statement.stddev_ms)],
    ["Fastest", duration(statement.min_ms)],
    ["Slowest", duration(statement.max_ms)],
    ["p50", about + duration(statement.p50_ms)],
    ["p95", about + duration(statement.p95_ms)],
    ["p99", about + duration(statement.p99_ms)],
  ];
}

/**
 * @param {Statement} statement
 * @param {boolean} isNarrowed
 */
function caveats({ estimate, recorded, calls, shared_time_calls }, isNarrowed) {
  const basis = isNarrowed
    ? "~ Estimated, since the statement has other callers too: "
    : `~ Estimated from ${exact(recorded)} of ${counted(calls, "call")}. With 95% confidence `;
  const between = (/** @type {number[]} */ range) => range.map(duration).join(" to ");
  return [
    estimate && note(`${basis}p50 is ${between(estimate.p50_ms)}, p95 ${between(estimate.p95_ms)} and p99 ${between(estimate.p99_ms)}.`),
    shared_time_calls > 0 &&
      note(`${counted(shared_time_calls, "call")} finished together with others in one batch, and got an equal share of its time.`),
  ];
}

/** @param {Sample} call */
function sample(call) {
  const { time, ms, rows, sqlstate, pid, trace_id } = call;
  const outcome = sqlstate ? html("span", { class: "failure" }, `${sqlstate} ${sqlstateName(sqlstate)}`) : counted(rows, "row");
  return html(
    "li",
    { "data-key": `${time} ${pid} ${ms}` },
    html("b", { class: "number" }, duration(ms)),
    html(
      "div",
      {},
      html("p", {}, `${moment(time)} · `, outcome, pid !== null && ` · PID ${pid}`),
      html("p", { class: "remark" }, callerName(call)),
      trace_id && html("p", { class: "remark" }, "Trace ", html("code", { class: "id" }, trace_id)),
    ),
  );
}

/** @param {Statement} statement */
function errors({ errors_by_sqlstate, calls }) {
  const codes = Object.entries(errors_by_sqlstate).sort((a, b) => b[1] - a[1]);
  const rows = codes.map(([code, number]) => breakdownRow([html("code", {}, code), ` ${sqlstateName(code)}`], exact(number), number, calls));
  return html("ul", { class: "breakdown bad" }, rows);
}

/** @param {Statement} statement */
function callers({ callers, estimate }) {
  const margin = estimate?.caller_calls_margin ?? 0;
  const about = margin > 0 ? "~" : "";
  const whole = callers.reduce((sum, { total_ms }) => sum + total_ms, 0);
  const rows = callers.map((caller) => {
    const figures = `${about}${counted(caller.calls, "call")}, ${about}${duration(caller.total_ms)}`;
    return breakdownRow(callerName(caller), figures, caller.total_ms, whole);
  });
  return [
    html("ul", { class: "breakdown" }, rows),
    margin > 0 && note(`~ Each caller's calls are within ±${exact(margin)}, with 95% confidence.`),
  ];
}
