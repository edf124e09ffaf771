// Which colour each tag has. A tag keeps its colour for as long as it is in the chart.

/** As many as a chart has named series, and as styles/theme.css has `--tag-` colours. */
const COLOURS = 9;
/** The tag of time that was held by something that no source shows. It has a colour of its own. */
export const UNSEEN = "unseen";

/** @type {(string | null)[]} */
const owners = Array(COLOURS).fill(null);

/** @param {Page} page */
export function assignColours({ charted }) {
  for (const tag of charted) {
    if (tag === UNSEEN || owners.includes(tag)) continue;
    // A tag that drops out of the chart for a moment should find its colour still free.
    const unused = owners.indexOf(null);
    const place = unused >= 0 ? unused : owners.findLastIndex((it) => !charted.includes(it ?? ""));
    if (place >= 0) owners[place] = tag;
  }
}

/**
 * Also its place in a stack, so that layers do not swap when the ranking changes.
 * @param {string | null} tag
 */
export function colourIndex(tag) {
  if (tag === UNSEEN) return -1;
  return tag !== null && owners.includes(tag) ? owners.indexOf(tag) : COLOURS;
}

/**
 * As a `style` attribute.
 * @param {string | null} tag
 */
export function colourOf(tag) {
  if (tag === UNSEEN) return "--colour: var(--tag-unseen)";
  const index = colourIndex(tag);
  return `--colour: var(--tag-${index < COLOURS ? index : "other"})`;
}
