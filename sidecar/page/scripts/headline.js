// The top of the page: who holds the pool, why, and how bad it is.

import { html } from "./dom.js";
import { frameOf } from "./frame.js";
import { hostgroupName, shortName } from "./names.js";
import { ratio } from "./numbers.js";
import { facts, quiet } from "./parts.js";
import { capitalized, count, counted, decimal, duration, percent } from "./text.js";
import { fragmentOf } from "./view.js";

/** @param {Page} page */
export function headline(page) {
  const lead = html("div.lead", {}, sentence(page), cause(page));
  return html("section", { id: "headline", "data-panel": true }, lead, keyFigures(page));
}

/**
 * The report's own sentence, with its subject as a link.
 * @param {Page} page
 */
function sentence({ subject, report: { summary, by } }) {
  const word = by === "digest" ? `"${subject}"` : ` ${subject} `;
  const start = ` ${summary}`.indexOf(word);
  if (subject === null || start < 0) return html("h1", {}, summary);
  const name = html(by === "digest" ? "code" : "bdi", {}, shortName(subject, 64));
  const link = html("a", { href: fragmentOf(subject) }, name);
  return html("h1", {}, summary.slice(0, start), link, summary.slice(start + subject.length));
}

/** @param {Page} page */
function cause({ subject, report }) {
  const finding = report.findings.find(({ tags }) => subject !== null && tags.includes(subject));
  if (!finding) return null;
  return html(
    "p.cause",
    {},
    html("b", {}, `${capitalized(finding.title)}.`),
    ` Fixing it frees ${decimal(finding.connections_freed)} connections. `,
    html("a", { href: fragmentOf(subject) }, "See its worst holds"),
  );
}

/** @param {Page} page */
function keyFigures(page) {
  const { report, fullest, pool_timeouts: timeouts } = page;
  const blocked = report.blocked_seconds;
  const figure = (/** @type {string} */ value, /** @type {string} */ remark, isBad = false) => [
    html("strong", { "data-bad": isBad }, value),
    quiet(remark),
  ];
  const { hostgroups } = frameOf(page);
  const pools = hostgroups.filter(({ hostgroup }) => hostgroup !== null);
  const share = percent(Math.min(ratio(fullest?.seconds ?? 0, report.duration_seconds), 1));
  const where = fullest && pools.length > 1 ? `, ${hostgroupName(fullest)}` : " of the time";
  const isKnown = pools.every(({ limit }) => limit !== null);
  return facts("key-figures", [
    ["Mean held", figure(decimal(report.mean_connections), capacity(pools))],
    [
      "Pool full",
      fullest
        ? figure(duration(fullest.seconds), share + where, true)
        : figure("0", isKnown ? "none found" : "its size is unknown"),
    ],
    ["Blocked", blocked > 0 && figure(duration(blocked), "behind locks")],
    ["Waiting~", figure(duration(report.waiting_seconds), "estimated")],
    ["Timeouts", figure(count(timeouts), "gave up waiting", timeouts > 0)],
  ]);
}

/** @param {Hostgroup[]} hostgroups */
function capacity([only, ...others]) {
  if (others.length > 0) return `in ${others.length + 1} hostgroups`;
  if (!only?.limit) return "connections";
  return `of ${only.limit_inferred ? "~" : ""}${counted(only.limit, "connection")}`;
}
