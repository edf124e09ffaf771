// The drop-down lists.

import {
  CustomVariableBuilder,
  DatasourceVariableBuilder,
  QueryVariableBuilder,
  VariableRefresh,
  VariableSort,
} from "@grafana/grafana-foundation-sdk/dashboard";
import { engine, sidecar } from "./promql.js";

export const DATASOURCE = { type: "prometheus", uid: `\${datasource}` };

export const datasource = new DatasourceVariableBuilder("datasource")
  .label("Data source")
  .type("prometheus");

const oneOf = (name: string, title: string, series: string, label: string) =>
  new QueryVariableBuilder(name)
    .label(title)
    .datasource(DATASOURCE)
    .query(`label_values(${series}, ${label})`)
    .refresh(VariableRefresh.OnTimeRangeChanged)
    .sort(VariableSort.NaturalAsc);

const anyOf = (name: string, title: string, series: string, label: string) =>
  oneOf(name, title, series, label)
    .multi(true)
    .includeAll(true)
    .current({ text: ["All"], value: ["$__all"] });

const choice = (name: string, title: string, values: string[], chosen: string) =>
  new CustomVariableBuilder(name)
    .label(title)
    .values(values.join(","))
    .options(values.map((value) => ({ text: value, value, selected: value === chosen })))
    .current({ text: chosen, value: chosen });

/** All jobs are those that have `metric`, since `up` is everyone's. `up` lists the dead too. */
const targets = (prefix: string, title: string, metric: string) => [
  anyOf(`${prefix}job`, `${title} job`, metric, "job"),
  anyOf(`${prefix}instance`, title, `up{job=~"$${prefix}job"}`, "instance").allValue(".+"),
];

export const sidecars = targets("", "Sidecar", "holdtime_counters_withheld");
export const engines = (prefix: "" | "engine_") =>
  targets(prefix, "Engine", "holdtime_engine_breaches_total");

const holds = sidecar("hold_seconds_total");
export const hostgroup = anyOf("hostgroup", "Hostgroup", holds, "hostgroup").allValue(".*");
export const tag = oneOf("tag", "Tag", sidecar("hold_seconds_total", 'tag!~".*`.*"'), "tag");
export const pod = anyOf("db_pod", "Pod", engine("requests_total"), "db_pod").allValue(".*");

export const top = choice("top", "Tags shown", ["5", "10", "20", "50"], "10");
export const earlier = choice("earlier", "Earlier by", ["15m", "1h", "6h", "1d", "1w", "4w"], "1d");
