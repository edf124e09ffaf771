// The kinds of panel, in one style.

import * as common from "@grafana/grafana-foundation-sdk/common";
import {
  type DynamicConfigValue,
  FieldColorBuilder,
  FieldColorModeId,
  MappingType,
  ThresholdsConfigBuilder,
  ThresholdsMode,
} from "@grafana/grafana-foundation-sdk/dashboard";
import * as heatmaps from "@grafana/grafana-foundation-sdk/heatmap";
import { DataqueryBuilder, PromQueryFormat } from "@grafana/grafana-foundation-sdk/prometheus";
import * as stats from "@grafana/grafana-foundation-sdk/stat";
import * as tables from "@grafana/grafana-foundation-sdk/table";
import * as timeseries from "@grafana/grafana-foundation-sdk/timeseries";
import * as units from "@grafana/grafana-foundation-sdk/units";
import { DATASOURCE } from "./variables.js";

export interface About {
  title: string;
  description: string;
  unit: string;
  /** Shown in place of "No data". */
  empty?: string;
}

export interface Query {
  expr: string;
  legend: string;
  /** Draws it as a dashed line of this colour, outside any stack. */
  dashed?: string;
  colour?: string;
}

/** The values from which a figure is orange, and red. */
export interface Limits {
  warn?: number;
  bad?: number;
}

export interface Column extends Limits {
  name: string;
  expr: string;
  unit: string;
  /** Words for 0 and 1, of which the one at `good` is green and the other red. */
  flag?: { words: [string, string]; good: 0 | 1 };
}

const refId = (index: number) => String.fromCharCode("A".charCodeAt(0) + index);

const query = (expr: string, index: number) =>
  new DataqueryBuilder().datasource(DATASOURCE).refId(refId(index)).expr(expr);

type AnyBuilder = {
  [Method in "title" | "description" | "unit" | "noValue"]: (text: string) => unknown;
};

function described<Panel extends AnyBuilder>(panel: Panel, about: About): Panel {
  panel.title(about.title);
  panel.description(about.description);
  panel.unit(about.unit);
  if (about.empty) panel.noValue(about.empty);
  return panel;
}

function thresholds({ warn, bad }: Limits) {
  const steps = [
    { value: null, color: (warn ?? bad) === undefined ? "text" : "green" },
    ...(warn === undefined ? [] : [{ value: warn, color: "orange" }]),
    ...(bad === undefined ? [] : [{ value: bad, color: "red" }]),
  ];
  return new ThresholdsConfigBuilder().mode(ThresholdsMode.Absolute).steps(steps);
}

export const fixed = (colour: string): DynamicConfigValue => ({
  id: "color",
  value: { mode: FieldColorModeId.Fixed, fixedColor: colour },
});

const DASHED: DynamicConfigValue[] = [
  { id: "custom.stacking", value: { mode: common.StackingMode.None } },
  { id: "custom.lineStyle", value: { fill: "dash", dash: [10, 10] } },
  { id: "custom.lineWidth", value: 2 },
  { id: "custom.fillOpacity", value: 0 },
];

const legend = () =>
  new common.VizLegendOptionsBuilder()
    .showLegend(true)
    .displayMode(common.LegendDisplayMode.List)
    .placement(common.LegendPlacement.Bottom);

export function lines(about: About, ...queries: Query[]) {
  const panel = described(new timeseries.PanelBuilder(), about)
    .datasource(DATASOURCE)
    .height(8)
    .axisSoftMin(0)
    .showPoints(common.VisibilityMode.Never)
    .legend(legend())
    .tooltip(
      new common.VizTooltipOptionsBuilder()
        .mode(common.TooltipDisplayMode.Multi)
        .sort(common.SortOrder.Descending),
    );
  for (const [index, { expr, legend, dashed, colour }] of queries.entries()) {
    panel.withTarget(query(expr, index).range().legendFormat(legend));
    // By query, not by name: a tag can have any name.
    if (dashed) panel.overrideByQuery(refId(index), [...DASHED, fixed(dashed)]);
    if (colour) panel.overrideByQuery(refId(index), [fixed(colour)]);
  }
  return panel;
}

export const stack = (about: About, ...queries: Query[]) =>
  lines(about, ...queries)
    .stacking(new common.StackingConfigBuilder().mode(common.StackingMode.Normal))
    .fillOpacity(60);

/** A tag then has one colour in every panel. */
export const BY_NAME = new FieldColorBuilder().mode(FieldColorModeId.PaletteClassicByName);

export const RANKED = legend()
  .displayMode(common.LegendDisplayMode.Table)
  .placement(common.LegendPlacement.Right)
  .calcs(["mean", "max"])
  .sortBy("Mean")
  .sortDesc(true);

/** Figures at the end of the time range. Those with a legend show it. */
export function stat(about: About & Limits, ...queries: (string | Query)[]) {
  const isNamed = queries.some((it) => typeof it !== "string");
  const panel = described(new stats.PanelBuilder(), { empty: "no data", ...about })
    .datasource(DATASOURCE)
    .height(4)
    // Or a narrow panel would get a longer $__rate_interval than the graphs.
    .maxDataPoints(1000)
    .thresholds(thresholds(about))
    .graphMode(common.BigValueGraphMode.None)
    .textMode(isNamed ? common.BigValueTextMode.ValueAndName : common.BigValueTextMode.Value)
    .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(["lastNotNull"]));
  for (const [index, it] of queries.entries()) {
    const { expr, legend } = typeof it === "string" ? { expr: it, legend: about.title } : it;
    panel.withTarget(query(expr, index).instant().legendFormat(legend));
  }
  return panel;
}

function cells(column: Column): DynamicConfigValue[] {
  const { unit, flag, warn, bad } = column;
  const properties: DynamicConfigValue[] = [{ id: "unit", value: unit }];
  if (flag) {
    const word = (text: string, value: number) => [
      value,
      { text, color: value === flag.good ? "green" : "red" },
    ];
    const options = Object.fromEntries(flag.words.map(word));
    properties.push({ id: "mappings", value: [{ type: MappingType.ValueToText, options }] });
  }
  if (flag || (warn ?? bad) !== undefined) {
    properties.push(
      { id: "thresholds", value: thresholds(column).build() },
      { id: "custom.cellOptions", value: { type: common.TableCellDisplayMode.ColorText } },
    );
  }
  return properties;
}

/** One row for each set of `labels`, which every column's query must give. Highest first. */
export function table(about: Omit<About, "unit">, labels: string[], ...columns: Column[]) {
  // Grafana's names for the value fields.
  const field = (index: number) => (columns.length > 1 ? `Value #${refId(index)}` : "Value");
  const fields = [...labels, ...columns.map((_, index) => field(index))];
  const panel = described(new tables.PanelBuilder(), { ...about, unit: units.NoUnit })
    .datasource(DATASOURCE)
    .height(9)
    .withTransformation({ id: "merge", options: {} })
    .withTransformation({
      id: "organize",
      options: {
        excludeByName: { Time: true },
        indexByName: Object.fromEntries(fields.map((name, index) => [name, index])),
        renameByName: Object.fromEntries(columns.map(({ name }, index) => [field(index), name])),
      },
    });
  for (const [index, column] of columns.entries()) {
    panel.withTarget(query(column.expr, index).instant().format(PromQueryFormat.Table));
    panel.overrideByName(column.name, cells(column));
  }
  const [first] = columns;
  const order = new common.TableSortByFieldStateBuilder().displayName(first?.name ?? "");
  return panel.sortBy([order.desc(first?.flag?.good !== 1)]);
}

/** `buckets` has one series for each `le`. */
export const heatmap = (about: About, buckets: string) =>
  described(new heatmaps.PanelBuilder(), about)
    .datasource(DATASOURCE)
    .height(8)
    .maxDataPoints(120)
    .calculate(false)
    .yAxis(new heatmaps.YAxisConfigBuilder().unit(about.unit))
    .cellValues(new heatmaps.CellValuesBuilder().unit(units.CountsPerSecond))
    .tooltip(new heatmaps.HeatmapTooltipBuilder().mode(common.TooltipDisplayMode.Single))
    .withTarget(query(buckets, 0).range().format(PromQueryFormat.Heatmap).legendFormat("{{le}}"));
