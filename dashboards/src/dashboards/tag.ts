// One tag in depth, against an earlier period.

import * as units from "@grafana/grafana-foundation-sdk/units";
import { frame } from "../frame.js";
import { toPage } from "../links.js";
import { type About, fixed, heatmap, lines, stack, stat } from "../panels.js";
import {
  max,
  peak,
  pool,
  quantile,
  rate,
  type Scope,
  share,
  sidecar,
  sum,
  TAG,
} from "../promql.js";
import { byPinCause, byState } from "../shared.js";
import * as variables from "../variables.js";

const ofTag: Scope = (metric, ...matchers) => pool(metric, TAG, ...matchers);
const lengths = (part: string) => sidecar(`hold_duration_seconds_${part}`, TAG);

/** A figure, given the way to turn a counter into a rate. */
type Figure = (per: (counter: string) => string) => string;
const during =
  (window: string, offset = "") =>
  (counter: string) =>
    `rate(${counter}[${window}]${offset})`;
const EARLIER = " offset $earlier";

const held: Figure = (per) => sum(per(ofTag("hold_seconds_total")));
const waiting: Figure = (per) => sum(per(ofTag("waiting_seconds_total")));
const holds: Figure = (per) => sum(per(lengths("count")));
const meanLength: Figure = (per) => `${sum(per(lengths("sum")))} / (${holds(per)} > 0)`;
const p99: Figure = (per) => quantile(0.99, per(lengths("bucket")));
const idle: Figure = (per) =>
  share(
    sum(per(ofTag("state_seconds_total", 'state!="executing"'))),
    sum(per(ofTag("state_seconds_total"))),
  );

const [whole, wholeEarlier] = [during("$__range"), during("$__range", EARLIER)];

const figures = (about: About, figure: Figure) =>
  stat(
    about,
    { expr: figure(whole), legend: "this range" },
    { expr: figure(wholeEarlier), legend: "$earlier earlier" },
  );

const graphs = (about: About, figure: Figure) =>
  lines(
    about,
    { expr: figure(rate), legend: "this range", colour: "blue" },
    {
      expr: figure(during("$__rate_interval", EARLIER)),
      legend: "$earlier earlier",
      dashed: "gray",
    },
  );

const HELD = {
  title: "Connections held",
  description:
    "Mean backend connections that the tag holds: its holds per second times their mean length.",
  unit: units.Short,
};
const HOLDS = {
  title: "Holds per second",
  description:
    "Ended holds, in all hostgroups. This is the load: if only this has changed, the code has not.",
  unit: units.CountsPerSecond,
};
const LENGTH = {
  title: "Mean hold length",
  description:
    "Of ended holds, in all hostgroups. It leaves out waiting for a connection, and includes waiting for row locks.",
  unit: units.Seconds,
};
const P99 = {
  title: "p99 hold length (estimate)",
  description:
    "Of ended holds, in all hostgroups. Estimated from histogram buckets, the last of which ends at 5 minutes.",
  unit: units.Seconds,
};
const IDLE = {
  title: "Idle share",
  description:
    "The part of its hold time that is idle in a transaction or pinned. `holdtime explain` names the statements on either side of the gaps.",
  unit: units.PercentUnit,
};
const WAITING = {
  title: "Waiting for a connection (estimate)",
  description: "Mean requests of this tag that wait for a free connection.",
  unit: units.Short,
};

const change = stat(
  {
    title: "Change per hold",
    description:
      "Mean hold length against the earlier period's. More traffic alone does not move it. `holdtime diff` makes the same comparison from the logs, and allows for chance.",
    unit: units.PercentUnit,
    empty: "No holds in one period",
    warn: 0.2,
    bad: 1,
  },
  `(${meanLength(whole)}) / (${meanLength(wholeEarlier)} > 0) - 1`,
);

const distribution = heatmap(
  {
    title: "Hold lengths",
    description:
      "Ended holds per second by length, in all hostgroups. Two bands are two code paths under one tag.",
    unit: units.Seconds,
  },
  sum(rate(lengths("bucket")), "le"),
);

const byProxy = stack(
  {
    title: "Connections held, by proxy and hostgroup",
    description:
      "Where the tag holds them. Click a band for that sidecar's page, with the tag's gaps and worst holds.",
    unit: units.Short,
  },
  {
    expr: sum(rate(ofTag("hold_seconds_total")), "instance, hostgroup"),
    legend: "{{instance}}, hostgroup {{hostgroup}}",
  },
).dataLinks([toPage("__field.labels", "tag")]);

const oldest = lines(
  {
    title: "Age of the oldest open hold",
    description:
      "On each proxy. `holdtime top` there shows the session, and the KILL that ends it.",
    unit: units.Seconds,
  },
  { expr: max(peak(ofTag("oldest_open_hold_seconds")), "instance"), legend: "{{instance}}" },
).dataLinks([toPage("__field.labels", "tag")]);

const locks = lines(
  {
    title: "Locks",
    description:
      "Mean connections of this tag that wait behind a lock, and of any tag that wait behind its locks.",
    unit: units.Short,
  },
  { expr: sum(rate(ofTag("blocked_seconds_total"))), legend: "blocked" },
  { expr: sum(rate(ofTag("blocking_seconds_total"))), legend: "blocking", colour: "red" },
);

const budget = lines(
  {
    title: "Use of its budget",
    description:
      "Each figure against its limit, over the last five minutes, on the proxy where it is highest. Over 100% is a breach.",
    unit: units.PercentUnit,
    empty: "The tag has no budget",
  },
  {
    expr: max(`${sidecar("budget_value", TAG)} / (${sidecar("budget_limit", TAG)} > 0)`, "budget"),
    legend: "{{budget}}",
  },
).axisSoftMax(1);

const transactions = stack(
  {
    title: "Transactions, by outcome",
    description: "Per second. An abandoned one ended with its session, without COMMIT or ROLLBACK.",
    unit: units.OpsPerSecond,
  },
  { expr: sum(rate(ofTag("transactions_total")), "outcome"), legend: "{{outcome}}" },
).overrideByName("abandoned", [fixed("red")]);

const statements = stack(
  {
    title: "Statements, by kind",
    description:
      "Per second, of those that reached a backend. The dashed line is the tag's statements inside other tags' transactions, in all hostgroups: their time is charged to those tags.",
    unit: units.OpsPerSecond,
  },
  { expr: sum(rate(ofTag("statements_total")), "kind"), legend: "{{kind}}" },
  { expr: sum(rate(sidecar("nested_statements_total", TAG))), legend: "nested", dashed: "text" },
);

const errors = lines(
  {
    title: "Errors",
    description: "Per second. A binary log has no error numbers, and so shows no lock errors.",
    unit: units.OpsPerSecond,
  },
  { expr: sum(rate(ofTag("pool_timeouts_total"))), legend: "pool timeout" },
  {
    expr: sum(rate(ofTag("lock_errors_total", 'errno=~"1205|55P03"'))),
    legend: "lock wait timeout",
  },
  { expr: sum(rate(ofTag("lock_errors_total", 'errno=~"1213|40P01"'))), legend: "deadlock" },
);

export const tag = frame(
  "holdtime-tag",
  "One tag in depth, against the same length of time at an earlier date.",
  [...variables.sidecars, variables.hostgroup, variables.tag, variables.earlier],
  [
    [
      figures(HELD, held),
      figures(HOLDS, holds),
      figures(LENGTH, meanLength),
      figures(P99, p99),
      figures(IDLE, idle),
      change,
    ],
    "More load, or longer holds",
    [graphs(HELD, held), graphs(HOLDS, holds), graphs(LENGTH, meanLength)],
    [graphs(P99, p99), graphs(IDLE, idle), graphs(WAITING, waiting)],
    "Where the time goes",
    [
      byState(ofTag("state_seconds_total")),
      byPinCause(ofTag("pinned_seconds_total")),
      distribution,
    ],
    [byProxy, oldest, budget],
    "What it does",
    [transactions, statements, locks, errors],
  ],
);
