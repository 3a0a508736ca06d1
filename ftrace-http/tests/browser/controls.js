// Changing the tracer's settings from the page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { manyFunctions } from "./large.js";
import { eventually, openViewer, startProxy, startService } from "./support.js";

const ALL = "#### all functions enabled ####";

export default function (browser) {
  test("stop, clear, start and the tracer, with an empty view that leads on", async (t) => {
    const service = await startService(t);
    const page = await openViewer(t, browser, service.url);
    await page.click("#switch");
    await page.shows("#state", ["Stopped"]);
    assert.equal(await service.read("tracing_on"), "0");
    await page.shows("#command", [`curl -d 0 ${service.url}tracing_on`]);
    await page.click("#clear");
    await page.shows("#empty-title", ["Recording is stopped"]);
    await page.select("#tracer", "nop");
    await page.shows("#empty-action", ["Use function_graph"]);
    await page.click("#empty-action");
    await page.shows("#empty-action", ["Start"]);
    await page.click("#empty-action");
    await page.shows("#empty-title", ["Waiting for calls"]);
    await service.order(3);
    await page.shows("#timeline-summary", /^\d+ records/);

    await page.fill("#size", "2M");
    await page.press("Enter");
    await eventually(() => page.$eval("#size", (field) => field.value), "2048");
  });

  test("functions are searched and ticked by keyboard", async (t) => {
    const service = await startService(t);
    const page = await openViewer(t, browser, service.url);
    const filter = () => service.read("set_ftrace_filter");
    await page.shows("#function-summary", /^All \d+ are chosen/);
    await page.press("/");
    await page.keyboard.type("PRICE");
    await page.shows("#functions [role=option]", ["service::item_price", "service::price"]);
    await page.press("ArrowDown", "ArrowDown", "Space");
    await page.shows("#functions [aria-selected=true]", ["service::price"]);
    assert.equal(await filter(), "service::price");
    await page.click("#tick-matches");
    await page.shows("#function-summary", /^2 of/);
    await page.click("#functions-1");
    await eventually(filter, "service::item_price");
    await page.click("#untick-all");
    await eventually(filter, ALL);
  });

  test("a name that the filter would misread is ticked by its number", async (t) => {
    const service = await startService(t);
    const [, second] = (await service.read("available_filter_functions")).split("\n");
    const proxy = await startProxy(t, service, {
      available_filter_functions: "a\n<b>odd name*</b>\n",
    });
    const page = await openViewer(t, browser, proxy.url);
    await page.shows("#functions [role=option]", ["a", "<b>odd name*</b>"]);
    await page.click("#functions-1");
    await eventually(() => service.read("set_ftrace_filter"), second);
  });

  test("100,000 functions make few elements, and the last can be reached", async (t) => {
    const standIns = { available_filter_functions: manyFunctions(100_000) };
    const proxy = await startProxy(t, await startService(t), standIns);
    const page = await openViewer(t, browser, proxy.url);
    await page.shows("#function-summary", /^All 100,000/);
    await page.focus("#functions");
    await page.press("End");
    await page.shows("#functions .active", ["app::module_99::function_99999"]);
    assert((await page.texts("#functions [role=option]")).length < 30);
    await page.fill("#function-search", "function_54321");
    await page.shows("#functions [role=option]", ["app::module_21::function_54321"]);
  });

  test("a trigger is refused, set, fired, re-armed and removed", async (t) => {
    const service = await startService(t);
    const page = await openViewer(t, browser, service.url);
    await page.fill("#trigger-function", "hadnle");
    await page.fill("#trigger-condition", "id == 2000");
    await page.press("Enter");
    await page.shows("#message.bad", /no function matches "hadnle"; closest: service::handle/);

    await page.fill("#trigger-function", "handle");
    await page.click("#trigger-set");
    await page.shows("#triggers", /snapshot if id == 2000 · 1 left/);
    await page.shows("#message", []);
    await service.order(2000);
    await page.shows("#message-text", ["The trigger on service::handle took a snapshot."]);
    await page.click("#message-action");
    await page.shows("#sides [aria-pressed=true]", ["Snapshot"]);
    await page.shows("#timeline-summary", /^\d+ records/);

    await page.click("#triggers ::-p-text(Re-arm)");
    await page.shows("#triggers", /1 left/);
    await page.click("#triggers ::-p-text(Remove)");
    await page.shows("#triggers li", []);
    assert.equal(await service.read("set_ftrace_filter"), ALL);
  });

  test("an instance is made, set apart from the top one, and removed", async (t) => {
    const service = await startService(t);
    const page = await openViewer(t, browser, service.url);
    const options = () => page.$$eval("#instance option", (all) => all.map((one) => one.text));
    assert.deepEqual(await options(), ["(top)"]);
    await page.click("#instance-new");
    await page.keyboard.type("side\n");
    await page.shows("#empty-action", ["Use function_graph"]);
    await page.select("#tracer", "function");
    await eventually(() => service.read("instances/side/current_tracer"), "function");
    assert.equal(await service.read("current_tracer"), "function_graph");

    await page.reload();
    await eventually(() => page.$eval("#instance", (menu) => menu.value), "side");
    page.once("dialog", (dialog) => dialog.accept());
    await page.click("#instance-remove");
    await eventually(options, ["(top)"]);
    assert.equal(await service.read("instances"), "");

    await page.goto(`${service.url}#instance=gone`);
    await page.shows("#message-text", /no instance "gone"/);
    await page.shows("#timeline-summary", /^\d+ records/);
  });
}
