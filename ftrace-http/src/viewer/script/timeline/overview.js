// The strip above the tracks: how many items each stretch of the trace has, and what is in sight.

import { blankCanvas } from "./draw.js";
/** @import { Palette } from "./palette.js" */
/** @import { Scene } from "./scene.js" */

const OVERVIEW_BINS = 240;

/** @type {WeakMap<Scene, number[]>} */
const densities = new WeakMap();

/**
 * For each bin, its share of the fullest one's items.
 * @param {Scene} scene
 */
function densityOf({ rows, whole }) {
  const counts = Array(OVERVIEW_BINS).fill(0);
  for (const { items } of rows) {
    for (const { start } of items)
      counts[Math.floor(((start - whole.left) / whole.span) * OVERVIEW_BINS)] += 1;
  }
  const most = Math.max(...counts);
  return counts.map((count) => count / most);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Scene} scene
 * @param {Palette} palette
 */
export function drawOverview(canvas, scene, palette) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const pen = blankCanvas(canvas, width, height, palette.paper);
  /** @param {number} time */
  const xOf = (time) => Math.round(((time - scene.whole.left) / scene.whole.span) * width);
  const [left, right] = [xOf(scene.left), xOf(scene.left + scene.span)];
  const isZoomed = scene.span < scene.whole.span;
  pen.fillStyle = palette.tint;
  if (isZoomed) pen.fillRect(left, 0, right - left, height);

  const density = densities.get(scene) ?? densityOf(scene);
  densities.set(scene, density);
  pen.fillStyle = palette.edge;
  density.forEach((share, bin) => {
    const [from, to] = [bin, bin + 1].map((edge) => Math.round((edge * width) / OVERVIEW_BINS));
    pen.fillRect(from, height, Math.max(to - from - 1, 1), -Math.ceil(share * (height - 8)));
  });

  pen.fillStyle = palette.bad;
  scene.trace.losses.forEach(({ start }) => pen.fillRect(xOf(start), 0, 1, height));
  pen.fillStyle = palette.accent;
  if (isZoomed) [left, right].forEach((x) => pen.fillRect(x - 1, 0, 2, height));
}
