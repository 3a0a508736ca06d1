// Changes to the tracer. Each shows its command, and its refusal if there is one.

import { curlCommand } from "./curl.js";
import { send, sentenceOf } from "./files.js";
import { hideMessage, showCommand, showMessage } from "./footer.js";
import { own } from "./place.js";
import { refreshSettings } from "./settings.js";
/** @import { FileRequest } from "./files.js" */

/** Changes reach the endpoint in the order in which they were asked for. */
let lastChange = Promise.resolve(true);

/** @param {FileRequest} request */
async function attempt(request) {
  showCommand(curlCommand(request));
  try {
    await send(request);
    hideMessage();
    return true;
  } catch (error) {
    showMessage(sentenceOf(error), { isBad: true });
    return false;
  }
}

/**
 * @param {FileRequest} request
 * @returns {Promise<boolean>} whether it was accepted
 */
export async function perform(request) {
  lastChange = lastChange.then(() => attempt(request));
  const wasAccepted = await lastChange;
  await refreshSettings();
  return wasAccepted;
}

/**
 * @param {string} file of the shown instance
 * @param {string} body
 */
export function writeOwn(file, body) {
  return perform({ method: "POST", path: own(file), body });
}

/** @param {string} body */
export function appendToFilter(body) {
  return perform({ method: "PATCH", path: own("set_ftrace_filter"), body });
}
