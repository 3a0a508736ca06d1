// What differs when the page shows a capture file, as under `ftrace view`, and not a live program.

import { byId, setText } from "./dom.js";
import { readFile, sentenceOf } from "./files.js";
/** @import { Empty } from "./views.js" */

/**
 * @param {string} [note] the reason that the capture's own report gives
 * @returns {Empty}
 */
export function whyCaptureIsEmpty(note) {
  return { title: "The capture has nothing for this view", text: note ?? "It has no records." };
}

/** Says which file is shown. The style sheet hides the controls. */
export async function startCapture() {
  byId("state").className = "capture";
  try {
    setText("state", `Capture: ${(await readFile("capture_name")).trim()}`);
  } catch (error) {
    setText("state", sentenceOf(error));
  }
}
