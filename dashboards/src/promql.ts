// The text of queries.

/** Selects the series of a metric that a dashboard's variables allow. */
export type Scope = (metric: string, ...matchers: string[]) => string;

const scope =
  (prefix: string, ...fixed: string[]): Scope =>
  (metric, ...matchers) =>
    `${prefix}${metric}{${[...fixed, ...matchers].join(", ")}}`;

const TARGET = 'job=~"$job", instance=~"$instance"';
// `.*` stands for All, and so also matches a series that lacks the label.
const HOSTGROUP = 'hostgroup=~"$hostgroup"';
export const POD = 'db_pod=~"$db_pod"';
// Grafana's default escaping lets a quote in a tag end the string. This leaves only the backtick.
export const TAG = `tag=~\`\${tag:regex}\``;

export const target = scope("", TARGET);
export const sidecar = scope("holdtime_", TARGET);
export const pool = scope("holdtime_", TARGET, HOSTGROUP);
export const engine = scope("holdtime_engine_", TARGET);
/** Where `job` and `instance` are the sidecars'. */
export const engineBeside = scope(
  "holdtime_engine_",
  'job=~"$engine_job", instance=~"$engine_instance"',
);

/** Per second, at each step of a graph. */
export const rate = (series: string) => `rate(${series}[$__rate_interval])`;
/** Per second, over the dashboard's whole time range. */
export const overall = (series: string) => `rate(${series}[$__range])`;
/** Of a gauge, so that zooming out loses no peak. */
export const peak = (series: string) => `max_over_time(${series}[$__rate_interval])`;
export const mean = (series: string) => `avg_over_time(${series}[$__rate_interval])`;

const aggregate = (operator: string) => (inner: string, by?: string) =>
  by ? `${operator} by (${by}) (${inner})` : `${operator}(${inner})`;
export const sum = aggregate("sum");
export const max = aggregate("max");
export const min = aggregate("min");

export const quantile = (fraction: number, buckets: string, by?: string) =>
  `histogram_quantile(${fraction}, ${sum(buckets, by ? `${by}, le` : "le")})`;

/** It is 0 where the part has no series yet, and absent where the whole is 0. */
export const share = (part: string, whole: string) => `(${part} or 0 * ${whole}) / (${whole} > 0)`;

/** The heaviest tags of the whole time range: a plain `topk` would choose anew at each step. */
export const heaviest = (counter: string) =>
  `topk($top, ${sum(`rate(${counter}[$__range] @ end())`, "tag")} > 0)`;
