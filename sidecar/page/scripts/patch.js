// Changes the document into a new drawing of it in place, so that scroll, focus and selection stay.

import { keys } from "./dom.js";

/**
 * @param {Element} parent
 * @param {Element} drawing its children are used up
 * @param {boolean} isUnasked it comes from the server, and must not disturb the reader
 */
export function patch(parent, drawing, isUnasked) {
  const focused = document.activeElement;
  patchChildren(parent, drawing, isUnasked);
  // An element that has changed places has lost the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} parent
 * @param {Element} drawing
 * @param {boolean} isUnasked
 */
function patchChildren(parent, drawing, isUnasked) {
  /** @type {Map<string | undefined, ChildNode[]>} */
  const spare = new Map();
  for (const child of parent.childNodes) {
    const alike = spare.get(keys.get(child));
    if (alike) alike.push(child);
    else spare.set(keys.get(child), [child]);
  }
  const children = [...drawing.childNodes].map((drawn) => {
    const child = spare.get(keys.get(drawn))?.shift();
    if (child instanceof Element && drawn instanceof Element) patchElement(child, drawn, isUnasked);
    else if (child && child.nodeValue !== drawn.nodeValue) child.nodeValue = drawn.nodeValue;
    return child ?? drawn;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * @param {Element} node
 * @param {Element} drawn
 * @param {boolean} isUnasked
 */
function patchElement(node, drawn, isUnasked) {
  if (isUnasked && isBeingRead(node)) {
    node.setAttribute("data-kept", "Not updated while text is selected");
    return;
  }
  // What has been typed or picked stays, until the link says otherwise.
  const isField = node instanceof HTMLInputElement || node instanceof HTMLSelectElement;
  const value = isField && drawn.getAttribute("value");
  const isOutdated = isField && value !== node.getAttribute("value");
  // Whether a <details> is open is up to the reader.
  for (const name of new Set([...node.getAttributeNames(), ...drawn.getAttributeNames()])) {
    const wanted = drawn.getAttribute(name);
    if (name === "open" || wanted === node.getAttribute(name)) continue;
    if (wanted === null) node.removeAttribute(name);
    else node.setAttribute(name, wanted);
  }
  patchChildren(node, drawn, isUnasked);
  if (isOutdated && node !== document.activeElement) node.value = value || "";
}

/**
 * A panel with a KILL in it is never kept, since the KILL must go when its hold does.
 * @param {Element} node
 */
function isBeingRead(node) {
  if (!node.hasAttribute("data-panel") || node.querySelector("[data-kills]")) return false;
  const selection = getSelection();
  return selection && !selection.isCollapsed && selection.containsNode(node, true);
}
