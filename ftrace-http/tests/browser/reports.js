// The slowest calls, the profile and the downloads.

import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, openViewer, startProxy, startService } from "./support.js";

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
    const trace_calls = `# tracer: function_graph

# at 5.000004 on <i>-1
       0   >504 us  >3.00 us      1  |  hung(name="<img src=x>  |  (") [open]

# before 5.000000 on main-2
# its start was overwritten
       0   9.01 ms   11.0 us         |  app::handle()
 1.00 us   2.00 us   2.00 us         |    app::parse() [panicked]
`;
    const proxy = await startProxy(t, await startService(t), { trace_calls });
    const page = await openViewer(t, browser, `${proxy.url}#view=calls`);
    await page.shows("#call-list .flag", ["open", "panicked"]);
    await page.shows("#tree-rows td", [
      'hung(name="<img src=x>  |  (") [open]',
      "0",
      ">504 µs",
      ">3.00 µs",
      "1",
      "",
    ]);
    await page.focus("#call-list");
    await page.press("ArrowDown");
    await page.shows("#tree-notes", ["its start was overwritten"]);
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
    const row = (_, at) => `  app::f${at}  ${at}  ${600 - at}.000 us${"  1.000 us".repeat(8)}\n`;
    const standIns = { "trace_stat/functions": Array.from({ length: 600 }, row).join("") };
    const proxy = await startProxy(t, await startService(t), standIns);
    const page = await openViewer(t, browser, `${proxy.url}#view=profile`);
    await page.shows("#profile-summary", ["500 of 600 functions"]);
    await page.click("#profile th ::-p-text(Hits)");
    await page.shows("#profile-rows tr:first-child .name", ["app::f599"]);
  });

  test("each download is a file of the shown instance and side", async (t) => {
    const service = await startService(t);
    await service.request("PUT", "instances/side");
    const page = await openViewer(t, browser, `${service.url}#instance=side&side=snapshot`);
    await page.click("#download");
    await eventually(async () => (await page.texts("#downloads a")).length, 5);
    for (const [url, name] of await page.$$eval("#downloads a", (all) =>
      all.map((a) => [a.href, a.download]),
    )) {
      assert.equal(url, `${service.url}instances/side/${name}`);
      assert.match(name, /^snapshot/);
      assert.equal((await fetch(url)).status, 200);
    }
  });
}
