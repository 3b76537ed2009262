// How an incident is named, linked and tied to the connections that are open.

import { between, duration, moment } from "./format.js";
import { sentence } from "./sql.js";
import { opening } from "./view.js";

/** @type {Record<string, string>} */
const NAMES = { pile_up: "Pile-up", unreachable: "Server unreachable" };
/** For so long after the last failed login, the proxy watches for one that succeeds. */
const RECOVERY_MS = 120_000;
/** Incidents and connections are looked at a moment apart. */
const SLACK_MS = 1500;

/** @param {Incident} incident */
export function incidentName({ kind }) {
  return NAMES[kind] ?? kind;
}

/** @param {Incident} incident */
export function incidentKey({ started, kind, upstream }) {
  return `${started} ${kind} ${upstream}`;
}

/** @param {Incident} incident */
export function incidentLink(incident) {
  return opening({ incident: incidentKey(incident) });
}

/**
 * A server that no client has tried again is still unreachable, for all that is known.
 * @param {Incident} incident
 * @param {number} now
 */
export function lasts({ ended, recovered }, now) {
  return ended === null || (recovered === false && now - Date.parse(ended) < RECOVERY_MS);
}

/**
 * @param {Incident} incident
 * @param {number} now
 */
export function incidentTime(incident, now) {
  const { started, ended } = incident;
  const length = duration(1000 * Math.max(1, Math.round(((ended ? Date.parse(ended) : now) - Date.parse(started)) / 1000)));
  if (!ended) return `since ${moment(started)}, for ${length} so far`;
  return lasts(incident, now) ? `since ${moment(started)}; the last login, at ${moment(ended)}, failed` : `from ${between(started, ended)}, for ${length}`;
}

/** @param {Incident} incident */
export function incidentSummary({ summary, blockers }) {
  return sentence(summary, blockers.flatMap(({ statements, application }) => [application, ...statements]));
}

/**
 * @param {Blocker} blocker
 * @param {number} rank its place in the incident
 */
export function blockerRole({ blocked_by, gone }, rank) {
  if (gone) return "Likely blocked earlier";
  if (rank === 0) return "Likely blocker";
  return blocked_by === null ? "May block too" : `Likely queued behind ${blocked_by}`;
}

/**
 * Whether a connection has been running, for some time, a statement that is stuck in an open incident.
 * @param {Connection} connection
 * @param {Incident[]} incidents
 */
export function isStuck({ upstream, database, fingerprint, state, state_ms }, incidents) {
  const victims = incidents.flatMap((one) => (one.upstream === upstream && one.ended === null ? one.victims : []));
  return state === "active" && state_ms >= SLACK_MS && victims.some((victim) => victim.fingerprint === fingerprint && victim.database === database);
}

/**
 * What a connection is in the open incident of its upstream, if it still has the transaction that was blamed.
 * @param {Connection} connection
 * @param {Incident[]} incidents
 */
export function blame({ upstream, pid, client, state, state_ms, transaction_ms }, incidents) {
  const incident = incidents.find((one) => one.upstream === upstream && one.ended === null && one.blockers.length > 0);
  const rank = incident?.blockers.findIndex((blocker) => !blocker.gone && blocker.pid === pid && blocker.client === client) ?? -1;
  if (!incident || rank < 0) return null;
  const blocker = incident.blockers[rank];
  const hasMovedOn = (transaction_ms ?? state_ms) + SLACK_MS < (blocker.transaction_ms ?? 0) || (state === "idle" && blocker.state !== "idle");
  return hasMovedOn ? null : { incident, rank, role: blockerRole(blocker, rank) };
}
