// Finding the entry that an address means, and reading what the panel shows of it.

import { keyOf } from "../api.js";
import { chartQuery, isAllTime, spanQuery } from "../span.js";
import { narrowing } from "../view.js";

const FINGERPRINT_DIGITS = 16;

/**
 * @param {Scene} scene
 * @returns {Promise<Detail | null>} null if no call of it is known to have finished
 */
export async function readDetail(scene) {
  const { view, answers } = scene;
  const key = { ...keyOf(view), fingerprint: await wholeFingerprint(scene) };
  if (!key.fingerprint) return null;
  const [inPeriod, ...others] = await findEntries(key, spanQuery(view), scene);
  const [lifetime] = isAllTime(view) ? [] : await findEntries(inPeriod ? keyOf(inPeriod) : key, {}, scene);
  const statement = inPeriod ?? lifetime;
  if (!statement) return null;

  const filter = { ...keyOf(statement), ...narrowing(view) };
  const [{ buckets }, { points }] = await Promise.all([
    answers.get("distribution", { ...filter, ...(inPeriod && spanQuery(view)) }),
    answers.get("history", { ...filter, ...chartQuery(scene) }),
  ]);
  return { statement, lifetime, isOutside: !inPeriod, others, buckets, points };
}

/**
 * That of an address that was cut short, if only one statement fits.
 * @param {Scene} scene
 */
async function wholeFingerprint({ view: { fingerprint }, answers }) {
  if (fingerprint.length === FINGERPRINT_DIGITS) return fingerprint;
  /** @type {Statements} */
  const { statements } = await answers.get("statements", { search: fingerprint, limit: "100" });
  const fitting = new Set(statements.map((one) => one.fingerprint).filter((digits) => digits.startsWith(fingerprint)));
  return fitting.size === 1 ? [...fitting][0] : "";
}

/**
 * @param {Key} key in which an empty name stands for any
 * @param {Query} span
 * @param {Scene} scene
 * @returns {Promise<Statement[]>} the heaviest first
 */
async function findEntries(key, span, { view, answers }) {
  const query = { ...key, ...span, ...narrowing(view), limit: "100" };
  const exact = await answers.get("statements", query);
  if (exact.statements.length > 0 || !key.database) return exact.statements;
  // A connection has its real database and user, where its statement's entry may have folded ones.
  /** @type {Statements} */
  const { statements } = await answers.get("statements", { ...query, database: "", user: "" });
  return statements.filter(({ database, user }) => foldsTo(key.database, database) && (!key.user || foldsTo(key.user, user)));
}

/**
 * @param {string} name
 * @param {string} pattern in which `*` stands for anything
 */
function foldsTo(name, pattern) {
  const [first, ...pieces] = pattern.split("*");
  const last = pieces.pop();
  if (last === undefined) return name === pattern;
  let end = first.length;
  for (const piece of pieces) {
    const start = name.indexOf(piece, end);
    if (start < 0) return false;
    end = start + piece.length;
  }
  return name.startsWith(first) && name.slice(end).endsWith(last);
}
