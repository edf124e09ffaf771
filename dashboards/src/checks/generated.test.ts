// The JSON is what the source gives.

import assert from "node:assert/strict";
import { test } from "node:test";
import { files } from "../files.js";
import { committed } from "./committed.js";

test("grafana/ has the generated files, and no others", () => {
  const names = new Set([...files.keys(), ...committed.keys()]);
  const stale = [...names].filter((name) => files.get(name) !== committed.get(name));
  assert.deepEqual(stale, [], `${stale.join(", ")}: not as in src/. Run \`npm run generate\`.`);
});
