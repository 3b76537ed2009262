// The layers of the load: their colours, and the list that names them.

import { loadOf } from "../charts.js";
import { html } from "../dom.js";
import { approximate, between } from "../format.js";
import { spanOf } from "../span.js";
import { sqlLine } from "../sql.js";
import { callerLink } from "../tables/routes.js";
import { link, opening } from "../view.js";

/** @typedef {{value: string, query?: string, colour: string, of: (point: Point) => number}} Layer */

/** As many as can be told apart. load.css has them. */
const COLOURS = ["c1", "c2", "c3", "c4", "c5", "c6"];
const OTHER = "(other)";

/** A value keeps its colour for as long as it is in the chart, whatever its rank. */
export class Palette {
  /** @type {Map<string, string>} */
  #colours = new Map();

  /**
   * @param {Chart} chart
   * @returns {Layer[]} the heaviest first, and last the rest
   */
  layers({ values = [] }) {
    const named = values.filter(({ value }) => value !== OTHER).slice(0, COLOURS.length);
    const free = COLOURS.filter((colour) => !named.some(({ value }) => this.#colours.get(value) === colour));
    const layers = named.map(({ value, query }) => ({
      value,
      query,
      colour: this.#colours.get(value) ?? free.shift() ?? "",
      of: (/** @type {Point} */ point) => loadOf(point, value),
    }));
    this.#colours = new Map(layers.map(({ value, colour }) => [value, colour]));
    const rest = (/** @type {Point} */ point) => Math.max(0, layers.reduce((rest, { of }) => rest - of(point), point.load));
    return values.length > named.length ? [...layers, { value: OTHER, colour: "rest", of: rest }] : layers;
  }
}

/**
 * @param {Layer[]} layers
 * @param {Point} point what the figures are of
 * @param {string} by
 */
export function legend(layers, point, by) {
  if (layers.length === 0 || !point.time) return [];
  const figure = (/** @type {number} */ load) => html("span", { class: "number" }, load > 0 && load < 0.001 ? "<0.001" : approximate(load));
  const items = layers.map((layer) => html("li", { class: layer.colour, "data-key": layer.value }, name(layer, by), figure(layer.of(point))));
  return [html("p", {}, html("span", {}, `Mean from ${between(point.time, spanOf(point).to)}`), figure(point.load)), html("ul", {}, items)];
}

/**
 * @param {Layer} layer
 * @param {string} by
 */
function name({ value, query }, by) {
  if (value === OTHER) return html("span", { class: "none" }, "All others");
  if (by === "statement") return html("a", { href: opening({ fingerprint: value }) }, sqlLine(query ?? value));
  const isLogin = ["database", "user", "upstream"].includes(by);
  const search = `${by === "database" ? "db" : by}:"${value}"`;
  return html("a", { href: isLogin ? link({ search }) : callerLink(by, value), title: value }, value);
}
