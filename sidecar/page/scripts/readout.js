// What is drawn over the chart: the values of one column, or the range that is being marked.

import { shownHostgroup } from "./chart.js";
import { byId, html } from "./dom.js";
import { frameOf } from "./frame.js";
import { clamp, sum } from "./numbers.js";
import { alarm, table, tagName } from "./parts.js";
import { across, layers } from "./plot.js";
import { clockTime, dateTime, decimal, duration, percent } from "./text.js";

const CLEARANCE = 14;
const AXIS_HEIGHT = 22;

export const pointing = {
  /**
   * How far across the plots, from 0 to 1, and the tag whose area is there.
   * @type {{ share: number, tag?: string | null | undefined } | null}
   */
  cursor: null,
  /** @type {Period | null} */
  marked: null,
};

/** @param {Page | null} page */
export function drawReadout(page) {
  const { cursor, marked } = pointing;
  const chart = page && frameOf(page);
  const hostgroup = chart && shownHostgroup(chart);
  const box = document.getElementById("plots")?.getBoundingClientRect();
  if (!hostgroup || !box) return byId("readout").replaceChildren();
  const upright = `top: ${box.top}px; height: ${box.height - AXIS_HEIGHT}px`;
  if (marked) return byId("readout").replaceChildren(brush(chart, marked, box, upright));
  if (!cursor) return byId("readout").replaceChildren();

  const column = clamp(Math.floor(cursor.share * chart.columns), 0, chart.columns - 1);
  const x = box.left + ((column + 0.5) / chart.columns) * box.width;
  const rule = html("div.rule", { style: `left: ${x}px; ${upright}` });
  const values = columnValues(chart, hostgroup, column);
  byId("readout").replaceChildren(rule, values);
  const { width, height } = values.getBoundingClientRect();
  const [right, left] = [x + CLEARANCE, x - CLEARANCE - width];
  let place = { left: right + width < box.right ? right : left, top: Math.max(box.top, 60) };
  if (place.left < 0) {
    // On a phone it goes where it does not cover the chart.
    const top = box.bottom + height < innerHeight ? box.bottom : box.top - height - CLEARANCE;
    place = { left: (innerWidth - width) / 2, top: Math.max(top, 4) };
  }
  values.setAttribute("style", `left: ${place.left}px; top: ${place.top}px`);
}

/**
 * @param {Chart} chart
 * @param {Period} marked
 * @param {DOMRect} box
 * @param {string} upright
 */
function brush(chart, { since, until }, box, upright) {
  const x = (/** @type {number} */ at) => box.left + clamp(across(chart, at), 0, 1) * box.width;
  const style = `left: ${x(since)}px; width: ${x(until) - x(since)}px; ${upright}`;
  return html("div.brush", { style }, html("b", {}, duration(until - since)));
}

/**
 * @param {Chart} chart
 * @param {Hostgroup} hostgroup
 * @param {number} column
 */
function columnValues({ start, step_seconds: step, columns }, hostgroup, column) {
  const at = start + column * step;
  const rows = layers(hostgroup)
    .reverse()
    .map(({ tag, held, waiting }) => ({
      name: tagName(tag),
      held: held[column] ?? 0,
      waiting: waiting[column] ?? 0,
      isPointedAt: tag !== null && tag === pointing.cursor?.tag,
    }));
  rows.push({
    name: html("b", {}, hostgroup.limit === null ? "Total" : `Total, of ${hostgroup.limit}`),
    held: sum(rows.map((row) => row.held)),
    waiting: sum(rows.map((row) => row.waiting)),
    isPointedAt: false,
  });
  const full = hostgroup.full[column] ?? 0;
  const clock = clockTime(at, Number.isInteger(step) ? 0 : 1);
  const time = `${columns * step >= 86_400 ? dateTime(at).slice(5, 16) : clock} UTC`;
  const heading = [html("time", {}, time), full > 0 && alarm(`${percent(full)} full`)];
  const figures = table(
    [
      { label: "Time", heading, style: "name", cell: (row) => row.name },
      { label: "Held", cell: (row) => decimal(row.held) },
      { label: "Waiting~", cell: (row) => decimal(row.waiting) },
    ],
    rows,
    (row) => ({ "data-current": row.isPointedAt }),
  );
  return html("div.values", {}, figures);
}
