// Before against after: the view's span against a baseline, by the rules of `pgtally diff`.

import { html, menu } from "../dom.js";
import { between, count, counted, duration } from "../format.js";
import { searchQuery } from "../search.js";
import { ends, lengthName, lengthOf, selection } from "../span.js";
import { sentence, sqlLine } from "../sql.js";
import { link, narrowing, narrowingName, opening } from "../view.js";
import { emptyState, row, rowLink, sorted, table, tableSummary } from "./table.js";

/** @typedef {{diff: Diff | null, partial_causes: string[]}} Rows */

/** @type {Record<string, string>} */
const KINDS = { slower: "Slower", failing: "Failing", more_calls: "More calls", new: "New", changed: "Changed", gone: "Gone" };
const SHIFTS = ["1h", "1d", "7d"];
/** History's shortest period. Ends that move by whole periods let a slow answer be used again. */
const PERIOD_MS = 10_000;

/** @type {Tab<Rows>} */
export const compare = { name: "Compare", hint: "Search words, SQL, fingerprint, db:NAME", read, draw };

/**
 * @param {Scene} scene
 * @returns {{before: Span, after: Span} | null} null without a start to compare at
 */
export function comparedSpans({ view, now }) {
  const rounded = now - (now % PERIOD_MS);
  const after = selection(view) ?? (view.since ? { from: rounded - lengthOf(view.since), to: Infinity } : null);
  if (!after?.from) return null;
  if (view.before.includes("..")) {
    const [from, to] = view.before.split("..").map(Date.parse);
    return { before: { from, to }, after };
  }
  const length = Math.max(PERIOD_MS, Math.min(after.to, rounded + PERIOD_MS) - after.from);
  const from = Math.max(1, after.from - (view.before ? lengthOf(view.before) : length));
  return { before: { from, to: from + length }, after };
}

/** @param {Scene} scene */
async function read(scene) {
  const [{ view, answers, limit }, spans] = [scene, comparedSpans(scene)];
  if (!spans) return { diff: null, partial_causes: [] };
  const { from: before_from, to: before_to } = ends(spans.before);
  const query = { ...ends(spans.after), before_from, before_to, ...narrowing(view), ...searchQuery(view.search), limit: String(limit) };
  /** @type {Diff} */
  const diff = await answers.get("diff", query);
  return { diff, partial_causes: [...diff.before.partial_causes, ...diff.after.partial_causes] };
}

/**
 * @param {Rows} answer
 * @param {Scene} scene
 */
function draw({ diff }, scene) {
  const { view, status } = scene;
  if (!diff) {
    const periods = ["1m", "5m", "15m", "1h"].map((since) => html("a", { class: "button", href: link({ since, to: "" }) }, `Last ${lengthName(since)}`));
    const advice = "Drag over the chart from a deploy on, or choose a period. It is compared with the time before it.";
    return [emptyState("Choose the time after a change", html("p", {}, advice), html("p", { class: "buttons" }, periods))];
  }
  const { before, after, changes, matched, regressions } = diff;
  const head = [options(diff, view), html("div", { class: "sides" }, side("Before", before), side("After", after))];
  if (before.totals.calls === 0 || after.totals.calls === 0) {
    return [...head, emptyState(`No statement finished ${before.totals.calls === 0 ? "in the baseline" : "after"}`, html("p", {}, "Choose a span with traffic on both sides."))];
  }
  if (changes.length === 0) {
    return [...head, emptyState("Nothing changed", html("p", {}, `No ${view.search ? "matching " : ""}statement is slower, failing, called more, new or gone.`))];
  }
  const columns = layout(changes, view);
  const rows = sorted(columns, changes, view).map((change) => row(columns, change, `${change.kind} ${change.fingerprint}`));
  const remarks = [
    `with ${counted(regressions, "regression")}.`,
    matched > changes.length && "Headings sort only those that are shown.",
    status.sample_rate < 1 && "Medians are estimates from sampled calls.",
    narrowingName(view) && "The median of a statement that has other callers too is an estimate.",
  ];
  return [...head, table(columns, view, rows), tableSummary(rows.length, matched, "change", remarks)];
}

/**
 * @param {Diff} diff
 * @param {View} view
 */
function options({ after }, { before }) {
  const isKept = before.includes("..");
  const shifts = before && !isKept && !SHIFTS.includes(before) ? [before, ...SHIFTS] : SHIFTS;
  const choices = [
    ["", "the time just before"],
    ...shifts.map((shift) => [shift, `the same time ${/^1\D/.test(shift) ? "one " : ""}${lengthName(shift)} earlier`]),
    ...(isKept ? [[before, "the span that was kept"]] : []),
  ];
  const keep = { href: link({ before: `${after.started}..${after.taken}` }), title: "Then select another span to compare with it" };
  return html("div", { class: "options" }, html("label", {}, "Against ", menu("before", "Baseline", choices, before)), html("a", keep, "Keep this span as the baseline"));
}

/**
 * @param {string} name
 * @param {Diff["before"]} side
 */
function side(name, { totals: { calls, errors, total_ms }, started, taken }) {
  const figures = [counted(calls, "call"), calls > 0 && `${duration(total_ms / calls)} each`, counted(errors, "error")];
  return html("p", {}, html("b", {}, name), " ", html("span", { class: "none" }, calls > 0 && between(started, taken)), html("br"), figures.filter(Boolean).join(" · "));
}

/**
 * @param {Change[]} changes regressions first
 * @param {View} view
 * @returns {import("./table.js").Layout<Change>}
 */
function layout(changes, view) {
  const name = (/** @type {Change} */ { kind, regression, fingerprint, query, summary }) => [
    rowLink(opening({ fingerprint }), fingerprint === view.fingerprint, sqlLine(query)),
    html("p", { class: "remark" }, html("span", { class: regression ? "badge errors" : "badge" }, `${KINDS[kind] ?? kind}${regression ? ", a regression" : ""}`), sentence(summary, [query])),
  ];
  return {
    name: "Changes",
    sort: "rank",
    columns: [
      { field: "rank", name: "Change", title: "Regressions first", kind: "name", value: (change) => -changes.indexOf(change), cell: name },
      pair("total_ms", "Total time", duration),
      pair("calls", "Calls", count),
      pair("p50_ms", "Median", duration),
      pair("errors", "Errors", count),
    ],
  };
}

/**
 * @param {keyof Figures} figure
 * @param {string} name
 * @param {(value: number) => string} format
 * @returns {Column<Change>}
 */
function pair(figure, name, format) {
  return {
    field: `${figure}_growth`,
    name,
    title: "Sort by how much it grew",
    kind: "number wide",
    value: ({ before, after }) => (after?.[figure] ?? 0) - (before?.[figure] ?? 0),
    cell: ({ before, after }) => [after ? format(after[figure]) : "–", html("p", { class: "remark" }, before && `was ${format(before[figure])}`)],
  };
}
