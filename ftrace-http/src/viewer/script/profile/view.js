// The profile's tab: a table that sorts by any column.

import { perform } from "../actions.js";
import { whyCaptureIsEmpty } from "../capture.js";
import { byId, make, meter, nameLabel, setText, typed } from "../dom.js";
import { isCapture } from "../files.js";
import { counted, duration, grouped, matcher } from "../format.js";
import { place } from "../place.js";
import { onSettings, settings } from "../settings.js";
import { reloadViews, viewState } from "../views.js";
/** @import { Empty, View } from "../views.js" */

/** @typedef {{ name: string, figures: (number | undefined)[] }} ProfileRow */

/** The title and the key in JSON of each figure. The profiler and a capture each have their own. */
const FIGURES = [
  ["Hits", "calls"],
  ["Total busy", "busy_ns"],
  ["Self busy", "self_ns"],
  ...(isCapture
    ? [["Waiting", "waiting_ns"]]
    : [
        ["p50 busy", "busy_p50_ns"],
        ["p99 busy", "busy_p99_ns"],
        ["Max busy", "busy_max_ns"],
      ]),
  ["Total wall", "wall_ns"],
  ["p50 wall", "wall_p50_ns"],
  ["p99 wall", "wall_p99_ns"],
  ["Max wall", "wall_max_ns"],
];
const PROFILE_COLUMNS = ["Function", ...FIGURES.map(([title]) => title)];
const MOST_PROFILE_ROWS = 500;

const profileSearch = typed("profile-search", HTMLInputElement);
const profileHeadings = PROFILE_COLUMNS.map(profileHeading);

/** @type {ProfileRow[]} */
let profileRows = [];
let order = { column: PROFILE_COLUMNS.indexOf("Total busy"), isDescending: true };

/**
 * @param {string} title
 * @param {number} column
 */
function profileHeading(title, column) {
  const button = make("button", "", title);
  button.addEventListener("click", () => {
    order = { column, isDescending: column === order.column ? !order.isDescending : column > 0 };
    showProfile();
  });
  return make("th", "", button);
}

/**
 * @param {ProfileRow} a
 * @param {ProfileRow} b
 */
function compareRows(a, b) {
  const figure = order.column - 1;
  const ascending =
    figure < 0
      ? Number(a.name > b.name) - Number(a.name < b.name)
      : (a.figures[figure] ?? 0) - (b.figures[figure] ?? 0);
  return order.isDescending ? -ascending : ascending;
}

function showProfile() {
  const matches = matcher(profileSearch.value);
  const rows = profileRows.filter(({ name }) => matches(name)).sort(compareRows);
  // The bars show the figure that the table is sorted by, or else the total.
  const barred = order.column > 0 ? order.column - 1 : 1;
  const most = rows.reduce((most, { figures }) => Math.max(most, figures[barred] ?? 0), 1);
  const shown = rows.slice(0, MOST_PROFILE_ROWS).map(({ name, figures }) => {
    const [hits = 0, ...times] = figures;
    const cells = [
      nameLabel(name),
      grouped(hits),
      ...times.map((nanos) => (nanos === undefined ? "" : duration(nanos))),
      meter(0, (figures[barred] ?? 0) / most),
    ];
    return make("tr", "", ...cells.map((cell) => make("td", "", cell)));
  });
  byId("profile-rows").replaceChildren(...shown);
  const part = shown.length < profileRows.length ? `${grouped(shown.length)} of ` : "";
  const scope = place.instance ? " · by the top instance's filters" : "";
  byId("profile-summary").textContent = `${part}${counted(profileRows.length, "function")}${scope}`;
  profileHeadings.forEach((heading) => heading.removeAttribute("aria-sort"));
  profileHeadings[order.column].setAttribute(
    "aria-sort",
    order.isDescending ? "descending" : "ascending",
  );
}

function switchProfiler() {
  perform({
    method: "POST",
    path: "function_profile_enabled",
    body: settings?.isProfiling ? "0" : "1",
  });
}

/** @returns {Empty} */
function whyNoProfile() {
  if (settings?.isProfiling) {
    const offer = { label: "Stop profiling", run: switchProfiler };
    return {
      title: "Waiting for calls",
      text: "None of the traced functions has returned yet.",
      offer,
    };
  }
  return {
    title: "The profiler is off",
    text: "It counts and times every call of the traced functions, beside any tracer and without filling the buffer.",
    offer: { label: "Start profiling", run: switchProfiler },
  };
}

/** @returns {View} */
export function startProfile() {
  byId("profile-columns").append(...profileHeadings, make("th", ""));
  byId("profile-switch").addEventListener("click", switchProfiler);
  profileSearch.addEventListener("input", showProfile);
  onSettings((now, before) => {
    byId("profile-switch").textContent = now.isProfiling ? "Stop profiling" : "Start afresh";
    if (!before) return;
    // A long profile is work for the program to add up, so it is read again only when asked for.
    const isFollowed =
      now.isProfiling && profileRows.length <= MOST_PROFILE_ROWS && viewState() !== "loading";
    if (isFollowed || now.isProfiling !== before.isProfiling) reloadViews(["profile"]);
  });

  return {
    path: () => (isCapture ? "trace_profile.json" : "trace_stat/functions.json"),
    async load(response) {
      /** @type {{ notes: string[], functions: ({ name: string } & Record<string, number>)[] }} */
      const { notes, functions } = await response.json();
      profileRows = functions.map((row) => ({
        name: row.name,
        figures: FIGURES.map(([, key]) => row[key]),
      }));
      if (functions.length === 0) return isCapture ? whyCaptureIsEmpty(notes[0]) : whyNoProfile();
      // A capture's first note counts the functions and gives their order, as the page does itself.
      setText("profile-notes", notes.slice(isCapture ? 1 : 0).join(" · "));
      if (isCapture) byId("profile-notes").className = "quiet";
      showProfile();
    },
  };
}
