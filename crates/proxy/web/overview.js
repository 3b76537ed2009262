// The four large figures.

import { MEASURES, historyChart, merged } from "./charts.js";
import { html } from "./dom.js";
import { between } from "./format.js";
import { selection, spanName, spanOf, within } from "./span.js";
import { narrowingName } from "./view.js";

/** How far back they look, unless a span is selected. */
const RECENT_MS = 30_000;

/**
 * @param {Point[]} points
 * @param {Scene} scene
 */
export function overview(points, { view, now }) {
  const span = selection(view);
  const counted = within(points, span ?? { from: now - RECENT_MS, to: Infinity });
  const sum = merged(counted);
  const when = !span ? `last ${Math.round(sum.seconds)} s` : counted.length > 0 ? between(sum.time, spanOf(sum).to) : spanName(view);
  const caption = [when, narrowingName(view)].filter(Boolean).join(", ");

  return Object.values(MEASURES).map((measure) => {
    const value = measure.of(sum);
    return html(
      "div",
      { class: "card tile" },
      html("h2", {}, measure.name),
      html("p", { class: "figure" }, Number.isFinite(value) ? measure.format(value) : "–"),
      html("p", { class: "remark", title: caption }, caption),
      historyChart(points, measure),
    );
  });
}
