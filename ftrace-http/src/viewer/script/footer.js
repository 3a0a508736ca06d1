// The foot of the page: the last action's command, and a refusal or other news.

import { byId, setText } from "./dom.js";

/** @typedef {{ label: string, run: () => void }} Offer */

const KEPT_COMMANDS = 100;

/** @type {string[]} */
let commands = [];

/** @param {string} command */
export function showCommand(command) {
  if (command !== commands.at(-1)) commands = [...commands, command].slice(-KEPT_COMMANDS);
  setText("command", command);
  byId("command-copy").textContent = "Copy";
}

/**
 * @param {HTMLElement} button
 * @param {Offer} [offer] without one, the button is hidden
 */
export function showOffer(button, offer) {
  button.hidden = !offer;
  button.textContent = offer?.label ?? "";
  button.onclick = () => offer?.run();
}

/**
 * @param {string} text
 * @param {{ isBad?: boolean, offer?: Offer }} [how]
 */
export function showMessage(text, { isBad = false, offer } = {}) {
  byId("message").hidden = false;
  byId("message").classList.toggle("bad", isBad);
  setText("message-text", text);
  showOffer(byId("message-action"), offer);
}

export function hideMessage() {
  byId("message").hidden = true;
}

async function copyCommand() {
  try {
    await navigator.clipboard.writeText(commands.at(-1) ?? "");
    byId("command-copy").textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from pages that came by plain HTTP from another machine.
    getSelection()?.selectAllChildren(byId("command"));
    byId("command-copy").textContent = "Selected";
  }
}

export function startFooter() {
  byId("message-close").addEventListener("click", hideMessage);
  byId("message-action").addEventListener("click", hideMessage);
  byId("command-copy").addEventListener("click", copyCommand);
  byId("history").addEventListener("beforetoggle", () => {
    setText("history", commands.join("\n"));
  });
}
