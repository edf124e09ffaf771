// What the reader has chosen to see. All that is worth sharing is in the link's fragment.

/** @typedef {"tag" | "since" | "until" | "at" | "sort" | "hostgroup" | "search"} Choice */

export const view = {
  /** The lists that are shown in full. @type {Set<string>} */
  expanded: new Set(),
  /** What the range picker opened with, while it is open. @type {Period | null} */
  picking: null,
};

/** No element has this id. An empty fragment would scroll to the top. */
const NO_CHOICE = "all";

/** @param {Choice} name */
export function chosen(name) {
  return new URLSearchParams(location.hash.slice(1)).get(name) || null;
}

/**
 * The present link with some choices changed. `null` takes one away.
 * @param {Partial<Record<Choice, string | null>>} changes
 */
export function linkWith(changes) {
  const choices = new URLSearchParams(location.hash.slice(1));
  choices.delete(NO_CHOICE);
  for (const [name, value] of Object.entries(changes)) {
    if (value) choices.set(name, value);
    else choices.delete(name);
  }
  return `#${String(choices).replaceAll("%3A", ":") || NO_CHOICE}`;
}

/** @param {string | null} tag */
export function fragmentOf(tag) {
  return linkWith({ tag });
}

/**
 * For a choice that the browser's Back button should pass over.
 * @param {Partial<Record<Choice, string | null>>} changes
 */
export function amendLink(changes) {
  location.replace(linkWith(changes));
}
