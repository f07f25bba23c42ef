/** Finds and builds elements. A string always enters the page as a text node, so no text can become markup. */

/** @typedef {Node | string | false | 0 | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * An element that the template is known to hold.
 * @template {Element} [Found=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {Found}
 */
export function find(selector, within = document) {
  const found = within.querySelector(selector);
  if (!found) throw new Error(`The page has no ${selector}`);
  return /** @type {Found} */ (found);
}

/**
 * @template {Element} [Found=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} within
 */
export const findAll = (selector, within = document) => /** @type {Found[]} */ ([...within.querySelectorAll(selector)]);

/**
 * The nearest element around an event's target that fits the selector.
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export const targetOf = ({ target }, selector) => (target instanceof Element ? target.closest(selector) : null);

/**
 * Adds to an element. An attribute that is false or unset is left out, and so is a child that is falsy.
 * @template {Element} Filled
 * @param {Filled} element
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function fill(element, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, String(value));
  }
  for (const child of children) {
    if (Array.isArray(child)) fill(element, {}, child);
    else if (child) element.append(child);
  }
  return element;
}

/**
 * @param {Element} element
 * @param {Children} children
 */
export function refill(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export const svg = (tag, attributes, ...children) =>
  /** @type {SVGGraphicsElement} */ (
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children)
  );

/**
 * Listens on the whole page, so that it also serves the elements that are drawn later.
 * @param {string} selector
 * @param {(element: HTMLElement, event: MouseEvent) => void} act
 */
export function onClick(selector, act) {
  document.addEventListener("click", (event) => {
    const element = targetOf(event, selector);
    if (element) act(element, event);
  });
}

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;

/**
 * Whether a key press is meant as one of the page's own shortcuts, and not for a field or the browser.
 * @param {KeyboardEvent} event
 */
export const isShortcut = (event) =>
  !(event.ctrlKey || event.metaKey || event.altKey || targetOf(event, "input, textarea, select"));

/**
 * Shows the key that presses a button. A screen reader learns it from `aria-keyshortcuts`.
 * @param {string} key
 */
export const keyHint = (key) => html("kbd", { "aria-hidden": "true" }, key);
