// The JSON against Grafana's schema, with no unknown key allowed.

import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import type { Dashboard, DynamicConfigValue } from "@grafana/grafana-foundation-sdk/dashboard";
import { Ajv } from "ajv";
import { createGenerator } from "ts-json-schema-generator";
import { committed, panelsOf } from "./committed.js";

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const schema = createGenerator({
  path: path("../../src/checks/published.ts"),
  tsconfig: path("../../tsconfig.json"),
  skipTypeCheck: true,
  jsDoc: "none",
  // Several of its types share a name.
  expose: "none",
}).createSchema("Published");
const validate = new Ajv({ allowUnionTypes: true }).compile(schema);

/** An override's property, as it would stand among the defaults. */
function asField({ id, value }: DynamicConfigValue) {
  const custom = id.match(/^custom\.(.*)/)?.[1];
  return custom ? { custom: { [custom]: value } } : { [id]: value };
}

function faults(text: string): string[] {
  const dashboard: Dashboard = JSON.parse(text);
  const plugins: Record<string, unknown[]> = { heatmap: [], stat: [], table: [], timeseries: [] };
  for (const { type, options, fieldConfig } of panelsOf(dashboard)) {
    const overridden = fieldConfig?.overrides.flatMap(({ properties }) => properties) ?? [];
    const fields = [fieldConfig?.defaults, ...overridden.map(asField)];
    plugins[type] = [...(plugins[type] ?? []), { options, fields }];
  }
  validate({ dashboard, ...plugins });
  return (validate.errors ?? []).map(
    ({ instancePath, message, params }) => `${instancePath} ${message} ${JSON.stringify(params)}`,
  );
}

for (const [name, text] of committed) {
  test(`${name} fits Grafana's schema`, () => assert.deepEqual(faults(text), []));
}

test("the schema refuses mistakes at every depth", () => {
  const text = committed.get("holdtime-holders.json") ?? "";
  for (const [right, wrong] of [
    ['"graphTooltip": 1', '"graphTooltip": 7'],
    ['"includeAll"', '"includeALL"'],
    ['"type": "stat"', '"type": "stats"'],
    ['"showLegend": true', '"showLegend": "yes"'],
    ['"mode": "normal"', '"mode": "stacked"'],
    ['"custom.lineWidth"', '"custom.lineWide"'],
  ] as const) {
    assert.notDeepEqual(faults(text.replace(right, wrong)), [], wrong);
  }
});
