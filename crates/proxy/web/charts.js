// Charts as SVG. Positions are percentages, so that they follow their box without any measuring.

import { html, svg } from "./dom.js";
import { approximate, count, duration, moment } from "./format.js";

/** @typedef {{name: string, tone: string, of: (point: Point) => number, format: (value: number) => string}} Measure */

/**
 * What a chart of history can show. NaN is a gap: without calls there is no mean.
 * @satisfies {Record<string, Measure>}
 */
export const MEASURES = {
  load: { name: "Statements running", tone: "", of: (point) => point.load, format: approximate },
  calls: { name: "Calls per second", tone: "", of: (point) => point.calls / point.seconds, format: approximate },
  mean: { name: "Mean time", tone: "", of: (point) => point.total_ms / point.calls, format: duration },
  errors: { name: "Errors per second", tone: "bad", of: (point) => point.errors / point.seconds, format: approximate },
};

/** A step that has only just begun would give a wild rate. */
const SHORTEST_STEP_SECONDS = 2;
/** The share of a chart's height, in percent, that its highest value reaches. */
const PEAK = 92;

/**
 * Several points as one.
 * @param {Point[]} points
 * @returns {Point}
 */
export function merged(points) {
  const sum = (/** @type {(point: Point) => number} */ of) => points.reduce((sum, point) => sum + of(point), 0);
  const seconds = sum((point) => point.seconds);
  const mean = (/** @type {(point: Point) => number} */ of) => sum((point) => of(point) * point.seconds) / seconds;
  const values = new Set(points.flatMap((point) => Object.keys(point.load_by ?? {})));
  return {
    time: points[0]?.time,
    seconds,
    calls: sum((point) => point.calls),
    errors: sum((point) => point.errors),
    total_ms: sum((point) => point.total_ms),
    load: mean((point) => point.load),
    load_by: Object.fromEntries([...values].map((value) => [value, mean((point) => loadOf(point, value))])),
  };
}

/**
 * @param {Point} point
 * @param {string} value which may be any text, such as `constructor`
 */
export function loadOf({ load_by = {} }, value) {
  return Object.hasOwn(load_by, value) ? load_by[value] : 0;
}

/**
 * @param {Point[]} history
 * @param {Measure} measure
 */
export function historyChart(history, { name, tone, of, format }) {
  const points = history.filter(({ seconds }) => seconds >= SHORTEST_STEP_SECONDS);
  const span = points.reduce((sum, { seconds }) => sum + seconds, 0);
  const peak = Math.max(0, ...points.map((point) => of(point) || 0));

  let [x, line, area] = [0, "", ""];
  const steps = points.map((point, index) => {
    const [value, from, width] = [of(point), x, (100 * point.seconds) / span];
    x += width;
    if (Number.isNaN(value)) return null;
    const y = 99 - (peak > 0 ? (PEAK * value) / peak : 0);
    const joined = index > 0 && !Number.isNaN(of(points[index - 1]));
    line += `${joined ? "L" : "M"}${from} ${y}H${x}`;
    area += `M${from} 100V${y}H${x}V100`;
    const title = svg("title", {}, `${moment(point.time)}: ${format(value)}`);
    return svg("rect", { class: "step", x: from, width, height: 100 }, title);
  });

  const period = points.length > 0 ? `since ${moment(points[0].time)}` : "no history yet";
  const label = `${name}, ${period}, at most ${format(peak)}`;
  const box = { viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  return html(
    "div",
    { class: `history ${peak > 0 ? tone : "flat"}` },
    svg("svg", { ...box, role: "img", "aria-label": label }, svg("path", { class: "area", d: area }), svg("path", { class: "edge", d: line }), steps),
    html(
      "p",
      { class: "scale" },
      html("span", {}, period),
      html("span", {}, peak > 0 && `peak ${format(peak)}`),
    ),
  );
}

/**
 * Calls by their duration on a logarithmic axis, with the percentiles marked.
 * @param {Bucket[]} buckets ascending, not empty
 * @param {Statement} statement
 */
export function distributionChart(buckets, statement) {
  const shortest = Math.max(buckets[0].from_ms, buckets[0].to_ms / 2);
  const low = Math.floor(Math.log10(shortest) - 0.05);
  const high = Math.ceil(Math.log10(buckets[buckets.length - 1].to_ms) + 0.05);
  const position = (/** @type {number} */ ms) => (100 * (Math.log10(Math.max(ms, shortest)) - low)) / (high - low);
  const widthOf = (/** @type {Bucket} */ bucket) => position(bucket.to_ms) - position(bucket.from_ms);
  // Buckets differ in width, so it is a bar's area that stands for its calls.
  const peak = Math.max(...buckets.map((bucket) => bucket.calls / widthOf(bucket)));
  const about = statement.estimated ? "~" : "";
  const [top, base] = [22, 118];

  const bars = buckets
    .filter(({ calls }) => calls > 0)
    .map((bucket) => {
      const { from_ms, to_ms, calls } = bucket;
      // One slow call among a million is what the reader looks for, so no bar vanishes.
      const height = Math.max(2, ((base - top) * calls) / widthOf(bucket) / peak);
      const title = svg("title", {}, `${duration(from_ms)} to ${duration(to_ms)}: ${about}${count(calls)}`);
      return svg("rect", { class: "bar", x: `${position(from_ms)}%`, width: `${widthOf(bucket)}%`, y: base - height, height }, title);
    });

  const ticks = Array.from({ length: high - low + 1 }, (_, index) => {
    const ms = 10 ** (low + index);
    const x = `${(100 * index) / (high - low)}%`;
    const anchor = index === 0 ? "start" : low + index === high ? "end" : "middle";
    const labelled = high - low < 7 || index % 2 === 0;
    return svg(
      "g",
      { class: "tick" },
      svg("line", { x1: x, x2: x, y1: top, y2: base + 4 }),
      labelled && svg("text", { x, y: base + 17, "text-anchor": anchor }, duration(ms)),
    );
  });

  let taken = -Infinity;
  const marks = /** @type {const} */ (["p50_ms", "p95_ms", "p99_ms"]).map((field) => {
    const at = position(statement[field]);
    if (at - taken < 6) return null;
    taken = at;
    const x = `${at}%`;
    return svg("g", { class: "mark" }, svg("line", { x1: x, x2: x, y1: 15, y2: base }), svg("text", { x, y: 10 }, field.slice(0, 3)));
  });

  const label = `Calls by duration, from ${duration(statement.min_ms)} to ${duration(statement.max_ms)}`;
  const axis = svg("g", { class: "tick" }, svg("line", { x2: "100%", y1: base, y2: base }));
  return svg("svg", { class: "distribution", height: base + 22, role: "img", "aria-label": label }, ticks, axis, bars, marks);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function shareBar(part, whole) {
  const width = whole > 0 ? Math.min(100, (100 * part) / whole) : 0;
  return svg("svg", { class: "share", "aria-hidden": "true" }, svg("rect", { width: `${width.toFixed(1)}%`, height: "100%" }));
}
