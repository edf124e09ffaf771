// The part of the chart's data that is drawn. A saved page has one chart for all its ranges.

import { clamp, sum } from "./numbers.js";

const MOST_COLUMNS = 300;
/** Of a column, for the rounding of Unix seconds. */
const SLACK = 1e-3;

/** @type {WeakMap<Page, Chart>} */
const framed = new WeakMap();

/** @param {Page} page */
export function frameOf(page) {
  const frame = framed.get(page) ?? cropChart(page);
  framed.set(page, frame);
  return frame;
}

/**
 * @param {Page} page
 * @returns {Chart}
 */
function cropChart({ chart, charted, since, until }) {
  const columnOf = (/** @type {number} */ at) =>
    clamp((at - chart.start) / chart.step_seconds, 0, chart.columns);
  const [from, to] = [Math.floor(columnOf(since) + SLACK), Math.ceil(columnOf(until) - SLACK)];
  const joined = Math.max(Math.ceil((to - from) / MOST_COLUMNS), 1);
  const columns = Math.max(Math.ceil((to - from) / joined), 0);

  /** The sum of several lists. One that is empty stands for zeros. */
  const crop = (/** @type {number[][]} */ lists) =>
    Array.from({ length: columns }, (_, column) => {
      const first = from + column * joined;
      const end = Math.min(first + joined, to);
      return sum(lists.flatMap((list) => list.slice(first, end))) / (end - first);
    });

  const hostgroups = chart.hostgroups.map((hostgroup) => {
    const byName = Map.groupBy(hostgroup.series, ({ tag }) =>
      tag !== null && charted.includes(tag) ? tag : null,
    );
    const series = [...byName].map(([tag, parts]) => ({
      tag,
      held: crop(parts.map((it) => it.held)),
      waiting: crop(parts.map((it) => it.waiting)),
    }));
    const used = series.filter(({ held, waiting }) => sum(held) + sum(waiting) > 0);
    return { ...hostgroup, full: crop([hostgroup.full]), series: used };
  });
  return {
    start: chart.start + from * chart.step_seconds,
    step_seconds: chart.step_seconds * joined,
    columns,
    hostgroups: hostgroups.filter(({ series }) => series.length > 0),
  };
}

/**
 * The time so far across a chart, from 0 to 1.
 * @param {Chart} chart
 * @param {number} share
 */
export function timeAcross(chart, share) {
  return chart.start + clamp(share, 0, 1) * chart.columns * chart.step_seconds;
}

/**
 * The runs of columns in which a hostgroup was full at times.
 * @param {Hostgroup} hostgroup
 */
export function fullRuns({ full }) {
  /** @type {{ first: number, end: number }[]} */
  const runs = [];
  for (const [column, share] of full.entries()) {
    const last = runs.at(-1);
    if (share > 0 && last?.end === column) last.end++;
    else if (share > 0) runs.push({ first: column, end: column + 1 });
  }
  return runs;
}
