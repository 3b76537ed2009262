// What the proxy found worth a developer's attention.

import { keyOf, keyText } from "./api.js";
import { html } from "./dom.js";
import { between, loginName, moment } from "./format.js";
import { sentence, sqlLine } from "./sql.js";
import { opening } from "./view.js";

/** @type {Record<string, string>} */
const NAMES = { n_plus_one: "N+1", idle_in_transaction: "Idle in transaction", errors: "Errors", slower: "Slower" };

/** As many as leave the table in sight, and as many if they all go on. */
const SHOWN_AT_FIRST = 3;
const SHOWN_IF_ONGOING = 5;
/** Findings are ranked by which of these their last sign is within. Finer steps would shuffle them at each refresh. */
const AGES_MS = [0, 15_000, 120_000, Infinity];
const ONGOING = 1;

/**
 * Those that go on come first, and among equals the most costly.
 * @param {Scene} scene
 * @param {boolean} expanded
 */
export function findingList(scene, expanded) {
  const findings = scene.findings.toSorted((a, b) => age(a, scene.now) - age(b, scene.now));
  if (findings.length === 0) return [];
  const ongoing = findings.filter((finding) => age(finding, scene.now) <= ONGOING).length;
  const few = Math.max(SHOWN_AT_FIRST, Math.min(ongoing, SHOWN_IF_ONGOING));
  const toggle = { type: "button", class: "plain", "data-action": "findings", "aria-expanded": String(expanded) };
  const all = `Show all ${findings.length}${ongoing > few ? `, of which ${ongoing} go on` : ""}`;
  return [
    html("header", {}, html("h2", {}, "Findings"), findings.length > few && html("button", toggle, expanded ? "Show fewer" : all)),
    html("ul", {}, findings.slice(0, expanded ? undefined : few).map((finding) => item(finding, scene))),
  ];
}

/**
 * @param {Finding[]} findings
 * @param {Key} key
 */
export function findingsOf(findings, key) {
  return findings.filter((finding) => finding.fingerprint === key.fingerprint && keyText(finding) === keyText(key));
}

/** @param {Finding} finding */
export function findingBadge({ kind }) {
  return html("span", { class: `badge ${kind}` }, NAMES[kind] ?? kind);
}

/** @param {Finding} finding */
export function findingSummary({ summary, query, parent_query }) {
  return sentence(summary, [query, parent_query]);
}

/**
 * The time that its sentence is about, which need not be the period.
 * @param {Finding} finding
 */
export function findingTime({ first_seen, last_seen }) {
  return first_seen && last_seen ? `From ${between(first_seen, last_seen)}` : "From before the last start";
}

/**
 * @param {Finding} finding
 * @param {number} now
 */
function age({ last_seen }, now) {
  return AGES_MS.findIndex((limit) => now - Date.parse(last_seen ?? "1970") <= limit);
}

/**
 * @param {Finding} finding
 * @param {Scene} scene
 */
function item(finding, { status, now }) {
  const { kind, query, route, inferred, last_seen, parent_fingerprint } = finding;
  const isOngoing = age(finding, now) <= ONGOING;
  const place = [route, inferred && "requests inferred", loginName(finding, status)].filter(Boolean).join(" · ");
  return html(
    "li",
    { class: "finding", "data-key": `${kind} ${keyText(finding)} ${parent_fingerprint} ${route}`, "data-opens": "" },
    findingBadge(finding),
    html("a", { href: opening(keyOf(finding)) }, sqlLine(query)),
    html("span", { class: "remark place", title: place }, place),
    html("span", { class: "remark when", title: findingTime(finding) }, isOngoing ? "Going on" : last_seen && `Last at ${moment(last_seen)}`),
    html("p", {}, findingSummary(finding)),
  );
}
