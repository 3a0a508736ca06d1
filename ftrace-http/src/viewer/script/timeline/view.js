// The timeline's tab.

import { whyCaptureIsEmpty } from "../capture.js";
import { whyNoRecords } from "../controls/recording.js";
import { byId, typed } from "../dom.js";
import { isCapture } from "../files.js";
import { showMessage } from "../footer.js";
import { counted, duration, escaped, grouped } from "../format.js";
import { own, place } from "../place.js";
import { goByHand, viewLoaded, viewState } from "../views.js";
import { moveTooltip, showSelection, showTooltip } from "./details.js";
import { drawScene } from "./draw.js";
import { followInput } from "./input.js";
import { drawOverview } from "./overview.js";
import { readPalette } from "./palette.js";
import { MOST_EVENTS } from "./read.js";
import { Scene, spotAt } from "./scene.js";
import { findItems } from "./search.js";
import { firstReaching, isInstant, readTrace } from "./trace.js";
/** @import { View } from "../views.js" */
/** @import { Trace } from "./trace.js" */

const tracksBox = byId("tracks");
const tracksCanvas = typed("canvas", HTMLCanvasElement);
const itemSearch = typed("timeline-search", HTMLInputElement);

/** @type {Scene | undefined} */
let shownScene;
/** @type {ReturnType<typeof findItems> | undefined} */
let foundItems;
let shownPalette = readPalette();
let nextFrame = 0;

function drawTimeline() {
  nextFrame = 0;
  if (!shownScene || tracksBox.clientWidth === 0) return;
  drawScene(tracksCanvas, shownScene, shownPalette);
  drawOverview(typed("overview", HTMLCanvasElement), shownScene, shownPalette);
}

/** @param {(scene: Scene) => void} change */
function updateScene(change) {
  const scene = shownScene;
  if (!scene) return;
  scene.width = tracksBox.clientWidth || scene.width;
  scene.height = tracksBox.clientHeight || scene.height;
  scene.scroll = tracksBox.scrollTop;
  const { selected, hovered, scroll } = scene;
  change(scene);
  if (scene.scroll !== scroll) tracksBox.scrollTop = scene.scroll;
  if (scene.selected?.item !== selected?.item) showSelection(scene.trace, scene.selected);
  if (scene.hovered?.item !== hovered?.item) showTooltip(scene.hovered);
  nextFrame ||= requestAnimationFrame(drawTimeline);
}

function redrawTimeline() {
  updateScene(() => {});
}

function searchItems() {
  updateScene((scene) => {
    foundItems = itemSearch.value.trim() ? findItems(scene, itemSearch.value) : undefined;
    scene.found = foundItems?.names;
    byId("timeline-matches").textContent = foundItems ? `${grouped(foundItems.count)} found` : "";
  });
}

function goToNextMatch() {
  const match = foundItems?.spots.next().value;
  if (!foundItems || !match) return;
  byId("timeline-matches").textContent = `${grouped(match.rank)} of ${grouped(foundItems.count)}`;
  updateScene((scene) => {
    if (!isInstant(match.spot.item)) scene.fit(match.spot.item);
    scene.select(match.spot);
  });
}

/** @param {Trace} trace */
function showTraceSummary({ header, tracks, losses, start, end, isCut, program }) {
  const threads = counted(tracks.filter(({ tid }) => tid !== undefined).length, "thread");
  byId("timeline-summary").textContent =
    `${counted(header.entries, "record")} · ${threads} · ${duration(end - start)}`;
  const lost = losses.reduce((sum, { args }) => sum + Number(args?.records), 0);
  const warnings = [
    lost > 0 && `${counted(lost, "record")} lost`,
    header.cut_at !== undefined && "The capture is cut off; later records are missing",
    isCut && `Only the first ${grouped(MOST_EVENTS)} events or so are shown; download the rest`,
    ["counter", "x86-tsc"].includes(header.clock) &&
      `One count of the clock ${header.clock} stands as 1 ns`,
  ];
  byId("timeline-losses").textContent = warnings.filter(Boolean).join(" · ");
  byId("host").textContent = isCapture ? program : `${program} at ${location.host}`;
  document.title = `${program} · ftrace`;
}

/**
 * Goes to the timeline, and selects the longest call of `name` that began then.
 * @param {string} name
 * @param {bigint} time nanoseconds, right to a microsecond
 */
export async function revealCall(name, time) {
  goByHand({ view: "timeline" });
  await viewLoaded();
  if (viewState() !== "shown") return;
  updateScene((scene) => {
    const start = Number(time - BigInt(scene.trace.header.origin_ns));
    const spots = scene.rows.flatMap((row) => {
      const near = [];
      for (
        let at = firstReaching(row.items, start - 1000);
        row.items[at]?.start <= start + 1000;
        at++
      ) {
        if (row.items[at].name === escaped(name) && row.items[at].start >= start - 1000)
          near.push(spotAt(row, at));
      }
      return near;
    });
    const [spot] = spots.sort(({ item: a }, { item: b }) => b.end - b.start - (a.end - a.start));
    if (!spot)
      return showMessage(
        isCapture
          ? "That call's start is not among the records."
          : "That call's start is not in the timeline, which was read at another moment. Stop recording or take a snapshot to see the same records in both.",
      );
    scene.fit(spot.item);
    scene.select(spot);
  });
  tracksBox.focus();
}

/** @returns {View} */
export function startTimeline() {
  followInput(updateScene);
  tracksCanvas.addEventListener("pointermove", moveTooltip);
  tracksBox.addEventListener("scroll", redrawTimeline);
  new ResizeObserver(() => {
    tracksCanvas.style.width = `${tracksBox.clientWidth}px`;
    tracksCanvas.style.height = `${tracksBox.clientHeight}px`;
    redrawTimeline();
  }).observe(tracksBox);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    shownPalette = readPalette();
    redrawTimeline();
  });
  byId("timeline-fit").addEventListener("click", () => updateScene((scene) => scene.showAll()));
  itemSearch.addEventListener("input", searchItems);
  itemSearch.addEventListener("keydown", ({ key }) => key === "Enter" && goToNextMatch());

  return {
    path: () => own(`${place.side}.json`),
    async load(response, signal) {
      const trace = await readTrace(response);
      signal.throwIfAborted();
      showTraceSummary(trace);
      shownScene = trace.tracks.length > 0 ? new Scene(trace) : undefined;
      if (!shownScene) return isCapture ? whyCaptureIsEmpty() : whyNoRecords(false);
      byId("tracks-extent").style.height = `${shownScene.extent}px`;
      showSelection(trace, undefined);
      showTooltip(undefined);
      searchItems();
    },
  };
}
