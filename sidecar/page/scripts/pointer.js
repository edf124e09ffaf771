// What a mouse, a finger and the arrow keys do on the chart: read a column out, or mark a range.

import { targetOf } from "./dom.js";
import { feed } from "./feed.js";
import { frameOf, timeAcross } from "./frame.js";
import { clamp } from "./numbers.js";
import { rangeLink } from "./range.js";
import { drawReadout, pointing } from "./readout.js";
import { showable } from "./toolbar.js";

/** A press that moves less than this, in pixels, is a click. */
const LEAST_DRAG = 8;

/** Where a press on the chart began. @type {{ x: number, at: number } | null} */
let press = null;
/** The latest press was a drag or a tap on the chart, and its click must not open a tag. */
let isClickSpent = false;

/** @param {Partial<typeof pointing>} change */
function point(change) {
  if (!change.cursor && !change.marked && !pointing.cursor && !pointing.marked) return;
  Object.assign(pointing, { cursor: null, marked: null }, change);
  drawReadout(feed.page);
}

/** @param {PointerEvent} event */
function shareAcross({ clientX }) {
  const box = document.getElementById("plots")?.getBoundingClientRect();
  return box ? (clientX - box.left) / box.width : 0;
}

/** @param {PointerEvent} event */
function hover(event) {
  const tag = targetOf(event, ".area")?.getAttribute("data-tag");
  point({ cursor: targetOf(event, "#plots") && { share: shareAcross(event), tag } });
}

/**
 * Whole seconds make a link that people can read, where the columns are no finer.
 * @param {Chart} chart
 * @param {number[]} ends
 */
function markedRange(chart, ends) {
  const unit = chart.columns * chart.step_seconds > 60 ? 1 : 0.1;
  const since = Math.floor(Math.min(...ends) / unit) * unit;
  return showable({
    since,
    until: Math.max(Math.ceil(Math.max(...ends) / unit) * unit, since + unit),
  });
}

/** @param {PointerEvent} event */
function pressDown(event) {
  const isOnChart = event.button === 0 && targetOf(event, "#plots") !== null;
  const at = feed.page && timeAcross(frameOf(feed.page), shareAcross(event));
  press = isOnChart && at !== null ? { x: event.clientX, at } : null;
  isClickSpent = isOnChart && event.pointerType === "touch" && !targetOf(event, ".full-run");
  hover(event);
}

/** @param {PointerEvent} event */
function move(event) {
  if (!press || !feed.page) return hover(event);
  if (!pointing.marked && Math.abs(event.clientX - press.x) < LEAST_DRAG) return;
  document.getElementById("plots")?.setPointerCapture(event.pointerId);
  isClickSpent = true;
  const chart = frameOf(feed.page);
  point({ marked: markedRange(chart, [press.at, timeAcross(chart, shareAcross(event))]) });
}

function release() {
  const { marked } = pointing;
  press = null;
  if (!marked) return;
  point({});
  location.hash = rangeLink(marked);
}

function cancel() {
  press = null;
  point({});
}

/** @param {KeyboardEvent} event */
function stepByKey(event) {
  if (event.key === "Escape") return cancel();
  const columns = feed.page && frameOf(feed.page).columns;
  const direction = Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft");
  if (!columns || !direction || event.altKey || !targetOf(event, "#plots")) return;
  event.preventDefault();
  const stride = (direction * (event.shiftKey ? 10 : 1)) / columns;
  const share = pointing.cursor ? pointing.cursor.share + stride : Number(direction < 0);
  point({ cursor: { share: clamp(share, 0.5 / columns, 1 - 0.5 / columns) } });
}

export function watchPlots() {
  addEventListener("pointerdown", pressDown);
  addEventListener("pointermove", move);
  addEventListener("pointerup", release);
  addEventListener("keydown", stepByKey);
  for (const type of ["pointercancel", "scroll", "hashchange"]) addEventListener(type, cancel);
  addEventListener("focusout", (event) => targetOf(event, "#plots") && cancel());
  // A finger leaves the page whenever it is lifted, and the values that it asked for should stay.
  document.documentElement.addEventListener("pointerleave", ({ pointerType }) => {
    if (pointerType !== "touch" && !press) cancel();
  });
  const swallow = (/** @type {Event} */ event) => {
    if (isClickSpent && targetOf(event, "#plots")) event.stopPropagation();
  };
  addEventListener("click", swallow, { capture: true });
}
