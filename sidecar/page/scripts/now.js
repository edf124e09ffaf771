// Who holds connections at this moment, which only a sidecar knows.

import { html } from "./dom.js";
import { hostgroupName } from "./names.js";
import { alarm, card, quiet, shortened, smallPrint, stateBar, table, tagLink } from "./parts.js";
import { capitalized, clockTime, count, counted, decimal, unixSeconds } from "./text.js";
import { fragmentOf } from "./view.js";

/**
 * The hostgroups that have no connection left.
 * @param {Top} top
 */
export function fullNow(top) {
  return top.gone ? [] : top.hostgroups.filter((it) => it.size && it.connections >= it.size);
}

/**
 * Who has the connections of a full pool, or is the reason for that.
 * @param {Top} top
 * @returns {import("./dom.js").Leaf[]}
 */
export function whoFills({ blockers: [root], tags: [first], waiting_requests: waiting }) {
  const queue = waiting ? ` ${counted(waiting, "request")} waiting.` : "";
  if (root) {
    return [
      tagLink(root.tag),
      ` blocks ${counted(root.blocked_connections, "connection")}.`,
      queue,
    ];
  }
  return first ? [tagLink(first.tag), ` holds ${count(first.connections)}.`, queue] : [queue];
}

/**
 * @param {Top} top
 * @param {Summary} report
 */
export function nowCard(top, { by, pools }) {
  const [holders, more] = shortened("now", top.tags, 7);
  const most = Math.max(...top.tags.map((it) => it.connections), 4);
  const bar = (/** @type {Holder} */ it) =>
    stateBar(
      [
        ["executing", it.running - it.blocked],
        ["blocked", it.blocked],
        ["idle_in_transaction", it.in_transaction],
        ["pinned", it.pinned],
        ["idle", it.connections - it.running - it.in_transaction - it.pinned],
      ],
      most,
    );
  const tags = table(
    [
      { label: capitalized(by), style: "name", cell: (it) => tagLink(it.tag) },
      {
        label: "Now",
        style: "tally",
        cell: (it) =>
          it.connections > 0 ? [html("b", {}, count(it.connections)), bar(it)] : quiet("0"),
      },
      { label: "Mean 10s", cell: (it) => decimal(it.recent_mean_connections) },
    ],
    holders,
    ({ tag }) => ({ key: tag, "data-opens": fragmentOf(tag) }),
  );
  const full = fullNow(top);
  const uses = top.hostgroups.map((it) => {
    const isInferred = pools.some(
      (pool) => pool.hostgroup === it.hostgroup && pool.side === it.side && pool.size_inferred,
    );
    const limit = it.size === null ? "" : ` of ${isInferred ? "~" : ""}${count(it.size)}`;
    const [held, name] = [html("strong", {}, count(it.connections)), hostgroupName(it)];
    const badge = full.includes(it) && alarm("full");
    return html("p.share", { key: name }, held, `${limit} in ${name}`, badge);
  });
  const total = html("p.share", {}, html("strong", {}, count(top.connections)), " held");
  const moment = top.at !== null && quiet(`${clockTime(unixSeconds(top.at))} UTC`);
  if (top.gone) return card("now", "Holding now", null, html("p.empty", {}, "Not known."));
  return card(
    "now",
    "Holding now",
    moment,
    html("div.uses", {}, uses.length > 0 ? uses : total),
    holders.length > 0 && tags,
    more,
    smallPrint("A short statement is over before it is seen, so it may show only in the mean."),
  );
}
