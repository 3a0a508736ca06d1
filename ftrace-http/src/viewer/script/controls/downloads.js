// The menu of the shown records' files.

import { curlCommand } from "../curl.js";
import { byId, make } from "../dom.js";
import { urlOf } from "../files.js";
import { showCommand } from "../footer.js";
import { own, place } from "../place.js";

const EXPORTS = [
  [".ftrace", "A capture, for ftrace report, view and diff"],
  [".json", "Perfetto, speedscope, the Firefox Profiler"],
  [".dat", "trace-cmd report, KernelShark"],
  [".folded", "Flame graphs"],
  ["_calls", "The slowest calls, as text"],
  ["", "Every record, as text"],
];

/** @param {string[]} row of `EXPORTS` */
function downloadLink([suffix, purpose]) {
  const file = place.side + suffix;
  const path = own(file);
  const link = make("a", "", make("code", "", file), make("span", "quiet", purpose));
  link.href = urlOf(path);
  link.download = file;
  link.addEventListener("click", () => {
    showCommand(curlCommand({ method: "GET", path }, "-O"));
    byId("downloads").hidePopover();
  });
  return link;
}

export function startDownloads() {
  byId("download").addEventListener("click", () => {
    byId("downloads").replaceChildren(...EXPORTS.map(downloadLink));
  });
}
