// Each alert has its entry in the runbook, and a test in which it fires.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { parse } from "yaml";

interface Rules {
  groups: { rules: { alert?: string; annotations?: Record<string, string> }[] }[];
}

interface Cases {
  tests: { alert_rule_test?: { alertname: string; exp_alerts?: unknown[] }[] }[];
}

function read<Content>(relative: string, ending: string): Content[] {
  const folder = new URL(relative, import.meta.url);
  const names = readdirSync(folder).filter((name) => name.endsWith(ending));
  return names.map((name) => parse(readFileSync(new URL(name, folder), "utf8")));
}

const alerts = read<Rules>("../../prometheus/", ".rules.yml")
  .flatMap(({ groups }) => groups.flatMap(({ rules }) => rules))
  .filter(({ alert }) => alert);
const names = new Set(alerts.map(({ alert }) => alert));

test("the runbook's entries are the alerts, and each alert links to its own", () => {
  const runbook = readFileSync(new URL("../../../docs/runbook.md", import.meta.url), "utf8");
  assert.deepEqual(new Set([...runbook.matchAll(/^### (.*)/gm)].map(([, name]) => name)), names);
  for (const { alert, annotations } of alerts) {
    assert.equal(annotations?.runbook, `docs/runbook.md#${alert?.toLowerCase()}`);
  }
});

test("each alert has a case in which it fires, and one in which it does not", () => {
  const cases = read<Cases>("../../prometheus/tests/", ".yml").flatMap(({ tests }) =>
    tests.flatMap(({ alert_rule_test }) => alert_rule_test ?? []),
  );
  for (const fires of [true, false]) {
    const such = cases.filter(({ exp_alerts }) => Boolean(exp_alerts?.length) === fires);
    assert.deepEqual(new Set(such.map(({ alertname }) => alertname)), names);
  }
});
