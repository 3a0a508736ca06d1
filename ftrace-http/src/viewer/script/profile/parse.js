// Reads trace_stat/functions.

import { linesOf } from "../format.js";

/** @typedef {{ name: string, figures: number[] }} ProfileRow hits, five busy times, four wall times (ns) */

const PROFILE_LINE = /^ {2}(\S.*?) +(\d+)((?: +[\d.]+ us){9})$/;

/**
 * @param {string} text
 * @returns {{ rows: ProfileRow[], notes: string[] }}
 */
export function parseProfile(text) {
  const lines = linesOf(text);
  const rows = lines.flatMap((line) => {
    const [, name, hits, times] = PROFILE_LINE.exec(line) ?? [];
    if (!name) return [];
    const nanos = times.split("us", 9).map((micros) => Math.round(Number(micros) * 1000));
    return [{ name, figures: [Number(hits), ...nanos] }];
  });
  return {
    rows,
    notes: lines.filter((line) => line.startsWith("# ")).map((line) => line.slice(2)),
  };
}
