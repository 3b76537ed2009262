// The table of statements. The proxy sorts, searches and cuts it, so that a refresh costs the same with
// 5,000 entries as with 100. The browser does so only with rows that it holds while paused or cut off.

import { keyOf, keyText } from "../api.js";
import { html } from "../dom.js";
import { findingBadge, findingsOf } from "../findings.js";
import { counted, duration, exact, loginName } from "../format.js";
import { findFingerprints, matcher, searchQuery } from "../search.js";
import { callsQuery, coveredName, isAllTime } from "../span.js";
import { sqlLine } from "../sql.js";
import { narrowing, narrowingName, opening } from "../view.js";
import { emptyPeriod, emptyState, row, rowLink, sorted, sorting, table, tableSummary, totalColumn } from "./table.js";

/**
 * @typedef {object} Asked
 * @property {Query} asked the search, order and limit that the proxy has applied
 * @property {string[]} found the fingerprints that match the view's search, if that is another
 * @property {number} matchedEver how many match in all time, if none does in the period
 * @typedef {Statements & Asked} Rows
 */

/** The most statements that a paused page holds. */
const MAX_HELD = 5000;

/** @type {Tab<Rows>} */
export const statements = { name: "Statements", hint: "Search words, SQL, fingerprint, db:NAME", read, draw };

/**
 * What a paused page sorts and searches.
 * @param {Scene} scene
 * @returns {Promise<Statements>}
 */
export function readAll({ view, answers }) {
  return answers.get("statements", { ...callsQuery(view), limit: String(MAX_HELD) });
}

/**
 * @param {Scene} scene
 * @returns {Promise<Rows>}
 */
async function read(scene) {
  const { view, answers, limit, paused } = scene;
  const asked = { ...searchQuery(view.search), ...sorting(layout(scene, 0), view), limit: String(limit) };
  if (paused) return readPaused(scene, paused, asked);
  /** @type {Statements} */
  const answer = await answers.get("statements", { ...callsQuery(view), ...asked });
  const mayBeThePeriod = answer.matched === 0 && !isAllTime(view);
  const ever = mayBeThePeriod ? await answers.get("statements", { ...narrowing(view), ...searchQuery(view.search), limit: "0" }) : answer;
  return { ...answer, asked, found: [], matchedEver: ever.matched };
}

/**
 * The rows that were shown keep their figures. The others are from the moment after.
 * @param {Scene} scene
 * @param {Reading} paused
 * @param {Query} asked
 * @returns {Promise<Rows>}
 */
async function readPaused(scene, paused, asked) {
  const isSame = (/** @type {Query} */ a, /** @type {Query} */ b) => JSON.stringify(a) === JSON.stringify(b);
  const wasShown = paused.view.tab === "statements" && isSame(callsQuery(paused.view), callsQuery(scene.view));
  /** @type {Rows | undefined} */
  const shown = wasShown ? paused.tables.statements?.rows : undefined;
  if (shown && isSame(shown.asked, asked)) return shown;
  const [all, found] = await Promise.all([readAll(scene), findFingerprints(scene)]);
  const byKey = new Map([...all.statements, ...(shown?.statements ?? [])].map((statement) => [keyText(statement), statement]));
  return { ...(shown ?? all), statements: [...byKey.values()], matched: all.matched, asked: { search: "" }, found, matchedEver: 0 };
}

/**
 * @param {Rows} answer
 * @param {Scene} scene
 */
function draw(answer, scene) {
  const { other, totals, asked, found } = answer;
  const { view, limit } = scene;
  const isSearched = asked.search === searchQuery(view.search).search;
  const matches = matcher(view.search, found);
  const matching = answer.statements.filter((statement) => isSearched || matches(statement, statement.query));
  const isWhole = !view.search && !narrowingName(view);
  const showsOther = other.calls > 0 && isWhole;
  if (matching.length === 0 && !showsOther) return [nothing(answer, scene)];

  const columns = layout(scene, totals.total_ms);
  const shown = sorted(columns, matching, view).slice(0, limit);
  const rows = shown.map((statement) => row(columns, statement, keyText(statement)));
  const evicted = /** @type {Statement} */ ({ ...other, mean_ms: other.total_ms / other.calls });
  return [
    table(columns, view, rows, showsOther && row(columns, evicted, "other")),
    tableSummary(rows.length, isSearched && asked.limit ? answer.matched : matching.length, "statement", [
      `${coveredName(answer, view)}.`,
      shown.some(({ estimated }) => estimated) && "~ marks an estimate.",
      other.calls > 0 && !isWhole && `${exact(other.calls)} calls of evicted statements cannot be searched.`,
      !asked.limit && answer.matched > MAX_HELD && `A paused page holds only the ${exact(MAX_HELD)} heaviest.`,
    ]),
  ];
}

/**
 * @param {Scene} scene
 * @param {number} wholeMs
 * @returns {import("./table.js").Layout<Statement>}
 */
function layout(scene, wholeMs) {
  return {
    name: "Statements",
    sort: "total_ms",
    columns: [
      { field: "", name: "Statement", kind: "name", cell: (statement) => name(statement, scene) },
      totalColumn(wholeMs),
      { field: "calls", name: "Calls" },
      { field: "mean_ms", name: "Mean", format: duration },
      percentile("p95_ms"),
      percentile("p99_ms"),
      { field: "max_ms", name: "Slowest", format: duration },
      { field: "rows", name: "Rows" },
      { field: "errors", name: "Errors" },
      { field: "idle_in_transaction_ms", name: "Idle after", format: duration, title: "Time that transactions sat idle after this statement" },
    ],
  };
}

/**
 * @param {Statement} statement
 * @param {Scene} scene
 */
function name(statement, { view, status, findings }) {
  if (!statement.fingerprint) return [html("b", {}, "Other"), html("p", { class: "remark" }, "Statements that have no row of their own")];
  const isOpen = view.database ? keyText(statement) === keyText(view) : statement.fingerprint === view.fingerprint;
  return [
    rowLink(opening(keyOf(statement)), isOpen, sqlLine(statement.query)),
    html(
      "p",
      { class: "remark" },
      findingsOf(findings, statement).map(findingBadge),
      statement.truncated && html("span", { class: "badge" }, "Truncated"),
      loginName(statement, status),
    ),
  ];
}

/**
 * @param {Percentile} field
 * @returns {Column<Statement>}
 */
function percentile(field) {
  const cell = (/** @type {Statement} */ statement) => {
    const [value, range] = [statement[field], statement.estimate?.[field]];
    if (!range) return [value === undefined ? "–" : duration(value)];
    const title = `An estimate: between ${duration(range[0])} and ${duration(range[1])}`;
    return [html("span", { title }, `~${duration(value)}`)];
  };
  return { field, name: field.slice(0, 3), cell };
}

/**
 * @param {Rows} answer
 * @param {Scene} scene
 */
function nothing({ matchedEver }, { view, status: { track, proxies }, incidents }) {
  if (view.search && matchedEver > 0) {
    return emptyPeriod("No statement matches", view, `Outside this period, the search finds ${counted(matchedEver, "statement")}.`);
  }
  if (view.search) {
    return emptyPeriod("No statement matches", view, "Values are never stored, so search for a table, a column or a keyword.");
  }
  if (track === "none") {
    return emptyState("Tracking is off", html("p", {}, "Set ", html("code", {}, 'track = "top"'), " under [stats] and reload the proxy."));
  }
  if (narrowingName(view)) return emptyPeriod(`No statement ran with ${narrowingName(view)}`, view);
  if (!isAllTime(view)) return emptyPeriod("No statement finished", view);
  if (incidents.some(({ recovered }) => recovered === false)) return emptyState("No statement has reached the server");
  if (incidents.some(({ ended }) => ended === null)) return emptyState("No statement has finished");
  if (proxies.length === 0) {
    return emptyState("No statements yet", html("p", {}, "The tap counts each statement that reaches the server over TCP, without TLS."));
  }
  return emptyState(
    "No statements yet",
    html("p", {}, "Point a client at the proxy instead of the server, with its usual user and password:"),
    ...proxies.map(({ listen }) => html("pre", {}, psqlCommand(listen))),
    html("p", {}, "Each statement appears here as soon as it completes."),
  );
}

/** @param {string} listen a TCP address or a Unix socket's path */
function psqlCommand(listen) {
  const [, host, port] = /^(.*)\/\.s\.PGSQL\.(\d+)$/.exec(listen) ?? /^\[?(.*?)\]?:(\d+)$/.exec(listen) ?? ["", listen, "6433"];
  const reachable = host === "0.0.0.0" || host === "::" ? location.hostname.replace(/[[\]]/g, "") : host;
  return `psql -h ${reachable} -p ${port} -c 'SELECT 1'`;
}
