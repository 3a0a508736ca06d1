// The tab of the slowest calls: a list of them, and the chosen one's tree.

import { whyNoRecords } from "../controls/recording.js";
import { byId, make, meter, nameLabel } from "../dom.js";
import { parseDuration } from "../format.js";
import { List } from "../list.js";
import { own, place } from "../place.js";
import { revealCall } from "../timeline/view.js";
import { parseCalls } from "./parse.js";
/** @import { View } from "../views.js" */
/** @import { Tree, TreeRow } from "./parse.js" */

/** Deeper rows are indented no further. */
const DEEPEST_INDENT = 30;

/** @type {Tree | undefined} */
let shownTree;

/** @param {string} fate */
function fateClass(fate) {
  return fate === "panicked" ? "bad" : fate && "warning";
}

/** @param {Tree} tree */
function treeSummary({ name, rows }) {
  const [{ wall, text, fate: ownFate }] = rows;
  const fate = ownFate || (rows.find((row) => row.fate)?.fate ?? "");
  const values = text.slice(name.length, ownFate ? -` [${ownFate}]`.length : undefined);
  return [
    make("span", "wall", wall),
    nameLabel(name, values),
    make("span", `flag ${fateClass(fate)}`, fate),
  ];
}

/**
 * @param {TreeRow} row
 * @param {number} whole the tree's nanoseconds
 */
function treeRow({ at, wall, busy, polls, depth, text, isCall, fate }, whole) {
  const open = text.indexOf("(");
  const label = isCall ? nameLabel(text.slice(0, open), text.slice(open)) : text;
  const call = make("td", `code ${fateClass(fate)}`, label);
  call.style.paddingLeft = `${10 + 12 * Math.min(depth, DEEPEST_INDENT)}px`;
  const figures = [at, wall, busy, polls].map((figure) => make("td", "", figure));
  const bar = make("td", "", wall && meter(parseDuration(at) / whole, parseDuration(wall) / whole));
  return make("tr", isCall ? "" : "quiet", call, ...figures, bar);
}

/** @param {Tree} tree */
function showTree(tree) {
  shownTree = tree;
  const whole = Math.max(
    1,
    ...tree.rows.map(({ at, wall }) => parseDuration(at) + parseDuration(wall) || 0),
  );
  byId("tree-title").textContent = `Began ${tree.title}`;
  byId("tree-notes").textContent = tree.notes.join("\n");
  byId("tree-reveal").hidden = tree.start === undefined;
  byId("tree-rows").replaceChildren(...tree.rows.map((row) => treeRow(row, whole)));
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
    if (shownTree?.start !== undefined) revealCall(shownTree.name, shownTree.start);
  });

  return {
    path: () => own(`${place.side}_calls`),
    async load(response) {
      const { notes, trees } = parseCalls(await response.text());
      if (trees.length === 0) {
        const cause = notes.find((note) => note.includes("trace_clock"));
        return cause ? { title: "Calls cannot be timed", text: cause } : whyNoRecords(true);
      }
      byId("calls-notes").textContent = notes
        .filter((note) => !note.startsWith("tracer:"))
        .join(" · ");
      showTree(trees[0]);
      list.show(trees);
    },
  };
}
