// Prints how long the viewer takes over large files. Run it as .ci/steps/viewer runs the tests.

import { test } from "node:test";
import { largeTrace, manyFunctions } from "./large.js";
import { launchBrowser, openViewer, startProxy, startService } from "./support.js";

/** In the page: the milliseconds from a click on Reload until the timeline is drawn. */
async function timeReload() {
  const began = performance.now();
  document.getElementById("reload").click();
  do await new Promise(requestAnimationFrame);
  while (document.querySelector("main[aria-busy=true]"));
  await new Promise(requestAnimationFrame);
  return performance.now() - began;
}

/** In the page: the milliseconds to draw and rasterise each frame of a zoom in and out again. */
async function timeFrames() {
  const canvas = document.getElementById("canvas");
  const times = [];
  for (let frame = 0; frame < 200; frame++) {
    // Callbacks run in order, so the page's own falls between these two.
    let began;
    requestAnimationFrame(() => (began = performance.now()));
    const turn = { deltaY: frame < 100 ? -25 : 25, clientX: 800, clientY: 300 };
    canvas.dispatchEvent(new WheelEvent("wheel", turn));
    await new Promise(requestAnimationFrame);
    canvas.getContext("2d").getImageData(0, 0, 1, 1);
    times.push(performance.now() - began);
  }
  return times.sort((a, b) => a - b);
}

/** In the page: the milliseconds that a search of the functions takes. */
function timeSearch() {
  const field = Object.assign(document.getElementById("function-search"), { value: "module_1 99" });
  const began = performance.now();
  field.dispatchEvent(new Event("input"));
  return performance.now() - began;
}

for (const instants of [false, true]) {
  test(`500,000 records of ${instants ? "function" : "function_graph"}`, async (t) => {
    const browser = await launchBrowser();
    const proxy = await startProxy(t, await startService(t), {
      "trace.json": Buffer.from(largeTrace(500_000, { instants })),
      available_filter_functions: manyFunctions(100_000),
    });
    const page = await openViewer(t, browser, proxy.url);
    t.after(() => browser.close());
    await page.setViewport({ width: 1920, height: 1080 });
    t.diagnostic(`read and shown in ${(await page.evaluate(timeReload)).toFixed(0)} ms`);
    const frames = await page.evaluate(timeFrames);
    const [median, p95] = [frames[100], frames[190]].map((time) => time.toFixed(1));
    t.diagnostic(`a frame: median ${median} ms, 95th percentile ${p95} ms`);
    t.diagnostic(
      `a search of 100,000 functions: ${(await page.evaluate(timeSearch)).toFixed(0)} ms`,
    );
  });
}
