// Writes the JSON in grafana/.

import { writeFileSync } from "node:fs";
import { files, folder } from "./files.js";

for (const [name, text] of files) {
  writeFileSync(new URL(name, folder), text);
}
