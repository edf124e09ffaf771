// What every dashboard has around its panels.

import type { Builder } from "@grafana/grafana-foundation-sdk/cog";
import {
  type Dashboard,
  DashboardBuilder,
  DashboardCursorSync,
  DashboardLinkPlacement,
  type Panel,
  RowBuilder,
  type VariableModel,
} from "@grafana/grafana-foundation-sdk/dashboard";
import { link, TITLES, type Uid } from "./links.js";
import { datasource } from "./variables.js";

const COLUMNS = 24;

/** Panels of one width, side by side. */
type Line = (Builder<Panel> & { span(columns: number): unknown })[];

/** A string in `content` is a row's heading. */
export function frame(
  uid: Uid,
  description: string,
  variables: Builder<VariableModel>[],
  content: (string | Line)[],
): Dashboard {
  const others = (Object.keys(TITLES) as Uid[]).filter((other) => other !== uid);
  const builder = new DashboardBuilder(`holdtime: ${TITLES[uid]}`)
    .uid(uid)
    .description(description)
    .tags(["holdtime"])
    .time({ from: "now-1h", to: "now" })
    .refresh("30s")
    .tooltip(DashboardCursorSync.Crosshair)
    .variables([datasource, ...variables])
    .links(others.map((other) => link(uid, other)));
  for (const line of content) {
    if (typeof line === "string") {
      builder.withRow(new RowBuilder(line));
      continue;
    }
    for (const panel of line) {
      panel.span(COLUMNS / line.length);
      builder.withPanel(panel);
    }
  }
  const dashboard = builder.build();
  for (const [index, panel] of (dashboard.panels ?? []).entries()) {
    panel.id = index + 1;
  }
  return JSON.parse(JSON.stringify(dashboard, withoutStrayDefaults));
}

/** The SDK fills in some that Grafana's schema refuses, and one that hides links in a menu. */
function withoutStrayDefaults(key: string, value: unknown): unknown {
  const isRefused = ["auto", "auto_min", "auto_count", "footer"].includes(key);
  return isRefused || value === DashboardLinkPlacement.InControlsMenu ? undefined : value;
}
