// A request as a command for a POSIX shell.

import { urlOf } from "./files.js";
/** @import { FileRequest } from "./files.js" */

/** A longer body goes through a pipe, since systems limit the length of an argument. */
const LONGEST_ARGUMENT = 4096;

/** @param {string} word */
function shellWord(word) {
  return /^[\w%+,./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/**
 * @param {FileRequest} request
 * @param {string[]} flags
 */
export function curlCommand({ method, path, body }, ...flags) {
  const words = ["curl", ...flags];
  if (document.body.hasAttribute("data-token")) words.push('-u ":$FTRACE_TOKEN"');
  if (method !== "GET" && method !== "POST") words.push("-X", method);
  if (body !== undefined && body.length > LONGEST_ARGUMENT) {
    words.unshift("printf %s", shellWord(body), "|");
    words.push("--data-binary @-");
  } else if (body !== undefined) {
    // After -d, a leading @ would name a file to send.
    words.push(body.startsWith("@") ? "--data-raw" : "-d", shellWord(body));
  }
  return [...words, shellWord(urlOf(path))].join(" ");
}
