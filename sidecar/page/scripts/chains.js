// The lock chains of a range, each as a tree from its root to the tags that queued.

import { html } from "./dom.js";
import { hostgroupName } from "./names.js";
import { alarm, card, quiet, shortened, smallPrint, sql, tagLink } from "./parts.js";
import { brief, clockTime, counted, duration, unixSeconds } from "./text.js";
import { periodLink } from "./toolbar.js";

const VICTIMS_NAMED = 5;

/** @param {Chain[]} chains */
export function chainsCard(chains) {
  if (chains.length === 0) return null;
  const [shown, more] = shortened("chains", chains, 2);
  const order = chains.length > 1 && quiet("most blocked time first");
  return card("chains", "Who blocked whom", order, shown.map(chainItem), more);
}

/**
 * @param {Link} link
 * @param {import("./dom.js").Child[]} words
 */
function chainLink({ tag, statement }, ...words) {
  return [html("p.who", {}, tagLink(tag), ...words), statement !== null && sql(statement)];
}

/** @param {Chain} chain */
export function chainItem(chain) {
  const { root, through, victim, start, end } = chain;
  const victims = chain.victims.filter(({ tag }) => tag !== through?.tag || tag === victim.tag);
  const lines = victims.slice(0, VICTIMS_NAMED).map(({ tag, seconds }) => {
    const link = tag === victim.tag ? victim : { tag, session: null, statement: null };
    return html(
      "li",
      { key: tag },
      chainLink(link, quiet(`blocked for ${duration(seconds)} in all`)),
    );
  });
  const others = victims.length - lines.length;
  const queued = html(
    "ul.tree",
    {},
    lines,
    others > 0 && html("li", {}, quiet(counted(others, "more tag"))),
  );
  const middle =
    through &&
    html("ul.tree", {}, html("li", {}, chainLink(through, quiet("queued behind it")), queued));
  const table = chain.table === null ? "" : ` on ${brief(chain.table, 64)}`;
  const held = `held a ${chain.lock} lock${table} for ${duration(chain.locked_seconds)}`;
  const time = [start, end].map((it) => clockTime(unixSeconds(it))).join(" to ");
  return html(
    "article.chain",
    { key: JSON.stringify([root.tag, chain.lock, hostgroupName(chain)]) },
    chainLink(
      root,
      html("b", {}, held),
      chain.filled_pool && alarm("filled the pool"),
      quiet(chain.measured ? "measured" : "inferred"),
      html("a.period.aside", { href: periodLink(start, end), title: "Show this period" }, time),
    ),
    middle ?? queued,
    smallPrint(`In ${hostgroupName(chain)}, `, chain.evidence),
  );
}
