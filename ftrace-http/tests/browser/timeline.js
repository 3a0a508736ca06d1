// The timeline, by pointer and by keyboard.

import assert from "node:assert/strict";
import { test } from "node:test";
import { largeTrace } from "./large.js";
import { eventually, openViewer, startProxy, startService } from "./support.js";

/** The selection's facts, by their labels. */
async function facts(page) {
  const [labels, values] = [await page.texts("#selection dt"), await page.texts("#selection dd")];
  return Object.fromEntries(labels.map((label, at) => [label, values[at]]));
}

async function find(page, query) {
  await page.fill("#timeline-search", query);
  await page.press("Enter");
}

/** How many of the canvas's pixels have the colour of that name in the style sheet. */
function pixelsOf(page, colour) {
  return page.$eval(
    "#canvas",
    (canvas, colour) => {
      const hex = getComputedStyle(canvas).getPropertyValue(`--${colour}`).trim().slice(1);
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      const pixels = new DataView(data.buffer);
      let count = 0;
      for (let at = 0; at < data.length; at += 4)
        count += pixels.getUint32(at) >>> 8 === parseInt(hex, 16);
      return count;
    },
    colour,
  );
}

/** Three calls of a second each, with gaps of a second. The first has a callee as long as itself. */
function threeCalls() {
  const about = { clock: "local", entries: 8, origin_ns: "0" };
  const events = [
    ["inner", 0],
    ["first", 0],
    ["second", 2e6],
    ["third", 4e6],
  ].map(([name, ts]) => {
    return JSON.stringify({ ph: "X", tid: 1, ts, dur: 1e6, name });
  });
  return `{"otherData":${JSON.stringify(about)},"traceEvents":[\n${events.join(",\n")}\n]}\n`;
}

export default function (browser) {
  test("the keys walk the real calls, and show their values", async (t) => {
    const service = await startService(t);
    const page = await openViewer(t, browser, service.url);
    await find(page, "foo");
    await page.shows("#selection h2", ["service::foo"]);
    const { cents, Returned } = await facts(page);
    assert.match(await service.read("trace"), new RegExp(`foo\\(cents=${cents}\\)`));
    assert.equal(Number(Returned), cents > 2000 ? Math.floor(cents / 10) : 0);

    await page.focus("#tracks");
    for (const [key, name] of [
      ["ArrowUp", "price"],
      ["ArrowRight", "render"],
      ["ArrowUp", "handle"],
    ]) {
      await page.press(key);
      await page.shows("#selection h2", [`service::${name}`]);
    }
    await page.press("Escape");
    await page.shows("#selection h2", []);

    await find(page, "handle");
    const { Timestamp } = await facts(page);
    assert((await service.read("trace_calls")).includes(`# at ${Timestamp} on `));
  });

  test("the wheel, dragging and the keys move what is under the pointer", async (t) => {
    const proxy = await startProxy(t, await startService(t), { "trace.json": threeCalls() });
    const page = await openViewer(t, browser, proxy.url);
    const box = await (await page.$("#canvas")).boundingBox();
    const point = (across, row = 0) => [box.x + box.width * across, box.y + 60 + 20 * row];
    async function pointsAt(across, names, row) {
      await page.mouse.move(...point(across, row), { steps: 2 });
      await page.shows("#tooltip .code", names);
    }
    await pointsAt(0.1, ["inner"], 1);
    await pointsAt(0.1, ["first"]);
    await page.shows("#tooltip .quiet", ["Duration 1.00 s · Self 0 ns"]);
    await pointsAt(0.3, []);
    await pointsAt(0.5, ["second"]);
    await page.mouse.wheel({ deltaY: -250 });
    await pointsAt(0.3, ["second"]);

    await page.mouse.move(...point(0.95));
    await page.mouse.down();
    await page.mouse.move(...point(0.05), { steps: 4 });
    await page.mouse.up();
    await page.shows("#selection h2", []);
    await pointsAt(0.7, ["third"]);
    await page.press(..."aaaaaaaaaaaaaaaa");
    await pointsAt(0.3, ["first"]);
    await page.press("0");
    await page.mouse.click(...point(0.9));
    await page.shows("#selection h2", ["third"]);
    await page.press("f");
    await pointsAt(0.2, ["third"]);
    await page.press(..."sssss");
    await pointsAt(0.1, ["first"]);
  });

  test("lost records are counted and marked", async (t) => {
    const service = await startService(t);
    const page = await openViewer(t, browser, service.url);
    assert.equal(await pixelsOf(page, "bad"), 0);
    await service.write("buffer_size_kb", "8");
    const written = async () => /written: (\d+)\/(\d+)/.exec(await service.read("trace")).slice(1);
    await service.write("current_tracer", "nop");
    for (let [kept, all] = [0, 0]; all - kept === 0; [kept, all] = await written()) {
      await service.write("trace_marker", "x".repeat(1000));
    }
    const [kept, all] = await written();
    await page.click("#reload");
    await page.shows("#timeline-losses", new RegExp(`^${all - kept} records? lost$`));
    await eventually(async () => (await pixelsOf(page, "bad")) > 100, true);
  });

  test("a lost exit is not shown as a hang, and a name cannot reverse the text", async (t) => {
    const slice = (name, tid, isOpen) => {
      const args = { "@missing": "exit", "@open": isOpen };
      return JSON.stringify({ ph: "X", tid, ts: 0, dur: 1e6, name, args });
    };
    const otherData = JSON.stringify({ clock: "local", entries: 2, origin_ns: "0" });
    const events = [slice("gone\u202e", 1, false), slice("hung", 2, true)].join(",\n");
    const json = `{"otherData":${otherData},"traceEvents":[\n${events}\n]}\n`;
    const proxy = await startProxy(t, await startService(t), { "trace.json": json });
    const page = await openViewer(t, browser, proxy.url);
    await find(page, "gone");
    await page.shows("#selection h2", ["gone\\u{202e}"]);
    await page.shows("#selection dl", /^Durationunknown; last seen after 1.00 sEndlost/);
    await find(page, "hung");
    await page.shows("#selection dl", /^Durationover 1.00 sEndstill running/);
  });

  test("markup in a marker stays text, in light and dark", async (t) => {
    const service = await startService(t);
    const text = `</script><img src=x onerror="document.title='run'"> & é,\n]}`;
    await service.write("trace_marker", text);
    const page = await openViewer(t, browser, service.url);
    await find(page, "onerror");
    await page.shows("#selection h2", [text]);
    assert.equal(await page.$("img"), null);
    await assert.rejects(
      page.$eval("#selection", (box) => (box.innerHTML = "<b>")),
      /TrustedHTML/,
    );
    await eventually(() => page.faults.pop(), /TrustedHTML/);

    await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]);
    assert.equal(
      await page.$eval("body", (body) => getComputedStyle(body).backgroundColor),
      "rgb(20, 23, 28)",
    );
    await eventually(async () => (await pixelsOf(page, "paper")) > 100_000, true);
  });

  test("of 500,000 records, one can be found, and a frame draws few", async (t) => {
    const proxy = await startProxy(t, await startService(t), { "trace.json": largeTrace(500_000) });
    const page = await openViewer(t, browser, proxy.url);
    await page.shows("#timeline-summary", /^500,000 records · 8 threads/);
    const rectangles = await page.$eval("#canvas", async (canvas) => {
      let count = 0;
      await new Promise(requestAnimationFrame);
      canvas.getContext("2d").fillRect = () => count++;
      document.getElementById("timeline-fit").click();
      await new Promise(requestAnimationFrame);
      delete canvas.getContext("2d").fillRect;
      return count;
    });
    assert(rectangles > 10 && rectangles < 20_000, `${rectangles} rectangles`);
    await page.fill("#timeline-search", "app::");
    await page.shows("#timeline-matches", ["250,000 found"]);
    await find(page, "needle");
    assert.equal((await facts(page)).id, "123456");
  });
}
