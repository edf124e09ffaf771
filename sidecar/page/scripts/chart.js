// Connections held and requests waiting over time, for one hostgroup.

import { html } from "./dom.js";
import { frameOf } from "./frame.js";
import { hostgroupName } from "./names.js";
import { sum } from "./numbers.js";
import { alarm, card, quiet, smallPrint, tagLink } from "./parts.js";
import { columnTotals, layers, plot, timeAxis } from "./plot.js";
import { duration } from "./text.js";
import { chosen } from "./view.js";

/**
 * As in a link, and in the metrics' label.
 * @param {Hostgroup} it
 */
function hostgroupId({ side, hostgroup }) {
  return `${side === "postgresql" ? "pgsql:" : ""}${hostgroup ?? "none"}`;
}

/**
 * Until one is chosen, it is the one with the most waiting, or else the longest time full.
 * @param {Chart} chart
 */
export function shownHostgroup({ hostgroups }) {
  const waiting = (/** @type {Hostgroup} */ it) =>
    it.hostgroup === null ? -1 : sum(columnTotals(it, "waiting"));
  const worst = hostgroups.toSorted((a, b) => waiting(b) - waiting(a) || sum(b.full) - sum(a.full));
  return hostgroups.find((it) => hostgroupId(it) === chosen("hostgroup")) ?? worst[0];
}

/** @param {Page} page */
export function chartCard(page) {
  const chart = frameOf(page);
  const hostgroup = shownHostgroup(chart);
  if (!hostgroup) {
    const why = "There is nothing to draw in this period.";
    return card("chart", "Connections held", null, html("p.empty", {}, why));
  }
  const wasFull = sum(hostgroup.full) > 0;
  const hasWaiting = columnTotals(hostgroup, "waiting").some((total) => total > 0);
  const plots = html(
    "div",
    {
      id: "plots",
      tabindex: 0,
      "data-full": wasFull,
      role: "group",
      "aria-label": "Connections held and requests waiting. The arrow keys read out the values.",
    },
    plot(chart, hostgroup, "held"),
    hasWaiting && [
      html("h3", {}, "Requests waiting~ ", quiet("estimated; no part of the hold")),
      plot(chart, hostgroup, "waiting"),
    ],
    timeAxis(chart),
  );
  const legend = html(
    "ul.legend",
    {},
    layers(hostgroup).map(({ tag }) => html("li", { key: tag }, tagLink(tag, 44))),
  );
  const shading = wasFull && [
    html("i.swatch.full"),
    "The pool was full: click a period to see it. ",
  ];
  const remarks = [
    "Drag to choose a range.",
    `Means over ${duration(chart.step_seconds)}, in UTC.`,
    !hasWaiting && "No waiting was found.",
    hostgroup.limit === null &&
      hostgroup.hostgroup !== null &&
      "The pool’s limit is unknown: give --pool-size or --settings.",
  ];
  const remark = smallPrint(shading, remarks.filter(Boolean).join(" "));
  return card(
    "chart",
    "Connections held",
    hostgroupChoice(chart, hostgroup),
    plots,
    legend,
    remark,
  );
}

/**
 * @param {Chart} chart
 * @param {Hostgroup} shown
 */
function hostgroupChoice({ hostgroups }, shown) {
  if (hostgroups.length === 1) return html("span.quiet.near", {}, hostgroupName(shown));
  const inOrder = hostgroups.toSorted(
    (a, b) => a.side.localeCompare(b.side) || (a.hostgroup ?? Infinity) - (b.hostgroup ?? Infinity),
  );
  const buttons = inOrder.map((it) => {
    const value = hostgroupId(it);
    const state = { key: value, value, "aria-pressed": String(it === shown) };
    const attributes = { type: "button", "data-action": "hostgroup", ...state };
    return html("button", attributes, hostgroupName(it), sum(it.full) > 0 && alarm("full"));
  });
  return html("div.choice.near", { role: "group", "aria-label": "Hostgroup" }, buttons);
}
