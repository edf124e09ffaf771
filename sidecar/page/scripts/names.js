// Shortens long tags so that no two look the same.

/** How many characters are kept at a name's ends, and around each place where it differs. */
const KEPT = { head: 20, tail: 16, before: 6, after: 12 };

/** @type {string[]} */
let knownTags = [];

/** @param {Page} page */
export function learnNames({ report, live }) {
  knownTags = [...new Set([...report.tags, ...(live?.top.tags ?? [])].map(({ tag }) => tag))];
}

/**
 * @param {string} tag
 * @param {number} width a name of up to so many characters stays whole
 */
export function shortName(tag, width) {
  const chars = [...tag];
  if (chars.length <= width) return tag;
  const forks = new Set();
  for (const other of knownTags) {
    let same = 0;
    while (same < tag.length && tag[same] === other[same]) same++;
    if (same < tag.length) forks.add(same);
  }
  const places = [...forks].map((same) => [...tag.slice(0, same)].length);
  const isKept = (/** @type {number} */ at) =>
    at < KEPT.head ||
    at >= chars.length - KEPT.tail ||
    places.some((fork) => at >= fork - KEPT.before && at < fork + KEPT.after);
  const shown = (/** @type {string} */ char, /** @type {number} */ at) => {
    if (isKept(at)) return char;
    return isKept(at - 1) ? "…" : "";
  };
  return chars.map(shown).join("");
}

/**
 * @param {{ hostgroup: number | null, side: Side, proxy?: string | null }} pool
 */
export function hostgroupName({ hostgroup, side, proxy }) {
  const name = hostgroup === null ? "no hostgroup" : `hostgroup ${hostgroup}`;
  return `${proxy ? `${proxy}, ` : ""}${side === "postgresql" ? "PostgreSQL " : ""}${name}`;
}
