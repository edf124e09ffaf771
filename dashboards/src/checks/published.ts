// The parts of Grafana's schema that the dashboards use. Grafana publishes it as these types.

import type { Dashboard, FieldConfig } from "@grafana/schema";
import type * as heatmap from "@grafana/schema/dist/esm/raw/composable/heatmap/panelcfg/x/HeatmapPanelCfg_types.gen";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as timeseries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

/** A dashboard leaves these two open, since they depend on the panel's type. */
interface Plugin<Options, Custom> {
  options: Options;
  fields: (Omit<FieldConfig, "custom"> & { custom?: Partial<Custom> })[];
}

export interface Published {
  dashboard: Dashboard;
  heatmap: Plugin<heatmap.Options, heatmap.FieldConfig>[];
  stat: Plugin<stat.Options, { none: never }>[];
  table: Plugin<table.Options, table.FieldConfig>[];
  timeseries: Plugin<timeseries.Options, timeseries.FieldConfig>[];
}
