// The search, for rows that the browser holds. crates/stats/src/search.rs reads the same forms.

const NAME = /(?<!\S)(db|database|user|upstream):(?!:)(?:"([^"]*)"?|'([^']*)'?|(\S*))/gi;
const MIN_FINGERPRINT_DIGITS = 4;
/** More would not fit into a request. A long statement is found by its start. */
const MAX_ENCODED_LENGTH = 12_000;

/**
 * What is typed, as the API's filter.
 * @param {string} typed
 */
export function searchQuery(typed) {
  let search = typed.trim();
  while (String(new URLSearchParams({ search })).length > MAX_ENCODED_LENGTH) search = search.slice(0, 0.9 * search.length);
  return { search };
}

/**
 * Its `db:`, `user:` and `upstream:` terms, and the rest.
 * @param {string} typed
 */
export function parseSearch(typed) {
  const terms = [...typed.matchAll(NAME)];
  const names = terms.map(([, key, double, single, bare]) => ({
    field: /** @type {keyof Login} */ (/^d/i.test(key) ? "database" : key.toLowerCase()),
    name: (double ?? single ?? bare).toLowerCase(),
  }));
  const words = typed.replace(NAME, "").toLowerCase().split(/\s+/).filter(Boolean);
  return { names, namesAsTyped: terms.map(([term]) => term).join(" "), words };
}

/**
 * The fingerprints that the proxy finds. Only it can read pasted SQL.
 * @param {Scene} scene
 * @returns {Promise<string[]>}
 */
export async function findFingerprints({ view, answers }) {
  if (parseSearch(view.search).words.length === 0) return [];
  /** @type {Statements} */
  const { statements } = await answers.get("statements", { ...searchQuery(view.search), limit: "100" });
  return statements.map(({ fingerprint }) => fingerprint);
}

/**
 * @param {string} typed
 * @param {string[]} found fingerprints that match whatever the words are
 * @returns {(row: Login & {fingerprint: string | null}, text: string) => boolean}
 */
export function matcher(typed, found) {
  const { names, words } = parseSearch(typed);
  return (row, text) => {
    const [digits, lower] = [row.fingerprint ?? "", text.toLowerCase()];
    const has = (/** @type {string} */ word) => lower.includes(word) || (word.length >= MIN_FINGERPRINT_DIGITS && digits.startsWith(word));
    return names.every(({ field, name }) => !name || row[field].toLowerCase() === name) && (words.every(has) || found.includes(digits));
  };
}

/**
 * SQL for a field of one line, where a `--` comment would swallow the rest.
 * @param {string} sql
 */
export function onOneLine(sql) {
  return sql.replace(/('[^']*'|"[^"]*"|\/\*[^]*?\*\/)|--.*/g, "$1").replace(/\s+/g, " ").trim();
}
