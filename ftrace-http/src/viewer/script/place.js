// What the page is showing. It is kept in the address, so reloading and going back keep it.

import { isCapture } from "./files.js";

/**
 * @typedef {object} Place
 * @property {string} instance empty for the top one
 * @property {"trace" | "snapshot"} side which of the instance's buffers
 * @property {string} view
 */

export const VIEW_NAMES = ["timeline", "calls", "profile"];

/** @type {((before: Place) => void)[]} */
const placeListeners = [];

/** @type {Readonly<Place>} */
export let place = placeInAddress();

/** @returns {Place} */
function placeInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return {
    instance: isCapture ? "" : (given.get("instance") ?? ""),
    side: !isCapture && given.get("side") === "snapshot" ? "snapshot" : "trace",
    view: VIEW_NAMES.find((name) => name === given.get("view")) ?? VIEW_NAMES[0],
  };
}

function followAddress() {
  const before = place;
  place = placeInAddress();
  if (JSON.stringify(before) !== JSON.stringify(place)) {
    placeListeners.forEach((listener) => listener(before));
  }
}

/** @param {Partial<Place>} change */
export function go(change) {
  const parts = Object.entries({ ...place, ...change }).filter(([, value]) => value);
  location.hash = new URLSearchParams(parts).toString();
  followAddress();
}

/** @param {(before: Place) => void} listener */
export function onPlace(listener) {
  placeListeners.push(listener);
}

/** @param {string} name */
export function instancePath(name) {
  return `instances/${encodeURIComponent(name)}`;
}

/**
 * The path of the shown instance's `file`.
 * @param {string} file
 */
export function own(file) {
  return place.instance ? `${instancePath(place.instance)}/${file}` : file;
}

addEventListener("hashchange", followAddress);
