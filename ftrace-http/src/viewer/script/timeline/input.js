// What the wheel, the pointer and the keys do to a scene.

import { byId, isForeignKey } from "../dom.js";
import { clamp } from "../format.js";
/** @import { Scene } from "./scene.js" */

/** @typedef {(change: (scene: Scene) => void) => void} Update makes a change, and shows it */

const KEY_ZOOM = 1.5;
/** A press that moves no more pixels than this is a click. */
const CLICK_SLACK = 3;

/**
 * Zooms about the selection if it is in sight, else about the middle.
 * @param {Scene} scene
 * @param {number} factor
 */
function zoomByKey(scene, factor) {
  const item = scene.selected?.item;
  const x = item ? scene.xOf((item.start + item.end) / 2) : -1;
  scene.zoom(factor, x >= 0 && x <= scene.width ? x : scene.width / 2);
}

/** @type {[string[], (scene: Scene) => void][]} */
const TIMELINE_KEYS = [
  [["w", "+", "="], (scene) => zoomByKey(scene, 1 / KEY_ZOOM)],
  [["s", "-"], (scene) => zoomByKey(scene, KEY_ZOOM)],
  [["a"], (scene) => scene.pan(-scene.width / 8)],
  [["d"], (scene) => scene.pan(scene.width / 8)],
  [["0"], (scene) => scene.showAll()],
  [["f", "enter"], (scene) => scene.selected && scene.fit(scene.selected.item)],
  [["escape"], (scene) => (scene.selected = undefined)],
  [["arrowleft"], (scene) => scene.step(-1, 0)],
  [["arrowright"], (scene) => scene.step(1, 0)],
  [["arrowup"], (scene) => scene.step(0, -1)],
  [["arrowdown"], (scene) => scene.step(0, 1)],
];

/**
 * @param {Scene} scene
 * @param {WheelEvent} event
 */
function turnWheel(scene, { deltaX, deltaY, deltaMode, shiftKey, ctrlKey, offsetX }) {
  const pixels = deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32;
  if (shiftKey || Math.abs(deltaX) > Math.abs(deltaY))
    return scene.pan((deltaX || deltaY) * pixels);
  // A pinch on a touchpad comes as small turns with Ctrl held.
  scene.zoom(Math.exp(clamp(deltaY * pixels * (ctrlKey ? 0.012 : 0.004), -1, 1)), offsetX);
}

/**
 * @param {HTMLElement} canvas
 * @param {Update} update
 */
function followPointer(canvas, update) {
  /** @type {{ x: number, y: number, isDrag: boolean } | undefined} */
  let press;
  canvas.addEventListener("pointerdown", ({ button, pointerId, offsetX, offsetY }) => {
    if (button !== 0) return;
    canvas.setPointerCapture(pointerId);
    press = { x: offsetX, y: offsetY, isDrag: false };
  });
  canvas.addEventListener("pointermove", ({ offsetX: x, offsetY: y }) => {
    update((scene) => {
      scene.hovered = press ? undefined : scene.spotUnder(x, y);
      if (!press || (!press.isDrag && Math.hypot(x - press.x, y - press.y) <= CLICK_SLACK)) return;
      scene.pan(press.x - x);
      scene.scroll = clamp(scene.scroll + press.y - y, 0, scene.extent - scene.height);
      press = { x, y, isDrag: true };
    });
  });
  canvas.addEventListener("pointerup", ({ offsetX, offsetY }) => {
    if (press && !press.isDrag)
      update((scene) => (scene.selected = scene.spotUnder(offsetX, offsetY)));
  });
  canvas.addEventListener("lostpointercapture", () => (press = undefined));
  canvas.addEventListener("pointerleave", () => update((scene) => (scene.hovered = undefined)));
  canvas.addEventListener("dblclick", () =>
    update((scene) => scene.selected && scene.fit(scene.selected.item)),
  );
  /** @param {WheelEvent} event */
  const onWheel = (event) => {
    event.preventDefault();
    update((scene) => {
      turnWheel(scene, event);
      scene.hovered = scene.spotUnder(event.offsetX, event.offsetY);
    });
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}

/**
 * @param {HTMLElement} overview
 * @param {Update} update
 */
function followOverview(overview, update) {
  /** @param {PointerEvent} event */
  const centre = ({ buttons, offsetX, pointerId }) => {
    if (buttons !== 1) return;
    overview.setPointerCapture(pointerId);
    update((scene) => {
      const { left, span } = scene.whole;
      // With all in sight there is nowhere to move, so it closes in.
      scene.look(
        left + (offsetX / overview.clientWidth) * span,
        0.5,
        scene.span < span ? scene.span : span / 10,
      );
    });
  };
  overview.addEventListener("pointerdown", centre);
  overview.addEventListener("pointermove", centre);
}

/** @param {Update} update */
export function followInput(update) {
  followPointer(byId("canvas"), update);
  followOverview(byId("overview"), update);
  byId("tracks").addEventListener("keydown", (event) => {
    const binding = TIMELINE_KEYS.find(([keys]) => keys.includes(event.key.toLowerCase()));
    if (!binding || isForeignKey(event)) return;
    event.preventDefault();
    update((scene) => {
      scene.hovered = undefined;
      binding[1](scene);
    });
  });
}
