// What is told of the item under the pointer, and of the selected one.

import { byId, make } from "../dom.js";
import { duration, shortened, timestamp } from "../format.js";
import { hasLostEnd, isInstant } from "./trace.js";
/** @import { Spot } from "./scene.js" */
/** @import { Item, Trace } from "./trace.js" */

/** The tracer's own arguments. */
const FACT_LABELS = new Map([
  ["@return", "Returned"],
  ["@call", "Async call"],
  ["@end", "Ended as"],
  ["@missing", "Not recorded"],
  ["@polls", "Polls"],
  ["@busy_ns", "Busy"],
  ["@duration_ns", "Real duration"],
  ["@parent", "Caller"],
  ["@function", "In"],
  ["@callers", "Callers"],
]);

/**
 * @param {[string, unknown]} argument
 * @returns {[string, string]}
 */
function factOf([key, value]) {
  const label = FACT_LABELS.get(key);
  if (label && key.endsWith("_ns")) return [label, duration(Number(value))];
  return [label ?? key, Array.isArray(value) ? value.join("\n") : String(value)];
}

/**
 * @param {Item} item
 * @returns {[string, string][]}
 */
function factsOf(item) {
  const { kind, start, end, inner, args = {} } = item;
  const { "@open": isOpen, ...others } = args;
  // The facts below say more about a missing exit.
  if (isOpen !== undefined) delete others["@missing"];
  const facts = Object.entries(others).map(factOf);
  if (isInstant(item)) return [["Record", kind], ...facts];
  if (hasLostEnd(item)) {
    const seen = `unknown; last seen after ${duration(end - start)}`;
    return [["Duration", seen], ["End", "lost, or not recorded"], ...facts];
  }
  if (isOpen) facts.unshift(["End", "still running"]);
  if (kind === "call" && inner > 0) facts.unshift(["Self", duration(end - start - inner)]);
  return [["Duration", (isOpen ? "over " : "") + duration(end - start)], ...facts];
}

/**
 * @param {Trace} trace
 * @param {Spot | undefined} spot
 */
export function showSelection(trace, spot) {
  if (!spot)
    return byId("selection").replaceChildren(
      make("p", "quiet", "Select a call to see its times and arguments."),
    );
  const { item, row } = spot;
  const facts = factsOf(item);
  if (row.track.tid !== undefined) facts.push(["Thread", `${row.track.title}-${row.track.tid}`]);
  facts.push(["Timestamp", timestamp(BigInt(trace.header.origin_ns) + BigInt(item.start))]);
  const terms = facts.map(([label, value]) =>
    make("div", "", make("dt", "", label), make("dd", "", value)),
  );
  byId("selection").replaceChildren(make("h2", "", item.name), make("dl", "", ...terms));
}

/** @param {Spot | undefined} spot */
export function showTooltip(spot) {
  byId("tooltip").hidden = !spot;
  if (!spot) return;
  const facts = factsOf(spot.item).map(([label, value]) => `${label} ${shortened(value, 60)}`);
  const name = make("div", "code", shortened(spot.item.name, 200));
  byId("tooltip").replaceChildren(name, make("div", "quiet", facts.slice(0, 6).join(" · ")));
}

/**
 * Keeps the tooltip on the side of the pointer that has more room.
 * @param {PointerEvent} event
 */
export function moveTooltip({ clientX, clientY }) {
  const isRight = clientX > innerWidth * 0.6;
  Object.assign(byId("tooltip").style, {
    top: `${clientY + 18}px`,
    left: isRight ? "" : `${clientX + 10}px`,
    right: isRight ? `${innerWidth - clientX + 10}px` : "",
  });
}
