// The panel that tells everything about one statement.

import { keyOf, keyText } from "./api.js";
import { MEASURES, distributionChart, historyChart, shareBar } from "./charts.js";
import { html } from "./dom.js";
import { findingBadge, findingSummary, findingsOf } from "./findings.js";
import { approximate, counted, duration, exact, moment, percent, size } from "./format.js";
import { sqlBlock, sqlLine } from "./sql.js";
import { sqlstateName } from "./sqlstate.js";
import { emptyState, login } from "./table.js";
import { CLOSED, link } from "./view.js";

/**
 * @typedef {import("./api.js").Statement} Statement
 * @typedef {import("./dom.js").Child} Child
 */

/**
 * @param {import("./api.js").Reading} reading
 * @param {import("./view.js").View} view
 */
export function detailPanel({ detail, findings, status }, view) {
  const header = html(
    "header",
    {},
    html("div", {}, html("h2", {}, view.fingerprint), detail && html("p", { class: "remark" }, login(detail.statement, status))),
    // Browsers offer the clipboard only on localhost and over HTTPS.
    detail && isSecureContext && html("button", { type: "button", "data-action": "copy", value: detail.statement.query }, "Copy SQL"),
    html("a", { class: "button", href: link(CLOSED), "aria-keyshortcuts": "Escape" }, "Close"),
  );
  if (!detail) {
    const reason = "It is still running for the first time, did not run in this period, or was evicted or reset.";
    return [header, emptyState("No completed call of this statement", html("p", {}, reason))];
  }

  const { statement, buckets, points } = detail;
  const charts = [MEASURES.calls, MEASURES.mean].map((measure) => html("div", {}, html("h4", {}, measure.name), historyChart(points, measure)));
  const body = html(
    "div",
    { class: "body", "data-key": keyText(statement) },
    sqlBlock(statement.query),
    statement.truncated && note("Only the start of this statement was read (stats.max_observed_bytes)."),
    findingsOf(findings, statement).map(advice),
    facts(totals(statement)),
    section("Latency", buckets.length > 0 && distributionChart(buckets, statement), facts(latency(statement)), ...caveats(statement)),
    section("Recent history", html("div", { class: "pair" }, charts)),
    statement.errors > 0 && section("Errors", errors(statement)),
    statement.callers.length > 0 && section("Callers", ...callers(statement)),
    note(`First seen ${moment(statement.first_seen)}, last seen ${moment(statement.last_seen)}.`),
  );
  return [header, body];
}

/** @param {import("./api.js").Finding} finding */
function advice(finding) {
  const { kind, parent_fingerprint: fingerprint, parent_query: query } = finding;
  return html(
    "div",
    { class: "advice", "data-key": `${kind} ${fingerprint}` },
    html("p", {}, findingBadge(finding), " ", findingSummary(finding)),
    fingerprint && query && html("a", { href: link({ ...keyOf(finding), fingerprint }) }, "Follows", sqlLine(query)),
  );
}

/** @param {Statement} statement */
function totals(statement) {
  return [
    ["Calls", exact(statement.calls)],
    ["Total time", duration(statement.total_ms)],
    ["Rows", exact(statement.rows)],
    ["Rows a call", approximate(statement.rows / Math.max(1, statement.calls))],
    ["Errors", exact(statement.errors)],
    ["Idle after", duration(statement.idle_in_transaction_ms)],
    ["Sent", size(statement.bytes_in)],
    ["Returned", size(statement.bytes_out)],
    ...(statement.plan_ms > 0 ? [["Planning", duration(statement.plan_ms)]] : []),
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

/** @param {Statement} statement */
function caveats({ estimate, recorded, calls, shared_time_calls }) {
  const between = (/** @type {number[]} */ range) => range.map(duration).join(" to ");
  return [
    estimate &&
      note(
        `~ Estimated from ${exact(recorded)} of ${counted(calls, "call")}. With 95% confidence p50 is ` +
          `${between(estimate.p50_ms)}, p95 ${between(estimate.p95_ms)} and p99 ${between(estimate.p99_ms)}.`,
      ),
    shared_time_calls > 0 &&
      note(`${counted(shared_time_calls, "call")} finished together with others in one batch, and got an equal share of its time.`),
  ];
}

/** @param {Statement} statement */
function errors({ errors_by_sqlstate, calls }) {
  const codes = Object.entries(errors_by_sqlstate).sort((a, b) => b[1] - a[1]);
  const rows = codes.map(([code, number]) =>
    breakdownRow(code, [html("code", {}, code), ` ${sqlstateName(code)}`], exact(number), number, calls),
  );
  return html("ul", { class: "breakdown bad" }, rows);
}

/** @param {Statement} statement */
function callers({ callers, estimate }) {
  const about = estimate ? "~" : "";
  const whole = callers.reduce((sum, { total_ms }) => sum + total_ms, 0);
  const rows = callers.map(({ application, tags, calls, total_ms }) => {
    const labels = Object.entries(tags).map(([key, value]) => html("span", { class: "tag" }, `${key}=${value}`));
    const name = [html("span", { class: application ? "application" : "application none" }, application || "No application_name"), ...labels];
    const figures = `${about}${counted(calls, "call")}, ${about}${duration(total_ms)}`;
    return breakdownRow(JSON.stringify([application, tags]), name, figures, total_ms, whole);
  });
  return [
    html("ul", { class: "breakdown" }, rows),
    estimate && note(`~ Each caller's calls are within ±${exact(estimate.caller_calls_margin)}, with 95% confidence.`),
  ];
}

/**
 * @param {string} key
 * @param {Child[]} name
 * @param {string} figures
 * @param {number} part
 * @param {number} whole
 */
function breakdownRow(key, name, figures, part, whole) {
  return html(
    "li",
    { "data-key": key },
    html("p", {}, name),
    html("span", { class: "number" }, figures),
    shareBar(part, whole),
    html("span", { class: "number none" }, percent(part, whole)),
  );
}

/**
 * @param {string} name
 * @param {Child[]} children
 */
function section(name, ...children) {
  return html("section", { "data-key": name, "aria-label": name }, html("h3", {}, name), children);
}

/** @param {string[][]} pairs */
function facts(pairs) {
  return html("dl", {}, pairs.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

/** @param {string} text */
function note(text) {
  return html("p", { class: "note" }, text);
}
