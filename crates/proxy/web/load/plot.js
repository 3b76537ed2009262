// Draws the load, with its axes, incidents and selection. Positions are percentages, so nothing is measured.

import { html, svg } from "../dom.js";
import { approximate, between } from "../format.js";
import { incidentKey, incidentLink, incidentName, incidentTime } from "../incidents.js";
import { spanOf } from "../span.js";
import { comparedSpans } from "../tables/compare.js";

/** @typedef {(time: number) => number} Scale from a time to a percentage of the width */

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const TICK_STEPS = [10_000, 30_000, ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE), ...[1, 2, 3, 6, 12].map((n) => n * HOUR), DAY, 2 * DAY, 7 * DAY];
const MAX_TICKS = 5;
/** The share of the height, in percent, that the load may fill. Incidents are named above it. */
const HEIGHT = 84;
/** The share of the width that an incident's name needs. */
const NAME_WIDTH = 22;

/**
 * @param {object} shown
 * @param {Point[]} shown.points
 * @param {import("./legend.js").Layer[]} shown.layers
 * @param {Incident[]} shown.incidents newest first
 * @param {Span | null} shown.selected
 * @param {Span | null} shown.pointed
 * @param {Scene} scene
 */
export function plot({ points, layers, incidents, selected, pointed }, scene) {
  if (points.length === 0) return [html("p", { class: "none" }, "History has nothing of this time.")];
  const whole = { from: spanOf(points[0]).from, to: spanOf(points[points.length - 1]).to };
  /** @type {Scale} */
  const x = (time) => Math.max(0, Math.min(100, (100 * (time - whole.from)) / (whole.to - whole.from)));
  const peak = Math.max(...points.map(({ load }) => load));
  const top = roundedUp(peak || 1);
  const compared = scene.view.tab === "compare" ? comparedSpans(scene) : null;

  const label = `Statements running from ${between(whole.from, whole.to)}, at most ${approximate(peak)}`;
  const box = { viewBox: "0 0 100 100", preserveAspectRatio: "none", width: "100%", height: "100%", role: "img", "aria-label": label };
  return [
    svg(
      "svg",
      { role: "none" },
      svg("svg", box, areas(points, layers, x, top)),
      svg("g", { "aria-hidden": "true" }, loadTicks(top), timeTicks(whole, x)),
      compared && band("baseline", compared.before, x),
      selected && band("selected", selected, x),
      pointed && band("pointed", pointed, x),
      svg("g", { "data-key": "incidents" }, marks(incidents, x, scene)),
    ),
  ];
}

/**
 * @param {Point[]} points
 * @param {import("./legend.js").Layer[]} layers
 * @param {Scale} x
 * @param {number} top
 */
function areas(points, layers, x, top) {
  const edges = points.map(spanOf).map(({ from, to }) => [x(from).toFixed(2), x(to).toFixed(2)]);
  const y = (/** @type {number} */ load) => (100 - (HEIGHT * load) / top).toFixed(2);
  let below = points.map(() => 0);
  return layers.map(({ value, colour, of }) => {
    const above = points.map((point, index) => below[index] + of(point));
    const forth = above.map((load, index) => `V${y(load)}H${edges[index][1]}`);
    const back = below.map((load, index) => `V${y(load)}H${edges[index][0]}`).reverse();
    below = above;
    return svg("path", { class: `layer ${colour}`, "data-key": value, d: `M0 100${forth.join("")}${back.join("")}Z` });
  });
}

/** @param {number} top */
function loadTicks(top) {
  return [0, 0.5, 1].map((share) => {
    const y = `${100 - HEIGHT * share}%`;
    const label = svg("text", { x: -6, y, dy: 4, "text-anchor": "end" }, approximate(share * top));
    return svg("g", { class: "tick" }, svg("line", { x2: "100%", y1: y, y2: y }), label);
  });
}

/**
 * At round times of the browser's zone.
 * @param {Span} whole
 * @param {Scale} x
 */
function timeTicks({ from, to }, x) {
  const step = TICK_STEPS.find((step) => (to - from) / step <= MAX_TICKS) ?? DAY * Math.ceil((to - from) / DAY / MAX_TICKS);
  const offset = MINUTE * new Date(to).getTimezoneOffset();
  const ticks = [];
  for (let time = Math.ceil((from - offset) / step) * step + offset; time <= to; time += step) {
    const isMidnight = (time - offset) % DAY === 0;
    const text = new Date(time).toLocaleString("en-GB", isMidnight ? { day: "numeric", month: "short" } : { timeStyle: step < MINUTE ? "medium" : "short" });
    const at = `${x(time)}%`;
    const label = svg("text", { x: at, y: "100%", dy: 16, "text-anchor": x(time) > 94 ? "end" : "middle" }, text);
    ticks.push(svg("g", { class: "tick" }, label));
  }
  return ticks;
}

/**
 * @param {string} kind
 * @param {Span} span
 * @param {Scale} x
 */
function band(kind, { from, to }, x) {
  return x(to) > x(from) && svg("rect", { class: kind, "data-key": kind, x: `${x(from)}%`, width: `${x(to) - x(from)}%`, y: `${99 - HEIGHT}%`, height: `${HEIGHT + 1}%` });
}

/**
 * @param {Incident[]} incidents newest first
 * @param {Scale} x
 * @param {Scene} scene
 */
function marks(incidents, x, { view, now }) {
  let taken = Infinity;
  return incidents.map((incident) => {
    const [from, to] = [x(Date.parse(incident.started)), x(incident.ended ? Date.parse(incident.ended) : Infinity)];
    const [key, name] = [incidentKey(incident), incidentName(incident)];
    const leansLeft = from > 100 - NAME_WIDTH;
    const hasRoom = taken === Infinity || from + NAME_WIDTH <= taken;
    taken = hasRoom && leansLeft ? from - NAME_WIDTH : Math.min(taken, from);
    const title = `${name} on ${incident.upstream} ${incidentTime(incident, now)}`;
    return svg(
      "a",
      { class: "incident", href: incidentLink(incident), "data-key": key, "aria-label": title, "aria-current": key === view.incident && "true" },
      svg("title", {}, title),
      svg("rect", { class: "target", x: `${from}%`, width: `${to - from}%`, y: 5, height: 8 }),
      svg("line", { x1: `${from}%`, x2: `${to}%`, y1: 15, y2: 15 }),
      hasRoom && svg("text", { x: `${leansLeft ? to : from}%`, y: 8, "text-anchor": leansLeft ? "end" : "start" }, name),
    );
  });
}

/**
 * The next number whose half is round too.
 * @param {number} value
 */
function roundedUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((factor) => unit * factor >= value) ?? 10);
}
