// The panel of an incident: who likely blocked whom, and what to do.

import { html } from "../dom.js";
import { counted } from "../format.js";
import { blockerRole, incidentName, incidentSummary, incidentTime, lasts } from "../incidents.js";
import { ends } from "../span.js";
import { sqlLine } from "../sql.js";
import { link, opening } from "../view.js";
import { clientFacts } from "./connection.js";
import { command, header, note, section } from "./parts.js";

/**
 * @param {Incident} incident
 * @param {Scene} scene
 */
export function incidentPanel(incident, { now }) {
  const { upstream, started, ended, blockers, victims } = incident;
  const span = ends({ from: Date.parse(started), to: ended ? Date.parse(ended) + 1 : Infinity });
  const stuck = victims.map(({ database, fingerprint, query, connections }) =>
    html(
      "li",
      { "data-key": `${database} ${fingerprint}` },
      html("a", { href: opening({ upstream, database, fingerprint }) }, sqlLine(query)),
      html("p", { class: "remark" }, `${counted(connections, "connection")} in ${database}`),
    ),
  );
  return [
    header(`${incidentName(incident)} on ${upstream}`, incidentTime(incident, now), html("a", { class: "button", href: link({ ...span, zoom: "" }) }, "Select its span")),
    html("p", {}, incidentSummary(incident)),
    ...blockers.map(blockerSection),
    stuck.length > 0 && section("Stuck", html("ul", { class: "steps" }, stuck)),
    lasts(incident, now) && remedy(incident),
    blockers.length > 0 && note("pgtally sees no locks. It infers this chain from the tables that transactions named, and their order."),
  ];
}

/**
 * @param {Blocker} blocker
 * @param {number} rank
 */
function blockerSection(blocker, rank) {
  const { pid, client, user, database, statements, more_statements } = blocker;
  const part = section(
    `${pid === null ? client : `PID ${pid}`} · ${blockerRole(blocker, rank)}`,
    clientFacts(blocker, ["Login", `${user} on ${database}`]),
    html("ol", { class: "listing" }, statements.map((query) => html("li", {}, sqlLine(query)))),
    more_statements && note("Its transaction ran more statements than these."),
  );
  part.className = rank === 0 ? "link root" : "link";
  return part;
}

/** @param {Incident} incident */
function remedy({ kind, blockers: [root, ...rest] }) {
  if (kind === "unreachable") return section("What to do", html("p", {}, "See whether the server runs, and whether the proxy's host can reach its address."));
  if (!root?.pid || root.gone) return false;
  const queued = rest.find(({ blocked_by }) => blocked_by === root.pid);
  return section(
    "What to do",
    html("p", {}, "Confirm it on the server:"),
    command(`SELECT pid, query FROM pg_stat_activity WHERE ${root.pid} = ANY (pg_blocking_pids(pid));`, "Copy"),
    queued && html("p", {}, "Cancel what queued behind it, and the others go on:"),
    queued && command(`SELECT pg_cancel_backend(${queued.pid});`, "Copy"),
    html("p", {}, `${queued ? "Or end" : "End"} the blocker, which rolls its transaction back:`),
    command(`SELECT pg_terminate_backend(${root.pid});`, "Copy"),
    note("Ending a stuck connection frees nothing. In front of a pooler, these are not the server's PIDs."),
  );
}
