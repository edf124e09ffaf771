// The verdict on the evidence, which is the same in every command.

import { html } from "./dom.js";
import { prose, quiet } from "./parts.js";

const VERDICTS = {
  sound: "The figures follow from the sources and the proxy’s rules.",
  estimated: "Some figures are estimates, or leave something out.",
  unusable: "So much is missing that the figures may be far too high or too low.",
};

/** @param {Summary} report */
export function qualityBadge({ quality: { verdict } }) {
  const attributes = { id: "verdict", type: "button", "data-action": "evidence" };
  return html(
    "button",
    { ...attributes, title: VERDICTS[verdict], "data-verdict": verdict },
    `Evidence: ${verdict}`,
  );
}

/** @param {Summary} report */
export function unusableNotice({ quality: { verdict } }) {
  const title = html("b", {}, "The evidence is unusable.");
  return verdict === "unusable" && html("p.notice.breach", {}, title, " ", VERDICTS[verdict]);
}

/** @param {Summary} report */
export function evidenceCard({ quality: { verdict }, warnings, notes }) {
  const reasons = [...warnings, ...notes].map((text) => html("li", {}, prose(text)));
  return html(
    "footer.card",
    { id: "evidence", tabindex: -1, "data-panel": true },
    html("header", {}, html("h2", {}, `Evidence: ${verdict}`), quiet(VERDICTS[verdict])),
    html("ul", {}, reasons),
  );
}
