// The ranges that a saved page carries finished figures for. src/page/saved.rs writes them.

import { byId } from "./dom.js";

/** `null` in the live page. @type {Archive | null} */
export const archive = JSON.parse(byId("data").textContent);

/** @type {Map<StoredRange, Page>} */
const unpackedPages = new Map();

/**
 * @param {Packed[]} values
 * @param {Item} item
 * @returns {unknown}
 */
function unpack(values, item) {
  if (typeof item !== "string") return item;
  const value = values[Number.parseInt(item, 16)] ?? "";
  if (typeof value === "string") return value;
  const [names, ...items] = value.map((it) => unpack(values, it));
  if (!Array.isArray(names)) return items;
  return Object.fromEntries(names.map((name, index) => [name, items[index]]));
}

/**
 * The one that has most in common with a period, for the time that the two take up together.
 * @param {StoredRange[]} ranges
 * @param {Period} period
 */
export function nearestRange(ranges, { since, until }) {
  const likeness = (/** @type {Period} */ it) =>
    (Math.min(it.until, until) - Math.max(it.since, since)) /
    (Math.max(it.until, until) - Math.min(it.since, since));
  return ranges.filter((it) => likeness(it) > 0).sort((a, b) => likeness(b) - likeness(a))[0];
}

/**
 * What of the file was asked for.
 * @param {Archive} saved
 * @param {import("./range.js").Asked} asked
 * @returns {Period}
 */
export function askedOfArchive({ ranges: [whole] }, { since, until, last }) {
  const from = last ? whole.until - last : (since ?? whole.since);
  return { since: Math.max(from, whole.since), until: Math.min(until ?? Infinity, whole.until) };
}

/**
 * @param {Archive} saved
 * @param {import("./range.js").Asked} asked
 */
export function savedPage(saved, asked) {
  const { chart, ranges, values } = saved;
  const range = nearestRange(ranges, askedOfArchive(saved, asked)) ?? ranges[0];
  const page = unpackedPages.get(range) ?? {
    .../** @type {Figures} */ (unpack(values, range.figures)),
    chart,
    live: null,
  };
  unpackedPages.set(range, page);
  return page;
}
