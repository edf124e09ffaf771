// The controls for the whole page: the range, and the search.

import { archive, nearestRange } from "./archive.js";
import { html } from "./dom.js";
import { quiet, smallPrint, tagLink } from "./parts.js";
import { qualityBadge } from "./quality.js";
import { isRangeChosen, parseTime, rangeLink } from "./range.js";
import { foundTags, searchText } from "./search.js";
import { between, count, counted, dateTime, duration, unixSeconds } from "./text.js";
import { chosen, view } from "./view.js";

/** What `since` is in the link, and in words. The sidecar's own range is 15 minutes. */
const PRESETS = [
  ["5m", "5 minutes"],
  [null, "15 minutes"],
  ["1h", "hour"],
  ["6h", "6 hours"],
  ["24h", "24 hours"],
  ["7d", "7 days"],
  ["30d", "30 days"],
];
const MATCHES_NAMED = 8;

/**
 * The range that the page can show for a period that the reader has marked.
 * @param {Period} period
 * @returns {Period}
 */
export function showable(period) {
  return (archive && nearestRange(archive.ranges, period)) ?? period;
}

/**
 * @param {string} start
 * @param {string} end
 */
export function periodLink(start, end) {
  return rangeLink(showable({ since: unixSeconds(start), until: unixSeconds(end) }));
}

/** @param {Page} page */
export function toolbar(page) {
  const isChosen = isRangeChosen();
  const opener = html(
    "button",
    { id: "range", type: "button", "data-action": "pick", "aria-expanded": String(!!view.picking) },
    rangeInWords(page),
  );
  const search = html("input", {
    id: "search",
    type: "search",
    value: chosen("search") ?? "",
    placeholder: innerWidth < 600 ? "Search" : "Search tags, statements, clients",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
    maxlength: 200,
  });
  const wider = isChosen && widerLink(page);
  return html(
    "nav",
    { id: "toolbar", "aria-label": "Range and search" },
    opener,
    wider && html("a.button", { id: "zoom-out", href: wider }, "Zoom out"),
    isChosen &&
      html(
        "a.button",
        { id: "reset", href: rangeLink(null) },
        archive ? "Show all" : "Back to now",
      ),
    qualityBadge(page.report),
    search,
    view.picking && picker(page, view.picking),
    searchText() !== null && matches(page),
  );
}

/** @param {Page} page */
function rangeInWords({ since, until, report }) {
  if (report.duration_seconds === 0 && !isRangeChosen()) return "Last 15 minutes";
  return `${between(since, until)} · ${duration(until - since)}`;
}

/** @param {Page} page */
function widerLink({ since, until, live }) {
  const length = until - since;
  const wider = { since: Math.max(since - length, 0), until: until + length };
  if (live) {
    const end = Math.max(Math.min(wider.until, Math.ceil(live.latest ?? until)), until);
    return rangeLink({ since: Math.floor(wider.since), until: Math.ceil(end) });
  }
  const around = (archive?.ranges ?? []).filter(
    (it) => it.since <= since && it.until >= until && it.until - it.since > length,
  );
  const range = nearestRange(around, wider);
  return range && rangeLink(range === archive?.ranges[0] ? null : range);
}

/**
 * @param {Page} page
 * @param {Period} period
 */
function picker({ live }, period) {
  const field = (/** @type {string} */ label, /** @type {string} */ name, at = 0) => {
    const value = dateTime(at).slice(0, 19).replace(" ", "T");
    const attributes = { type: "datetime-local", name, value, step: 1, required: true };
    return html("label", {}, label, html("input", attributes));
  };
  const presets = PRESETS.map(([since = null, words]) =>
    html("a.button", { href: rangeLink(since) }, `Last ${words}`),
  );
  const kept = live ? live.kept : archive?.ranges[0];
  const holder = live ? "This sidecar" : "This file";
  return html(
    "form",
    { id: "picker" },
    live && html("div.choice", {}, presets),
    field("From (UTC)", "since", period.since),
    field("To (UTC)", "until", Math.ceil(period.until)),
    html("button", { type: "submit" }, "Show"),
    smallPrint(
      kept && `${holder} has ${between(kept.since, kept.until)}. `,
      archive &&
        `It has figures for ${count(archive.ranges.length)} ranges, and shows the nearest. `,
      "You can also drag across the chart.",
    ),
  );
}

/**
 * The link to the range in the picker, or `null` once the reader has been told what is wrong.
 * @param {HTMLFormElement} form
 */
export function pickedLink(form) {
  const fields = [...form.querySelectorAll("input")];
  const [since = 0, until = 0] = fields.map(({ value }) => parseTime(value));
  fields[1]?.setCustomValidity(since < until ? "" : "The range must end after it begins.");
  const isValid = form.reportValidity();
  fields[1]?.setCustomValidity("");
  return isValid ? rangeLink({ since, until }) : null;
}

/** @param {Page} page */
function matches(page) {
  const tags = [...foundTags(page)];
  const unsearched =
    !page.live && page.more_tags > 0 && `, of the first ${page.report.tags.length}`;
  const found = tags.length > 0 ? `Found in ${counted(tags.length, "tag")}` : "Found in no tag";
  return html(
    "p",
    { id: "matches", role: "status" },
    quiet(found, unsearched, isRangeChosen() && " in this range"),
    tags.slice(0, MATCHES_NAMED).map((tag) => tagLink(tag)),
  );
}
