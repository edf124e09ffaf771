// What would shorten a tag's holds, and hints that blame no tag.

import { html } from "./dom.js";
import { card, copyable, facts, quiet, shortened, smallPrint, sql, tagLink } from "./parts.js";
import { foundTags, searchText } from "./search.js";
import { capitalized, decimal } from "./text.js";

/** @param {Page} page */
export function findingsCard(page) {
  const found = foundTags(page);
  const findings = page.report.findings.filter(
    ({ tags }) => !searchText() || tags.some((tag) => found.has(tag)),
  );
  if (findings.length === 0) {
    const nothing = searchText()
      ? "None matches the search."
      : "None: nothing in these holds is both avoidable and large enough to matter.";
    return card("findings", "Findings", null, html("p.quiet", {}, nothing));
  }
  const [shown, more] = shortened("findings", findings, 6);
  const items = shown.map((finding, index) =>
    findingItem(finding, index < 2, tagLink(finding.tag)),
  );
  const remark =
    "Connections freed are a mean over the period. Two findings can be about the same time.";
  return card("findings", "Findings", quiet("largest first"), items, more, smallPrint(remark));
}

/**
 * @param {Finding} finding
 * @param {boolean} isOpen
 * @param {Element | null} owner its tag, where that is not plain already
 */
export function findingItem(finding, isOpen, owner) {
  const freed = html("b", {}, decimal(finding.connections_freed));
  const summary = html(
    "summary",
    {},
    html("b", {}, capitalized(finding.title)),
    owner,
    html("span.aside", {}, "frees ", freed, " connections"),
  );
  const admin = finding.admin_statements;
  const body = facts("steps", [
    ["Seen", [html("p", {}, finding.evidence), finding.statements.map((it) => sql(it))]],
    ["Also", finding.takeover],
    ["Fix", finding.fix],
    [
      "Or",
      admin.length > 0 && [html("p", {}, "On ProxySQL’s admin port:"), copyable(admin.join(" "))],
    ],
    ["Risk", finding.risk],
    ["Note", finding.caveat],
  ]);
  const key = JSON.stringify([finding.tag, finding.title, finding.statements[0]]);
  return html("details.finding", { key, open: isOpen }, summary, body);
}

/** @param {Hint[]} hints */
export function hintsCard(hints) {
  const items = hints.map(({ title, evidence, advice }) =>
    html(
      "article",
      { key: title },
      html("h3", {}, capitalized(title)),
      html("p.quiet", {}, evidence),
      html("p", {}, advice),
    ),
  );
  return (
    items.length > 0 && card("hints", "Hints for the database", quiet("no tag is to blame"), items)
  );
}
