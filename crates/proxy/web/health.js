// The top of the page: what is wrong now, and what makes the figures less than whole.

import { html } from "./dom.js";
import { moment } from "./format.js";
import { incidentKey, incidentLink, incidentName, incidentSummary, incidentTime, lasts } from "./incidents.js";
import { rowsFor } from "./reading.js";
import { CLOSED, ignoredNames, link } from "./view.js";

/**
 * The state of the dot in the header, and the words beside it.
 * @param {Health} health
 * @param {number | undefined} pausedAt
 * @returns {[string, string]}
 */
export function pulse({ status, incidents, now }, pausedAt) {
  const open = incidents.find((incident) => lasts(incident, now));
  if (pausedAt) return ["paused", `Paused at ${moment(pausedAt)}`];
  if (open) return ["alarm", incidentName(open)];
  if (!status.ready) return ["warning", "Shutting down"];
  return status.taps.some(({ problem }) => problem) ? ["warning", "Tap in trouble"] : ["live", "Live"];
}

/** @param {Status} status */
export function sources({ proxies, taps }) {
  return [
    ...proxies.map(({ name, listen, upstream }) => [name, ` ${listen} → ${upstream}`]),
    ...taps.map((tap) => [tap.name, ` tap on ${tap.interface}, port ${tap.port}${tap.host ? ` of ${tap.host}` : ""}`]),
  ].map(([name, route]) => html("span", {}, html("b", {}, name), route));
}

/**
 * The incidents that last, or else the one that has just ended.
 * @param {Health} health
 */
export function alerts({ status, incidents, now }) {
  const open = incidents.filter((incident) => lasts(incident, now));
  return (open.length > 0 ? open : incidents.slice(0, 1)).map((incident) => {
    const [isOpen, isPileUp] = [open.includes(incident), incident.kind === "pile_up"];
    const server = status.proxies.find(({ name }) => name === incident.upstream)?.upstream;
    const title = `${isOpen ? "" : "Over: "}${incidentName(incident)} on ${incident.upstream}${server && !isPileUp ? ` (${server})` : ""}`;
    const connections = link({ ...CLOSED, tab: "connections", search: "", sort: "", order: "desc" });
    return html(
      "div",
      { class: isOpen ? "card alert bad" : "card alert", "data-key": incidentKey(incident) },
      html(
        "div",
        {},
        html("h2", {}, title),
        " ",
        html("span", { class: "none" }, incidentTime(incident, now)),
        isOpen && html("p", {}, incidentSummary(incident)),
      ),
      html("a", { class: "button", href: incidentLink(incident) }, isPileUp ? "Show the chain" : "Details"),
      isOpen && isPileUp && html("button", { type: "button", "data-action": "table", value: connections }, "List the clients"),
    );
  });
}

/**
 * @param {Reading} reading
 * @param {Chart} chart
 */
export function notices(reading, chart) {
  const { status, view } = reading;
  const ignored = ignoredNames();
  const causes = new Set([...(rowsFor(reading, view)?.partial_causes ?? []), ...chart.partial_causes]);
  return [
    ...(ignored.length > 0 ? [["The address is damaged. ", `The page ignores its ${ignored.join(" and ")}.`]] : []),
    ...status.taps.flatMap(({ name, problem }) => (problem ? [[`Tap ${name}: `, `${problem}.`]] : [])),
    ...(status.history.problem ? [["History is not being saved: ", `${status.history.problem}.`]] : []),
    ...[...causes].map((cause) => ["Partial figures. ", cause]),
  ].map(([headline, text]) => html("p", {}, html("b", {}, headline), text));
}
