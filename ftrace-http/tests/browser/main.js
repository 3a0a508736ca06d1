// Every browser test, in one browser. Each has a service and a page of its own.

import { after, describe } from "node:test";
import controls from "./controls.js";
import hosting from "./hosting.js";
import reports from "./reports.js";
import { launchBrowser } from "./support.js";
import timeline from "./timeline.js";

const browser = await launchBrowser();

describe("the viewer", () => {
  after(() => browser.close());
  for (const [name, tests] of Object.entries({ controls, timeline, reports, hosting })) {
    describe(name, () => tests(browser));
  }
});
