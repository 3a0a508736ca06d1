// The slowest calls, the profile and the downloads.

import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, openViewer, startProxy, startService, viewCapture } from "./support.js";

export default function (browser) {
  test("a snapshot's slow call has its tree, and leads to the timeline", async (t) => {
    const service = await startService(t);
    await service.write("trace", "");
    await service.order(2000);
    const page = await openViewer(t, browser, `${service.url}#side=snapshot`);
    await page.shows("#empty-title", ["The snapshot is empty"]);
    await page.click("#snapshot");
    await page.shows("#command", [`curl -d 1 ${service.url}snapshot`]);
    await page.focus("#tab-timeline");
    await page.press("ArrowRight");
    await page.shows("#call-list [aria-selected=true]", /s+service::handle\(id=2000\)$/);
    await page.shows("#tree-rows", /stale connection for order 2000.*reconnect\(\).*~ waiting/);
    const [wall] = await page.texts("#tree-rows td:nth-child(3)");
    assert((await service.read("snapshot_calls")).includes(wall));

    await page.click("#tree-reveal");
    await page.shows("#selection h2", ["service::handle"]);
    await page.shows("#selection dl", /^Duration[\d.]+ m?sid2000/);
    await page.goBack();
    await page.shows("[role=tab][aria-selected=true]", ["Slowest calls"]);
  });

  test("the arrow keys choose among trees, whose text stays text", async (t) => {
    const call = (name, depth, outcome, more) => {
      return { kind: "call", name, depth, outcome, at_ns: 0, exact: false, count: 1, ...more };
    };
    const tree = (notes, lines, more) => {
      return {
        name: lines[0].name,
        start_ns: "5000004000",
        tid: 1,
        thread: "<i>",
        notes,
        lines,
        ...more,
      };
    };
    const args = { name: "<img src=x>  |  (\u202e" };
    const trees = [
      tree([], [call("hung", 0, "open", { wall_ns: 504_000, busy_ns: 3000, polls: 1, args })]),
      tree(
        ["its start was overwritten"],
        [call("app::handle", 0, "returned"), call("app::parse", 1, "panicked")],
        { began_earlier: true, cause: { text: "a panic" } },
      ),
    ];
    const standIns = { "trace_calls.json": JSON.stringify({ notes: [], trees, left_out: [] }) };
    const proxy = await startProxy(t, await startService(t), standIns);
    const page = await openViewer(t, browser, `${proxy.url}#view=calls`);
    await page.shows("#call-list .flag", ["open", "panicked"]);
    await page.shows("#tree-rows td", [
      "hung(name=<img src=x>  |  (\\u{202e}) [open]",
      "0",
      ">504 µs",
      ">3.00 µs",
      "1",
      "",
    ]);
    await page.focus("#call-list");
    await page.press("ArrowDown");
    await page.shows("#tree-notes", ["Cause: a panic\nits start was overwritten"]);
    await page.shows("#tree-rows .bad", ["app::parse() [panicked]"]);
    await page.shows("#tree-reveal", []);
  });

  test("the profile counts calls, and sorts", async (t) => {
    const service = await startService(t);
    const page = await openViewer(t, browser, `${service.url}#view=profile`);
    await page.shows("#empty-title", ["The profiler is off"]);
    await page.click("#empty-action");
    await page.shows("#empty-title", ["Waiting for calls"]);
    // An order of three items.
    await service.order(2);
    await page.shows("#profile-rows tr:first-child .name", ["service::handle"]);
    await page.click("#profile-switch");
    await page.shows("#profile-switch", ["Start afresh"]);
    await page.click("#profile th ::-p-text(Hits)");
    await page.shows("#profile-rows tr:first-child td:nth-child(-n+2)", [
      "service::item_price",
      "3",
    ]);
    await page.fill("#profile-search", "price");
    await page.click("#profile th ::-p-text(Hits)");
    await page.shows("#profile-rows .name", ["service::price", "service::item_price"]);
    await page.shows("[aria-sort=ascending]", ["Hits"]);
  });

  test("a long profile says how much of it is shown, and sorts all of it", async (t) => {
    const row = (_, at) => ({ name: `app::f${at}`, calls: at, busy_ns: 600 - at });
    const functions = Array.from({ length: 600 }, row);
    const standIns = { "trace_stat/functions.json": JSON.stringify({ notes: [], functions }) };
    const proxy = await startProxy(t, await startService(t), standIns);
    const page = await openViewer(t, browser, `${proxy.url}#view=profile`);
    await page.shows("#profile-summary", ["500 of 600 functions"]);
    await page.click("#profile th ::-p-text(Hits)");
    await page.shows("#profile-rows tr:first-child .name", ["app::f599"]);
  });

  test("a capture is shown under its name, with no controls", async (t) => {
    const service = await startService(t);
    await service.order(2000);
    const url = await viewCapture(t, service);
    const page = await openViewer(t, browser, `${url}#side=snapshot`);
    await page.shows("#state", ["Capture: standard input"]);
    await page.shows("aside, header button, #sides", []);
    await page.shows("#timeline-summary", /^\d+ records/);
    await page.click("#tab-calls");
    await page.shows("#tree-rows", /handle\(id=2000\).*reconnect\(\).*~ waiting/);
    await page.click("#tree-reveal");
    await page.shows("#selection h2", ["service::handle"]);
    await page.click("#tab-profile");
    await page.click("#profile th ::-p-text(Waiting)");
    await page.shows("#profile-rows tr:first-child .name", ["service::db::reconnect"]);
    await page.shows("#profile-switch", []);
    await page.click("#download");
    await eventually(async () => (await page.texts("#downloads a")).length, 6);
    for (const link of await page.$$eval("#downloads a", (all) => all.map((a) => a.href))) {
      assert((await (await fetch(link)).arrayBuffer()).byteLength > 0);
    }
  });

  test("a filter's comments and patterns are not counted as functions", async (t) => {
    const set_ftrace_filter = `*::price
# not run yet, or mistyped: no function matches "later_*"
later_*
!later_b
service::price
`;
    const proxy = await startProxy(t, await startService(t), { set_ftrace_filter });
    const page = await openViewer(t, browser, proxy.url);
    await page.shows("#function-summary", /^1 of \d+ functions chosen\. Not run yet.*: later_\*$/);
  });

  test("each download is a file of the shown instance and side", async (t) => {
    const service = await startService(t);
    await service.request("PUT", "instances/side");
    const page = await openViewer(t, browser, `${service.url}#instance=side&side=snapshot`);
    await page.click("#download");
    await eventually(async () => (await page.texts("#downloads a")).length, 6);
    for (const [url, name] of await page.$$eval("#downloads a", (all) =>
      all.map((a) => [a.href, a.download]),
    )) {
      assert.equal(url, `${service.url}instances/side/${name}`);
      assert.match(name, /^snapshot/);
      assert.equal((await fetch(url)).status, 200);
    }
  });
}
