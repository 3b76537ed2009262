// The top of the page: where the traffic goes, and how much of it there is.

import { MEASURES, historyChart } from "./charts.js";
import { html } from "./dom.js";

/** How far back the large figures look. */
const RECENT_SECONDS = 30;

/** @param {import("./api.js").Status} status */
export function routes({ proxies, taps }) {
  return [
    ...proxies.map(({ name, listen, upstream }) => [name, ` ${listen} → ${upstream}`]),
    ...taps.map((tap) => [tap.name, ` tap on ${tap.interface}, port ${tap.port}${tap.host ? ` of ${tap.host}` : ""}`]),
  ].map(([name, route]) => html("span", {}, html("b", {}, name), route));
}

/**
 * Why the figures are partial, and what keeps a tap from counting.
 * @param {import("./api.js").Reading} reading
 */
export function notices({ status, statements }) {
  return [
    ...status.taps.flatMap(({ name, problem }) => (problem ? [[`Tap ${name}: `, `${problem}.`]] : [])),
    ...(statements?.partial_causes ?? []).map((cause) => ["Partial figures. ", cause]),
  ].map(([headline, text]) => html("p", {}, html("b", {}, headline), text));
}

/** @param {import("./api.js").Point[]} points */
export function overview(points) {
  const recent = { time: "", seconds: 0, calls: 0, errors: 0, total_ms: 0 };
  for (const point of points.toReversed()) {
    if (recent.seconds >= RECENT_SECONDS) break;
    recent.seconds += point.seconds;
    recent.calls += point.calls;
    recent.errors += point.errors;
    recent.total_ms += point.total_ms;
  }

  return Object.values(MEASURES).map((measure) => {
    const value = measure.of(recent);
    const title = `Over the last ${Math.round(recent.seconds)} seconds`;
    return html(
      "div",
      { class: "card tile" },
      html("h2", {}, measure.name),
      html("p", { class: "figure", title }, Number.isFinite(value) ? measure.format(value) : "–"),
      historyChart(points, measure),
    );
  });
}
