// Who blocks whom at this moment, as a tree with the KILL of each root.

import { holdKey, steadyRows } from "./aim.js";
import { html } from "./dom.js";
import { holdRow, holdState, killCaution } from "./holds.js";
import { card, quiet, shortened, sql, tagLink } from "./parts.js";
import { count, counted, duration } from "./text.js";

/** @param {Top} top */
export function blockersCard(top) {
  const [roots, more] = shortened("blockers", top.blockers, 3);
  const rows = steadyRows("blockers", roots, top.blockers).map(({ hold, hasEnded }) => {
    const badge = `blocks ${counted(hold.blocked_connections, "connection")}`;
    const row = holdRow(hold, top, hasEnded, badge);
    return html("li", { key: holdKey(hold) }, row, victims(hold.blocks));
  });
  if (rows.length === 0) return null;
  const list = html("ol.holds", { "data-kills": "blockers" }, rows);
  const aside = quiet("ending a root frees all that are under it");
  return card("blockers", "Who blocks whom now", aside, killCaution(top), list, more);
}

/**
 * Sessions that block no one share a line with those that wait in the same statement.
 * @param {Blocker[]} blocked
 * @returns {Element | null}
 */
function victims(blocked) {
  if (blocked.length === 0) return null;
  const alike = Map.groupBy(blocked, (it) =>
    it.blocks.length > 0 ? holdKey(it) : JSON.stringify([it.tag, it.lock, it.last_statement]),
  );
  const weight = (/** @type {Blocker[]} */ group) =>
    group.length + (group[0]?.blocked_connections ?? 0);
  const lines = [...alike]
    .sort(([, a], [, b]) => weight(b) - weight(a))
    .map(([key, [first, ...others]]) => first && victimLine(key, first, others));
  return html("ul.tree", {}, lines);
}

/**
 * @param {string} key
 * @param {Blocker} first
 * @param {Blocker[]} others
 */
function victimLine(key, first, others) {
  const waits = [first, ...others].map((it) => it.running_seconds ?? it.age_seconds);
  const longest = duration(Math.max(...waits));
  const who = html(
    "p.who",
    {},
    others.length > 0 && html("b", {}, `${count(waits.length)} ×`),
    tagLink(first.tag),
    holdState(first),
    quiet(others.length > 0 ? `for up to ${longest}` : `for ${longest}, session ${first.session}`),
  );
  const statement = first.last_statement !== null && sql(first.last_statement);
  return html("li", { key }, who, statement, victims(first.blocks));
}
