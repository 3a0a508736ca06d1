// The tabs: which view is shown, reading its file, and what stands there when it has nothing.

import { curlCommand } from "./curl.js";
import { byId, isForeignKey, setText } from "./dom.js";
import { send, sentenceOf } from "./files.js";
import { showCommand, showOffer } from "./footer.js";
import { VIEW_NAMES, go, onPlace, place } from "./place.js";
/** @import { Offer } from "./footer.js" */
/** @import { Place } from "./place.js" */

/**
 * @typedef {object} Empty why a view has nothing to show
 * @property {string} title
 * @property {string} text
 * @property {Offer} [offer]
 * @property {boolean} [isWaiting] whether recording alone will give it something
 */

/**
 * @typedef {object} View
 * @property {() => string} path the file that it shows at the present place
 * @property {(response: Response, signal: AbortSignal) => Promise<Empty | undefined>} load
 */

/** @typedef {"loading" | "shown" | "empty" | "waiting"} ViewState */

/** @type {Record<string, View>} */
let views = {};
/** @type {Map<string, { path: string, at: Date }>} What each view holds, unless that is stale. */
const loaded = new Map();
/** @type {ViewState} */
let shownState = "loading";
let loading = new AbortController();
/** @type {Promise<void>} */
let lastLoad = Promise.resolve();

/** @param {Empty | undefined} empty */
function showPanel(empty) {
  for (const name of VIEW_NAMES) byId(name).hidden = name !== place.view || Boolean(empty);
  byId("empty").hidden = !empty;
  setText("empty-title", empty?.title ?? "");
  setText("empty-text", empty?.text ?? "");
  showOffer(byId("empty-action"), empty?.offer);
  const at = loaded.get(place.view)?.at.toLocaleTimeString("en-GB");
  byId("read-at").textContent = at ? `Read at ${at}` : "";
}

/** @param {ViewState} state */
function setViewState(state) {
  shownState = state;
  document.querySelector("main")?.setAttribute("aria-busy", String(state === "loading"));
}

/** @param {AbortSignal} signal */
async function loadShownView(signal) {
  const name = place.view;
  const path = views[name].path();
  /** @type {Empty | undefined} */
  let empty;
  if (loaded.get(name)?.path !== path) {
    loaded.delete(name);
    setViewState("loading");
    try {
      empty = await views[name].load(await send({ method: "GET", path }, signal), signal);
    } catch (error) {
      const offer = { label: "Try again", run: reloadByHand };
      empty = { title: `Cannot read ${path}`, text: sentenceOf(error), offer };
    }
    if (signal.aborted) return;
    if (!empty) loaded.set(name, { path, at: new Date() });
  }
  setViewState(!empty ? "shown" : empty.isWaiting ? "waiting" : "empty");
  showPanel(empty);
}

function showView() {
  for (const name of VIEW_NAMES) {
    byId(`tab-${name}`).setAttribute("aria-selected", String(name === place.view));
    byId(`tab-${name}`).tabIndex = name === place.view ? 0 : -1;
  }
  for (const side of ["trace", "snapshot"]) {
    byId(`side-${side}`).setAttribute("aria-pressed", String(side === place.side));
  }
  byId("sides").hidden = place.view === "profile";
  loading.abort();
  loading = new AbortController();
  lastLoad = loadShownView(loading.signal);
}

/** Settles once the view that is being read is shown. */
export function viewLoaded() {
  return lastLoad;
}

/**
 * Reads these views again: the shown one now, the others when their turn comes.
 * @param {string[]} names
 */
export function reloadViews(names = VIEW_NAMES) {
  names.forEach((name) => loaded.delete(name));
  if (names.includes(place.view)) showView();
}

export function viewState() {
  return shownState;
}

function showReadCommand() {
  showCommand(curlCommand({ method: "GET", path: views[place.view].path() }));
}

/** @param {Partial<Place>} change */
export function goByHand(change) {
  go(change);
  showReadCommand();
}

function reloadByHand() {
  reloadViews();
  showReadCommand();
}

/** @param {KeyboardEvent} event */
function moveAmongTabs({ key }) {
  const step = Number(key === "ArrowRight") - Number(key === "ArrowLeft");
  if (step === 0) return;
  goByHand({ view: VIEW_NAMES.at((VIEW_NAMES.indexOf(place.view) + step) % VIEW_NAMES.length) });
  byId(`tab-${place.view}`).focus();
}

/** @param {Record<string, View>} all by name */
export function startViews(all) {
  views = all;
  for (const view of VIEW_NAMES)
    byId(`tab-${view}`).addEventListener("click", () => goByHand({ view }));
  byId("tabs").addEventListener("keydown", moveAmongTabs);
  byId("side-trace").addEventListener("click", () => goByHand({ side: "trace" }));
  byId("side-snapshot").addEventListener("click", () => goByHand({ side: "snapshot" }));
  byId("reload").addEventListener("click", reloadByHand);
  addEventListener("keydown", (event) => {
    if (event.key === "r" && !event.repeat && !isForeignKey(event)) reloadByHand();
  });
  onPlace((before) => {
    // Another tab's content must not stand under this one while it is read.
    if (before.view !== place.view) byId(before.view).hidden = byId("empty").hidden = true;
    showView();
  });
  showView();
  showReadCommand();
}
