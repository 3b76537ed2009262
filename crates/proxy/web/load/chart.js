// The chart of load: what the reader points at, and the span that a drag or the keys select.

import { merged } from "../charts.js";
import { byId, menu, patch } from "../dom.js";
import { ends, selection, spanOf, within } from "../span.js";
import { loadSplits } from "../splits.js";
import { UNSELECTED, link, narrowingName } from "../view.js";
import { Palette, legend } from "./legend.js";
import { plot } from "./plot.js";

/** A pointer that moves less has clicked. */
const DRAG_PIXELS = 5;
/** A point that has only just begun would give a wild load. */
const SHORTEST_SECONDS = 0.5;

export class LoadChart {
  #element = byId("plot");
  #palette = new Palette();
  /** @type {{chart: Chart, incidents: Incident[], by: string, scene: Scene} | null} */
  #shown = null;
  /** Times rather than places, since the chart moves on under a drag. @type {number | null} */
  #cursor = null;
  /** Where the drag began. @type {number | null} */
  #anchor = null;
  /** @type {{x: number, time: number} | null} */
  #press = null;

  constructor() {
    const element = this.#element;
    element.addEventListener("pointerdown", (event) => {
      if (event.button === 0) this.#press = { x: event.clientX, time: this.#timeAt(event.clientX) };
      this.#point(this.#timeAt(event.clientX));
    });
    element.addEventListener("pointermove", (event) => this.#move(event));
    element.addEventListener("pointerup", (event) => this.#release(event));
    for (const type of ["pointercancel", "pointerleave", "blur"]) element.addEventListener(type, () => this.#reset());
    element.addEventListener("keydown", (event) => this.#key(event));
  }

  /**
   * @param {{chart: Chart, incidents: Incident[], by: string}} load
   * @param {Scene} scene
   */
  show({ chart, incidents, by }, scene) {
    const points = chart.points.filter(({ seconds }, index) => seconds >= SHORTEST_SECONDS || index < chart.points.length - 1);
    this.#shown = { chart: { ...chart, points }, incidents, by, scene };
    const choices = loadSplits(scene.status).map((split) => [split, `by ${split.replace(/^tag:/, "tag ")}`]);
    patch(byId("split"), [menu("by", "Stack the load", choices, by)]);
    patch(byId("load-name"), [narrowingName(scene.view) ? `Load of ${narrowingName(scene.view)}` : "Load"]);
    this.#draw();
  }

  /**
   * Marks a new selection before the proxy has answered for it.
   * @param {View} view
   */
  follow(view) {
    if (this.#shown) this.#shown.scene = { ...this.#shown.scene, view };
    this.#draw();
  }

  #draw() {
    if (!this.#shown) return;
    const { chart, incidents, by, scene } = this.#shown;
    const layers = this.#palette.layers(chart);
    const pointed = this.#spanBetween(this.#anchor ?? this.#cursor, this.#cursor);
    const selected = this.#anchor === null ? selection(scene.view) : pointed;
    const described = pointed ?? selected;
    patch(this.#element, plot({ points: chart.points, layers, incidents, selected, pointed }, scene));
    patch(byId("legend"), legend(layers, merged(described ? within(chart.points, described) : chart.points), by));
  }

  /** @param {PointerEvent} event */
  #move({ clientX, pointerId }) {
    if (this.#press && this.#anchor === null && Math.abs(clientX - this.#press.x) >= DRAG_PIXELS) {
      this.#anchor = this.#press.time;
      // Only now, since a captured pointer clicks no incident.
      this.#element.setPointerCapture(pointerId);
      this.#draw();
    }
    this.#point(this.#timeAt(clientX));
  }

  /** @param {PointerEvent} event */
  #release({ target, pointerType }) {
    const isClick = this.#press && this.#anchor === null && !(target instanceof Element && target.closest("a"));
    if (isClick && pointerType === "mouse") location.hash = link(UNSELECTED);
    else if (this.#anchor !== null) this.#select();
    this.#press = null;
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const points = this.#shown?.chart.points ?? [];
    const step = Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft");
    if (event.target !== this.#element || event.altKey || points.length === 0) return;
    if (step !== 0) {
      const from = this.#cursor === null ? points.length : this.#indexAt(this.#cursor);
      const timeOf = (/** @type {number} */ index) => spanOf(points[Math.max(0, Math.min(points.length - 1, index))]).from;
      this.#anchor = event.shiftKey ? (this.#anchor ?? timeOf(from)) : null;
      this.#cursor = timeOf(from + step);
      this.#draw();
      event.preventDefault();
    } else if (event.key === "Enter") {
      this.#select();
    } else if (event.key === "Escape") {
      this.#reset();
    }
  }

  #select() {
    const span = this.#spanBetween(this.#anchor ?? this.#cursor, this.#cursor);
    if (span) location.hash = link(ends(span));
    this.#reset();
  }

  #reset() {
    this.#press = this.#anchor = this.#cursor = null;
    this.#draw();
  }

  /** @param {number} time */
  #point(time) {
    const hasMoved = this.#cursor === null || this.#indexAt(time) !== this.#indexAt(this.#cursor);
    this.#cursor = time;
    if (hasMoved) this.#draw();
  }

  /**
   * Whole points, since history has nothing finer.
   * @param {number | null} one
   * @param {number | null} other
   * @returns {Span | null}
   */
  #spanBetween(one, other) {
    const points = this.#shown?.chart.points ?? [];
    if (one === null || other === null || points.length === 0) return null;
    const [first, last] = [Math.min(one, other), Math.max(one, other)].map((time) => spanOf(points[this.#indexAt(time)]));
    return { from: first.from, to: last.to };
  }

  /** @param {number} time */
  #indexAt(time) {
    return Math.max(0, this.#shown?.chart.points.findLastIndex((point) => Date.parse(point.time) <= time) ?? 0);
  }

  /** @param {number} clientX */
  #timeAt(clientX) {
    const points = this.#shown?.chart.points ?? [];
    if (points.length === 0) return 0;
    const [{ left, width }, from, to] = [this.#element.getBoundingClientRect(), spanOf(points[0]).from, spanOf(points[points.length - 1]).to];
    return from + ((to - from) * (clientX - left)) / width;
  }
}
