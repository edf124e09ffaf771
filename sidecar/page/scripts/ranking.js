// The tags by hold time, and the states that it went to.

import { UNSEEN } from "./colours.js";
import { html } from "./dom.js";
import {
  card,
  holdBar,
  quiet,
  shortened,
  smallPrint,
  stateLegend,
  table,
  tagLink,
} from "./parts.js";
import { foundTags, searchText } from "./search.js";
import { capitalized, count, decimal, percent } from "./text.js";
import { chosen, fragmentOf } from "./view.js";

/**
 * @typedef {object} Measure
 * @property {string} name in a link
 * @property {string} label
 * @property {(row: Row) => number} of
 * @property {(value: number) => string} [text] those without one are durations
 * @property {string} [room] the class of a column that only shows where there is room
 */

export const UNSEEN_MEANS =
  "time that was surely held, by something that no source shows, such as a hold that began before the log";

/**
 * @param {Summary} report
 * @returns {Measure[]}
 */
function measures({ tags: rows, without_setup_pin: unpinned }) {
  const withoutPin = (/** @type {Row} */ row) =>
    unpinned?.tags.find(({ tag }) => tag === row.tag)?.hold_seconds ?? 0;
  const hasLocks = rows.some((row) => row.blocked_seconds > 0);
  const spare = hasLocks || unpinned ? "widest" : "wide";
  /** @type {Measure[]} */
  const locks = [
    { name: "blocked", label: "Blocked", of: (row) => row.blocked_seconds, room: "medium" },
    { name: "blocking", label: "Blocking", of: (row) => row.blocking_seconds, room: "medium" },
  ];
  return [
    { name: "share", label: "Share", of: (row) => row.share, text: percent },
    { name: "held", label: "Held", of: (row) => row.hold_seconds, room: "medium" },
    {
      name: "mean",
      label: "Mean",
      of: (row) => row.mean_connections,
      text: decimal,
      room: "medium",
    },
    { name: "peak", label: "Peak", of: (row) => row.peak_connections, text: count, room: spare },
    { name: "executing", label: "Executing", of: (row) => row.executing_seconds, room: spare },
    {
      name: "idle",
      label: "Idle in tx",
      of: (row) => row.idle_in_transaction_seconds,
      room: "wide",
    },
    { name: "pinned", label: "Pinned", of: (row) => row.pinned_seconds, room: "wide" },
    ...(unpinned
      ? [{ name: "unpinned", label: "Without pin", of: withoutPin, room: "medium" }]
      : []),
    ...(hasLocks ? locks : []),
    { name: "p99", label: "p99 hold", of: (row) => row.hold_p99_seconds, room: "wide" },
    { name: "waiting", label: "Waiting~", of: (row) => row.waiting_seconds, room: "medium" },
  ];
}

/** @param {Page} page */
export function rankingCard(page) {
  const { tags, by } = page.report;
  const all = measures(page.report);
  const named = (/** @type {string | null} */ wanted) => all.find(({ name }) => name === wanted);
  const order = named(chosen("sort")) ?? named("unpinned") ?? named("held");
  const found = foundTags(page);
  const sorted = tags
    .filter(({ tag }) => found.has(tag))
    .sort((a, b) => (order?.of(b) ?? 0) - (order?.of(a) ?? 0));
  const [rows, more] = shortened("ranking", sorted, 10);
  const longest = tags[0]?.hold_seconds ?? 0;
  const opened = chosen("tag");
  const ranking = table(
    [
      { label: capitalized(by), style: "name", cell: (row) => tagLink(row.tag, 96) },
      { label: "By state", style: "drawing", cell: (row) => holdBar(row, longest) },
      ...all.map((measure) => measureColumn(measure, measure === order)),
    ],
    rows,
    ({ tag }) => ({ key: tag, "data-opens": fragmentOf(tag), "data-current": tag === opened }),
  );
  ranking.setAttribute("data-by", by);
  const options = all.map((it) =>
    html("option", { key: it.name, value: it.name, selected: it === order }, it.label),
  );
  const sorter = html(
    "label.sorter",
    {},
    "Sort by",
    html("select", { value: order?.name }, options),
  );
  const assumed = rows.find((row) => row.rests_on !== null)?.rests_on;
  const remark = smallPrint(
    page.more_tags > 0 && `${count(page.more_tags)} more held less, and are not listed. `,
    "Mean and peak are in connections. ",
    tags.some((row) => row.blocked_seconds > 0) &&
      "Blocked is a tag’s own time behind a lock, and blocking is others’ time behind its locks. ",
    named("unpinned") &&
      "Without pin is what a tag would hold if the driver’s set-up pinned nothing. ",
    "Waiting~ is for a free connection: an estimate, and no part of the hold.",
    assumed && ` Some of this assumes ${assumed}.`,
    rows.some(({ tag }) => tag === UNSEEN) && ` “${UNSEEN}” is ${UNSEEN_MEANS}.`,
  );
  const body =
    rows.length === 0 && searchText() ? html("p.empty", {}, "None matches the search.") : ranking;
  return card("ranking", "Who holds them", [sorter, stateLegend(tags)], body, more, remark);
}

/**
 * @param {Measure} measure
 * @param {boolean} isSorted it then shows however narrow the screen is
 * @returns {import("./parts.js").Column<Row>}
 */
function measureColumn({ name, label, of, text, room }, isSorted) {
  const heading = html("button", { type: "button", "data-action": "sort", value: name }, label);
  const column = {
    label,
    heading,
    isSorted,
    style: room && !isSorted ? `figure.${room}` : "figure",
  };
  if (!text) return { ...column, seconds: of };
  return { ...column, cell: (row) => (of(row) ? text(of(row)) : quiet(text(0))) };
}
