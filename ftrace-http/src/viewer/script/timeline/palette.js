// The canvas's colours, which are the style sheet's.

/** Red is left for losses and panics. */
const HUES = [215, 160, 38, 265, 190, 95, 310, 235, 55, 135, 22, 285];

/** @typedef {ReturnType<typeof readPalette>} Palette */

export function readPalette() {
  const style = getComputedStyle(document.documentElement);
  /** @param {string} name */
  const value = (name) => style.getPropertyValue(`--${name}`).trim();
  return {
    paper: value("paper"),
    panel: value("panel"),
    rule: value("rule"),
    edge: value("edge"),
    ink: value("ink"),
    quiet: value("quiet"),
    accent: value("accent"),
    tint: value("tint"),
    bad: value("bad"),
    sans: value("sans"),
    mono: value("mono"),
    slices: HUES.map((hue) => `hsl(${hue} ${value("slice")})`),
    marks: HUES.map((hue) => `hsl(${hue} ${value("mark")})`),
  };
}

/**
 * Which of a palette's `slices` and `marks` a name has, in every trace.
 * @param {string} name
 */
export function hueOf(name) {
  let hash = 0;
  // Names differ most at their ends, and a marker's may be long.
  for (let at = Math.max(0, name.length - 24); at < name.length; at++) {
    hash = Math.imul(hash ^ name.charCodeAt(at), 0x01000193);
  }
  return (hash >>> 8) % HUES.length;
}
