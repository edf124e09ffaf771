// Numbers as people read them, and text from the log made safe to show. It follows render/text.rs.

const UNPRINTABLE = /[\p{Cc}\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]/gu;
const SHORT_ESCAPES = new Map([
  ["\n", "\\n"],
  ["\r", "\\r"],
  ["\t", "\\t"],
]);
const COLUMN_UNITS = /** @type {const} */ ([
  { name: "ms", seconds: 0.001, from: 0 },
  { name: "s", seconds: 1, from: 0.9995 },
  { name: "h", seconds: 3600, from: 99_999.5 },
]);

/** @param {string} text */
export function printable(text) {
  return text.replace(
    UNPRINTABLE,
    (c) => SHORT_ESCAPES.get(c) ?? `\\u{${c.charCodeAt(0).toString(16)}}`,
  );
}

/**
 * At most about `width` characters: the start, and the end with a statement's conditions.
 * @param {string} text
 * @param {number} width
 */
export function brief(text, width) {
  const chars = [...text];
  if (chars.length <= width) return text;
  const [head, tail] = [Math.floor(width * 0.4), Math.floor(width * 0.6) - 1];
  return [...chars.slice(0, head), "…", ...chars.slice(-tail)].join("");
}

/** @param {string} text */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Rust rounds an exact half to the even digit, where `toFixed` rounds it up.
 * @param {number} value
 * @param {number} digits
 */
function fixed(value, digits) {
  const isHalf = (value * 2 ** (digits + 1)) % 2 === 1;
  const below = Math.floor(value * 10 ** digits);
  return (isHalf && below % 2 === 0 ? below / 10 ** digits : value).toFixed(digits);
}

/** @param {number} value */
export function decimal(value) {
  if (value === 0) return "0";
  if (value < 0.005) return "<0.01";
  if (value < 9.995) return fixed(value, 2);
  return fixed(value, value < 99.95 ? 1 : 0);
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 0.9995) return `${decimal(seconds * 1000)}ms`;
  if (seconds < 999.5) return `${decimal(seconds)}s`;
  if (seconds < 5970) return `${decimal(seconds / 60)}m`;
  if (seconds < 3_598_200) return `${decimal(seconds / 3600)}h`;
  return `${decimal(seconds / 86_400)}d`;
}

/**
 * Gives all of a column's durations in one unit, so that they can be compared at a glance.
 * @param {number[]} column in seconds
 * @returns {(seconds: number) => string}
 */
export function durationsLike(column) {
  const longest = Math.max(0, ...column);
  const unit = COLUMN_UNITS.findLast(({ from }) => longest >= from) ?? COLUMN_UNITS[0];
  return (seconds) => {
    const value = seconds / unit.seconds;
    if (value === 0) return "0";
    if (value < 0.0005) return `<0.001${unit.name}`;
    return `${value < 0.0995 ? fixed(value, 3) : decimal(value)}${unit.name}`;
  };
}

/**
 * Never rounds a part up to the whole, or down to nothing.
 * @param {number} share
 */
export function percent(share) {
  const value = share * 100;
  if (value === 0) return "0%";
  if (value < 0.05) return "<0.1%";
  if (value >= 99.5 && value < 100) return ">99%";
  return `${fixed(value, value < 9.95 ? 1 : 0)}%`;
}

/** @param {number} value */
export function count(value) {
  return value.toLocaleString("en-US");
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {string} timestamp */
export function unixSeconds(timestamp) {
  return Date.parse(timestamp) / 1000;
}

/**
 * "2026-12-25 03:10:21.291", in UTC.
 * @param {number} at in Unix seconds
 */
export function dateTime(at) {
  return new Date(Math.round(at * 1000)).toISOString().slice(0, 23).replace("T", " ");
}

/**
 * @param {number} at in Unix seconds
 * @param {number} digits of the second's fraction
 */
export function clockTime(at, digits = 0) {
  return dateTime(at).slice(11, digits > 0 ? 20 + digits : 19);
}

/**
 * Two times to the second, with their day once. A period of a few seconds gets tenths.
 * @param {number} since in Unix seconds
 * @param {number} until
 */
export function between(since, until) {
  const [from, to, end] = [dateTime(since), dateTime(until), until - since < 5 ? 21 : 19];
  const isSameDay = from.slice(0, 10) === to.slice(0, 10);
  return `${from.slice(0, end)} to ${to.slice(isSameDay ? 11 : 0, end)} UTC`;
}
