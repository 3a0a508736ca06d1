// Reads trace_calls: a header, then trees with a blank line before each. Notes begin with `#`.

import { linesOf } from "../format.js";

/**
 * @typedef {object} TreeRow
 * @property {string} at each column as the file has it, or empty
 * @property {string} wall
 * @property {string} busy
 * @property {string} polls
 * @property {number} depth
 * @property {string} text
 * @property {boolean} isCall as against a wait, a message or a count of hidden rows
 * @property {string} fate `panicked`, `open` and so on; empty if it returned
 */

/**
 * @typedef {object} Tree
 * @property {string} title when and where it began
 * @property {bigint | undefined} start nanoseconds, if that is known
 * @property {string} name the outermost function
 * @property {string[]} notes
 * @property {TreeRow[]} rows
 */

const COLUMN_RULE = "  |  ";
/** Where the columns AT, WALL, BUSY and POLLS begin. */
const COLUMN_STARTS = [0, 8, 18, 28];
const FATE = / \[(panicked|cancelled|open|end not recorded)\](?: {2}<== took the snapshot)?$/;

/**
 * @param {string} line
 * @returns {TreeRow}
 */
function parseTreeRow(line) {
  const rule = line.indexOf(COLUMN_RULE);
  const [at, wall, busy, polls] = COLUMN_STARTS.map((start, column) => {
    return line
      .slice(start, COLUMN_STARTS[column + 1] ?? rule)
      .trim()
      .replace("us", "µs");
  });
  const indented = line.slice(rule + COLUMN_RULE.length);
  const text = indented.trimStart();
  const isCall = !/^(~ |\/\* |=> |\.\.\. )/.test(text);
  const fate = (isCall && FATE.exec(text)?.[1]) || "";
  return { at, wall, busy, polls, depth: (indented.length - text.length) / 2, text, isCall, fate };
}

/** @param {string[]} lines */
function notesAmong(lines) {
  const notes = lines.filter((line) => line.startsWith("#") && !line.includes(COLUMN_RULE));
  return notes.map((note) => note.slice(1).trim()).filter(Boolean);
}

/**
 * @param {string} text
 * @returns {{ notes: string[], trees: Tree[] }}
 */
export function parseCalls(text) {
  /** @type {ReturnType<typeof parseCalls>} */
  const report = { notes: [], trees: [] };
  for (const lines of text.split("\n\n").map(linesOf)) {
    const rows = lines.filter((line) => !line.startsWith("#")).map(parseTreeRow);
    if (rows.length === 0) {
      report.notes.push(...notesAmong(lines));
      continue;
    }
    const [title = "", ...notes] = notesAmong(lines);
    const [, seconds, micros] = /^at (\d+)\.(\d{6}) /.exec(title) ?? [];
    const start = seconds ? BigInt(seconds + micros) * 1000n : undefined;
    report.trees.push({ title, start, name: rows[0].text.split("(")[0], notes, rows });
  }
  return report;
}
