// Asking the proxy.

const TIMEOUT_MS = 15_000;
/** An answer is used again for this many times as long as it took, so that a slow question is asked less often. */
const REUSE = 4;
const MAX_REUSE_MS = 20_000;

/** A question that got no answer, or an error for one. */
export class Failure extends Error {
  /**
   * @param {string} cause
   * @param {number} [status] none if the proxy did not answer
   */
  constructor(cause, status) {
    super(cause);
    this.isRefusal = status !== undefined;
    /** Asking again would change nothing. */
    this.isFinal = [400, 401, 403, 431].includes(status ?? 0);
  }
}

/** The answers of one refresh. Each question is asked once, so a paused page that keeps them shows one moment. */
export class Answers {
  /** @type {Map<string, {answer: Promise<any>, expires: number}>} */
  #kept = new Map();

  /** The next refresh's, which start with those that are still good. */
  next() {
    const next = new Answers();
    next.#kept = new Map([...this.#kept].filter(([, { expires }]) => expires > performance.now()));
    return next;
  }

  /**
   * For what says whether something is wrong now. It is slow only while it queues behind other questions.
   * @param {string} route
   * @param {Query} query
   */
  getFresh(route, query = {}) {
    return this.get(route, query, 0);
  }

  /**
   * @param {string} route
   * @param {Query} query empty values are left out
   * @param {number} maxReuseMs
   */
  get(route, query, maxReuseMs = MAX_REUSE_MS) {
    const url = address(route, query);
    const known = this.#kept.get(url);
    if (known && known.expires > 0) return known.answer;

    const started = performance.now();
    const entry = { answer: request(url), expires: Infinity };
    entry.answer.then(
      () => (entry.expires = performance.now() + Math.min(maxReuseMs, REUSE * (performance.now() - started))),
      () => (entry.expires = 0),
    );
    this.#kept.set(url, entry);
    return entry.answer;
  }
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
 * @param {string} route
 * @param {Query} query
 */
export function address(route, query) {
  // Not relative to the document: fetch refuses an address that holds the token, as a bookmark's may.
  const url = new URL(`api/v1/${route}`, location.origin + location.pathname);
  url.search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return url.href;
}

/** @param {string} url */
async function request(url) {
  const lost = () => Promise.reject(new Failure(""));
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(lost);
  const { ok, status } = response;
  if (ok) return response.json().catch(lost);
  if (status === 401) throw new Failure("The token is no longer accepted. Reload the page and enter it as the password.", status);
  // A gateway in front of the proxy answers in its own format.
  const { error = `HTTP status ${status}` } = await response.json().catch(() => ({}));
  throw new Failure(`${error}.`, status);
}
