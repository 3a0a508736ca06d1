// Finding and making elements. A string given to these is always text, never markup, and
// its control and directional characters are shown as escapes.

import { escaped } from "./format.js";

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function typed(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return found;
}

/** @param {string} id */
export function byId(id) {
  return typed(id, HTMLElement);
}

/**
 * @param {string} id
 * @param {string} text
 */
export function setText(id, text) {
  byId(id).textContent = escaped(text);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function make(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => (typeof child === "string" ? escaped(child) : child)));
  return made;
}

/**
 * A function's name with its module dimmed.
 * @param {string} name
 * @param {string} [after] its arguments, say
 */
export function nameLabel(name, after = "") {
  const own = name.includes("::") ? name.lastIndexOf("::") + 2 : 0;
  const module = make("span", "quiet", name.slice(0, own));
  const label = make("span", "name", module, make("span", "", name.slice(own) + after));
  label.title = escaped(name + after);
  return label;
}

/**
 * A horizontal bar, placed by fractions of its parent's width.
 * @param {number} left
 * @param {number} width
 */
export function meter(left, width) {
  const bar = make("div", "meter");
  bar.style.marginLeft = `${100 * Math.min(left, 1)}%`;
  bar.style.width = `${100 * Math.max(0, Math.min(width, 1 - left))}%`;
  return bar;
}

/**
 * Leaves the options alone if they are the same, which keeps an open menu open.
 * @param {HTMLSelectElement} select
 * @param {string[]} values
 * @param {string} chosen
 * @param {string} [blank] the label of the empty value
 */
export function setOptions(select, values, chosen, blank = "") {
  if (JSON.stringify([...select.options].map(({ value }) => value)) !== JSON.stringify(values)) {
    select.replaceChildren(...values.map((value) => new Option(escaped(value) || blank, value)));
  }
  if (select.value !== chosen) select.value = chosen;
}

/**
 * Whether the key is the browser's, or is being typed into a field.
 * @param {KeyboardEvent} event
 */
export function isForeignKey({ ctrlKey, metaKey, altKey, target }) {
  const isField = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
  return ctrlKey || metaKey || altKey || isField;
}
