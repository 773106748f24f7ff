// The console as a person uses it, in headless Chromium against real nodes. Run it with check.sh.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { folder, photograph, visit, write } from "./support.js";

const LIMIT = { timeout: 240_000 };
const ANY_PORT = "--http 127.0.0.1:0";
const TOKEN = "0123456789abcdef";
const MARKUP = "<img src=x onerror=alert(1)><b>hall</b>";

/** @param {string} more */
const rooms = (more) => ({
  "node.toml": `name = "<i>attic</i>"
    [[stream]]
    iri = "rooms"
    stdin = true
    mapping = "rooms.ttl"
    columns = { room = "string", temp = "integer" }
    ${more}`,
  "rooms.ttl": `@prefix : <eywa://local/> .
    @prefix s2sml: <http://iot.soton.ac.uk/s2s/s2sml#> .
    _:row :room "rooms.room"^^s2sml:literalMap ; :temp "rooms.temp"^^s2sml:literalMap .`,
  token: TOKEN,
});

/** @type {(select: string, window: string, more?: string) => string} */
const query = (select, window, more = "") =>
  `${select}\nFROM NAMED WINDOW :w ON :rooms [${window}]\n` +
  `WHERE { WINDOW :w { [] :room ?room ; :temp ?temp } ${more} }`;

/**
 * Whether the error's mark lies on this word. It runs in the page, between two of Ace's redraws.
 * @param {string} word
 */
function isMarked(word) {
  const { document } = globalThis;
  const tokens = [...document.querySelectorAll("#editor .ace_line span")];
  const token = tokens.find((span) => span.textContent?.includes(word))?.getBoundingClientRect();
  const mark = document.querySelector("#editor .mark.bad")?.getBoundingClientRect();
  const sides = /** @type {const} */ (["x", "y", "width"]);
  return sides.every((side) => mark && token && Math.abs(mark[side] - token[side]) < 4);
}

test("the demo shows its network, plan, table and chart", LIMIT, async (t) => {
  const url = await folder(t)(`eywa demo --console ${ANY_PORT}`).address();
  const { page, faults, sees, headers } = await visit(t, url);
  assert.match(headers["content-security-policy"], /default-src 'none'; script-src 'self';/);
  // Eight roads, four garages and one station each send two rows a second.
  await sees("#network summary", /^traffic16 rows\/s$/);
  await sees("#network summary", /^parking8 rows\/s$/);
  await sees("#network summary", /^weather2 rows\/s$/);
  await sees("#plan .at-source", /^partial\(speed\) for each pane.*traffic$/);
  await sees("#plan .step:not(.at-source)", /^group by.*client$/);
  await sees("#table td", ":Harbour");
  await sees("#legend", /:Airport\d+:Campus\d+:Harbour\d+:OldTown\d+/);
  await page.locator("#network summary", { hasText: "parking" }).click();
  await sees("#network dt", "free");
  if (process.env.SCREENSHOTS) await page.locator("#table tbody").nth(24).waitFor({ timeout: 0 });
  await photograph(page, "demo");

  await page.getByRole("button", { name: "RSP-QL example" }).click();
  await page.getByRole("button", { name: "Register" }).click();
  await sees("#table td", "TownHall");
  await page.getByRole("button", { name: "OMQ example" }).click();
  await page.getByRole("button", { name: "Replace" }).click();
  await sees("#table th", "mean");
  await sees("#legend", /mean[\d.]+/);
  await photograph(page, "omq");
  await page.setViewportSize({ width: 420, height: 2100 });
  await photograph(page, "narrow");
  await page.getByRole("button", { name: "Drop" }).click();
  await sees("#queries", /^districtsrunning$/);
  assert.deepEqual(faults, []);
});

test("an error is marked at its word, until it is mended", LIMIT, async (t) => {
  const url = await folder(t, rooms(""))(`eywa serve --node node.toml ${ANY_PORT}`).address();
  const { page, faults, sees } = await visit(t, url);
  await sees("#network summary", "rooms");
  await photograph(page, "empty");
  /** @type {(text: string, problem: RegExp, word: string) => Promise<void>} */
  const check = async (text, problem, word) => {
    await write(page, text);
    await sees("#problems .bad", problem);
    while (!(await page.evaluate(isMarked, word))) await delay(100, null, { signal: t.signal });
  };
  const good = query("SELECT ?temp", "RANGE 5s STEP 5s");
  await check(good.replace(":temp", "nope:temp"), /^Line 3, column 38: /, "nope:temp");
  await photograph(page, "error");
  const omq = `{"select": {"t": {"source": {},\n "1-aggregation": {"function": "meen", "window_size": 5}}}}`;
  await check(omq, /^Line 2, .*unknown function/, "meen");

  await write(page, good);
  await sees("#verdict", "can run");
  await page.locator("#editor .mark").waitFor({ state: "detached" });
  assert.equal(await page.locator("#problems").textContent(), "");
  assert.deepEqual(faults, []);
});

test("a source counts rows only while a page is open", LIMIT, async (t) => {
  const url = await folder(t, rooms(""))(`eywa serve --node node.toml ${ANY_PORT}`).address();
  /** @param {number} count */
  const hasWork = async (count) => {
    const metrics = async () => (await fetch(`${url}/metrics`, { signal: t.signal })).text();
    while (!(await metrics()).includes(`eywa_source_work_functions ${count}\n`)) await delay(100);
  };
  const { page } = await visit(t, url);
  await hasWork(1);
  await page.close();
  await hasWork(0);
});

test("ASK and CONSTRUCT have a table, and no chart without a number", LIMIT, async (t) => {
  const service = folder(t, rooms(""))(`eywa serve --node node.toml ${ANY_PORT}`);
  const { page, faults, sees } = await visit(t, await service.address());
  for (const [name, form, row] of [
    ["ask", "ASK", "true"],
    ["copy", "CONSTRUCT { :house :has ?room }", "<house><has>lab"],
  ]) {
    await write(page, query(form, "ROWS 1"));
    await page.getByLabel("Name").fill(name);
    await page.getByRole("button", { name: "Register" }).click();
    await sees("#queries", `${name}running`);
    service.stdin.write(`{"room": "lab", "temp": 20}\n`.repeat(2));
    await sees("#table tr", row);
    assert.ok(await page.locator("#chart").isHidden());
  }
  assert.deepEqual(faults, []);
});

test("sensor text stays text, and changes and late rows are shown", LIMIT, async (t) => {
  const run = folder(t, rooms(`time = "time"\nlateness = "0s"`));
  const service = run(`eywa serve --node node.toml ${ANY_PORT}`);
  const { page, faults, sees } = await visit(t, await service.address());
  await write(page, query("SELECT ?room ?temp", "ROWS 1 PER room", "FILTER(?temp > 30)"));
  await page.getByLabel("Name").fill("hot");
  await page.getByLabel("Changes").check();
  await page.getByRole("button", { name: "Register" }).click();
  await sees("#queries", "running");
  /** @type {(time: number, room: string, temp: number) => unknown} */
  const send = (time, room, temp) =>
    service.stdin.write(`${JSON.stringify({ time, room, temp })}\n`);
  send(10, MARKUP, 35);
  send(20, "lab", 31);
  send(30, MARKUP, 20);
  send(40, "lab", 32);
  await sees("#table .added", MARKUP);
  await sees("#table .removed", MARKUP);
  await sees("#legend", MARKUP);
  await sees("#network h3", "<i>attic</i>");
  await sees("#plan .place", "<i>attic</i>");
  send(15, "lab", 33);
  send(50, "lab", 34);
  await sees("#table .badge", "1 late row");
  await photograph(page, "marks");
  assert.equal(await page.locator("main img, b, i").count(), 0);
  assert.deepEqual(faults, []);
});

test("a correction replaces its instant in the table and the chart", LIMIT, async (t) => {
  const run = folder(t, rooms(`time = "time"\nlateness = "0s"\nclock = "data"`));
  const service = run(`eywa serve --node node.toml ${ANY_PORT}`);
  const { page, faults, sees } = await visit(t, await service.address());
  const sums = query("SELECT ?room (SUM(?temp) AS ?sum)", "RANGE 10s STEP 10s");
  await write(page, `${sums} GROUP BY ?room`);
  await page.getByLabel("Name").fill("sums");
  await page.getByRole("button", { name: "Register" }).click();
  await sees("#queries", /running|filling/);
  const start = Math.ceil(Date.now() / 10_000) * 10;
  /** @type {(after: number, room: string, temp: number) => unknown} */
  const send = (after, room, temp) =>
    service.stdin.write(`${JSON.stringify({ time: start + after, room, temp })}\n`);
  send(1, "lab", 1);
  send(21, "lab", 700);
  send(31, "hall", 1);
  await sees("#table td", /^700$/);
  send(22, "lab", 77);
  await sees("#table .badge", "corrected");
  await sees("#table td", /^777$/);
  await sees("#legend", /lab777/);
  assert.equal(await page.locator("#table td", { hasText: /^700$/ }).count(), 0);
  assert.deepEqual(faults, []);
});

test(
  "it asks for the token, and follows a source and a service that go and return",
  LIMIT,
  async (t) => {
    const run = folder(t, rooms(`clock = "source"\ntime = "time"`));
    const broker = await run("eywa-broker --listen 127.0.0.1:0").address();
    const source = run(`eywa-source node.toml --broker ${broker}`);
    const serve = `eywa serve --broker ${broker} --token-file token`;
    const service = run(`${serve} ${ANY_PORT}`);
    const url = await service.address();
    const { page, faults, sees } = await visit(t, url);
    await page.getByLabel("Token", { exact: true }).fill("wrong");
    await page.keyboard.press("Enter");
    await sees("dialog", "That is not the token.");
    await photograph(page, "token");
    await page.getByLabel("Token", { exact: true }).fill(TOKEN);
    await page.keyboard.press("Enter");
    await sees("#network summary", "0 rows/s");

    const counting = query("SELECT (COUNT(*) AS ?n)", "RANGE 1h STEP 1s");
    const registered = await page.request.post(`${url}/api/queries`, {
      headers: { authorization: `Bearer ${TOKEN}` },
      data: { name: "count", query: counting, partial: true, max_wait: "1s" },
    });
    assert.equal(registered.status(), 201);
    await sees("#table .badge", "partial");
    await source.stop("SIGKILL");
    await sees("#network .figure.bad", /unreachable|withdrawn/);
    await sees("#table .badge", "missing <rooms>");
    await photograph(page, "missing");

    run(`eywa-source node.toml --broker ${broker}`);
    await sees("#network summary", "rooms0 rows/s");

    await service.stop("SIGKILL");
    await sees("#connection", "the service does not answer");
    const shown = await page.locator("#table tbody").count();
    run(`${serve} --http ${new URL(url).host}`);
    await sees("#connection", "connected");
    await page
      .locator("#table tbody")
      .nth(shown + 3)
      .waitFor();
    const times = await page.locator("#table time").allTextContents();
    assert.equal(new Set(times).size, times.length);
    assert.deepEqual(faults, []);
  },
);
