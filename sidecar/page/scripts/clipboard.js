// Copies a statement, and says which.

import { byId } from "./dom.js";
import { brief } from "./text.js";

const TOAST_MS = 4000;

let toastTimer = 0;

/**
 * @param {Element} code
 * @param {string} where it is to be run
 */
export async function copyText(code, where) {
  const text = code.textContent;
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Over plain HTTP, only loopback has `navigator.clipboard`.
    getSelection()?.selectAllChildren(code);
    isCopied = document.execCommand("copy");
    if (isCopied) getSelection()?.removeAllRanges();
  }
  byId("toast").textContent = isCopied
    ? `Copied, for ${where}: ${brief(text, 80)}`
    : "The browser did not allow that. The text is selected for you to copy.";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), TOAST_MS);
}
