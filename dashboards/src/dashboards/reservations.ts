// Reservations, and the cut-over from Redis.

import * as units from "@grafana/grafana-foundation-sdk/units";
import { frame } from "../frame.js";
import { lines, stack, stat, table } from "../panels.js";
import {
  engine,
  max,
  min,
  POD,
  peak,
  quantile,
  rate,
  type Scope,
  share,
  sum,
  target,
} from "../promql.js";
import { refills, reserveLatency, reserves } from "../shared.js";
import * as variables from "../variables.js";

const ofPod: Scope = (metric, ...matchers) => engine(metric, POD, ...matchers);
const requests = (...matchers: string[]) => rate(ofPod("requests_total", ...matchers));
const FAILED = 'outcome=~"overloaded|unavailable|internal"';
const RESERVE = 'operation="reserve"';
const NO_CUTOVER = "No cut-over is configured";
const NO_AUDIT = "Needs --audit-every";

const headlines = [
  stat(
    {
      title: "Reservations",
      description: "Reserves that succeed per second, without replays.",
      unit: units.RequestsPerSecond,
    },
    `${sum(requests(RESERVE, 'outcome="ok"'))} or 0 * ${sum(requests())}`,
  ),
  stat(
    {
      title: "Reserve p99 (estimate)",
      description: "With queues and retries. Estimated from histogram buckets.",
      unit: units.Seconds,
    },
    quantile(0.99, rate(ofPod("request_seconds_bucket", RESERVE))),
  ),
  stat(
    {
      title: "Failing",
      description:
        "Requests that end as `overloaded`, `unavailable` or `internal`. A refusal such as `sold_out` is no failure.",
      unit: units.PercentUnit,
      empty: "No requests",
      warn: 0.001,
      bad: 0.01,
    },
    share(sum(requests(FAILED)), sum(requests())),
  ),
  stat(
    {
      title: "Engines down",
      description: "Processes that Prometheus cannot scrape.",
      unit: units.NoUnit,
      bad: 1,
    },
    sum(`1 - ${target("up")}`),
  ),
  stat(
    {
      title: "Audit breaches",
      description:
        "What the latest periodic audit found, over the pods. `holdtime-engine audit` lists them.",
      unit: units.NoUnit,
      empty: NO_AUDIT,
      bad: 1,
    },
    // Every process of a pod audits the same database.
    sum(max(ofPod("audit_breaches"), "db_pod")),
  ),
  stat(
    {
      title: "Since the last audit",
      description:
        "In the pod that has gone longest without one. An audit that cannot run leaves the old result standing.",
      unit: units.Seconds,
      empty: NO_AUDIT,
    },
    `time() - ${min(max(ofPod("audit_timestamp_seconds"), "db_pod"))}`,
  ),
];

const operations = stack(
  {
    title: "Requests, by operation",
    description: "Per second, whatever the outcome. The dashed line is those that failed.",
    unit: units.RequestsPerSecond,
  },
  { expr: sum(requests(), "operation"), legend: "{{operation}}" },
  { expr: `${sum(requests(FAILED))} or 0 * ${sum(requests())}`, legend: "failed", dashed: "red" },
);

const latency = lines(
  {
    title: "p99 latency, by operation (estimate)",
    description: "Estimated from histogram buckets, the last of which ends at 10 s.",
    unit: units.Seconds,
  },
  {
    expr: quantile(0.99, rate(ofPod("request_seconds_bucket")), "operation"),
    legend: "{{operation}}",
  },
);

const pending = lines(
  {
    title: "Pending requests",
    description:
      "The most seen admitted and not yet answered, in each process's busiest pod. At --max-pending the rest get a 503.",
    unit: units.Short,
  },
  { expr: max(peak(ofPod("pending_requests")), "instance"), legend: "{{instance}}" },
);

const responses = stack(
  {
    title: "HTTP responses, by status",
    description:
      "Of the /v1 routes, per second. They include requests that never reached a pod, such as those with a wrong token.",
    unit: units.RequestsPerSecond,
    empty: "Only holdtime-engine serve has these",
  },
  {
    expr: sum(rate(engine("http_responses_total", 'route=~"/v1/.*"')), "status"),
    legend: "{{status}}",
  },
);

const connections = stack(
  {
    title: "Connections in use, by tag",
    description:
      "Mean connections of the engine's own pools. Unlike the sidecar's figure, this includes waiting inside the proxy.",
    unit: units.Short,
  },
  { expr: sum(rate(engine("connection_seconds_sum")), "tag"), legend: "{{tag}}" },
);

const poolWait = stack(
  {
    title: "Waiting for the engine's own pool",
    description:
      "Mean tasks that wait for one of its --max-connections. Raise that only if the proxy's pool has room.",
    unit: units.Short,
  },
  { expr: sum(rate(engine("pool_wait_seconds_sum")), "tag"), legend: "{{tag}}" },
);

const batches = lines(
  {
    title: "Requests per transaction",
    description: "The mean number that shared one transaction. It rises with load, up to 64.",
    unit: units.Short,
  },
  {
    expr: `${sum(rate(engine("batch_size_sum")), "queue")} / (${sum(rate(engine("batch_size_count")), "queue")} > 0)`,
    legend: "{{queue}}",
  },
);

const expiries = lines(
  {
    title: "Expired reservations",
    description:
      "Overdue reservations ended per second: by the sweeper, or inline by a reserve that needed their units.",
    unit: units.OpsPerSecond,
  },
  { expr: sum(rate(engine("expired_total")), "mode"), legend: "{{mode}}" },
);

const trouble = lines(
  {
    title: "Retries and faults",
    description:
      "Per second. A breach is a request that found more units pooled and held than on hand: run the audit.",
    unit: units.OpsPerSecond,
  },
  { expr: sum(rate(engine("retries_total")), "cause"), legend: "retry: {{cause}}" },
  { expr: sum(rate(engine("worker_errors_total")), "worker"), legend: "{{worker}} failed" },
  { expr: sum(rate(engine("replica_fallbacks_total"))), legend: "replica failed" },
  { expr: sum(rate(engine("breaches_total"))), legend: "breach", colour: "red" },
);

const answers = (name: string, store: string) => ({
  name,
  expr: min(ofPod("cutover_store_up", `store="${store}"`), "db_pod"),
  unit: units.NoUnit,
  flag: { words: ["down", "up"] as [string, string], good: 1 as const },
});

const inRange = (metric: string) => sum(`increase(${ofPod(metric)}[$__range])`, "db_pod");

const pods = table(
  {
    title: "Pods",
    description:
      "Differences and copies are over the time range, as Prometheus extrapolates them. A store is down if any process cannot reach it. `holdtime-engine cutover status` says whether a pod is ready for its next mode.",
    empty: NO_CUTOVER,
  },
  ["db_pod"],
  {
    name: "Differences",
    expr: `ceil(${inRange("cutover_differences_total")})`,
    unit: units.Short,
    bad: 1,
  },
  { name: "Copies", expr: `round(${inRange("cutover_copies_total")})`, unit: units.Short },
  { name: "Backlog", expr: sum(ofPod("cutover_backlog"), "db_pod"), unit: units.Short },
  answers("Redis", "redis"),
  answers("MySQL", "mysql"),
);

const modes = stack(
  {
    title: "Processes, by mode",
    description:
      "Redis decides in `redis` and `shadow`, and MySQL in `mirror` and `mysql`. In the middle two the other store follows. A pod's processes should differ only for a moment.",
    unit: units.NoUnit,
    empty: NO_CUTOVER,
  },
  { expr: `${sum(ofPod("cutover_mode"), "db_pod, mode")} > 0`, legend: "{{db_pod}}: {{mode}}" },
)
  .decimals(0)
  .height(9);

const differences = stack(
  {
    title: "Differences, by kind",
    description:
      "Times per second that the follower did not agree with the store that decides, or missed a write. This must be 0 before a pod goes on.",
    unit: units.OpsPerSecond,
    empty: NO_CUTOVER,
  },
  { expr: sum(rate(ofPod("cutover_differences_total")), "kind"), legend: "{{kind}}" },
);

const copies = lines(
  {
    title: "Writes copied and compared",
    description: "Per second. No differences mean little while this is 0.",
    unit: units.OpsPerSecond,
    empty: NO_CUTOVER,
  },
  { expr: sum(rate(ofPod("cutover_copies_total")), "db_pod"), legend: "{{db_pod}}" },
);

const backlog = lines(
  {
    title: "Backlog",
    description:
      "The most writes seen waiting for the follower, in any one process. Beyond --max-backlog they are dropped.",
    unit: units.Short,
    empty: NO_CUTOVER,
  },
  { expr: max(peak(ofPod("cutover_backlog")), "db_pod"), legend: "{{db_pod}}" },
);

const lag = lines(
  {
    title: "p99 lag of the follower (estimate)",
    description:
      "From the answer to a write until the follower has it. Estimated from histogram buckets, the last of which ends at 10 s.",
    unit: units.Seconds,
    empty: "Nothing was copied",
  },
  {
    expr: quantile(0.99, rate(ofPod("cutover_lag_seconds_bucket")), "db_pod"),
    legend: "{{db_pod}}",
  },
);

export const reservations = frame(
  "holdtime-reservations",
  "holdtime-engine: its requests, its use of the database, and the cut-over from Redis.",
  [...variables.engines(""), variables.pod],
  [
    headlines,
    [reserves(engine, POD), reserveLatency(engine, POD)],
    [operations, latency, pending],
    "Cut-over from Redis",
    [pods, modes],
    [differences, copies, backlog, lag],
    "Inside the processes, over all their pods",
    [connections, poolWait, batches],
    [refills(engine), expiries, trouble, responses],
  ],
);
