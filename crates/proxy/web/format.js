// Numbers as people read them. The page is in English, so they are too, whatever the browser's language.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const TWO_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const CALENDAR = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/** @type {[number, string][]} */
const TIME_UNITS = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"], [1, "ms"], [0.001, "µs"]];
/** @type {[number, string][]} */
const SIZE_UNITS = [[1e12, "TB"], [1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]];

/** @param {number} value */
export function exact(value) {
  return WHOLE.format(value);
}

/**
 * Exact as far as a table's column has room.
 * @param {number} value
 */
export function count(value) {
  return value < 10_000_000 ? exact(value) : COMPACT.format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${exact(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value */
export function approximate(value) {
  if (value < 1) return TWO_DIGITS.format(value);
  return value < 100 ? THREE_DIGITS.format(value) : count(value);
}

/** @param {number} ms */
export function duration(ms) {
  return scaled(ms, TIME_UNITS);
}

/** @param {number} bytes */
export function size(bytes) {
  return scaled(bytes, SIZE_UNITS);
}

/**
 * Never rounds some to none, or most to all.
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  if (share > 0 && share < 0.1) return "<0.1%";
  if (share > 99 && part < whole) return ">99%";
  return `${share > 0 && share < 9.95 ? share.toFixed(1) : Math.round(share)}%`;
}

/**
 * In the browser's time zone; with the date unless it is today.
 * @param {string | number} time
 */
export function moment(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? CLOCK : CALENDAR).format(date);
}

/**
 * Two moments, of which the second has a date only if it is another.
 * @param {string | number} from
 * @param {string | number} to
 */
export function between(from, to) {
  const [start, end] = [new Date(from), new Date(to)];
  return `${moment(from)} to ${(start.toDateString() === end.toDateString() ? CLOCK : CALENDAR).format(end)}`;
}

/**
 * @param {Login} login
 * @param {Status} status
 */
export function loginName({ upstream, database, user }, status) {
  return `${user} on ${database}${status.proxies.length + status.taps.length > 1 ? ` at ${upstream}` : ""}`;
}

/**
 * @param {number} value
 * @param {[number, string][]} units largest first
 */
function scaled(value, units) {
  if (value === 0) return "0";
  const [factor, name] = units.find(([factor]) => value >= factor * 0.9995) ?? units[units.length - 1];
  return `${THREE_DIGITS.format(value / factor)} ${name}`;
}
