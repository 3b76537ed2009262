// The table of routes: what each value of a tag, or each application, asks of the database.

import { html, menu } from "../dom.js";
import { approximate, duration } from "../format.js";
import { parseSearch } from "../search.js";
import { callsQuery, coveredName } from "../span.js";
import { tagSplits } from "../splits.js";
import { CLOSED, link } from "../view.js";
import { emptyPeriod, row, rowLink, sorted, table, tableSummary, totalColumn } from "./table.js";

/** @typedef {Callers & {group: string}} Rows */

/** The browser sorts these, the heaviest. The rest are one row. */
const MAX_READ = 2000;

/** @type {Tab<Rows>} */
export const routes = { name: "Routes", hint: "Search names, db:NAME", read, draw };

/**
 * The address of the statements of one route or application.
 * @param {string} group `application`, or a tag's key
 * @param {string} value
 */
export function callerLink(group, value) {
  const only = group === "application" ? { application: value } : { tag: `${group.replace(/^tag:/, "")}:${value}` };
  return link({ ...CLOSED, ...only, tab: "statements", search: "" });
}

/**
 * Unless the reader has chosen, the first tag that some call has names the routes.
 * @param {Scene} scene
 */
async function read({ view, status, answers, paused }) {
  // A search needs all names, but a paused page makes do with those that it holds.
  const needsAll = parseSearch((paused?.view ?? view).search).words.length > 0;
  const query = { ...callsQuery(view), search: parseSearch(view.search).namesAsTyped, limit: needsAll ? "" : String(MAX_READ) };
  /** @type {(group: string) => Promise<Rows>} */
  const by = async (group) => ({ ...(await answers.get("callers", { ...query, by: group })), group });
  if (groups(status).includes(view.group)) return by(view.group);
  for (const tag of tagSplits(status)) {
    const rows = await by(tag);
    if (rows.callers.some(({ value }) => value !== "(none)" && value !== "(other)")) return rows;
  }
  return by("application");
}

/**
 * @param {Rows} answer
 * @param {Scene} scene
 */
function draw(answer, { view, status, limit }) {
  const { callers, group, estimated } = answer;
  const choice = menu("group", "Group by", groups(status).map((name) => [name, name]), group);
  const advice = group === "application" && !view.group && "No call has a kept tag. Comments of sqlcommenter or Rails name routes.";
  const bar = html("div", { class: "options" }, html("label", {}, "One row for each ", choice), advice && html("span", { class: "none" }, advice));
  const { words, names } = parseSearch(view.search);
  const matching = callers.filter(({ value }) => words.every((word) => value.toLowerCase().includes(word)));
  if (matching.length === 0) return [bar, emptyPeriod(view.search ? `No ${group} matches` : "No statement finished", view)];

  const columns = layout(group, callers.reduce((sum, { total_ms }) => sum + total_ms, 0));
  const rows = sorted(columns, matching, view).slice(0, limit).map((caller) => row(columns, caller, caller.value));
  return [
    bar,
    table(columns, view, rows),
    tableSummary(rows.length, matching.length, "row", [
      `${coveredName(answer, view)}.`,
      names.length > 0 && "Requests are not counted for one database, user or upstream.",
      estimated && "The figures are estimates from sampled calls.",
      matching.some(({ inferred }) => inferred) && "~ marks requests that were inferred from pauses, since their calls had no trace or request id.",
    ]),
  ];
}

/**
 * @param {string} group
 * @param {number} wholeMs
 * @returns {import("./table.js").Layout<Caller>}
 */
function layout(group, wholeMs) {
  const name = (/** @type {Caller} */ { value, inferred }) => {
    const remarks = [value === "(none)" && `Calls without ${group}`, value === "(other)" && "Calls that have no row of their own", inferred && "Requests inferred"];
    return [
      value === "(other)" ? html("span", {}, value) : rowLink(callerLink(group, value), false, html("span", { class: "route", title: value }, value)),
      html("p", { class: "remark" }, remarks.filter(Boolean).join(" · ")),
    ];
  };
  return {
    name: "Routes",
    sort: "total_ms",
    columns: [
      { field: "value", name: group.replace(/^./, (first) => first.toUpperCase()), kind: "name text", cell: name },
      totalColumn(wholeMs),
      ofRequests("requests", "Requests", approximate),
      ofRequests("calls_per_request", "Calls a request", approximate),
      ofRequests("ms_per_request", "Time a request", duration),
      { field: "calls", name: "Calls" },
      { field: "errors", name: "Errors" },
    ],
  };
}

/**
 * @param {"requests" | "calls_per_request" | "ms_per_request"} field
 * @param {string} name
 * @param {(value: number) => string} format
 * @returns {Column<Caller>}
 */
function ofRequests(field, name, format) {
  return { field, name, kind: "number wide", cell: ({ inferred, [field]: value }) => [value ? `${inferred ? "~" : ""}${format(value)}` : "–"] };
}

/** @param {Status} status */
function groups(status) {
  return [...tagSplits(status), "application"];
}
