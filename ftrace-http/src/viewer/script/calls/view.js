// The tab of the slowest calls: a list of them, and the chosen one's tree.

import { whyCaptureIsEmpty } from "../capture.js";
import { whyNoRecords } from "../controls/recording.js";
import { byId, make, meter, nameLabel, setText } from "../dom.js";
import { isCapture } from "../files.js";
import { counted, duration, grouped, timestamp } from "../format.js";
import { List } from "../list.js";
import { own, place } from "../place.js";
import { revealCall } from "../timeline/view.js";
import { isCall, outcomeOf, textOf, timeOf, valuesOf } from "./lines.js";
/** @import { View } from "../views.js" */
/** @import { Line, Tree } from "./lines.js" */

/** Deeper rows are indented no further. */
const DEEPEST_INDENT = 30;

/** @type {Tree | undefined} */
let shownTree;

/** @param {string} outcome */
function outcomeClass(outcome) {
  return outcome === "panicked" || outcome === "failed" ? "bad" : outcome && "warning";
}

/** @param {Tree} tree */
function treeSummary({ name, lines }) {
  const [root] = lines;
  const outcome = lines.map(outcomeOf).find(Boolean) ?? "";
  return [
    make("span", "wall", timeOf(root, root.wall_ns)),
    nameLabel(name, valuesOf(root)),
    make("span", `flag ${outcomeClass(outcome)}`, outcome),
  ];
}

/**
 * @param {Line} line
 * @param {number} whole the tree's nanoseconds
 */
function treeRow(line, whole) {
  const { name = "", depth, at_ns: at, wall_ns: wall, busy_ns: busy, polls } = line;
  const outcome = outcomeOf(line);
  const marks = (outcome && ` [${outcome}]`) + (line.took_snapshot ? " <== took the snapshot" : "");
  const label = isCall(line) ? nameLabel(name, valuesOf(line) + marks) : textOf(line) + marks;
  const call = make("td", `code ${outcomeClass(outcome)}`, label);
  call.style.paddingLeft = `${10 + 12 * Math.min(depth, DEEPEST_INDENT)}px`;
  if (line.callers) call.style.whiteSpace = "pre-wrap";
  const figures = [
    at ? duration(at) : String(at ?? ""),
    timeOf(line, wall),
    timeOf(line, busy),
    polls ? grouped(polls) : "",
  ];
  const cells = figures.map((figure) => make("td", "", figure));
  const bar = make("td", "", wall === undefined ? "" : meter((at ?? 0) / whole, wall / whole));
  return make("tr", isCall(line) ? "" : "quiet", call, ...cells, bar);
}

/** @param {Tree} tree */
function showTree(tree) {
  shownTree = tree;
  const { start_ns, began_earlier = false, utc, thread, tid, cause, notes, lines } = tree;
  const whole = Math.max(1, ...lines.map(({ at_ns = 0, wall_ns = 0 }) => at_ns + wall_ns));
  const when = `${began_earlier ? "before" : "at"} ${timestamp(BigInt(start_ns))}`;
  setText("tree-title", `Began ${when}${utc ? ` (${utc})` : ""} on ${thread || "thread"}-${tid}`);
  setText("tree-notes", [...(cause ? [`Cause: ${cause.text}`] : []), ...notes].join("\n"));
  byId("tree-reveal").hidden = began_earlier;
  byId("tree-rows").replaceChildren(...lines.map((line) => treeRow(line, whole)));
}

/** @returns {View} */
export function startCalls() {
  /** @type {List<Tree>} */
  const list = new List(byId("call-list"), {
    render: treeSummary,
    isSelected: (tree) => tree === shownTree,
    choose: showTree,
    choosesOnMove: true,
  });
  byId("tree-reveal").addEventListener("click", () => {
    if (shownTree) revealCall(shownTree.lines[0].name ?? "", BigInt(shownTree.start_ns));
  });

  return {
    path: () => own(`${place.side}_calls.json`),
    async load(response) {
      /** @type {{ notes: string[], trees: Tree[], left_out: { count: number }[] }} */
      const { notes, trees: all, left_out } = await response.json();
      // A kept request can have lost all of its records.
      const trees = all.filter(({ lines }) => lines.length > 0);
      if (trees.length === 0) {
        if (isCapture) return whyCaptureIsEmpty(notes[0]);
        const cause = notes.find((note) => note.includes("trace_clock"));
        return cause ? { title: "Calls cannot be timed", text: cause } : whyNoRecords(true);
      }
      const leftOut = left_out.reduce((sum, { count }) => sum + count, all.length - trees.length);
      if (leftOut > 0) notes.push(`${counted(leftOut, "tree")} left out`);
      setText("calls-notes", notes.join(" · "));
      showTree(trees[0]);
      list.show(trees);
    },
  };
}
