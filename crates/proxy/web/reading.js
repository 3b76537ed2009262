// Everything that one view of the page shows, read from the proxy.

import { readPanel } from "./panels/content.js";
import { callsQuery, chartQuery } from "./span.js";
import { loadSplits } from "./splits.js";
import { readAll } from "./tables/statements.js";
import { TABS } from "./tables/tabs.js";
import { narrowing } from "./view.js";

/** An incident stays at the top of the page for this long after its end. */
const RECENT_INCIDENTS = "5m";

/**
 * It is quick, and comes first.
 * @param {import("./api.js").Answers} answers
 * @param {View} view
 * @returns {Promise<Health>}
 */
export async function readHealth(answers, view) {
  const [status, { incidents }, { taken }, { findings }] = await Promise.all([
    answers.getFresh("status"),
    answers.getFresh("incidents", { since: RECENT_INCIDENTS }),
    // The browser's clock may differ from the proxy's.
    answers.getFresh("history", { since: "1s" }),
    answers.getFresh("findings", callsQuery(view)),
  ]);
  return { status, incidents, findings, now: Date.parse(taken) };
}

/**
 * @param {Scene} scene
 * @param {Reading | null} shown
 * @returns {Promise<Reading>}
 */
export async function read(scene, shown) {
  const { view, paused } = scene;
  const [rows, time] = [await TABS[view.tab].read(scene), paused?.time ?? Date.now()];
  const tables = { ...shown?.tables, [view.tab]: { question: question(view), rows, time } };
  const reading = { ...scene, time, tables, panel: shown?.panel ?? { key: "" } };
  return { ...reading, panel: await readPanel(reading) };
}

/**
 * The load and the incidents of the chart. It can be slow, and comes last.
 * @param {Scene} scene
 * @returns {Promise<{chart: Chart, incidents: Incident[], by: string}>}
 */
export async function readLoad(scene) {
  const { view, answers, status } = scene;
  const by = loadSplits(status).includes(view.by) ? view.by : "statement";
  const [{ incidents }, chart] = await Promise.all([
    answers.get("incidents", chartQuery(scene)),
    answers.get("history", { ...chartQuery(scene), ...narrowing(view), by }),
  ]);
  return { chart, incidents, by };
}

/**
 * Asks now for what the other tabs will show, so that a paused page is of one moment.
 * @param {Reading} reading
 */
export function hold(reading) {
  const scene = { ...reading, paused: reading, view: { ...reading.view, search: "" } };
  // A failure is told when its tab is opened.
  return Promise.allSettled([readAll(scene), ...Object.values(TABS).map((tab) => tab.read(scene))]);
}

/**
 * The rows that a reading has for a view's table, in whatever order and from whatever search.
 * @param {Reading} reading
 * @param {View} view
 */
export function rowsFor(reading, view) {
  const table = reading.tables[view.tab];
  return table?.question === question(view) ? table.rows : undefined;
}

/** @param {View} view */
function question(view) {
  return view.tab === "connections" ? "" : JSON.stringify([callsQuery(view), view.group, view.before]);
}
