// Where the page is served from, and the commands that it shows.

import assert from "node:assert/strict";
import { exec } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { openViewer, startProxy, startService } from "./support.js";

/** Runs the page's last command as a user would, in a shell. */
async function runCommand(page, variables = {}) {
  const [command] = await page.texts("#command");
  return (await promisify(exec)(command, { env: { PATH: process.env.PATH, ...variables } })).stdout;
}

export default function (browser) {
  test("under a prefix, with or without the last slash, no request leaves it", async (t) => {
    const proxy = await startProxy(t, await startService(t));
    for (const url of [proxy.url, `${proxy.url}/`]) {
      const page = await openViewer(t, browser, url);
      await page.shows("#timeline-summary", /^\d+ records/);
      await page.shows("#command", [`curl ${proxy.url}/trace.json`]);
    }
    assert.deepEqual(proxy.strays, []);
  });

  test("with a token, the page and its commands work, and neither shows it", async (t) => {
    const token = "open-sesame";
    const service = await startService(t, { token });
    const page = await openViewer(t, browser, service.url.replace("//", `//any:${token}@`));
    await page.click("#switch");
    await page.shows("#state", ["Stopped"]);
    assert(!(await page.content()).includes(token));
    await service.write("tracing_on", "1");
    await runCommand(page, { FTRACE_TOKEN: token });
    assert.equal(await service.read("tracing_on"), "0");
  });

  test("a command does in a shell just what its action did", async (t) => {
    const service = await startService(t);
    const page = await openViewer(t, browser, service.url);
    await page.fill("#trigger-function", "quer?");
    for (const text of ["it's $HOME `pwd` *!;", "'x".repeat(1200)]) {
      await page.fill("#trigger-condition", `table == "${text}"`);
      await page.press("Enter");
      await page.shows("#triggers", /1 left/);
      const listing = await service.read("set_ftrace_filter");
      assert(listing.includes(text));
      await service.write("set_ftrace_filter", "!query:snapshot");
      await page.shows("#triggers li", []);
      await runCommand(page);
      assert.equal(await service.read("set_ftrace_filter"), listing);
      await page.shows("#triggers", /1 left/);
      await page.click("#triggers ::-p-text(Remove)");
      await page.shows("#triggers li", []);
    }

    await page.fill("#size", "@no-such-file");
    await page.press("Enter");
    await page.shows("#message.bad", /@no-such-file/);
    assert.deepEqual([(await runCommand(page)).trim()], await page.texts("#message-text"));
  });

  test("when the program ends, the page says so and keeps what it has read", async (t) => {
    const service = await startService(t);
    const page = await openViewer(t, browser, service.url);
    service.stop();
    await page.shows("#state", ["Not connected"]);
    await page.shows("#timeline-summary", /^\d+ records/);
    await page.click("#tab-calls");
    await page.shows("#empty-text", /is the program still running\?/);
  });
}
