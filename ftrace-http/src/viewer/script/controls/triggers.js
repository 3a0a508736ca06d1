// Setting, listing and removing function triggers, and telling when one has acted.

import { appendToFilter } from "../actions.js";
import { byId, make, nameLabel, typed } from "../dom.js";
import { showMessage } from "../footer.js";
import { counted, escaped, grouped, matcher } from "../format.js";
import { onSettings } from "../settings.js";
import { functionNames } from "./functions.js";
import { showSnapshot } from "./recording.js";
/** @import { Settings, Trigger } from "../settings.js" */

/** A glob puts a trigger on every function that it matches. */
const MOST_TRIGGERS_LISTED = 100;
const MOST_SUGGESTIONS = 20;

/** @param {Trigger} trigger */
function conditionOf({ condition }) {
  return condition ? ` if ${condition}` : "";
}

/**
 * @param {string} label
 * @param {string} line what it appends to the filter
 */
function triggerButton(label, line) {
  const button = make("button", "link", label);
  button.addEventListener("click", () => appendToFilter(line));
  return button;
}

/** @param {Trigger} trigger */
function triggerItem(trigger) {
  const { name, action, left } = trigger;
  const head = make("div", "line", nameLabel(name), make("span", "gap"));
  if (left === 0)
    head.append(triggerButton("Re-arm", `${name}:${action}:1${conditionOf(trigger)}`));
  head.append(triggerButton("Remove", `!${name}:${action}`));
  const count = left === Infinity ? "always" : left === 0 ? "spent" : `${grouped(left)} left`;
  return make("li", "", head, make("div", "quiet", `${action}${conditionOf(trigger)} · ${count}`));
}

/** @param {Trigger} trigger */
function triggerKey(trigger) {
  return `${trigger.name}:${trigger.action}${conditionOf(trigger)}`;
}

/**
 * @param {Trigger[]} now
 * @param {Trigger[]} before
 */
function announceSnapshot(now, before) {
  const limited = before.filter(({ left }) => left !== Infinity);
  const had = new Map(limited.map((trigger) => [triggerKey(trigger), trigger.left]));
  const fired = now.find((trigger) => {
    // A new one may have been spent before it was first listed.
    return trigger.action === "snapshot" && trigger.left < (had.get(triggerKey(trigger)) ?? 1);
  });
  if (!fired) return;
  const offer = { label: "Show it", run: showSnapshot };
  showMessage(`The trigger on ${fired.name} took a snapshot.`, { offer });
}

/**
 * @param {Settings} now
 * @param {Settings | undefined} before
 */
function showTriggers({ triggers }, before) {
  if (JSON.stringify(triggers) === JSON.stringify(before?.triggers)) return;
  const items = triggers.slice(0, MOST_TRIGGERS_LISTED).map(triggerItem);
  const more = triggers.length - items.length;
  if (more > 0) items.push(make("li", "quiet", `and ${counted(more, "other")}`));
  byId("triggers").replaceChildren(...items);
  if (before) announceSnapshot(triggers, before.triggers);
}

/** @param {string} name */
function triggerField(name) {
  return typed(`trigger-${name}`, HTMLInputElement).value.trim();
}

/** @param {SubmitEvent} event */
function setTrigger(event) {
  event.preventDefault();
  const action = typed("trigger-action", HTMLSelectElement).value;
  const command = [triggerField("function"), action, triggerField("count")]
    .filter(Boolean)
    .join(":");
  const condition = triggerField("condition").replace(/^if\s+/i, "");
  appendToFilter(condition ? `${command} if ${condition}` : command);
}

function suggestFunctions() {
  const names = functionNames.filter(matcher(triggerField("function"))).slice(0, MOST_SUGGESTIONS);
  byId("trigger-names").replaceChildren(...names.map((name) => new Option(escaped(name), name)));
}

export function startTriggers() {
  onSettings(showTriggers);
  byId("trigger-form").addEventListener("submit", setTrigger);
  byId("trigger-function").addEventListener("focus", suggestFunctions);
  byId("trigger-function").addEventListener("input", suggestFunctions);
}
