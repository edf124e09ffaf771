// The range of time in the link.

import { dateTime } from "./text.js";
import { chosen, linkWith } from "./view.js";

/**
 * In Unix seconds. `last` is a length of time that ends with the newest statement.
 * @typedef {{ since?: number, until?: number, last?: number }} Asked
 */

/** What `at` stands for, in seconds: an alert fires some minutes after its cause began. */
const AROUND = { before: 900, after: 300 };
const UNITS = new Map(Object.entries({ s: 1, m: 60, h: 3600, d: 86_400 }));
/** No Unix time in seconds is this large before the year 5000. */
const MILLISECONDS_FROM = 1e11;
const YEAR_10000 = 253_402_300_800;

/**
 * RFC 3339, in UTC if it names no zone, or Unix seconds or milliseconds. `NaN` for anything else.
 * @param {string} text
 */
export function parseTime(text) {
  // A link's unescaped `+` has become a space.
  const form = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::[\d.]+)?)(Z|[-+ ]\d\d:\d\d)?$/i;
  const [, day, time, zone = "Z"] = form.exec(text) ?? [];
  const number = /^\d+(\.\d+)?$/.test(text) ? Number(text) : Number.NaN;
  const unix = number >= MILLISECONDS_FROM ? number / 1000 : number;
  const at = day ? Date.parse(`${day}T${time}${zone.replace(" ", "+")}`) / 1000 : unix;
  return at >= 0 && at < YEAR_10000 ? at : Number.NaN;
}

/** @returns {Asked | string} the range, or what is wrong with it */
function readRange() {
  const [, amount, unit = ""] = /^(?:now-)?(\d{1,6})([smhd])$/.exec(chosen("since") ?? "") ?? [];
  const length = Number(amount) * (UNITS.get(unit) ?? 0);
  /** @type {Asked & { at?: number }} */
  const times = {};
  for (const name of /** @type {const} */ (["at", "since", "until"])) {
    const text = chosen(name);
    if (text === null || (name === "since" && length > 0) || text === "now") continue;
    times[name] = parseTime(text);
    if (Number.isNaN(times[name])) return `${name}=${text} is not a time.`;
  }
  const { at, since, until } = times;
  if (at !== undefined) return { since: Math.max(at - AROUND.before, 0), until: at + AROUND.after };
  if (length > 0) return until ? { since: Math.max(until - length, 0), until } : { last: length };
  return (since ?? 0) < (until ?? Infinity) ? times : "It ends before it begins.";
}

export function askedRange() {
  const range = readRange();
  return typeof range === "string" ? {} : range;
}

export function rangeError() {
  const range = readRange();
  return typeof range === "string" ? range : null;
}

export function isRangeChosen() {
  return Object.keys(askedRange()).length > 0;
}

/**
 * The link to a period, to the last so long ("2h"), or with `null` to the page's own range.
 * @param {Period | string | null} range
 */
export function rangeLink(range) {
  if (range === null || typeof range === "string") {
    return linkWith({ at: null, since: range, until: null });
  }
  const [since, until] = [range.since, range.until].map(
    (at) => `${dateTime(at).replace(" ", "T").replace(".000", "")}Z`,
  );
  return linkWith({ at: null, since, until });
}
