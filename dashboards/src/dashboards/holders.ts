// Who holds the connections.

import * as units from "@grafana/grafana-foundation-sdk/units";
import { frame } from "../frame.js";
import { link, toPage, toTag } from "../links.js";
import { type About, BY_NAME, lines, type Query, RANKED, stack, stat, table } from "../panels.js";
import {
  engineBeside,
  heaviest,
  max,
  mean,
  overall,
  peak,
  pool,
  quantile,
  rate,
  share,
  sidecar,
  sum,
} from "../promql.js";
import {
  byPinCause,
  byState,
  IN_DOUBT,
  NEEDS_ADMIN,
  refills,
  reserveLatency,
  reserves,
} from "../shared.js";
import * as variables from "../variables.js";

const held = pool("hold_seconds_total");
const waiting = pool("waiting_seconds_total");
const timeouts = pool("pool_timeouts_total");
const sizes = pool("pool_size_connections");
const NO_SIZE = "Needs --pool-size or --admin";

const PER_PROXY = "job, instance, hostgroup";
const [heldPerProxy, sizePerProxy] = [sum(rate(held), PER_PROXY), sum(sizes, PER_PROXY)];
const fullness = `${heldPerProxy} / (${sizePerProxy} > 0)`;
// A sum over only some of the pools in use would be too low.
const limit = `${sum(sizes)} unless on () (${heldPerProxy} > 0 unless ${sizePerProxy})`;

const ofHeaviest = (expr: string, counter = held): Query => ({
  expr: `${expr} and on (tag) ${heaviest(counter)}`,
  legend: "{{tag}}",
});

/** The heaviest tags and the rest, which add up to the whole. */
const tagStack = (about: About, counter: string, ...more: Query[]) =>
  stack(
    about,
    ofHeaviest(sum(rate(counter), "tag"), counter),
    {
      expr: sum(`${rate(counter)} unless on (tag) ${heaviest(counter)}`),
      legend: "all other tags",
      colour: "gray",
    },
    ...more,
  )
    .colorScheme(BY_NAME)
    .overrideByQuery("A", [{ id: "links", value: [toTag("__field.labels.tag").build()] }]);

const tagLines = (about: About, query: Query) =>
  lines(about, query)
    .colorScheme(BY_NAME)
    .dataLinks([toTag("__field.labels.tag")]);

const CELL_LINK = [{ id: "links", value: [toTag("__value.raw").build()] }];

const headlines = [
  stat(
    {
      title: "Top holder",
      description: "The tag that holds the most connections, at the end of the time range.",
      unit: units.Short,
      empty: "Nothing is held",
    },
    { expr: `topk(1, ${sum(rate(held), "tag")} > 0)`, legend: "{{tag}}" },
  ).dataLinks([toTag("__field.labels.tag")]),
  stat(
    {
      title: "Fullest pool",
      description:
        "Mean connections held against the limit, in the fullest hostgroup of any one proxy.",
      unit: units.PercentUnit,
      empty: NO_SIZE,
      warn: 0.7,
      bad: 0.9,
    },
    max(fullness),
  ),
  stat(
    {
      title: "Waiting (estimate)",
      description: "Mean requests that wait for a free connection.",
      unit: units.Short,
      warn: 0.1,
      bad: 1,
    },
    sum(rate(waiting)),
  ),
  stat(
    {
      title: "Oldest open hold",
      description: "The longest that a connection has now been held by a transaction or a pin.",
      unit: units.Seconds,
      warn: 10,
      bad: 60,
    },
    max(pool("oldest_open_hold_seconds")),
  ),
  stat(
    {
      title: "Budgets breached",
      description: "Limits of the budget file that are exceeded on some proxy, in any hostgroup.",
      unit: units.NoUnit,
      empty: "Needs --budget",
      bad: 1,
    },
    sum(max(sidecar("budget_breached"), "tag, budget")),
  ),
  stat(IN_DOUBT.about, IN_DOUBT.expr).dataLinks([link("holdtime-holders", "holdtime-trust")]),
];

const heldByTag = tagStack(
  {
    title: "Connections held, by tag",
    description:
      "Mean backend connections that each tag holds, open holds included. The limit is the sum of max_connections over the chosen proxies and hostgroups, and is drawn if every pool in use has a known size. One pool can be full well below it: see Fullest pool. Click a tag to go into it.",
    unit: units.Short,
  },
  held,
  { expr: limit, legend: "pool limit", dashed: "red" },
)
  .legend(RANKED)
  .height(11);

const byTag = (series: string) => sum(overall(series), "tag");
const ranked = (expr: string) => `(${expr}) and on (tag) topk($top, ${byTag(held)} > 0)`;

const ranking = table(
  {
    title: "Ranking over the time range",
    description:
      "The heaviest tags. A tag with much waiting and little held is a victim, not a cause. Idle is the part of its hold time that is idle in a transaction or pinned.",
  },
  ["tag"],
  { name: "Mean held", expr: ranked(byTag(held)), unit: units.Short },
  {
    name: "Share",
    expr: ranked(`${byTag(held)} / scalar(${sum(overall(held))})`),
    unit: units.PercentUnit,
  },
  {
    name: "Idle",
    expr: ranked(
      share(
        byTag(pool("state_seconds_total", 'state!="executing"')),
        byTag(pool("state_seconds_total")),
      ),
    ),
    unit: units.PercentUnit,
  },
  { name: "Mean waiting (estimate)", expr: ranked(byTag(waiting)), unit: units.Short },
).overrideByName("tag", CELL_LINK);

const PLACE = "tag, instance, hostgroup";
const oldest = `topk($top, ${max(pool("oldest_open_hold_seconds"), PLACE)} > 0)`;

const oldestHolds = table(
  {
    title: "Oldest open holds",
    description:
      "Connections held at the end of the time range. Click the instance for its page, which shows the session, its last statement and the KILL that ends it.",
    empty: "No hold is open",
  },
  PLACE.split(", "),
  { name: "Oldest", expr: oldest, unit: units.Seconds, warn: 10, bad: 60 },
  { name: "Open", expr: `${sum(pool("open_holds"), PLACE)} and ${oldest}`, unit: units.NoUnit },
)
  .overrideByName("tag", CELL_LINK)
  .overrideByName("instance", [
    { id: "links", value: [toPage("__data.fields", "__data.fields.tag").build()] },
  ]);

const fullestPool = lines(
  {
    title: "Fullest pool, by hostgroup",
    description:
      "Mean connections held against the limit, on the proxy where each hostgroup is fullest. A hostgroup's servers are taken together.",
    unit: units.PercentUnit,
    empty: NO_SIZE,
  },
  { expr: max(fullness, "hostgroup"), legend: "hostgroup {{hostgroup}}" },
).axisSoftMax(1);

const waitingByTag = tagStack(
  {
    title: "Waiting for a connection, by tag (estimate)",
    description:
      "Mean requests that wait for a free connection. These tags suffer from a full pool; the holders cause it. The log shows a wait only when it is over. The dashed line, with --admin, is the proxy's own count, which includes waits for a connection to be opened.",
    unit: units.Short,
  },
  waiting,
  { expr: sum(mean(pool("waiting_requests"))), legend: "the proxy's count", dashed: "text" },
);

const timeoutsByTag = tagStack(
  {
    title: "Pool timeouts",
    description: "Requests per second that got no connection in time, and failed with error 9001.",
    unit: units.RequestsPerSecond,
  },
  timeouts,
);

const blocking = tagStack(
  {
    title: "Connections blocked, by the tag that holds the lock",
    description:
      "Mean connections that wait behind a lock, under the tag at the root of their chain. That tag is the culprit, however little it holds itself. From a log alone this is inferred, once the waits have ended.",
    unit: units.Short,
    empty: "Nothing was blocked",
  },
  pool("blocking_seconds_total"),
);

const blocked = tagStack(
  {
    title: "Connections blocked, by victim",
    description:
      "The same connections, under their own tags. This time is also part of those tags' hold time.",
    unit: units.Short,
    empty: "Nothing was blocked",
  },
  pool("blocked_seconds_total"),
);

const blockingNow = lines(
  {
    title: "Blocked now, as the backends show it",
    description:
      "Connections behind each root's locks at the sidecar's polls. Click a line for the sidecar's page, with the chain and the root's KILL.",
    unit: units.Short,
    empty: `None was seen. ${NEEDS_ADMIN} --backend-user`,
  },
  {
    expr: sum(peak(pool("blocking_connections")), "tag, instance"),
    legend: "{{tag}} on {{instance}}",
  },
).dataLinks([toPage("__field.labels", "__field.labels.tag")]);

const holdLength = tagLines(
  {
    title: "p99 hold length (estimate)",
    description:
      "Of the heaviest tags' ended holds, in all hostgroups. Estimated from histogram buckets, the last of which ends at 5 minutes.",
    unit: units.Seconds,
  },
  ofHeaviest(quantile(0.99, rate(sidecar("hold_duration_seconds_bucket")), "tag")),
);

/** The tags with the highest peaks in the time range. */
const highest = (gauge: string): Query => ({
  expr: `${max(peak(gauge), "tag")} and on (tag) topk($top, ${max(`max_over_time(${gauge}[$__range] @ end())`, "tag")})`,
  legend: "{{tag}}",
});

const oldestByTag = tagLines(
  {
    title: "Age of the oldest open hold",
    description: "A steady climb is a transaction or a pin that someone has left open.",
    unit: units.Seconds,
  },
  highest(pool("oldest_open_hold_seconds")),
);

const running = tagLines(
  {
    title: "Age of the oldest running statement",
    description:
      "From the proxy's process list, with any wait for a connection. The log shows a statement only when it has ended.",
    unit: units.Seconds,
    empty: `None was seen. ${NEEDS_ADMIN}`,
  },
  highest(pool("oldest_running_statement_seconds")),
);

export const holders = frame(
  "holdtime-holders",
  "Which business processes hold ProxySQL's backend connections, and who waits for them.",
  [...variables.sidecars, variables.hostgroup, variables.top, ...variables.engines("engine_")],
  [
    headlines,
    [heldByTag],
    [reserves(engineBeside), reserveLatency(engineBeside), refills(engineBeside)],
    [ranking, oldestHolds],
    "Who waits",
    [fullestPool, waitingByTag, timeoutsByTag],
    "Who blocks whom",
    [blocking, blocked, blockingNow],
    "How connections are held",
    [byState(pool("state_seconds_total")), byPinCause(pool("pinned_seconds_total"))],
    [holdLength, oldestByTag, running],
  ],
);
