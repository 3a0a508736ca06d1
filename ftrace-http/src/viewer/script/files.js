// Requests to the tracing directory, which is wherever this page came from.

/**
 * @typedef {object} FileRequest
 * @property {"GET" | "POST" | "PATCH" | "PUT" | "DELETE"} method
 * @property {string} path below the directory, percent-encoded
 * @property {string} [body]
 */

/** Whether the directory is a capture file, which has only `trace` in each format. */
export const isCapture = document.body.hasAttribute("data-capture");

/** The endpoint said no. The message is its sentence. */
export class Refusal extends Error {
  /**
   * @param {string} sentence
   * @param {string} errno
   */
  constructor(sentence, errno) {
    super(sentence);
    this.errno = errno;
  }
}

/**
 * Not a relative URL: the page's own may lack its last slash, or hold a password, which `fetch`
 * does not take.
 * @param {string} path
 */
export function urlOf(path) {
  return `${location.origin}${location.pathname.replace(/\/+$/, "")}/${path}`;
}

/**
 * @param {FileRequest} request
 * @param {AbortSignal} signal
 */
export async function send({ method, path, body }, signal = AbortSignal.timeout(30_000)) {
  const response = await fetch(urlOf(path), { method, body, signal });
  if (response.ok) return response;
  const errno = response.headers.get("Ftrace-Errno");
  if (errno) throw new Refusal((await response.text()).trim(), errno);
  throw new Refusal(`something in front of the endpoint answered ${response.status}`, "");
}

/** @param {string} path */
export async function readFile(path) {
  return (await send({ method: "GET", path })).text();
}

/**
 * What to tell the user of a failed request.
 * @param {unknown} error
 */
export function sentenceOf(error) {
  if (error instanceof Refusal) return error.message;
  const cause = error instanceof Error ? error.message : String(error);
  const server = isCapture ? "`ftrace view`" : "the program";
  return `no whole answer came from ${location.host} (${cause}); is ${server} still running?`;
}
