// The profile's tab: a table that sorts by any column.

import { perform } from "../actions.js";
import { byId, make, meter, nameLabel, typed } from "../dom.js";
import { counted, duration, grouped, matcher } from "../format.js";
import { place } from "../place.js";
import { onSettings, settings } from "../settings.js";
import { reloadViews, viewState } from "../views.js";
import { parseProfile } from "./parse.js";
/** @import { Empty, View } from "../views.js" */
/** @import { ProfileRow } from "./parse.js" */

const PROFILE_COLUMNS = [
  "Function",
  "Hits",
  "Total busy",
  "Self busy",
  "p50 busy",
  "p99 busy",
  "Max busy",
  "Total wall",
  "p50 wall",
  "p99 wall",
  "Max wall",
];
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
      : a.figures[figure] - b.figures[figure];
  return order.isDescending ? -ascending : ascending;
}

function showProfile() {
  const matches = matcher(profileSearch.value);
  const rows = profileRows.filter(({ name }) => matches(name)).sort(compareRows);
  // The bars show the figure that the table is sorted by, or else the total.
  const barred = order.column > 0 ? order.column - 1 : 1;
  const most = rows.reduce((most, { figures }) => Math.max(most, figures[barred]), 1);
  const shown = rows.slice(0, MOST_PROFILE_ROWS).map(({ name, figures }) => {
    const [hits, ...times] = figures;
    const cells = [
      nameLabel(name),
      grouped(hits),
      ...times.map(duration),
      meter(0, figures[barred] / most),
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
    path: () => "trace_stat/functions",
    async load(response) {
      const { rows, notes } = parseProfile(await response.text());
      profileRows = rows;
      if (rows.length === 0) return whyNoProfile();
      byId("profile-notes").textContent = notes.join(" · ");
      showProfile();
    },
  };
}
