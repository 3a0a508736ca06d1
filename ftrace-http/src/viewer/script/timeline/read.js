// Reads trace.json as it arrives. It has one event a line, so no string ever holds all of it.

/**
 * @typedef {object} TraceEvent
 * @property {string} ph
 * @property {string} name
 * @property {number} tid
 * @property {number} ts microseconds
 * @property {number} [dur]
 * @property {string} [cat]
 * @property {number} [id]
 * @property {Record<string, unknown>} [args]
 */

/**
 * @typedef {object} TraceHeader
 * @property {string} tracer
 * @property {string} clock
 * @property {number} entries
 * @property {number} written
 * @property {string} origin_ns
 * @property {number} [cut_at] the length of a capture that is cut off
 */

/** More would risk the memory that a browser gives one page. */
export const MOST_EVENTS = 3_000_000;
const MILLIS_BETWEEN_PAUSES = 30;

/**
 * @param {Response} response
 * @param {(event: TraceEvent) => void} take
 * @returns {Promise<{ header: TraceHeader, isCut: boolean }>} `isCut` past `MOST_EVENTS`
 */
export async function readEvents(response, take) {
  const reader = (response.body ?? new Blob().stream()).getReader();
  const decoder = new TextDecoder();
  /** @type {TraceHeader | undefined} */
  let header;
  let [text, count, pausedAt] = ["", 0, performance.now()];
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    text += decoder.decode(chunk.value, { stream: true });
    if (!header) {
      const end = text.indexOf("\n");
      if (end < 0) continue;
      header = /** @type {TraceHeader} */ (JSON.parse(`${text.slice(0, end)}]}`).otherData);
      text = text.slice(end);
    }
    const end = text.lastIndexOf(",\n");
    if (end < 0) continue;
    /** @type {TraceEvent[]} */
    const events = JSON.parse(`[${text.slice(0, end)}]`);
    text = text.slice(end + 1);
    events.forEach(take);
    count += events.length;
    if (count >= MOST_EVENTS) {
      await reader.cancel();
      return { header, isCut: true };
    }
    if (performance.now() - pausedAt > MILLIS_BETWEEN_PAUSES) {
      await new Promise((resume) => setTimeout(resume));
      pausedAt = performance.now();
    }
  }
  if (!header) throw new Error("the file is empty");
  JSON.parse(`{"last":[${text}`).last.forEach(take);
  return { header, isCut: false };
}
