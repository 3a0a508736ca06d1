// The shown instance's settings. Triggers and other clients change them too, so they are polled.

import { readFile, sentenceOf } from "./files.js";
import { showMessage } from "./footer.js";
import { linesOf } from "./format.js";
import { go, onPlace, own, place } from "./place.js";

/**
 * @typedef {object} Trigger
 * @property {string} name the function's
 * @property {string} action
 * @property {number} left how many more times it may act
 * @property {string} condition
 */

/**
 * @typedef {object} Settings
 * @property {string} instance
 * @property {string[]} instances
 * @property {string} tracer
 * @property {string[]} tracers
 * @property {boolean} isOn
 * @property {boolean} isProfiling
 * @property {string} size
 * @property {Set<string>} filter the chosen functions, and any patterns that have matched them
 * @property {string[]} waiting patterns that match no function yet
 * @property {Trigger[]} triggers
 */

const POLL_MILLIS = 1500;
const TRIGGER_LINE = /^((?:[^:]|::)+):([^: ][^ ]*):(?:unlimited|count=(\d+))(?: if (.*))?$/;

/** @type {((now: Settings, before: Settings | undefined) => void)[]} */
const settingsListeners = [];
/** @type {((sentence: string) => void)[]} */
const failureListeners = [];
let latestReading = 0;

/** @type {Settings | undefined} Undefined while the endpoint does not answer. */
export let settings;

/**
 * Besides names and triggers, the file has comments, and the patterns that are kept for spans that
 * have not run yet. A pattern that has matched nothing so far comes after a comment that says so.
 * @param {string} text of `set_ftrace_filter`
 */
function parseFilter(text) {
  /** @type {Pick<Settings, "filter" | "waiting" | "triggers">} */
  const parsed = { filter: new Set(), waiting: [], triggers: [] };
  linesOf(text).forEach((line, index, lines) => {
    if (line.startsWith("#") || line.startsWith("!")) return;
    const [, name, action, count = Infinity, condition = ""] = TRIGGER_LINE.exec(line) ?? [];
    if (name) parsed.triggers.push({ name, action, left: Number(count), condition });
    else if (lines[index - 1]?.startsWith("# not run yet")) parsed.waiting.push(line);
    else parsed.filter.add(line);
  });
  return parsed;
}

/** @returns {Promise<Settings | string>} or else the name of an instance that is gone */
async function readSettings() {
  const { instance } = place;
  const files = [
    "current_tracer",
    "available_tracers",
    "tracing_on",
    "buffer_size_kb",
    "set_ftrace_filter",
  ];
  const paths = [...files.map(own), "function_profile_enabled"];
  const instances = linesOf(await readFile("instances")).map((entry) => entry.slice(0, -1));
  if (instance && !instances.includes(instance)) return instance;
  const texts = await Promise.all(paths.map(readFile));
  const [tracer, tracers, on, size, filter, profiling] = texts.map((text) => text.trim());
  return {
    instance,
    instances,
    tracer,
    tracers: tracers.split(/\s+/),
    isOn: on === "1",
    isProfiling: profiling === "1",
    size: size.split(" ")[0],
    ...parseFilter(filter),
  };
}

export async function refreshSettings() {
  const reading = ++latestReading;
  const outcome = await readSettings().catch((error) => new Error(sentenceOf(error)));
  if (reading !== latestReading) return;
  if (typeof outcome === "string") {
    showMessage(`There is no instance "${outcome}" now. This is the top one.`);
    go({ instance: "" });
  } else if (outcome instanceof Error) {
    settings = undefined;
    failureListeners.forEach((listener) => listener(outcome.message));
  } else {
    const before = settings?.instance === outcome.instance ? settings : undefined;
    settings = outcome;
    settingsListeners.forEach((listener) => listener(outcome, before));
  }
}

/** @param {(typeof settingsListeners)[number]} listener `before` is of the same instance, if any */
export function onSettings(listener) {
  settingsListeners.push(listener);
}

/** @param {(sentence: string) => void} listener */
export function onUnreachable(listener) {
  failureListeners.push(listener);
}

async function pollSettings() {
  if (!document.hidden) await refreshSettings();
  // A long filter is work for the program to list, so it is asked for less often.
  setTimeout(pollSettings, POLL_MILLIS + (settings?.filter.size ?? 0) / 10);
}

export async function startSettings() {
  onPlace((before) => {
    if (before.instance !== place.instance) refreshSettings();
  });
  await refreshSettings();
  setTimeout(pollSettings, POLL_MILLIS);
}
