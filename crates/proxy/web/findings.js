// What the proxy found worth a developer's attention.

import { keyOf, keyText } from "./api.js";
import { html } from "./dom.js";
import { sqlLine } from "./sql.js";
import { link } from "./view.js";

/** @typedef {import("./api.js").Finding} Finding */

/** @type {Record<string, string>} */
const NAMES = { n_plus_one: "N+1", idle_in_transaction: "Idle in transaction", errors: "Errors", slower: "Slower" };

/** As many as leave the table in sight. */
const SHOWN_AT_FIRST = 3;

/**
 * @param {Finding[]} findings most costly first
 * @param {boolean} expanded
 */
export function findingList(findings, expanded) {
  if (findings.length === 0) return [];
  const toggle = { type: "button", class: "plain", "data-action": "findings", "aria-expanded": String(expanded) };
  return [
    html(
      "header",
      {},
      html("h2", {}, "Findings"),
      findings.length > SHOWN_AT_FIRST && html("button", toggle, expanded ? "Show fewer" : `Show all ${findings.length}`),
    ),
    html("ul", {}, findings.slice(0, expanded ? undefined : SHOWN_AT_FIRST).map(item)),
  ];
}

/**
 * @param {Finding[]} findings
 * @param {import("./api.js").Key} key
 */
export function findingsOf(findings, key) {
  return findings.filter((finding) => finding.fingerprint === key.fingerprint && keyText(finding) === keyText(key));
}

/** @param {Finding} finding */
export function findingBadge({ kind }) {
  return html("span", { class: `badge ${kind}` }, NAMES[kind] ?? kind);
}

/**
 * The sentence, with the SQL that it quotes between backticks set as code.
 * @param {Finding} finding
 */
export function findingSummary({ summary, query, parent_query }) {
  // A backtick of the statement's own cannot be told from a quote.
  if (`${query}${parent_query}`.includes("`")) return summary;
  return summary.split("`").map((piece, index) => (index % 2 === 1 ? html("code", { class: "quote" }, piece) : piece));
}

/** @param {Finding} finding */
function item(finding) {
  return html(
    "li",
    { class: "finding", "data-key": `${finding.kind} ${keyText(finding)} ${finding.parent_fingerprint}`, "data-opens": "" },
    findingBadge(finding),
    html("a", { href: link(keyOf(finding)) }, sqlLine(finding.query)),
    html("p", {}, findingSummary(finding)),
  );
}
