// A list box of any length: only the rows in sight are elements.

import { isForeignKey, make } from "./dom.js";
import { clamp } from "./format.js";

const OPTION_HEIGHT = 26;

/**
 * @template T
 * @typedef {object} ListBehaviour
 * @property {(item: T) => (Node | string)[]} render
 * @property {(item: T) => boolean} isSelected
 * @property {(item: T) => void} choose on a click, Space or Enter
 * @property {boolean} [choosesOnMove] whether the arrow keys choose too
 */

/** @template T */
export class List {
  /** @type {T[]} */
  items = [];
  #active = 0;
  #extent = make("div", "");
  #box;
  #behaviour;

  /**
   * @param {HTMLElement} box
   * @param {ListBehaviour<T>} behaviour
   */
  constructor(box, behaviour) {
    this.#box = box;
    this.#behaviour = behaviour;
    box.setAttribute("role", "listbox");
    box.tabIndex = 0;
    box.append(this.#extent);
    box.addEventListener("scroll", () => this.render());
    box.addEventListener("keydown", (event) => this.#press(event));
    this.#extent.addEventListener("click", ({ clientY }) => {
      const y = clientY - this.#extent.getBoundingClientRect().top;
      this.#moveTo(Math.floor(y / OPTION_HEIGHT), true);
    });
    new ResizeObserver(() => this.render()).observe(box);
  }

  /** @param {T[]} items */
  show(items) {
    this.items = items;
    this.#extent.style.height = `${items.length * OPTION_HEIGHT}px`;
    this.#active = this.#box.scrollTop = 0;
    this.render();
  }

  render() {
    const first = Math.floor(this.#box.scrollTop / OPTION_HEIGHT);
    const inSight = this.items.slice(first, first + this.#box.clientHeight / OPTION_HEIGHT + 2);
    this.#extent.replaceChildren(...inSight.map((item, at) => this.#option(item, first + at)));
    this.#box.setAttribute("aria-activedescendant", `${this.#box.id}-${this.#active}`);
  }

  /**
   * @param {T} item
   * @param {number} index
   */
  #option(item, index) {
    const option = make(
      "div",
      index === this.#active ? "active" : "",
      ...this.#behaviour.render(item),
    );
    option.id = `${this.#box.id}-${index}`;
    option.setAttribute("role", "option");
    option.setAttribute("aria-selected", String(this.#behaviour.isSelected(item)));
    option.setAttribute("aria-posinset", String(index + 1));
    option.setAttribute("aria-setsize", String(this.items.length));
    option.style.top = `${index * OPTION_HEIGHT}px`;
    option.style.height = `${OPTION_HEIGHT}px`;
    return option;
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const page = Math.floor(this.#box.clientHeight / OPTION_HEIGHT);
    const steps = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
      Enter: 0,
      " ": 0,
    };
    const step = new Map(Object.entries(steps)).get(event.key);
    if (step === undefined || isForeignKey(event)) return;
    event.preventDefault();
    this.#moveTo(this.#active + step, step === 0 || Boolean(this.#behaviour.choosesOnMove));
  }

  /**
   * @param {number} index
   * @param {boolean} chooses
   */
  #moveTo(index, chooses) {
    if (this.items.length === 0) return;
    this.#active = clamp(index, 0, this.items.length - 1);
    const top = this.#active * OPTION_HEIGHT;
    this.#box.scrollTop = clamp(
      this.#box.scrollTop,
      top + OPTION_HEIGHT - this.#box.clientHeight,
      top,
    );
    if (chooses) this.#behaviour.choose(this.items[this.#active]);
    this.render();
  }
}
