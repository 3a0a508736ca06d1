// Starting, stopping, snapshots, the tracer and the buffer's size.

import { writeOwn } from "../actions.js";
import { byId, setOptions, typed } from "../dom.js";
import { go, place } from "../place.js";
import { onSettings, onUnreachable, settings } from "../settings.js";
import { reloadViews, viewState } from "../views.js";
/** @import { Settings } from "../settings.js" */
/** @import { Empty } from "../views.js" */

const RECORD_VIEWS = ["timeline", "calls"];

const tracerMenu = typed("tracer", HTMLSelectElement);
const sizeField = typed("size", HTMLInputElement);

/** Shows the snapshot as it is now. */
export function showSnapshot() {
  go({ side: "snapshot", view: place.view === "profile" ? "timeline" : place.view });
  reloadViews(RECORD_VIEWS);
}

/** Reads the buffer again, and leaves a snapshot that is being looked at as it is. */
function reloadBuffer() {
  reloadViews(RECORD_VIEWS.filter((view) => place.side === "trace" || view !== place.view));
}

async function takeSnapshot() {
  if (await writeOwn("snapshot", "1")) showSnapshot();
}

/**
 * Why the shown records have nothing for a view, and the way on.
 * @param {boolean} needsGraph whether the view shows nothing of other tracers
 * @returns {Empty}
 */
export function whyNoRecords(needsGraph) {
  const tracer = settings?.tracer;
  if (place.side === "snapshot" && !(needsGraph && tracer !== "function_graph")) {
    return {
      title: "The snapshot is empty",
      text: "A snapshot keeps the buffer as it is, while recording goes on. Take one now, or set a trigger to take one when a call is slow.",
      offer: { label: "Take snapshot", run: takeSnapshot },
    };
  }
  if (tracer === "nop" || (needsGraph && tracer === "function")) {
    return {
      title: "No calls are being timed",
      text: `The tracer is ${tracer}. With function_graph, each call is recorded with its duration.`,
      // Events and messages need no tracer.
      isWaiting: !needsGraph,
      offer: {
        label: "Use function_graph",
        run: () => writeOwn("current_tracer", "function_graph"),
      },
    };
  }
  if (settings?.isOn === false) {
    return {
      title: "Recording is stopped",
      text: "The buffer has nothing to show.",
      isWaiting: true,
      offer: { label: "Start", run: () => writeOwn("tracing_on", "1") },
    };
  }
  return {
    title: "Waiting for calls",
    text: "None of the traced functions has run yet.",
    isWaiting: true,
  };
}

/**
 * @param {string} text
 * @param {string} className
 * @param {string} [title]
 */
function showState(text, className, title = "") {
  if (byId("state").textContent !== text) byId("state").textContent = text;
  Object.assign(byId("state"), { className, title });
}

/**
 * @param {Settings} now
 * @param {Settings | undefined} before
 */
function showRecording(now, before) {
  showState(now.isOn ? "Recording" : "Stopped", now.isOn ? "recording" : "");
  byId("switch").textContent = now.isOn ? "Stop" : "Start";
  setOptions(tracerMenu, now.tracers, now.tracer);
  if (document.activeElement !== sizeField) sizeField.value = now.size;

  if (!before) return;
  const hasChanged = before.tracer !== now.tracer || (before.isOn && !now.isOn);
  if (hasChanged || (now.isOn && viewState() === "waiting")) reloadBuffer();
}

export function startRecording() {
  onSettings(showRecording);
  onUnreachable((sentence) => showState("Not connected", "unreachable", sentence));
  byId("switch").addEventListener("click", () =>
    writeOwn("tracing_on", settings?.isOn ? "0" : "1"),
  );
  byId("snapshot").addEventListener("click", takeSnapshot);
  byId("clear").addEventListener("click", async () => {
    if (await writeOwn("trace", "")) reloadBuffer();
  });
  tracerMenu.addEventListener("change", () => writeOwn("current_tracer", tracerMenu.value));
  sizeField.addEventListener("change", async () => {
    if (await writeOwn("buffer_size_kb", sizeField.value)) sizeField.value = settings?.size ?? "";
  });
}
