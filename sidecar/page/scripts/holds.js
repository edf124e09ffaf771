// The holds that are open now, each with the KILL that ends it.

import { holdKey, steadyRows } from "./aim.js";
import { html } from "./dom.js";
import { feed, isFresh } from "./feed.js";
import { hostgroupName } from "./names.js";
import { alarm, card, copyable, quiet, shortened, sql, swatch, tagLink } from "./parts.js";
import { isHoldFound, searchText } from "./search.js";
import { brief, count, duration } from "./text.js";

/** @param {Top} top */
export function openHoldsCard(top) {
  const found = top.holds.filter(isHoldFound);
  const [holds, more] = shortened("open-holds", found, 4);
  const nothing = searchText() ? "None matches the search." : "No connection is held.";
  const list =
    holdList("open-holds", holds, top) ?? html("p.empty", {}, top.gone ? "Not known." : nothing);
  const share =
    holds.length < top.open_holds && quiet(`${holds.length} of ${count(top.open_holds)}`);
  return card("open-holds", "Oldest open holds", share, killCaution(top), list, more);
}

/**
 * @param {string} name
 * @param {OpenHold[]} holds
 * @param {Top} top
 */
export function holdList(name, holds, top) {
  const rows = steadyRows(name, holds, top.holds).map(({ hold, hasEnded }) =>
    html("li", { key: `${holdKey(hold)} ${hold.tag}` }, holdRow(hold, top, hasEnded)),
  );
  return rows.length > 0 ? html("ol.holds", { "data-kills": name }, rows) : null;
}

/**
 * A session that has ended may have left its id to another, so no KILL is offered from old figures.
 * @param {Top} top
 */
function isKillWithheld(top) {
  return top.gone !== null || feed.failure !== null || (!isFresh() && !feed.isPaused);
}

/** @param {Top} top */
export function killCaution(top) {
  const old = "No KILL is offered: these holds may have ended since the server last answered.";
  if (isKillWithheld(top)) return html("p.caution", {}, html("b", {}, top.gone ?? old));
  return html(
    "p.caution",
    {},
    html("b", {}, "Run a KILL only where its row says."),
    " On another proxy or in the database, the same number is someone else.",
    feed.isPaused && " The page is paused, so these holds may have ended.",
  );
}

/** @param {OpenHold} hold */
export function holdState({ state, pin_cause, lock }) {
  const words = {
    executing: lock ? `waits for a ${lock} lock` : "executing",
    idle_in_transaction: "in a transaction",
    pinned: `pinned (${pin_cause})`,
    idle: "idle",
  };
  return html("span.state", {}, swatch(lock ? "blocked" : state), words[state]);
}

/**
 * @param {OpenHold} hold
 * @param {Top} top
 * @param {boolean} hasEnded
 * @param {string | false} badge
 */
export function holdRow(hold, top, hasEnded, badge = false) {
  const { last_statement: last, running_seconds: running } = hold;
  const about = [
    running ? `running for ${duration(running)}` : null,
    !running && hold.idle_seconds > 0 && `idle for ${duration(hold.idle_seconds)}`,
    !hold.is_direct && hostgroupName({ ...hold, proxy: null }),
    hold.client && `client ${brief(hold.client, 64)}`,
    hold.user && `user ${brief(hold.user, 40)}`,
    hold.trace_id && `trace ${hold.trace_id}`,
  ];
  return html(
    "div.open-hold",
    { "data-ended": hasEnded },
    html("b.age", {}, duration(hold.age_seconds)),
    html(
      "div.what",
      {},
      html("p.who", {}, tagLink(hold.tag), holdState(hold), badge && alarm(badge)),
      last === null ? quiet("Its last statement is not known.") : sql(last),
      html("p.quiet", {}, about.filter(Boolean).join(" · ")),
    ),
    html("div.kill", {}, hasEnded ? quiet("This hold has ended.") : killOffer(hold, top)),
  );
}

/**
 * @param {OpenHold} hold
 * @param {Top} top
 */
function killOffer({ kill, proxy, server, is_direct }, top) {
  if (isKillWithheld(top)) return null;
  const admin = `the admin port of ${proxy ? `ProxySQL ${brief(proxy, 40)}` : "ProxySQL"}`;
  const where = is_direct ? `the database ${brief(server, 64)} itself` : admin;
  return [copyable(kill, where), quiet(`on ${where}`)];
}
