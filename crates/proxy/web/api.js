// The proxy's JSON, as far as the page reads it. docs/api.md describes every field.

/**
 * @typedef {{upstream: string, database: string, user: string, fingerprint: string}} Key
 * @typedef {{calls: number, rows: number, errors: number, total_ms: number, idle_in_transaction_ms: number}} Totals
 * @typedef {{application: string, tags: Record<string, string>, calls: number, total_ms: number}} Caller
 * @typedef {"p50_ms" | "p95_ms" | "p99_ms"} Percentile
 * @typedef {Record<Percentile, [number, number]> & {caller_calls_margin: number}} Estimate
 * @typedef {Key & Totals & Record<Percentile, number> & {
 *   query: string, recorded: number, shared_time_calls: number, errors_by_sqlstate: Record<string, number>,
 *   mean_ms: number, min_ms: number, max_ms: number, stddev_ms: number, plan_ms: number,
 *   bytes_in: number, bytes_out: number, first_seen: string, last_seen: string, truncated: boolean,
 *   callers: Caller[], estimated: boolean, estimate: Estimate | null}} Statement
 * @typedef {{statements: Statement[], other: Totals, totals: Totals, matched: number, started: string,
 *   partial_causes?: string[]}} Statements
 * @typedef {{from_ms: number, to_ms: number, calls: number}} Bucket
 * @typedef {{time: string, seconds: number, calls: number, errors: number, total_ms: number}} Point
 * @typedef {Key & {kind: string, query: string, summary: string, parent_fingerprint: string | null,
 *   parent_query: string | null}} Finding
 * @typedef {{upstream: string, pid: number | null, client: string, database: string, user: string,
 *   application: string, state: string, fingerprint: string | null, query: string | null, state_ms: number,
 *   transaction_ms: number | null}} Connection
 * @typedef {{name: string, interface: string, port: number, host: string | null, problem: string | null}} Tap
 * @typedef {{version: string, io: string, ready: boolean, sample_rate: number, track: string,
 *   track_activity: boolean, proxies: {name: string, listen: string, upstream: string}[], taps: Tap[]}} Status
 * @typedef {{statement: Statement, buckets: Bucket[], points: Point[]}} Detail
 * @typedef {{status: Status, points: Point[], findings: Finding[], statements: Statements | null,
 *   connections: Connection[] | null, detail: Detail | null}} Reading
 */

/** The proxy answered, but with an error. */
export class Refusal extends Error {}

/**
 * Everything that one view of the page shows. The proxy sorts, searches and cuts the table, so that a
 * refresh costs the same with 5,000 entries as with 100.
 * @param {import("./view.js").View} view
 * @param {number} limit
 * @param {AbortSignal} signal
 * @returns {Promise<Reading>}
 */
export async function read(view, limit, signal) {
  const { search, sort, order, since } = view;
  const table = { ...parseSearch(search), sort, order, since, limit: String(limit) };
  const [status, { points }, { findings }, statements, activity, detail] = await Promise.all([
    get("status", {}, signal),
    get("history", {}, signal),
    get("findings", {}, signal),
    view.tab === "statements" ? get("statements", table, signal) : null,
    view.tab === "connections" ? get("activity", {}, signal) : null,
    view.fingerprint ? readDetail(view, since, signal) : null,
  ]);
  return { status, points, findings, statements, connections: activity?.connections ?? null, detail };
}

/**
 * What is typed in the search field, as the API's filters.
 * @param {string} typed
 * @returns {Partial<Key> & {search: string}}
 */
export function parseSearch(typed) {
  /** @type {Partial<Key>} */
  const filter = {};
  const rest = typed.replace(/(?<!\S)(db|user|upstream):(?!:)(\S*)/g, (_, name, value) => {
    filter[/** @type {keyof Key} */ (name === "db" ? "database" : name)] = value;
    return "";
  });
  const search = rest.trim().replace(/\s+/g, " ");
  if (/^[0-9a-f]{16}$/.test(search)) return { ...filter, fingerprint: search, search: "" };
  return { ...filter, search };
}

/**
 * @param {Key} key
 * @returns {Key} the key alone, without the other fields of what carries it
 */
export function keyOf({ upstream, database, user, fingerprint }) {
  return { upstream, database, user, fingerprint };
}

/** @param {Key} key */
export function keyText(key) {
  return JSON.stringify(Object.values(keyOf(key)));
}

/**
 * @param {Key} key
 * @param {string} since
 * @param {AbortSignal} signal
 * @returns {Promise<Detail | null>}
 */
async function readDetail(key, since, signal) {
  const statement = await findStatement(keyOf(key), since, signal);
  if (!statement) return null;
  const [{ buckets }, { points }] = await Promise.all([
    get("distribution", { ...keyOf(statement), since }, signal),
    get("history", keyOf(statement), signal),
  ]);
  return { statement, buckets, points };
}

/**
 * @param {Key} key
 * @param {string} since
 * @param {AbortSignal} signal
 * @returns {Promise<Statement | undefined>}
 */
async function findStatement(key, since, signal) {
  const exact = await get("statements", { ...key, since, limit: "1" }, signal);
  if (exact.statements.length > 0) return exact.statements[0];
  // A connection has its real database and user, where its statement's entry may have folded ones.
  /** @type {Statements} */
  const { statements } = await get("statements", { ...key, database: "", user: "", since, limit: "100" }, signal);
  return statements.find(({ database, user }) => foldsTo(key.database, database) && foldsTo(key.user, user));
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

/**
 * @param {string} route
 * @param {Record<string, string>} parameters empty ones are left out
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
async function get(route, parameters, signal) {
  // Not relative to the document: fetch refuses an address that holds the token, as a bookmark's may.
  const url = new URL(`api/v1/${route}`, location.origin + location.pathname);
  for (const [name, value] of Object.entries(parameters)) {
    if (value) url.searchParams.set(name, value);
  }
  const response = await fetch(url, { signal });
  if (response.ok) return response.json();
  if (response.status === 401) throw new Refusal("The token is no longer accepted. Reload the page and enter it as the password.");
  // A gateway in front of the proxy answers in its own format.
  const body = await response.json().catch(() => ({}));
  throw new Refusal(body.error ?? `HTTP status ${response.status}.`);
}
