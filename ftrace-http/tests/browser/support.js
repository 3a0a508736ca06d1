// The example service, a browser, and what a user does in one.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";
import puppeteer from "puppeteer-core";

const PATIENCE = 30_000;

export function launchBrowser() {
  const flags = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    // Names that are served on loopback, but that the browser treats as remote plain HTTP.
    "--host-resolver-rules=MAP *.test 127.0.0.1",
    "--no-proxy-server",
    ...(process.getuid() === 0 ? ["--no-sandbox"] : []),
  ];
  const executablePath = process.env.CHROMIUM ?? "/usr/bin/chromium";
  return puppeteer.launch({ executablePath, args: flags, headless: true, pipe: true });
}

/** Starts the example with no load of its own, so that a test knows every request. */
export async function startService(test, { token = "", flags = ["--no-load"] } = {}) {
  assert(
    process.env.FTRACE_SERVICE,
    "FTRACE_SERVICE must name the built example; see .ci/steps/viewer",
  );
  const child = spawn(process.env.FTRACE_SERVICE, ["127.0.0.1:0", ...flags], {
    env: { FTRACE_TOKEN: token },
    stdio: ["ignore", "pipe", "inherit"],
  });
  test.after(() => child.kill());
  const printed = {};
  for await (const line of createInterface(child.stdout)) {
    const [, name, address] = /^(service|endpoint): +(\S+)$/.exec(line) ?? [];
    printed[name] = address;
    if (name === "endpoint") break;
  }
  const url = printed.endpoint;
  async function request(method, path, body) {
    const response = await fetch(url + path, {
      method,
      body,
      headers: { authorization: `Bearer ${token}` },
    });
    const text = await response.text();
    assert(response.ok, text);
    return text.trim();
  }
  return {
    url,
    request,
    stop: () => child.kill(),
    read: (path) => request("GET", path),
    write: (path, body) => request("POST", path, body),
    order: async (id) => (await fetch(new URL(String(id), printed.service))).text(),
  };
}

/** Runs `ftrace view` on a capture of the service, which it then ends. Gives the viewer's URL. */
export async function viewCapture(test, service) {
  const capture = Buffer.from(await (await fetch(`${service.url}trace.ftrace`)).arrayBuffer());
  service.stop();
  const child = spawn(process.env.FTRACE_COMMAND, ["view", "-"], { env: {} });
  test.after(() => child.kill());
  child.stdin.end(capture);
  const [url] = await once(createInterface(child.stdout), "line");
  return url;
}

/** A proxy that puts the service under a prefix. It answers for the files in `standIns` itself. */
export async function startProxy(test, service, standIns = {}) {
  const prefix = "/admin/a%20b/tracing";
  const strays = [];
  const server = http.createServer((request, response) => {
    if (!request.url.startsWith(prefix)) {
      strays.push(request.url);
      return response.writeHead(404).end();
    }
    const rest = request.url.slice(prefix.length);
    const standIn = request.method === "GET" && standIns[rest.slice(1)];
    if (standIn) return response.end(standIn);
    const { method, headers } = request;
    const onward = http.request(service.url.slice(0, -1) + rest, { method, headers }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    });
    request.pipe(onward.on("error", () => response.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}${prefix}`, strays };
}

/** Waits until `read` gives `wanted`, which is a value or a pattern. */
export async function eventually(read, wanted) {
  const check = wanted instanceof RegExp ? assert.match : assert.deepEqual;
  for (const began = Date.now(); ; await pause(25)) {
    try {
      return check(await read(), wanted);
    } catch (error) {
      if (Date.now() - began > PATIENCE) throw error;
    }
  }
}

/** Opens the viewer. The test fails on any exception in the page, or any breach of its policy. */
export async function openViewer(test, browser, url) {
  const page = await browser.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    const isRefusal = message.text().startsWith("Failed to load resource");
    if (message.type() === "error" && !isRefusal) faults.push(message.text());
  });
  test.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.setViewport({ width: 1280, height: 760 });
  await page.goto(url);
  await page.waitForSelector("main[aria-busy=false]");

  /** The text of each visible element that `selector` matches. */
  const texts = (selector) =>
    page.$$eval(selector, (all) =>
      all.filter((one) => one.checkVisibility()).map((one) => one.textContent),
    );
  return Object.assign(page, {
    faults,
    texts,
    shows: (selector, wanted) =>
      eventually(
        async () => (Array.isArray(wanted) ? texts(selector) : (await texts(selector)).join("\n")),
        wanted,
      ),
    async fill(selector, text) {
      await page.$eval(selector, (field) => (field.focus(), field.select()));
      await page.keyboard.press("Backspace");
      if (text) await page.keyboard.sendCharacter(text);
    },
    async press(...keys) {
      for (const key of keys) await page.keyboard.press(key);
    },
  });
}
