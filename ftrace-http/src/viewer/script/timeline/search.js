// Finding items by name.

import { matcher } from "../format.js";
import { spotAt } from "./scene.js";
/** @import { Scene, Spot } from "./scene.js" */

/**
 * The names that match, and their items: the longest first, and equal ones in order of time.
 * @param {Scene} scene
 * @param {string} query
 */
export function findItems(scene, query) {
  const names = new Set(scene.trace.names.filter(matcher(query)));
  let count = 0;
  for (const { items } of scene.rows)
    for (const { name } of items) count += Number(names.has(name));
  return { names, count, spots: longestFirst(scene, names) };
}

/**
 * Goes round for ever, and sorts nothing until the first is asked for.
 * @param {Scene} scene
 * @param {Set<string>} names
 * @returns {Generator<{ spot: Spot, rank: number }, undefined>}
 */
function* longestFirst(scene, names) {
  const spots = scene.rows.flatMap((row) => {
    return row.items.flatMap(({ name }, index) => (names.has(name) ? [spotAt(row, index)] : []));
  });
  spots.sort(
    ({ item: a }, { item: b }) => b.end - b.start - (a.end - a.start) || a.start - b.start,
  );
  for (let at = 0; spots.length > 0; at = (at + 1) % spots.length)
    yield { spot: spots[at], rank: at + 1 };
}
