// Panels and figures that are on more than one dashboard.

import * as units from "@grafana/grafana-foundation-sdk/units";
import { fixed, lines, stack } from "./panels.js";
import { quantile, rate, type Scope, sidecar, sum, target } from "./promql.js";

export const NEEDS_ADMIN = "Needs holdtime run --admin";
const NO_ENGINE = "No holdtime-engine is scraped";
const RESERVE = 'operation="reserve"';

/** Each has a series for every sidecar whose figures are missing or wrong for that reason. */
export const DOUBTS = {
  "not scraped": `${target("up")} == 0`,
  "proxy or log gone": `${sidecar("proxy_gone")} == 1`,
  "unusable evidence": `${sidecar("quality", 'verdict="unusable"')} == 1`,
  "no events log": `${sidecar("events_log_present")} == 0`,
  "unreadable files": `${sidecar("unreadable_files")} > 0`,
  "sampled log": `${sidecar("log_looks_sampled")} == 1`,
  "over 30 s behind": `${sidecar("lag_seconds")} > 30`,
  "over 30 s silent": `${sidecar("log_silence_seconds")} > 30`,
  "catching up after a restart": `${sidecar("counters_withheld")} == 1`,
};

/** How many sidecars the condition has a series for. It is absent if there are no sidecars. */
export const howMany = (condition: string) =>
  `count(group by (job, instance) (${condition})) or 0 * count(${target("up")})`;

export const IN_DOUBT = {
  about: {
    title: "Sidecars in doubt",
    description: `Sidecars whose figures are missing or may be wrong: ${Object.keys(DOUBTS).join(", ")}.`,
    unit: units.NoUnit,
    bad: 1,
  },
  expr: howMany(Object.values(DOUBTS).join(" or ")),
};

export const byState = (states: string) =>
  stack(
    {
      title: "Connections held, by state",
      description:
        "Mean connections that run a statement, sit idle in a transaction, or are pinned outside one. Idle time is added when the session's next statement shows the state, so a long hold comes late, as a spike.",
      unit: units.Short,
    },
    { expr: sum(rate(states), "state"), legend: "{{state}}" },
  )
    .overrideByName("executing", [fixed("green")])
    .overrideByName("idle_in_transaction", [fixed("orange")])
    .overrideByName("pinned", [fixed("purple")]);

export const byPinCause = (pins: string) =>
  stack(
    {
      title: "Connections pinned, by cause",
      description:
        "Mean connections that stay attached outside a transaction, by what pinned them. `holdtime report` says how to lift each pin.",
      unit: units.Short,
      empty: "Nothing was pinned",
    },
    { expr: sum(rate(pins), "cause"), legend: "{{cause}}" },
  );

export const reserves = (engine: Scope, ...matchers: string[]) =>
  stack(
    {
      title: "Reserves, by outcome",
      description:
        "Reserves answered per second. `sold_out` is a right answer; `overloaded`, `unavailable` and `internal` are failures.",
      unit: units.RequestsPerSecond,
      empty: NO_ENGINE,
    },
    {
      expr: sum(rate(engine("requests_total", RESERVE, ...matchers)), "outcome"),
      legend: "{{outcome}}",
    },
  ).overrideByName("ok", [fixed("green")]);

export const reserveLatency = (engine: Scope, ...matchers: string[]) =>
  lines(
    {
      title: "Reserve latency (estimate)",
      description:
        "With queues and retries, and any wait inside the proxy. Estimated from histogram buckets, the last of which ends at 10 s.",
      unit: units.Seconds,
      empty: NO_ENGINE,
    },
    ...[50, 99].map((percent) => ({
      expr: quantile(percent / 100, rate(engine("request_seconds_bucket", RESERVE, ...matchers))),
      legend: `p${percent}`,
    })),
  );

export const refills = (engine: Scope) =>
  lines(
    {
      title: "Refills",
      description:
        "Refills of unit pools per second, in all pods. A buyer waits for each inline one.",
      unit: units.OpsPerSecond,
      empty: NO_ENGINE,
    },
    { expr: sum(rate(engine("refills_total")), "mode"), legend: "{{mode}}" },
  ).overrideByName("inline", [fixed("orange")]);
