// The ways from one dashboard to another, and to a sidecar's own page.

import { DashboardLinkBuilder, DashboardLinkType } from "@grafana/grafana-foundation-sdk/dashboard";

export const TITLES = {
  "holdtime-holders": "Who holds the connections",
  "holdtime-tag": "One tag",
  "holdtime-reservations": "Reservations and cut-over",
  "holdtime-trust": "Can the numbers be trusted",
};
export type Uid = keyof typeof TITLES;

/** `job` and `instance` are the engines' on one dashboard, and the sidecars' on the others. */
function address(from: Uid, to: Uid): string {
  const both = (...uids: Uid[]) => uids.includes(from) && uids.includes(to);
  const carried = [
    "datasource",
    ...(both("holdtime-holders", "holdtime-tag", "holdtime-trust") ? ["job", "instance"] : []),
    ...(both("holdtime-holders", "holdtime-tag") ? ["hostgroup"] : []),
  ];
  const variables = carried.map((name) => `\${${name}:queryparam}`);
  return `/d/${to}?${[`\${__url_time_range}`, ...variables].join("&")}`;
}

export const link = (from: Uid, to: Uid) =>
  new DashboardLinkBuilder(TITLES[to]).type(DashboardLinkType.Link).url(address(from, to));

/** `value` is where Grafana finds the tag: in a series' labels, or in a table's cell. */
export const toTag = (value: "__field.labels.tag" | "__value.raw") =>
  link("holdtime-holders", "holdtime-tag")
    .title("This tag in depth")
    .url(`${address("holdtime-holders", "holdtime-tag")}&var-tag=\${${value}:percentencode}`);

/** `place` is where Grafana finds the instance, and `tag` the variable that has the tag. */
export const toPage = (place: "__field.labels" | "__data.fields", tag?: string) => {
  const parts = [
    ...(tag ? [`tag=\${${tag}:percentencode}`] : []),
    `since=\${__from}`,
    `until=\${__to}`,
  ];
  return new DashboardLinkBuilder("This time on the sidecar's page")
    .type(DashboardLinkType.Link)
    .targetBlank(true)
    .url(`http://\${${place}.instance:raw}/#${parts.join("&")}`);
};
