// Where the opened tag's hold time went.

import { chainItem } from "./chains.js";
import { UNSEEN } from "./colours.js";
import { html } from "./dom.js";
import { findingItem } from "./findings.js";
import { holdList, killCaution } from "./holds.js";
import {
  facts,
  holdBar,
  quiet,
  shortened,
  smallPrint,
  sql,
  statesOf,
  swatch,
  table,
  tagLink,
  tagName,
} from "./parts.js";
import { UNSEEN_MEANS } from "./ranking.js";
import { between, count, counted, decimal, duration, percent } from "./text.js";
import { transactionShape, worstHolds } from "./timeline.js";
import { fragmentOf } from "./view.js";

/** @import { Child } from "./dom.js" */

/** Gaps after the first are listed while they are this share of the tag's hold. */
const GAP_WORTH_LISTING = 0.02;
const TITLE_WIDTH = 80;

/**
 * @param {Page} page
 * @param {string} tag
 */
export function drawer(page, tag) {
  const row = page.report.tags.find((it) => it.tag === tag);
  const details = page.details.find((it) => it.tag === tag);
  const findings = page.report.findings.filter((it) => it.tags.includes(tag));
  const chains = details?.lock_chains ?? [];
  const header = html(
    "header",
    {},
    html(
      "div",
      {},
      html("h2", { id: "opened" }, tagName(tag, TITLE_WIDTH)),
      html("p.quiet.line", {}, between(page.since, page.until)),
    ),
    html("a.button", { href: fragmentOf(null), "aria-keyshortcuts": "Escape" }, "Close"),
  );
  const body = html(
    "div.body",
    { key: tag, tabindex: -1 },
    [...tag].length > TITLE_WIDTH && sql(tag),
    tag === UNSEEN && html("p.meaning", {}, `This is ${UNSEEN_MEANS}.`),
    row ? tagTotals(row) : html("p.empty", {}, absence(page, tag)),
    page.live && openNow(page.live.top, tag),
    part("Lock chains", chains.map(chainItem)),
    part("Worst holds", worstHolds(details?.worst_holds ?? [], page.live !== null)),
    part(
      "Findings",
      findings.map((finding, index) =>
        findingItem(finding, index === 0, finding.tag === tag ? null : tagLink(finding.tag)),
      ),
    ),
    details && detailParts(details, row?.hold_seconds ?? 0),
    row &&
      !details &&
      smallPrint("Only the top holders have timelines in this file. See holdtime explain."),
  );
  return html("aside", { id: "drawer", role: "dialog", "aria-labelledby": "opened" }, header, body);
}

/**
 * @param {Page} page
 * @param {string} tag
 */
function absence({ details, more_tags }, tag) {
  const outer = details.find(({ nested }) => nested.some((it) => it.tag === tag));
  if (outer) {
    const why = "It holds no connection itself. It runs inside the transactions of ";
    return [why, tagLink(outer.tag), ", which is charged for it."];
  }
  return more_tags > 0
    ? "It is not among the top holders of this period."
    : "It has held no connection in this period.";
}

/**
 * @param {string} title
 * @param {Element[]} items with none, there is no part
 * @param {Child} remark
 */
function part(title, items, remark = null) {
  const heading = html("h3", {}, title, remark && quiet(remark));
  return items.length > 0 && html("section", { key: title, "data-panel": true }, heading, items);
}

/**
 * @param {Top} top
 * @param {string} tag
 */
function openNow(top, tag) {
  const [holds, more] = shortened(
    "tag-holds",
    top.holds.filter((it) => it.tag === tag),
    3,
  );
  const open = top.tags.find((it) => it.tag === tag)?.connections ?? holds.length;
  const list = holdList(`holds of ${tag}`, holds, top);
  if (!list && open === 0) return null;
  const body = list ? [killCaution(top), list, more] : smallPrint("None is among the oldest.");
  const heading = html("h3", {}, "Open now", quiet(counted(open, "hold")));
  return html("section", { id: "open-now" }, heading, body);
}

/** @param {Row} row */
function tagTotals(row) {
  const held =
    `Held ${duration(row.hold_seconds)} in ${counted(row.holds, "hold")}: ` +
    `${percent(row.share)} of all hold time, ${decimal(row.mean_connections)} connections on average.` +
    (row.rests_on === null ? "" : ` This assumes ${row.rests_on}.`);
  const states = statesOf([row]).map(({ state, label, of }) =>
    html("li", {}, swatch(state), label, html("b", {}, duration(of(row)))),
  );
  return html(
    "section.totals",
    { "data-panel": true },
    html("p", {}, held),
    holdBar(row, row.hold_seconds),
    html("ul.legend", {}, states),
    facts("grid", [
      ["p50 hold", row.holds > 0 && duration(row.hold_p50_seconds)],
      ["p99 hold", row.holds > 0 && duration(row.hold_p99_seconds)],
      ["Longest", row.hold_max_seconds > 0 && duration(row.hold_max_seconds)],
      ["Peak held", count(row.peak_connections)],
      ["Blocking others", row.blocking_seconds > 0 && duration(row.blocking_seconds)],
      ["Waiting~", duration(row.waiting_seconds)],
      ["Timeouts", count(row.pool_timeouts)],
      ["Transactions", count(row.transactions)],
      ["Rollbacks", count(row.rollbacks)],
      ["Abandoned", count(row.abandoned_transactions)],
      ["Reads", count(row.reads)],
      ["Writes", count(row.writes)],
      ["Lock errors", row.lock_errors === null ? "n/a" : count(row.lock_errors)],
    ]),
  );
}

/**
 * @param {Details} details
 * @param {number} held
 */
function detailParts(details, held) {
  const gaps = details.gaps.filter(
    (gap, index) => !index || gap.seconds >= GAP_WORTH_LISTING * held,
  );
  const shapes = details.transactions.map((shape, index) => transactionShape(shape, held, !index));
  const pins = tableIfAny(details.pins, [
    { label: "Pinned", seconds: (pin) => pin.seconds },
    { label: "Cause", style: "word", cell: (pin) => pin.cause },
    { label: "After", style: "text", cell: (pin) => pin.statement !== null && sql(pin.statement) },
  ]);
  const statements = tableIfAny(details.statements, [
    { label: "Executing", seconds: (it) => it.seconds },
    { label: "Runs", cell: (it) => count(it.count) },
    { label: "Mean", style: "figure.medium", seconds: (it) => it.mean_seconds },
    { label: "Max", style: "figure.medium", seconds: (it) => it.max_seconds },
    { label: "Statement", style: "text", cell: (it) => sql(it.statement, it.nested_tag) },
  ]);
  const nestings = (/** @type {Nesting[]} */ all) =>
    tableIfAny(all, [
      { label: "Tag", style: "name", cell: (it) => tagLink(it.tag) },
      { label: "Statements", cell: (it) => count(it.statements) },
      { label: "Executing", seconds: (it) => it.seconds },
    ]);
  return [
    part("Costliest gaps", gaps.map(gapItem)),
    part("Pins", pins),
    part("Transactions", shapes, "each is drawn as the mean of its kind"),
    part("Statements", statements),
    part("Tags inside its transactions", nestings(details.nested)),
    part("Inside the transactions of", nestings(details.nested_in)),
  ];
}

/**
 * @template T
 * @param {T[]} items
 * @param {import("./parts.js").Column<T>[]} columns
 */
function tableIfAny(items, columns) {
  return items.length > 0 ? [table(columns, items)] : [];
}

/** @param {Gap} gap */
function gapItem({ summary, from, to }) {
  const ends = facts("steps", [
    ["this", from !== null && sql(from)],
    ["that", to !== null && sql(to)],
  ]);
  return html("article.gap", { key: JSON.stringify([from, to]) }, html("p", {}, summary), ends);
}
