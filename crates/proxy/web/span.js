// The time that a view is about: a period up to now, or a span that was selected on the chart.

import { between, counted, moment } from "./format.js";
import { narrowing } from "./view.js";

/** @type {Record<string, [number, string]>} */
const UNITS = { s: [1000, "second"], m: [60_000, "minute"], h: [3_600_000, "hour"], d: [86_400_000, "day"] };
/** What a chart shows of all time. */
const RECENT = "1h";

/**
 * @param {View} view
 * @returns {Span | null} with Infinity or 0 for an open end
 */
export function selection({ from, to }) {
  return from || to ? { from: from ? Date.parse(from) : 0, to: to ? Date.parse(to) : Infinity } : null;
}

/**
 * A span as a part of a view, and as the API's parameters.
 * @param {Span} span
 */
export function ends({ from, to }) {
  const text = (/** @type {number} */ time) => (time > 0 && time < Infinity ? new Date(time).toISOString().replace(".000", "") : "");
  return { from: text(from), to: text(to) };
}

/**
 * The API's parameters for the view's figures. All time has none.
 * @param {View} view
 * @returns {Query}
 */
export function spanQuery(view) {
  const span = selection(view);
  return span ? ends(span) : { since: view.since };
}

/**
 * The same with the view's route or application.
 * @param {View} view
 * @returns {Query}
 */
export function callsQuery(view) {
  return { ...spanQuery(view), ...narrowing(view) };
}

/**
 * The span of a chart. It shows the period around a selection, so that another can be made.
 * @param {Scene} scene
 * @returns {Query}
 */
export function chartQuery({ view, now }) {
  const [span, since] = [selection(view), view.since || RECENT];
  if (!span || (!view.zoom && span.from >= now - lengthOf(since) && span.from < now)) return { since };
  const margin = span.from > 0 && span.to < Infinity ? Math.max(30_000, (span.to - span.from) / 2) : 0;
  return ends({ from: span.from - margin, to: span.to + margin });
}

/** @param {View} view */
export function isAllTime({ since, from, to }) {
  return !(since || from || to);
}

/**
 * To follow a verb: "in the last hour", or "from 02:55:00 to 03:10:00".
 * @param {View} view
 */
export function spanName({ since, from, to }) {
  if (from && to) return `from ${between(from, to)}`;
  if (from || to) return from ? `since ${moment(from)}` : `before ${moment(to)}`;
  return since ? `in the last ${lengthName(since)}` : "in all time";
}

/**
 * What an answer really covers.
 * @param {Covered} answer
 * @param {View} view
 */
export function coveredName({ started, taken }, { to }) {
  return to ? `from ${between(started, taken)}` : `since ${moment(started)}`;
}

/** @param {string} length such as `15m` */
export function lengthOf(length) {
  return parseInt(length) * UNITS[length.slice(-1)][0];
}

/** @param {string} length such as `15m` */
export function lengthName(length) {
  return counted(parseInt(length), UNITS[length.slice(-1)][1]).replace(/^1 /, "");
}

/**
 * @param {Point} point
 * @returns {Span}
 */
export function spanOf({ time, seconds }) {
  const from = Date.parse(time);
  return { from, to: from + Math.round(1000 * seconds) };
}

/**
 * The points that overlap a span.
 * @param {Point[]} points
 * @param {Span} span
 */
export function within(points, { from, to }) {
  // Times are rounded to milliseconds, which must not pull in a neighbour.
  return points.filter((point) => spanOf(point).to > from + 1 && spanOf(point).from < to);
}
