// Starts each part of the page.

import { startCalls } from "./calls/view.js";
import { startCapture } from "./capture.js";
import { startDownloads } from "./controls/downloads.js";
import { startFunctions } from "./controls/functions.js";
import { startInstances } from "./controls/instances.js";
import { startRecording } from "./controls/recording.js";
import { startTriggers } from "./controls/triggers.js";
import { byId } from "./dom.js";
import { isCapture } from "./files.js";
import { startFooter } from "./footer.js";
import { startProfile } from "./profile/view.js";
import { startSettings } from "./settings.js";
import { startTimeline } from "./timeline/view.js";
import { startViews } from "./views.js";

byId("host").textContent = location.host;
startFooter();
startDownloads();
if (!isCapture) {
  startRecording();
  startInstances();
  startFunctions();
  startTriggers();
}
const allViews = { timeline: startTimeline(), calls: startCalls(), profile: startProfile() };
// An empty view uses the settings to say why it is empty, so they are read first.
await (isCapture ? startCapture() : startSettings());
startViews(allViews);
