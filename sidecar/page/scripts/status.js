// Where the figures are from, how fresh they are, and what the reader must know first.

import { archive, askedOfArchive } from "./archive.js";
import { html, svg } from "./dom.js";
import { feed, isFresh } from "./feed.js";
import { hostgroupName, shortName } from "./names.js";
import { fullNow, whoFills } from "./now.js";
import { prose, shortened } from "./parts.js";
import { unusableNotice } from "./quality.js";
import { askedRange, isRangeChosen, rangeError } from "./range.js";
import { between, clockTime, count, counted, duration, printable } from "./text.js";
import { chosen } from "./view.js";

/** A log that is further behind than this, in seconds, is not called live. */
const LATE = 60;
/** More would push the figures off a phone’s screen. */
const WARNINGS_ON_TOP = 3;

export function masthead() {
  const mark = svg(
    "svg.mark",
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: "M0 2h3v12H0zM13 2h3v12h-3z" }),
    svg("path.held", { d: "M4 5h8v6H4z" }),
  );
  const moon = svg(
    "svg",
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", {
      d: "M8 1a7 7 0 1 0 0 14A7 7 0 0 0 8 1zm0 1.5v11a5.5 5.5 0 0 1 0-11z",
      "fill-rule": "evenodd",
    }),
  );
  const action = (/** @type {string} */ name) => ({
    id: name,
    type: "button",
    "data-action": name,
  });
  return html(
    "header",
    { id: "masthead" },
    html("span.brand", {}, mark, "holdtime"),
    html("span.scope", {}, scope()),
    feed.isLive && [
      freshness(),
      html("button", action("pause"), feed.isPaused ? "Resume" : "Pause"),
    ],
    html("button", { ...action("theme"), title: "Switch between light and dark" }, moon),
  );
}

function scope() {
  const { events = 0, proxies = 0 } = feed.page?.report ?? {};
  const source = proxies > 1 ? ` of ${proxies} proxies` : "";
  const parts = [feed.isLive && location.host, events > 0 && counted(events, "event") + source];
  return parts.filter(Boolean).join(" · ");
}

/** What differs between two tabs comes first, since a tab shows only the start. */
export function tabTitle() {
  const { page } = feed;
  const tag = chosen("tag") ?? page?.subject;
  const isFull = page?.live && isFresh() && fullNow(page.live.top).length > 0;
  const parts = [
    isFull && "Full now",
    tag && shortName(tag, 64),
    page && (archive || isRangeChosen()) && between(page.since, page.until),
    feed.isLive && location.host,
    "holdtime",
  ];
  return printable(parts.filter(Boolean).join(" · "));
}

function freshness() {
  const seconds = Math.max(Math.round(Date.now() / 1000 - feed.receivedAt), 0);
  const age = seconds < 100 ? `${seconds}s` : duration(seconds);
  const status = (/** @type {string} */ kind, /** @type {string} */ text) =>
    html("span", { id: "status", "data-kind": kind }, text);
  if (feed.isPaused) return status("paused", feed.page ? `Paused, ${age} old` : "Paused");
  if (feed.failure) return status("lost", feed.page ? `Stale, ${age} old` : "No answer");
  if (!feed.page) return status("paused", "Connecting");
  if (!isFresh()) return status("paused", `Updating, ${age} old`);
  if (feed.page.live?.top.gone) return status("lost", "Source gone");
  return lag() > LATE ? status("paused", `Log ${duration(lag())} old`) : status("live", "Live");
}

function lag() {
  const latest = feed.page?.live?.latest;
  return latest ? feed.receivedAt - latest : 0;
}

/**
 * @param {string} kind
 * @param {string} title
 * @param {import("./dom.js").Child} text
 */
function notice(kind, title, text) {
  const role = kind === "lost" && "alert";
  return html(`p.notice.${kind}`, { role }, html("b", {}, title), " ", text);
}

export function notices() {
  const { page, failure } = feed;
  const since = page
    ? `These figures are old: they are from ${clockTime(feed.receivedAt)} UTC. `
    : "";
  const retry = feed.isPaused ? "" : "The page keeps trying.";
  const error = rangeError();
  return html(
    "div",
    { id: "notices" },
    failure !== null && notice("lost", `${failure}.`, since + retry),
    page?.live && liveNotices(page.live),
    error !== null && notice("past", "The link’s range is left out.", error),
    page && rangeNotice(page),
    page && unusableNotice(page.report),
    page && warningNotices(page),
  );
}

/** @param {Page} page */
function warningNotices({ report, live }) {
  // What is amiss both now and in the range is worded alike but for its figures.
  const wording = (/** @type {string} */ text) => text.replace(/[\d.,]+\w*/g, "");
  const ofRange = new Set(report.warnings.map(wording));
  const ofNow = live?.top.warnings.filter((it) => !ofRange.has(wording(it))) ?? [];
  const all = [
    ...report.warnings.map((it) => notice("warning", "Warning.", prose(it))),
    ...ofNow.map((it) => notice("warning", isRangeChosen() ? "Now:" : "Warning.", prose(it))),
  ];
  return shortened("warnings", all, WARNINGS_ON_TOP);
}

/** @param {Live} live */
function liveNotices({ top, budgets }) {
  if (top.gone) return notice("lost", top.gone, null);
  const full = fullNow(top).map(
    (it) =>
      `${count(it.connections)} of ${count(it.size ?? 0)} connections in ${hostgroupName(it)}. `,
  );
  const when = isFresh() && !feed.isPaused ? "now" : `at ${clockTime(feed.receivedAt)} UTC`;
  const breaches = budgets.filter((check) => check.breached);
  const others = breaches.length > 1 ? ` And ${breaches.length - 1} more, under Budgets.` : "";
  const why = "Nothing has been logged since, the sidecar is catching up, or a clock is wrong.";
  return [
    full.length > 0 && notice("full", `Full ${when}:`, [...full, ...whoFills(top)]),
    lag() > LATE && notice("past", `The newest statement is ${duration(lag())} old.`, why),
    breaches[0] && notice("breach", "Over budget.", (breaches[0].reason ?? "") + others),
  ];
}

/**
 * Says so when the figures are for another range than the link's.
 * @param {Page} page
 */
function rangeNotice({ since, until, live }) {
  const asked = askedRange();
  if (live || !archive || !isRangeChosen()) return null;
  const wanted = askedOfArchive(archive, asked);
  if (wanted.since >= wanted.until) {
    return notice("past", "This file has nothing in that range.", "All of it is shown.");
  }
  const off = Math.abs(wanted.since - since) + Math.abs(wanted.until - until);
  const title = `This is the nearest range that the file has to ${between(wanted.since, wanted.until)}.`;
  const exact = prose("`holdtime report` with `--since` and `--until` gives any range.");
  return off > (until - since) / 50 && notice("past", title, exact);
}
