// Searching the functions, and ticking those to trace.

import { appendToFilter, writeOwn } from "../actions.js";
import { byId, isForeignKey, nameLabel, setText, typed } from "../dom.js";
import { readFile, sentenceOf } from "../files.js";
import { showMessage } from "../footer.js";
import { counted, grouped, linesOf, matcher, shortened } from "../format.js";
import { List } from "../list.js";
import { onSettings, settings } from "../settings.js";

/** More functions than this are written by number, which keeps 100,000 within one write. */
const MOST_BY_NAME = 50;
/** A name that the filter cannot take for a glob, a number, a command or several words. */
const PLAIN_NAME = /^[\p{L}_](?:[\p{L}\d_{}]|::)*$/u;

/** @type {string[]} */
export let functionNames = [];

const functionSearch = typed("function-search", HTMLInputElement);
/** @type {List<string>} */
const functionList = new List(byId("functions"), {
  render: (name) => [nameLabel(name)],
  isSelected: isTicked,
  choose: (name) => tick([name], !isTicked(name)),
});

/** @param {string} name */
function isTicked(name) {
  return settings?.filter.has(name) ?? false;
}

/** @returns {Promise<boolean>} whether they could be read */
async function readFunctions() {
  try {
    functionNames = linesOf(await readFile("available_filter_functions"));
    return true;
  } catch (error) {
    showMessage(sentenceOf(error), { isBad: true });
    return false;
  }
}

/**
 * Whether the filter takes `name` for that function alone. It also matches names that end in it.
 * @param {string} name
 */
function namesOnlyItself(name) {
  const tail = `::${name}`;
  return PLAIN_NAME.test(name) && !functionNames.some((other) => other.endsWith(tail));
}

/**
 * @param {string[]} names
 * @param {boolean} isWanted
 */
async function tick(names, isWanted) {
  let words = names;
  if (names.length > MOST_BY_NAME || !names.every(namesOnlyItself)) {
    // Functions may have been added since the list was read, and moved the numbers.
    if (!(await readFunctions())) return;
    const chosen = new Set(names);
    words = functionNames.flatMap((name, index) => (chosen.has(name) ? [String(index + 1)] : []));
  }
  await appendToFilter(words.map((word) => (isWanted ? word : `!${word}`)).join(" "));
}

/** Whether the filter is set. If it is not, all functions are traced. */
function isFiltered() {
  return Boolean(settings?.filter.size || settings?.waiting.length);
}

function functionSummary() {
  // The filter also lists patterns, so only the names of functions are counted.
  const [all, ticked] = [functionNames.length, functionNames.filter(isTicked).length];
  const patterns = settings?.waiting.join(", ");
  const waiting = patterns ? ` Not run yet, or mistyped: ${shortened(patterns, 100)}` : "";
  if (all === 0) return `This program has no traced functions. Add #[traced] to some.${waiting}`;
  if (functionList.items.length === 0) return "No function matches.";
  if (!isFiltered()) return `All ${grouped(all)} are chosen. Tick to choose fewer.`;
  return `${grouped(ticked)} of ${counted(all, "function")} chosen.${waiting}`;
}

function showFunctions() {
  const matches = functionSearch.value.trim() ? functionList.items.length : 0;
  byId("tick-matches").hidden = matches === 0;
  byId("tick-matches").textContent = `Tick ${grouped(matches)}`;
  byId("untick-all").hidden = !isFiltered();
  setText("function-summary", functionSummary());
  functionList.render();
}

function searchFunctions() {
  functionList.show(functionNames.filter(matcher(functionSearch.value)));
  showFunctions();
}

async function reloadFunctions() {
  const known = functionNames.join("\n");
  await readFunctions();
  if (known === "" || known !== functionNames.join("\n")) searchFunctions();
}

export function startFunctions() {
  onSettings((now, before) => {
    if (!before) reloadFunctions().then(showFunctions);
    else if (
      now.waiting.join() !== before.waiting.join() ||
      now.filter.size !== before.filter.size ||
      ![...now.filter].every((name) => before.filter.has(name))
    ) {
      showFunctions();
      // A span that has run since the list was read may now be among the chosen.
      const known = new Set(functionNames);
      if (![...now.filter].every((name) => known.has(name))) reloadFunctions();
    }
  });
  byId("reload").addEventListener("click", reloadFunctions);
  byId("tick-matches").addEventListener("click", () => tick(functionList.items, true));
  byId("untick-all").addEventListener("click", () => writeOwn("set_ftrace_filter", ""));
  functionSearch.addEventListener("input", searchFunctions);
  functionSearch.addEventListener("keydown", (event) => {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    byId("functions").focus();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || isForeignKey(event)) return;
    event.preventDefault();
    functionSearch.focus();
    functionSearch.select();
  });
}
