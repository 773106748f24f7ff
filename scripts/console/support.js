// Starts real nodes and a real browser for one test, and stops them after it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** @import { TestContext } from "node:test" */
/** @import { BrowserContextOptions, Page } from "playwright-core" */

export const LIMIT = { timeout: 240_000 };
export const ANY_PORT = "--http 127.0.0.1:0";
export const TOKEN = "0123456789abcdef";
export const PHONE = { viewport: { width: 390, height: 844 }, hasTouch: true, isMobile: true };

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
after(() => browser.close());

/** A node with one stream, whose rows have a room and a temperature. */
export const rooms = (input = "stdin = true") => ({
  "node.toml": `name = "<i>attic</i>"
    [[stream]]
    iri = "rooms"
    mapping = "rooms.ttl"
    columns = { room = "string", temp = "integer" }
    ${input}`,
  "rooms.ttl": `@prefix : <eywa://local/> .
    @prefix sosa: <http://www.w3.org/ns/sosa/> .
    @prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .
    _:row a sosa:Observation ;
      :room "rooms.room"^^s2sml:literalMap ; :temp "rooms.temp"^^s2sml:literalMap .`,
  token: TOKEN,
});

/** @type {(select: string, window: string, more?: string) => string} */
export const query = (select, window, more = "") =>
  `${select}\nFROM NAMED WINDOW :w ON :rooms [${window}]\n` +
  `WHERE { WINDOW :w { [] :room ?room ; :temp ?temp } ${more} }`;

export const ALERT = query("SELECT ?room", "LATEST PER room", "FILTER(?temp > 30)");

/**
 * Waits until something holds.
 * @param {TestContext} test
 * @param {() => unknown} holds
 */
export async function until(test, holds) {
  while (!(await holds())) await delay(100, null, { signal: test.signal });
}

/**
 * A new folder with these files, and a way to run programs in it.
 * @param {TestContext} test
 * @param {Record<string, string>} files
 */
export function folder(test, files = {}) {
  const cwd = mkdtempSync(join(tmpdir(), "eywa-console-"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  /** @type {(() => Promise<unknown>)[]} */
  const running = [];
  test.after(async () => {
    await Promise.all(running.map((stop) => stop()));
    rmSync(cwd, { recursive: true });
  });
  /** @param {string} command */
  return (command) => {
    const [program, ...words] = command.split(" ");
    const path = program.startsWith("eywa") ? join(process.env.EYWA_BIN ?? "", program) : program;
    const child = spawn(path, words, { cwd });
    const closed = once(child, "close");
    const stop = () => (child.kill("SIGKILL"), closed);
    running.push(stop);
    let output = "";
    // The service may log its broker's address before its own.
    const scheme = program === "eywa-broker" ? "tcp" : "https?";
    const own = new RegExp(String.raw`${scheme}://127\.0\.0\.1:\d+(?=\D)`);
    /** Where it listens. @type {Promise<string>} */
    const address = new Promise((resolve) => {
      for (const pipe of [child.stdout, child.stderr]) {
        pipe.on("data", (chunk) => {
          output += stripVTControlCharacters(String(chunk));
          const found = own.exec(output);
          if (found) resolve(found[0]);
        });
      }
    });
    const ended = async () => assert.fail(`${command} ended (${await closed}):\n${output}`);
    return { child, closed, stop, address: () => Promise.race([address, ended()]) };
  };
}

/**
 * Starts a service on the node in these files.
 * @param {TestContext} test
 * @param {Record<string, string>} files
 */
export async function serve(test, files = rooms()) {
  const run = folder(test, files);
  const { child, address } = run(`eywa serve --node node.toml ${ANY_PORT}`);
  const url = await address();
  /** @type {(method: string, path: string, body?: object) => Promise<any>} */
  const api = async (method, path, body) => {
    const headers = { "content-type": "application/json" };
    const init = { method, headers, body: JSON.stringify(body) };
    const response = await fetch(`${url}/api/${path}`, init);
    const text = await response.text();
    assert.ok(response.ok, text);
    return text && JSON.parse(text);
  };
  return {
    ...{ url, child, run, api },
    /** Registers a query, and waits until it has started. */
    register: async (/** @type {string} */ name, /** @type {object} */ registration) => {
      await api("PUT", `queries/${name}`, registration);
      await until(test, async () => (await api("GET", `queries/${name}`)).state !== "starting");
    },
    /** @type {(room: string, temp: number, time?: number) => unknown} */
    send: (room, temp, time) => child.stdin.write(`${JSON.stringify({ room, temp, time })}\n`),
  };
}

/**
 * Starts an HTTP server that answers with `status`, and keeps the requests that it accepts.
 * @param {TestContext} test
 * @param {number} status
 */
export async function webhook(test, status) {
  /** @type {{ status: number, port: number, taken: import("node:http").IncomingMessage[] }} */
  const hook = { status, port: 0, taken: [] };
  const server = createServer((request, response) => {
    if (hook.status === 200) hook.taken.push(request);
    request.resume().on("end", () => response.writeHead(hook.status).end());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  hook.port = /** @type {import("node:net").AddressInfo} */ (server.address()).port;
  const close = () => server.close().closeAllConnections();
  test.after(close);
  return Object.assign(hook, { close });
}

/**
 * Opens the console. The test fails after a script error, a breach of the
 * Content-Security-Policy, a missing file or a request to any other place.
 * @param {TestContext} test
 * @param {string} url
 * @param {BrowserContextOptions} [device]
 */
export async function visit(test, url, device) {
  const context = await browser.newContext({ viewport: { width: 1440, height: 860 }, ...device });
  context.setDefaultTimeout(90_000);
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  /** What the page has asked the user to confirm. @type {string[]} */
  const questions = [];
  test.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("request", (request) => request.url().includes(url) || faults.push(request.url()));
  page.on("console", (message) => {
    const isRefusal = message.location().url.includes("/api/");
    if (message.type() === "error" && !isRefusal) faults.push(message.text());
  });
  page.on("dialog", (dialog) => {
    (dialog.type() === "confirm" ? questions : faults).push(dialog.message());
    return dialog.accept();
  });
  const response = await page.goto(url);
  const button = (/** @type {string | RegExp} */ name) =>
    page.getByRole("button", { name, exact: true });
  return {
    ...{ page, questions, button, headers: response?.headers() ?? {} },
    /** Waits for an element that has this text. */
    sees: (/** @type {string} */ selector, /** @type {string | RegExp} */ hasText = "") =>
      page.locator(selector, { hasText }).first().waitFor(),
    /** Begins a new draft. */
    write: async (/** @type {string} */ text, name = "") => {
      await button("New").click();
      await page.keyboard.insertText(text);
      await page.getByLabel("Name", { exact: true }).fill(name);
    },
    /** Presses a pane's button, and gives the file. @type {(pane: string, format: string) => Promise<string>} */
    download: async (pane, name) => {
      const file = page.waitForEvent("download");
      await page.getByRole("region", { name: pane }).getByRole("button", { name }).click();
      return readFileSync(await (await file).path(), "utf8");
    },
  };
}

/**
 * Checks the page with axe-core in both colour schemes, and takes pictures if they are asked for.
 * @param {Page} page
 * @param {string} name
 */
export async function inspect(page, name) {
  await page.evaluate(axe.source);
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    const pictures = process.env.SCREENSHOTS;
    if (pictures) {
      await page.evaluate("new Promise(requestAnimationFrame)");
      await page.screenshot({ path: join(pictures, `${name}-${colorScheme}.png`), fullPage: true });
    }
    const options = { preload: false, rules: { "target-size": { enabled: true } } };
    /** @type {axe.AxeResults} */
    const { violations } = await page.evaluate(`axe.run(${JSON.stringify(options)})`);
    const found = violations.flatMap(({ id, nodes }) =>
      nodes.map((node) => `${id} at ${node.target}: ${node.failureSummary}`),
    );
    assert.deepEqual(found, []);
  }
}
