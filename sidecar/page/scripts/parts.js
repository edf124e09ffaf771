// The pieces that several panels are made of.

import { colourOf } from "./colours.js";
import { html } from "./dom.js";
import { shortName } from "./names.js";
import { extent, ratio } from "./numbers.js";
import { count, duration, durationsLike, printable } from "./text.js";
import { fragmentOf, view } from "./view.js";

/** @import { Child } from "./dom.js" */

/** @type {{ state: State, label: string, of: (row: Row) => number }[]} */
export const STATES = [
  {
    state: "executing",
    label: "Executing",
    of: (row) => row.executing_seconds - row.blocked_seconds,
  },
  { state: "blocked", label: "Behind a lock", of: (row) => row.blocked_seconds },
  {
    state: "idle_in_transaction",
    label: "Idle in a transaction",
    of: (row) => row.idle_in_transaction_seconds,
  },
  { state: "pinned", label: "Pinned", of: (row) => row.pinned_seconds },
];

/**
 * @param {string} id
 * @param {string} title
 * @param {Child} beside the title
 * @param {Child[]} body
 */
export function card(id, title, beside, ...body) {
  const header = html("header", {}, html("h2", {}, title), beside);
  return html("section.card", { id, "data-panel": true }, header, ...body);
}

/** @param {Child[]} text */
export function quiet(...text) {
  return html("span.quiet", {}, ...text);
}

/** @param {Child[]} text */
export function smallPrint(...text) {
  return html("p.small-print", {}, ...text);
}

/**
 * A sentence of the sidecar's, which has its commands in backticks.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html("code", {}, part) : part));
}

/** @param {string} text */
export function alarm(text) {
  return html("span.alarm", {}, text);
}

/** @param {string | null} tag `null` stands for all that have no series of their own */
export function tagName(tag, width = 72) {
  const text = tag === null ? "all others" : shortName(tag, width);
  const name = html("bdi", { title: tag !== null && text !== tag && printable(tag) }, text);
  return html("span.tag", {}, html("i.dot", { style: colourOf(tag) }), name);
}

/** @param {string | null} tag */
export function tagLink(tag, width = 72) {
  if (tag === null) return tagName(tag);
  return html("a.tag-link", { key: tag, href: fragmentOf(tag) }, tagName(tag, width));
}

/**
 * @param {string} statement
 * @param {string | null} nestedTag
 */
export function sql(statement, nestedTag = null) {
  const own = nestedTag !== null && html("bdi.nested", {}, shortName(nestedTag, 48));
  return html("code.sql", {}, own, statement);
}

/**
 * It copies the <code> beside it, so what is copied is what is shown.
 * @param {string} text
 * @param {string} where it is to be run
 */
export function copyable(text, where = "ProxySQL’s admin port") {
  const button = html("button", { type: "button", "data-action": "copy", value: where }, "Copy");
  return html("span.copyable", {}, html("code", {}, text), button);
}

/** @param {State} state */
export function swatch(state) {
  return html("i.swatch", { "data-state": state });
}

/**
 * The states to name for these rows. Most periods have no lock to speak of.
 * @param {Row[]} rows
 */
export function statesOf(rows) {
  return STATES.filter(({ state, of }) => state !== "blocked" || rows.some(of));
}

/** @param {Row[]} rows */
export function stateLegend(rows) {
  const items = statesOf(rows).map(({ state, label }) => html("li", {}, swatch(state), label));
  return html("ul.legend", {}, items);
}

/**
 * @param {[State, number][]} parts
 * @param {number} whole what the full width stands for
 */
export function stateBar(parts, whole) {
  const drawn = parts.map(([state, amount]) => {
    const style = `width: ${extent(ratio(amount, whole))}`;
    return amount > 0 && html("i", { "data-state": state, style });
  });
  return html("span.bar", {}, drawn);
}

/**
 * @param {Row} row
 * @param {number} whole
 */
export function holdBar(row, whole) {
  const parts = STATES.map(({ state, of }) => /** @type {[State, number]} */ ([state, of(row)]));
  const bar = stateBar(parts, whole);
  const words = statesOf([row])
    .map(({ label, of }) => `${label}: ${duration(of(row))}`)
    .join(", ");
  bar.setAttribute("role", "img");
  bar.setAttribute("title", words);
  return bar;
}

/**
 * Those with no value are left out.
 * @param {string} style a class
 * @param {[string, Child][]} pairs
 */
export function facts(style, pairs) {
  const fact = (/** @type {[string, Child]} */ [name, value]) =>
    value ? html("div", { key: name }, html("dt", {}, name), html("dd", {}, value)) : null;
  return html(`dl.${style}`, {}, pairs.map(fact));
}

/**
 * @template T
 * @typedef {object} Column
 * @property {string} label
 * @property {(item: T) => Child} [cell]
 * @property {(item: T) => number} [seconds] in place of `cell`, for durations in one unit
 * @property {string} [style] a class; columns without one are figures
 * @property {Child} [heading] in place of the label
 * @property {boolean} [isSorted]
 */

/**
 * @template T
 * @param {Column<T>[]} columns
 * @param {T[]} items
 * @param {(item: T) => import("./dom.js").Attributes} attributes of its row
 */
export function table(columns, items, attributes = () => ({})) {
  const headings = columns.map(({ label, heading, style = "figure", isSorted }) =>
    html(`th.${style}`, { scope: "col", "aria-sort": isSorted && "descending" }, heading ?? label),
  );
  const cells = columns.map(({ cell, seconds = () => 0, style = "figure" }) => {
    const text = durationsLike(items.map(seconds));
    const time = (/** @type {T} */ item) => (seconds(item) > 0 ? text(seconds(item)) : quiet("0"));
    return (/** @type {T} */ item) => html(`td.${style}`, {}, (cell ?? time)(item));
  });
  const rows = items.map((item) =>
    html(
      "tr",
      attributes(item),
      cells.map((cell) => cell(item)),
    ),
  );
  return html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows));
}

/**
 * The first few of a list, and the button that shows the rest.
 * @template T
 * @param {string} list its name
 * @param {T[]} items
 * @param {number} few
 * @returns {[T[], Child]}
 */
export function shortened(list, items, few) {
  if (items.length <= few) return [items, null];
  const isExpanded = view.expanded.has(list);
  const button = html(
    "button.more",
    { type: "button", "data-action": "expand", value: list, "aria-expanded": String(isExpanded) },
    isExpanded ? "Show fewer" : `Show all ${count(items.length)}`,
  );
  return [isExpanded ? items : items.slice(0, few), button];
}
