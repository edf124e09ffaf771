// One stacked plot over time. Across, all is in shares of the width, so nothing is measured.

import { colourIndex, colourOf } from "./colours.js";
import { svg } from "./dom.js";
import { fullRuns } from "./frame.js";
import { extent, multiples, ratio, roundStep, roundTimeStep, sum } from "./numbers.js";
import { rangeLink } from "./range.js";
import { clockTime, count, dateTime } from "./text.js";
import { showable } from "./toolbar.js";
import { fragmentOf } from "./view.js";

/** @typedef {"held" | "waiting"} Quantity */

/** A limit this many times the highest column would flatten the plot, and is drawn off the scale. */
const FAR_ABOVE = 2.5;
const HEADROOM = 1.05;
/** In pixels. */
const HEIGHTS = { held: 196, waiting: 76 };
const ABOVE_SCALE = 26;
/** The strip of full periods, above the plot and the name of its limit. */
const STRIP = { above: 34, height: 10 };
const PER_TICK = { across: 170, up: 28 };

/**
 * From the bottom up.
 * @param {Hostgroup} hostgroup
 */
export function layers(hostgroup) {
  return hostgroup.series.toSorted((a, b) => colourIndex(a.tag) - colourIndex(b.tag));
}

/**
 * @param {Hostgroup} hostgroup
 * @param {Quantity} quantity
 */
export function columnTotals({ series }, quantity) {
  const totalAt = (/** @type {number} */ column) =>
    sum(series.map((it) => it[quantity][column] ?? 0));
  return series[0]?.[quantity].map((_, column) => totalAt(column)) ?? [];
}

/**
 * @param {Chart} chart
 * @param {Hostgroup} hostgroup
 * @param {Quantity} quantity
 */
export function plot(chart, hostgroup, quantity) {
  const height = HEIGHTS[quantity];
  const highest = Math.max(...columnTotals(hostgroup, quantity), 0.01);
  const limit = quantity === "held" ? hostgroup.limit : null;
  const isOffScale = limit !== null && limit > highest * FAR_ABOVE;
  const top = limit === null || isOffScale ? highest * HEADROOM : Math.max(highest, limit);
  const scaleHeight = isOffScale ? height - ABOVE_SCALE : height;
  const step = roundStep((top * PER_TICK.up) / scaleHeight);
  const y = (/** @type {number} */ value) => height - (value / top) * scaleHeight;

  const ticks = multiples(step, 0, top).map((value) =>
    svg(
      "g.tick",
      {},
      svg("line", { x2: "100%", y1: y(value), y2: y(value) }),
      svg("text", { x: -8, y: y(value) }, count(value)),
    ),
  );
  const frame = { y: y(top), height: scaleHeight, preserveAspectRatio: "none" };
  return svg(
    "svg.plot",
    { id: quantity, height, "aria-hidden": "true" },
    bands(hostgroup, height),
    ticks,
    svg(
      "svg",
      { ...frame, viewBox: `0 ${-top} ${chart.columns} ${top}` },
      areas(hostgroup, quantity),
    ),
    quantity === "held" && fullStrip(chart, hostgroup),
    limit !== null && limitLine(hostgroup, limit, isOffScale ? null : y(limit)),
  );
}

/**
 * In steps, because each value is a mean over its column.
 * @param {Hostgroup} hostgroup
 * @param {Quantity} quantity
 */
function areas(hostgroup, quantity) {
  /** @type {number[]} */
  let floor = [];
  return layers(hostgroup).map(({ tag, [quantity]: values }) => {
    const roof = values.map((value, column) => value + (floor[column] ?? 0));
    const there = roof.map((value, column) => `V${(-value).toFixed(3)}H${column + 1}`);
    const back = values.map((_, column) => `V${(-(floor[column] ?? 0)).toFixed(3)}H${column}`);
    floor = roof;
    return svg("path.area", {
      key: tag,
      d: `M0 0${there.join("")}${back.reverse().join("")}Z`,
      style: colourOf(tag),
      "data-tag": tag,
      "data-opens": tag !== null && fragmentOf(tag),
    });
  });
}

/**
 * @param {Hostgroup} hostgroup
 * @param {number} limit
 * @param {number | null} y `null` above the scale
 */
function limitLine(hostgroup, limit, y) {
  const name = hostgroup.limit_inferred ? `~${count(limit)} (inferred)` : count(limit);
  const where = y === null ? ", far above this scale" : "";
  return svg(
    "g.limit",
    {},
    svg("line", { x2: "100%", y1: y ?? 0, y2: y ?? 0 }),
    svg("text", { x: "100%", y: (y ?? 0) - 9 }, `limit ${name}${where}`),
    y === null && svg("path.break", { d: "M-19 12l10 -4M-19 16l10 -4" }),
    y === null && svg("text.value", { x: -8, y: 0 }, count(limit)),
  );
}

/**
 * The more of a column the pool was full, the stronger its shade.
 * @param {Hostgroup} hostgroup
 * @param {number} height
 */
function bands({ full }, height) {
  const shaded = full.map(
    (share, x) =>
      share > 0 && svg("rect.band", { x, width: 1, height: 1, opacity: 0.3 + 0.7 * share }),
  );
  return svg(
    "svg.bands",
    { height, viewBox: `0 0 ${full.length} 1`, preserveAspectRatio: "none" },
    shaded,
  );
}

/**
 * A click on one of its pieces shows that period.
 * @param {Chart} chart
 * @param {Hostgroup} hostgroup
 */
function fullStrip({ start, step_seconds: step, columns }, hostgroup) {
  return fullRuns(hostgroup).map(({ first, end }) =>
    svg("rect.full-run", {
      x: extent(first / columns),
      width: extent((end - first) / columns),
      y: -STRIP.above,
      height: STRIP.height,
      "data-opens": rangeLink(showable({ since: start + first * step, until: start + end * step })),
    }),
  );
}

/**
 * @param {Chart} chart
 * @param {number} at in Unix seconds
 */
export function across(chart, at) {
  return ratio(at - chart.start, chart.columns * chart.step_seconds);
}

/** @param {Chart} chart */
export function timeAxis(chart) {
  const span = chart.columns * chart.step_seconds;
  const step = roundTimeStep(span / Math.min(Math.max(innerWidth / PER_TICK.across, 3.5), 8));
  const label = (/** @type {number} */ at) => {
    if (step >= 86_400) return dateTime(at).slice(0, 10);
    if (span >= 86_400) return dateTime(at).slice(5, 16);
    return step >= 60 ? clockTime(at).slice(0, 5) : clockTime(at, step < 1 ? 1 : 0);
  };
  const ticks = multiples(step, chart.start, chart.start + span).map((at) => {
    const x = extent(across(chart, at));
    const anchor = across(chart, at) > 0.95 ? "end" : "middle";
    const text = svg("text", { x, y: 18, "text-anchor": anchor }, label(at));
    return svg("g", {}, svg("line", { x1: x, x2: x, y2: 4 }), text);
  });
  return svg("svg.time-axis", { height: 22, "aria-hidden": "true" }, ticks);
}
