// A hold, or the mean of many transactions, as a strip and then line by line.

import { html } from "./dom.js";
import { extent, ratio } from "./numbers.js";
import { alarm, facts, quiet, sql, table } from "./parts.js";
import {
  brief,
  count,
  counted,
  dateTime,
  decimal,
  duration,
  percent,
  unixSeconds,
} from "./text.js";

/**
 * @typedef {object} Stretch
 * @property {number} offset
 * @property {number} seconds
 * @property {State} state
 * @property {import("./dom.js").Child} what
 */

/** A stretch with this share of the whole is what the reader has come for. */
const TELLING = 0.25;

/**
 * @param {Stretch} stretch
 * @param {number} whole
 */
function stretchBar({ offset, seconds, state }, whole) {
  const [left, width] = [extent(ratio(offset, whole)), extent(ratio(seconds, whole))];
  return html("i", { "data-state": state, style: `--left: ${left}; width: ${width}` });
}

/**
 * @param {Stretch[]} stretches
 * @param {number} whole
 */
function strip(stretches, whole) {
  return html(
    "span.track.strip",
    {},
    stretches.map((it) => stretchBar(it, whole)),
  );
}

/**
 * @param {Stretch[]} stretches
 * @param {number} whole
 */
function waterfall(stretches, whole) {
  const track = (/** @type {Stretch} */ it) => html("span.track", {}, stretchBar(it, whole));
  const scale = html("span.scale", {}, html("span", {}, "0"), html("span", {}, duration(whole)));
  const lines = table(
    [
      { label: "At", style: "figure.medium.quiet", seconds: (it) => it.offset },
      { label: "For", seconds: (it) => it.seconds },
      { label: "When", heading: scale, style: "drawing", cell: track },
      { label: "What", style: "text", cell: (it) => it.what },
    ],
    stretches,
    (it) => ({ "data-telling": it.seconds >= TELLING * whole }),
  );
  return html("div.waterfall", {}, lines);
}

/** @param {Line} line */
function lineText({ state, statement, nested_tag, errno, cause, folded_statements: folded }) {
  if (statement !== null)
    return [sql(statement, nested_tag), errno !== null && alarm(`error ${errno}`)];
  if (cause !== null) return quiet(`pinned (${cause})`);
  if (folded !== null) return quiet(`${counted(folded, "statement")} and the time between`);
  return quiet(state === "executing" ? "not shown by any source" : "idle in the transaction");
}

/**
 * The strips share one scale.
 * @param {WorstHold[]} holds
 * @param {boolean} isLive
 */
export function worstHolds(holds, isLive) {
  const longest = Math.max(...holds.map((hold) => hold.hold_seconds));
  return holds.map((hold, index) => {
    const stretches = hold.timeline.map((line) => ({
      offset: line.offset_seconds,
      seconds: line.seconds,
      state: line.state,
      what: lineText(line),
    }));
    const summary = html(
      "summary",
      {},
      html("b", {}, duration(hold.tag_seconds)),
      hold.tag_seconds < hold.hold_seconds && quiet(`of a hold of ${duration(hold.hold_seconds)}`),
      hold.session !== null && quiet(`session ${hold.session}, client ${brief(hold.client, 48)}`),
      hold.outcome === "abandoned" && alarm("abandoned"),
      hold.is_open && isLive && alarm("still open"),
      (hold.is_open ? !isLive : hold.outcome === "unknown") && quiet("its end is not in the log"),
      html("span.aside", {}, `${dateTime(unixSeconds(hold.start))} UTC`),
      strip(stretches, longest),
    );
    const who = facts("inline", [
      ["proxy", hold.proxy],
      ["user", hold.user],
      ["hostgroup", hold.hostgroup?.toString()],
      ["server", hold.server],
      ["trace", hold.trace_id],
      ["after waiting~", hold.waiting_seconds > 0 && duration(hold.waiting_seconds)],
    ]);
    const attributes = { key: `${hold.session} ${hold.start}`, open: index === 0 };
    return html("details.hold", attributes, summary, who, waterfall(stretches, hold.hold_seconds));
  });
}

/**
 * @param {Transaction} shape
 * @param {number} tagSeconds all that its tag held
 * @param {boolean} isOpen
 */
export function transactionShape(shape, tagSeconds, isOpen) {
  const each = (/** @type {number} */ total) => total / Math.max(shape.count, 1);
  /** @type {Stretch[]} */
  const stretches = [];
  let offset = 0;
  /** @type {(state: State, total: number, what: Stretch["what"]) => void} */
  const add = (state, total, what) => {
    if (state === "idle_in_transaction" && total === 0) return;
    stretches.push({ offset, seconds: each(total), state, what });
    offset += each(total);
  };
  for (const step of shape.steps) {
    const isAlways = step.most_runs * shape.count === step.runs;
    const runs = isAlways ? count(step.most_runs) : decimal(each(step.runs));
    const idle = step.most_runs > 1 ? "idle before its runs" : "idle in the transaction";
    add("idle_in_transaction", step.idle_before_seconds, quiet(idle));
    add("executing", step.executing_seconds, [
      step.most_runs > 1 && html("b.runs", {}, `${step.in_cycle ? "↻ " : ""}${runs}×`),
      sql(step.statement, step.nested_tag),
    ]);
  }
  if (shape.further_statements > 0) {
    const rest = shape.hold_seconds - shape.idle_at_end_seconds - offset * shape.count;
    const further = `${decimal(each(shape.further_statements))} further statements`;
    add("folded", Math.max(rest, 0), quiet(further));
  }
  const ending = quiet("idle until its end, with no COMMIT or ROLLBACK");
  add("idle_in_transaction", shape.idle_at_end_seconds, ending);

  const whole = each(shape.hold_seconds);
  const share = percent(Math.min(ratio(shape.hold_seconds, tagSeconds), 1));
  const idle = percent(ratio(shape.idle_seconds, shape.hold_seconds));
  const summary = html(
    "summary",
    {},
    html("b", {}, duration(shape.hold_seconds)),
    quiet(`in ${counted(shape.count, "transaction")}, ${duration(whole)} each, ${idle} idle`),
    html("span.aside", {}, `${share} of its hold`),
    strip(stretches, whole),
  );
  const key = JSON.stringify(shape.steps.map((step) => step.statement));
  return html("details.shape", { key, open: isOpen }, summary, waterfall(stretches, whole));
}
