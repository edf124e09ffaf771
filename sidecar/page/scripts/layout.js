// Puts the panels in their places.

import { blockersCard } from "./blockers.js";
import { budgetsCard } from "./budgets.js";
import { chainsCard } from "./chains.js";
import { chartCard } from "./chart.js";
import { html } from "./dom.js";
import { drawer } from "./drawer.js";
import { feed, isLoading } from "./feed.js";
import { findingsCard, hintsCard } from "./findings.js";
import { headline } from "./headline.js";
import { openHoldsCard } from "./holds.js";
import { nowCard } from "./now.js";
import { fullPoolsCard, poolsCard } from "./pools.js";
import { evidenceCard } from "./quality.js";
import { isRangeChosen } from "./range.js";
import { rankingCard } from "./ranking.js";
import { reservationsCard } from "./reservations.js";
import { masthead, notices } from "./status.js";
import { between } from "./text.js";
import { toolbar } from "./toolbar.js";
import { chosen } from "./view.js";

/** @import { Leaf } from "./dom.js" */

export function wholePage() {
  const { page } = feed;
  const tag = chosen("tag");
  const main = html(
    "main",
    { "data-stale": feed.failure !== null, "aria-busy": isLoading() && "true" },
    page && toolbar(page),
    notices(),
    page && panels(page),
  );
  return html("div", {}, masthead(), main, page && tag !== null && drawer(page, tag));
}

/** @param {Page} page */
function panels(page) {
  const { report, live } = page;
  const top = live?.top;
  if (report.tags.length === 0 && !top?.connections) return [blank(page)];
  const fullPools = fullPoolsCard(report);
  const blockers = top && blockersCard(top);
  const findings = tier("findings", findingsCard(page), [
    live && budgetsCard(live.budgets),
    hintsCard(report.hints),
    poolsCard(report),
  ]);
  const ranking = tier("ranking", rankingCard(page), [
    report.reservations && reservationsCard(report.reservations),
  ]);
  const chart = (/** @type {Leaf} */ beside) => tier("chart", chartCard(page), [beside]);
  // Locks come before the ranking when they explain it.
  const chains = chainsCard(report.lock_chains);
  const causes = report.findings[0]?.kind === "lock_chain" ? [chains, ranking] : [ranking, chains];
  // What is open now goes below a range that the reader has chosen, and is not mixed into it.
  if (!top || isRangeChosen()) {
    const now = top ? [blockers, tier("open", openHoldsCard(top), [nowCard(top, report)])] : [];
    return [headline(page), chart(fullPools), ...causes, findings, ...now, evidenceCard(report)];
  }
  return [
    headline(page),
    blockers,
    chart(nowCard(top, report)),
    ...causes,
    tier("open", openHoldsCard(top), [fullPools]),
    findings,
    evidenceCard(report),
  ];
}

/**
 * @param {string} key
 * @param {Element} wide
 * @param {Leaf[]} beside
 */
function tier(key, wide, beside) {
  return html("div.tier", { key }, wide, beside.some(Boolean) && html("div.beside", {}, beside));
}

/** @param {Page} page */
function blank({ live, report }) {
  const says = (/** @type {string} */ title, /** @type {string | null} */ next) =>
    html("section", { id: "blank" }, html("h1", {}, title), next && html("p.quiet", {}, next));
  if (live && isRangeChosen() && report.duration_seconds === 0) {
    const kept = live.kept ? `It has ${between(live.kept.since, live.kept.until)}. ` : "";
    return says(
      "The sidecar has nothing in this range",
      `${kept}With --state-dir it keeps 30 days.`,
    );
  }
  if (!live || live.latest !== null) return says(report.summary, null);
  return says(
    "No statement yet",
    "This page fills in as soon as ProxySQL runs one. If it stays empty, holdtime doctor checks the set-up.",
  );
}
