// What grafana/ must have in it.

import { holders } from "./dashboards/holders.js";
import { reservations } from "./dashboards/reservations.js";
import { tag } from "./dashboards/tag.js";
import { trust } from "./dashboards/trust.js";

export const folder = new URL("../grafana/", import.meta.url);

/** Text by file name. */
export const files = new Map(
  [holders, tag, reservations, trust].map((dashboard) => [
    `${dashboard.uid}.json`,
    `${JSON.stringify(dashboard, null, 2)}\n`,
  ]),
);
