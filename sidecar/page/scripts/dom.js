// Builds elements. Every string becomes a text node, so nothing from a log is parsed as markup.

import { printable } from "./text.js";

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Child[]} Child */
/**
 * `key` tells an element from its siblings across updates, and never reaches the document.
 * @typedef {Record<string, string | number | boolean | null | undefined>} Attributes
 */

/** @type {WeakMap<Node, string>} */
export const keys = new WeakMap();

/**
 * @param {string} selector a name and its classes, such as "p.quiet.small"
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(selector, attributes = {}, ...children) {
  return element("http://www.w3.org/1999/xhtml", selector, attributes, children);
}

/**
 * @param {string} selector
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(selector, attributes = {}, ...children) {
  return element("http://www.w3.org/2000/svg", selector, attributes, children);
}

/**
 * @param {string} namespace
 * @param {string} selector
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function element(namespace, selector, { key, ...attributes }, children) {
  const [name = "", ...classes] = selector.split(".");
  const node = document.createElementNS(namespace, name);
  if (classes.length > 0) node.classList.add(...classes);
  keys.set(node, `${selector} ${attributes.id ?? key ?? ""}`);
  for (const [attribute, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    node.setAttribute(attribute, value === true ? "" : String(value));
  }
  appendChild(node, children);
  return node;
}

/**
 * @param {Element} node
 * @param {Child} child
 */
function appendChild(node, child) {
  if (Array.isArray(child)) for (const part of child) appendChild(node, part);
  else if (child) node.append(typeof child === "string" ? printable(child) : child);
}

/**
 * One of the elements in page.html.
 * @param {string} id
 */
export function byId(id) {
  const node = document.getElementById(id);
  if (!node) throw new Error(`the page has no #${id}`);
  return node;
}

/**
 * @param {Event} event
 * @param {string} selector
 */
export function targetOf(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}
