// The pools, and who held and who waited while one was full.

import { colourOf } from "./colours.js";
import { html } from "./dom.js";
import { hostgroupName } from "./names.js";
import { extent } from "./numbers.js";
import { alarm, card, facts, quiet, shortened, table, tagLink } from "./parts.js";
import {
  between,
  brief,
  clockTime,
  count,
  counted,
  decimal,
  duration,
  percent,
  unixSeconds,
} from "./text.js";
import { periodLink } from "./toolbar.js";

/** @param {Summary} report */
export function fullPoolsCard(report) {
  if (report.full_pools.length === 0) return null;
  const worstFirst = report.full_pools.toSorted((a, b) => b.waiting_seconds - a.waiting_seconds);
  const [periods, more] = shortened("full-pools", worstFirst, 3);
  const hasDays = report.start.slice(0, 10) !== report.end.slice(0, 10);
  const items = periods.map((period, index) => fullPeriod(period, index === 0, hasDays));
  const isCut = report.full_periods > worstFirst.length;
  const words = isCut
    ? `${worstFirst.length} of ${count(report.full_periods)}, worst first`
    : "worst first";
  const order = worstFirst.length > 1 && quiet(words);
  return card("full-pools", "While requests waited", order, items, more);
}

/**
 * @param {FullPool} period
 * @param {boolean} isOpen
 * @param {boolean} hasDays the report has more than one
 */
function fullPeriod(period, isOpen, hasDays) {
  const { start, end } = period;
  const [since, until] = [unixSeconds(start), unixSeconds(end)];
  const time = hasDays ? between(since, until) : `${clockTime(since)} to ${clockTime(until)}`;
  const pool = hostgroupName(period);
  const summary = html(
    "summary",
    {},
    html("a.period", { href: periodLink(start, end), title: "Show this period" }, time),
    html("span.aside", {}, `${duration(period.waiting_seconds)} waiting~`),
    html(
      "span.quiet.line",
      {},
      `Full for ${duration(period.full_seconds)} of ${duration(period.duration_seconds)} · ${pool}`,
      " ",
      period.pool_timeouts > 0 && alarm(counted(period.pool_timeouts, "timeout")),
    ),
  );
  const sides = facts("sides", [
    ["Held by", parties(period.holders)],
    ["Waited", parties(period.waiters)],
  ]);
  return html("details", { key: `${pool} ${start}`, open: isOpen }, summary, sides);
}

/** @param {Party[]} all */
function parties(all) {
  if (all.length === 0) return "no one that the log shows";
  const shares = all.map(({ tag, share }) =>
    html("i", { style: `${colourOf(tag)}; width: ${extent(share)}` }),
  );
  const named = all
    .slice(0, 3)
    .map(({ tag, share }) => html("li", { key: tag }, tagLink(tag), percent(share)));
  return [html("span.meter", {}, shares), html("ul", {}, named)];
}

/** @param {Summary} report */
export function poolsCard(report) {
  if (report.pools.length === 0) return null;
  const [pools, more] = shortened("pools", report.pools, 8);
  const server = (/** @type {Pool} */ pool) => [
    brief(pool.server, 64),
    html("span.quiet.line", {}, hostgroupName(pool), pool.ran_full && alarm("ran full")),
  ];
  const size = (/** @type {Pool} */ { size, size_inferred }) =>
    size === null ? quiet("unknown") : `${size_inferred ? "~" : ""}${count(size)}`;
  /** @type {import("./parts.js").Column<Pool>[]} */
  const columns = [
    { label: "Server", style: "text", cell: server },
    { label: "Size", cell: size },
    { label: "Mean", cell: (pool) => decimal(pool.mean_connections) },
    { label: "Peak", cell: (pool) => count(pool.peak_connections) },
  ];
  return card("pools", "Pools", null, table(columns, pools), more);
}
