// What makes a dashboard fit for a fleet, and for a stranger.

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Dashboard } from "@grafana/grafana-foundation-sdk/dashboard";
import type { Dataquery } from "@grafana/grafana-foundation-sdk/prometheus";
import { committed, panelsOf } from "./committed.js";

const all = (text: string, pattern: RegExp) =>
  [...text.matchAll(pattern)].map(([, it]) => it ?? "");

for (const [name, text] of committed) {
  const dashboard: Dashboard = JSON.parse(text);
  const panels = panelsOf(dashboard);
  const queries = panels.flatMap((panel) => (panel.targets ?? []) as Dataquery[]);

  test(`${name}: each panel has a title, a description, a unit and a query`, () => {
    assert.ok(panels.length > 0);
    for (const { id, title, description, fieldConfig, targets } of panels) {
      assert.ok(
        title && description && fieldConfig?.defaults.unit && targets?.length,
        `panel ${id}`,
      );
    }
  });

  test(`${name}: each query follows the data source, the job and the instance`, () => {
    for (const { datasource } of [...panels, ...queries]) {
      assert.equal(datasource?.uid, `\${datasource}`);
    }
    for (const { expr } of queries) {
      const selectors = all(expr, /\b(?:holdtime_\w+|up\b)(?=(.*))/g);
      assert.ok(selectors.length > 0, expr);
      for (const rest of selectors) {
        assert.match(rest, /^\{job=~"\$(engine_|)job", instance=~"\$\1instance"/);
      }
    }
  });

  test(`${name}: no query has a fixed window`, () => {
    for (const window of queries.flatMap(({ expr }) => all(expr, /\[(.*?)\]/g))) {
      assert.match(window, /^\$__(rate_interval|range)$/);
    }
  });

  test(`${name}: it uses the variables that it has, and no others`, () => {
    const used = new Set(all(text, /\$\{?([a-z]\w*)/g));
    assert.deepEqual(used, new Set(dashboard.templating?.list?.map(({ name }) => name)));
  });

  test(`${name}: its links lead to dashboards that have their variables`, () => {
    const links = all(text, /"url": "\/d\/(.*)"/g);
    assert.ok(links.length > 0);
    for (const link of links) {
      const target: Dashboard = JSON.parse(committed.get(`${link.split("?")[0]}.json`) ?? "{}");
      const names = target.templating?.list?.map(({ name }) => name) ?? [];
      for (const passed of [...all(link, /(\w+):queryparam/g), ...all(link, /var-(\w+)/g)]) {
        assert.ok(names.includes(passed), link);
      }
    }
  });

  test(`${name}: its panels fill the grid, and do not overlap`, () => {
    const cells = new Set<number>();
    for (const { title, gridPos } of dashboard.panels ?? []) {
      const { x, y, w, h } = gridPos ?? assert.fail(title);
      assert.ok(Number.isInteger(w) && x + w <= 24, title);
      for (let cell = 0; cell < w * h; cell++) {
        const place = (y + Math.floor(cell / w)) * 24 + x + (cell % w);
        assert.ok(!cells.has(place), title);
        cells.add(place);
      }
    }
    assert.equal(cells.size, Math.max(...cells) + 1);
  });
}
