// Starts real nodes and a real browser for one test, and stops them after it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { stripVTControlCharacters } from "node:util";
import { chromium } from "playwright-core";

/** @import { TestContext } from "node:test" */
/** @import { Page } from "playwright-core" */

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
after(() => browser.close());

/**
 * A new folder with these files, and a way to run Eywa's programs in it.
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
    const child = spawn(join(process.env.EYWA_BIN ?? "", program), words, { cwd });
    const closed = once(child, "close");
    const stop = (/** @type {NodeJS.Signals} */ signal = "SIGTERM") => (child.kill(signal), closed);
    running.push(stop);
    let output = "";
    // The service may log its broker's address before its own.
    const scheme = program === "eywa-broker" ? "tcp" : "http";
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
    return { stdin: child.stdin, stop, address: () => Promise.race([address, ended()]) };
  };
}

/**
 * Opens the console. `faults` collects script errors, breaches of the Content-Security-Policy,
 * missing files and requests to any other place.
 * @param {TestContext} test
 * @param {string} url
 */
export async function visit(test, url) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 860 } });
  test.after(() => page.close());
  page.setDefaultTimeout(60_000);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  page.on("console", (message) => {
    const isRefusal = /\/(api\/|health)/.test(message.location().url);
    if (message.type() === "error" && !isRefusal) faults.push(message.text());
  });
  page.on("dialog", (dialog) => {
    if (dialog.type() !== "confirm") faults.push(dialog.message());
    return dialog.accept();
  });
  const response = await page.goto(url);
  /** Waits for an element that has this text. */
  const sees = (/** @type {string} */ selector, /** @type {string | RegExp} */ hasText = "") =>
    page.locator(selector, { hasText }).first().waitFor();
  return { page, faults, sees, headers: response?.headers() ?? {} };
}

/**
 * @param {Page} page
 * @param {string} query
 */
export async function write(page, query) {
  await page.getByRole("button", { name: "New" }).click();
  await page.keyboard.insertText(query);
}

/**
 * @param {Page} page
 * @param {string} name
 */
export async function photograph(page, name) {
  const pictures = process.env.SCREENSHOTS;
  if (!pictures) return;
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    await page.evaluate("new Promise(requestAnimationFrame)");
    await page.screenshot({ path: join(pictures, `${name}-${colorScheme}.png`) });
  }
}
