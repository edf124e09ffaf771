// The dashboards as they are on disk.

import { readdirSync, readFileSync } from "node:fs";
import type { Dashboard, Panel } from "@grafana/grafana-foundation-sdk/dashboard";
import { folder } from "../files.js";

/** Text by file name. */
export const committed = new Map(
  readdirSync(folder).map((name) => [name, readFileSync(new URL(name, folder), "utf8")]),
);

/** Without the rows' headings. */
export const panelsOf = (dashboard: Dashboard) =>
  (dashboard.panels ?? []).filter((panel): panel is Panel => panel.type !== "row");
