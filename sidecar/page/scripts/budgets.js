// The limits of `holdtime run --budget`.

import { html } from "./dom.js";
import { alarm, card, quiet, shortened, table, tagLink } from "./parts.js";
import { count, decimal, duration, percent } from "./text.js";

/** @type {Record<Check["budget"], (value: number) => string>} */
const BUDGET_TEXTS = {
  p99_hold: duration,
  mean_connections: decimal,
  idle_share: percent,
  untagged_share: percent,
  present: (value) => (value > 0 ? "seen" : "never seen"),
};

/** @param {Check[]} checks */
export function budgetsCard(checks) {
  if (checks.length === 0) return null;
  const breached = checks.filter((check) => check.breached);
  const [shown, more] = shortened(
    "budgets",
    [...breached, ...checks.filter((it) => !it.breached)],
    6,
  );
  const name = (/** @type {Check} */ check) => [
    tagLink(check.tag),
    html(
      "span.quiet.line",
      {},
      check.budget.replace("_", "-"),
      check.breached && alarm(check.budget === "present" ? "missing" : "over"),
    ),
  ];
  const limits = table(
    [
      { label: "Budget", style: "name", cell: name },
      { label: "Value", cell: (check) => BUDGET_TEXTS[check.budget](check.value) },
      { label: "Limit", cell: (check) => BUDGET_TEXTS[check.budget](check.limit) },
    ],
    shown,
    (check) => ({ key: `${check.budget} ${check.tag}` }),
  );
  const verdict =
    breached.length > 0
      ? alarm(`${count(breached.length)} of ${count(checks.length)} breached`)
      : quiet("all within");
  return card("budgets", "Budgets", verdict, limits, more);
}
