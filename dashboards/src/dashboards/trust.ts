// Whether the sidecars' numbers can be trusted.

import * as units from "@grafana/grafana-foundation-sdk/units";
import { frame } from "../frame.js";
import { toPage } from "../links.js";
import { type About, type Column, lines, stack, stat, table } from "../panels.js";
import { max, mean, overall, peak, rate, share, sidecar, sum, target } from "../promql.js";
import { DOUBTS, howMany, IN_DOUBT, NEEDS_ADMIN } from "../shared.js";
import * as variables from "../variables.js";

const held = sidecar("hold_seconds_total");
const UNTAGGED = sidecar("hold_seconds_total", 'tag="untagged"');
const ofAllHeld = (part: string, per = rate) => share(sum(per(part)), sum(per(held)));

const headlines = [
  stat(IN_DOUBT.about, IN_DOUBT.expr),
  stat(
    {
      title: "Worst lag",
      description: "How far the slowest sidecar is behind its log.",
      unit: units.Seconds,
      warn: 5,
      bad: 30,
    },
    max(sidecar("lag_seconds")),
  ),
  stat(
    {
      title: "Worst drift",
      description:
        "The most connections by which a sidecar's count of one pool differs from the proxy's own, as a mean over a minute.",
      unit: units.Short,
      empty: NEEDS_ADMIN,
      warn: 1,
    },
    max(`abs(${sidecar("drift_connections")})`),
  ),
  stat(
    {
      title: "Skipped records",
      description:
        "Stretches of log that could not be read in the time range, as Prometheus extrapolates them.",
      unit: units.Short,
      warn: 1,
    },
    `round(${sum(`increase(${sidecar("skipped_records_total")}[$__range])`)})`,
  ),
  stat(
    {
      title: "Untagged",
      description:
        "Hold time in the time range that has no tag. `holdtime explain untagged` shows its statements.",
      unit: units.PercentUnit,
      empty: "Nothing was held",
      warn: 0.1,
      bad: 0.5,
    },
    ofAllHeld(UNTAGGED, overall),
  ),
  stat(
    {
      title: "Unconfirmed",
      description:
        "Hold time in the time range whose end was never seen, and so is a guess. An audit log cuts it.",
      unit: units.PercentUnit,
      empty: "Nothing was held",
      warn: 0.05,
    },
    ofAllHeld(sidecar("unconfirmed_seconds_total"), overall),
  ),
];

const each = (series: string) => max(series, "job, instance");
const flag = (name: string, series: string, words: [string, string], good: 0 | 1): Column => ({
  name,
  expr: each(series),
  unit: units.NoUnit,
  flag: { words, good },
});

const sidecars = table(
  {
    title: "Sidecars",
    description:
      "At the end of the time range. The admin columns need --admin, and the checkpoint --state-dir. `holdtime doctor` on the proxy's host says how to mend a set-up.",
  },
  ["job", "instance"],
  flag("Scraped", target("up"), ["no", "yes"], 1),
  flag("Events log", sidecar("events_log_present"), ["missing", "read"], 1),
  flag("Audit log", sidecar("audit_log_present"), ["missing", "read"], 1),
  flag("Sampled", sidecar("log_looks_sampled"), ["no", "seems so"], 0),
  flag("Counters", sidecar("counters_withheld"), ["served", "withheld"], 0),
  { name: "Unreadable files", expr: each(sidecar("unreadable_files")), unit: units.NoUnit, bad: 1 },
  flag("Admin", sidecar("admin_up"), ["down", "up"], 1),
  flag("Admin is of", sidecar("admin_is_other_proxy"), ["this proxy", "another proxy"], 0),
  { name: "Checkpoint age", expr: each(sidecar("checkpoint_age_seconds")), unit: units.Seconds },
).overrideByName("instance", [{ id: "links", value: [toPage("__data.fields").build()] }]);

const verdicts = stack(
  {
    title: "Sidecars, by the verdict on their evidence",
    description:
      "The verdict that `holdtime report` would give on the last five minutes: sound, estimated or unusable.",
    unit: units.NoUnit,
  },
  { expr: sum(sidecar("quality"), "verdict"), legend: "{{verdict}}" },
).decimals(0);

const reasons = lines(
  {
    title: "Sidecars, by the reasons for that verdict",
    description: "A sidecar's page and `holdtime top` have each reason as a sentence.",
    unit: units.NoUnit,
  },
  { expr: sum(sidecar("quality_reason"), "reason"), legend: "{{reason}}" },
).decimals(0);

const doubts = lines(
  {
    title: "Sidecars in doubt, by reason",
    description:
      "Distrust the other dashboards wherever a line here is above 0. A silent log may only be an idle proxy's.",
    unit: units.NoUnit,
  },
  ...Object.entries(DOUBTS).map(([legend, condition]) => ({ expr: howMany(condition), legend })),
).decimals(0);

const perSidecar = (about: About, series: string) =>
  lines(about, { expr: max(series, "instance"), legend: "{{instance}}" });

const lag = perSidecar(
  {
    title: "Lag",
    description:
      "Age of the latest statement read, while more is unread. Time that is read late is drawn late, and too high.",
    unit: units.Seconds,
  },
  peak(sidecar("lag_seconds")),
);

const silence = perSidecar(
  {
    title: "Silence of the log",
    description:
      "Time since the events log was written. Open holds go on accruing, unless the sidecar can see that the proxy is gone.",
    unit: units.Seconds,
  },
  peak(sidecar("log_silence_seconds")),
);

const events = perSidecar(
  {
    title: "Statements read",
    description: "Per second. It should follow the proxy's traffic.",
    unit: units.OpsPerSecond,
  },
  rate(sidecar("events_total")),
);

const unread = perSidecar(
  {
    title: "Unread log",
    description:
      "What the logs have that is not read yet. If it keeps growing, the sidecar needs more CPU.",
    unit: units.BytesIEC,
  },
  peak(sidecar("unread_bytes")),
);

const disk = perSidecar(
  {
    title: "Free space for the logs",
    description:
      "ProxySQL aborts when it cannot write a log. Retention never deletes the current file.",
    unit: units.BytesIEC,
  },
  sidecar("log_disk_free_bytes"),
);

const used = sidecar("pool_used_connections");

const counts = lines(
  {
    title: "Our count and the proxy's",
    description:
      "Mean connections held by our count, and the proxy's own ConnUsed, over the sidecars that read it. The proxy's is a sample at each poll, and so is rougher.",
    unit: units.Short,
    empty: NEEDS_ADMIN,
  },
  { expr: sum(`${rate(held)} and on (job, instance) ${used}`), legend: "held" },
  { expr: sum(mean(used)), legend: "ConnUsed", dashed: "text" },
);

const drift = lines(
  {
    title: "Drift",
    description:
      "Our count less the proxy's at the same moments, as a mean over a minute. Below 0 the statements do not explain every holder; above 0 holds end unseen.",
    unit: units.Short,
    empty: NEEDS_ADMIN,
  },
  {
    expr: sum(sidecar("drift_connections"), "instance, hostgroup, server"),
    legend: "{{instance}}, hostgroup {{hostgroup}}, {{server}}",
  },
)
  .axisSoftMin(-1)
  .axisSoftMax(1);

const unexplained = stack(
  {
    title: "Holders that the log does not explain",
    description:
      "Idle sessions that the process list shows with a connection, and that no statement explains. They are counted as hold time.",
    unit: units.Short,
    empty: `None was seen. ${NEEDS_ADMIN}`,
  },
  { expr: sum(sidecar("unexplained_holds"), "tag, cause"), legend: "{{tag}}: {{cause}}" },
);

const unattributed = lines(
  {
    title: "Hold time with no name or no end",
    description:
      "As a share of all hold time: with no tag, held by something that no source shows, with a tag beyond --max-tags, or with no release seen.",
    unit: units.PercentUnit,
    empty: "Nothing was held",
  },
  { expr: ofAllHeld(UNTAGGED), legend: "untagged" },
  { expr: ofAllHeld(sidecar("hold_seconds_total", 'tag="unseen"')), legend: "unseen" },
  { expr: ofAllHeld(sidecar("hold_seconds_total", 'tag="(over cap)"')), legend: "over the cap" },
  { expr: ofAllHeld(sidecar("unconfirmed_seconds_total")), legend: "unconfirmed" },
);

const excess = perSidecar(
  {
    title: "Hold time counted too early",
    description:
      "Time that was counted for open holds, which then turned out shorter or another tag's. A tag's graph was too high by so much, and is too low while this falls.",
    unit: units.Seconds,
  },
  sum(sidecar("hold_excess_seconds"), "job, instance"),
);

const losses = lines(
  {
    title: "Damage and losses",
    description:
      "Per second. Skipped records take their holds with them, and a proxy's restart ends all of its holds.",
    unit: units.OpsPerSecond,
  },
  { expr: sum(rate(sidecar("skipped_records_total"))), legend: "skipped records", colour: "red" },
  { expr: sum(rate(sidecar("log_faults_total")), "kind"), legend: "damage: {{kind}}" },
  { expr: sum(rate(sidecar("evicted_sessions_total"))), legend: "holders forgotten" },
  { expr: sum(rate(sidecar("proxy_restarts_total"))), legend: "proxy restarts" },
  {
    expr: sum(rate(sidecar("state_errors_total")), "operation"),
    legend: "state: {{operation}} failed",
  },
);

export const trust = frame(
  "holdtime-trust",
  "Whether the sidecars see everything, on time, and agree with the proxies.",
  variables.sidecars,
  [
    headlines,
    [sidecars],
    [verdicts, reasons],
    "Is the log being read",
    [doubts, events],
    [lag, unread, silence, disk],
    "Against the proxy's own count",
    [counts, drift, unexplained],
    "What is missing",
    [unattributed, excess, losses],
  ],
);
