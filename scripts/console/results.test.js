// Present results, history, downloads, charts and figures. Run it with check.sh.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ALERT, LIMIT, inspect, query, rooms, serve, until, visit, webhook } from "./support.js";

const MARKUP = "<img src=x onerror=alert(1)><b>hall</b>";
/** The rows' own times move these streams on, so that no test waits for a window. */
const TIMED = rooms(`stdin = true\ntime = "time"\nlateness = "0s"\nclock = "data"`);
/** Their rows begin at this time in seconds, and their queries before it. */
const start = Math.floor(Date.now() / 10_000) * 10 - 3000;
const since = new Date((start - 10) * 1000).toISOString();

test("raised alerts come first, with since when, however long the history", LIMIT, async (t) => {
  const { url, register, send, api } = await serve(t, TIMED);
  await register("hot", { query: ALERT, changes: true, since });
  const at = (/** @type {number} */ after) =>
    new Date((start + after) * 1000).toISOString().replace(".000", "");
  send("attic", 35, start + 1);
  send("lab", 31, start + 2);
  // That is more reports than the page keeps.
  for (let turn = 0; turn <= 700; turn++) send("hall", turn % 2 ? 40 : 20, start + 10 + turn);
  send("hall", 20, start + 800);
  await until(t, async () => (await api("GET", "queries/hot")).last_report === 702);

  const { page, sees } = await visit(t, url);
  await sees("#now-note", "2 results");
  const standing = () =>
    page
      .locator("#now tbody tr")
      .evaluateAll((rows) =>
        rows.map((row) => [row.querySelector("time")?.title, row.lastChild?.textContent]),
      );
  assert.deepEqual(await standing(), [
    [at(2), "lab"],
    [at(1), "attic"],
  ]);
  await sees("#table .added", "hall");
  await sees("#table .removed", "hall");
  await sees("#table", /and \d+ earlier reports, in the downloads/);
  await inspect(page, "alerts");

  send("lab", 22, start + 801);
  send("cellar", 50, start + 802);
  send("hall", 20, start + 803);
  await sees("#now td", "cellar");
  assert.deepEqual(await standing(), [
    [at(802), "cellar"],
    [at(1), "attic"],
  ]);

  // The present results stay true while the reports cannot be read.
  await page.route(/\/reports\?/, (route) => route.abort());
  send("attic", 20, start + 804);
  send("hall", 20, start + 805);
  await sees("#now-note", "1 result");
});

test("downloads keep text as text, and a selection outlasts new reports", LIMIT, async (t) => {
  const { url, register, send } = await serve(t);
  await register("all", { query: query("SELECT ?room ?temp", "LATEST PER room"), changes: true });
  const { page, sees, download } = await visit(t, url);
  const formula = `=SUM(1,"2")`;
  for (const room of [formula, MARKUP]) send(room, -5);
  await sees("#now-note", "2 results");
  await sees("#now td", MARKUP);
  await sees("#table .added", MARKUP);
  await sees("#network h3", "<i>attic</i>");
  await sees("#plan .place", "<i>attic</i>");
  const undated = (/** @type {string} */ csv) =>
    csv.replace(/^[\d-]+T[\d:.]+Z/gm, "T").split("\r\n");
  const [one, other] = [`"'=SUM(1,""2"")",-5`, `${MARKUP},-5`];
  assert.deepEqual(
    new Set(undated(await download("Now", "CSV"))),
    new Set(["since,room,temp", `T,${one}`, `T,${other}`, ""]),
  );
  assert.deepEqual(
    new Set(undated(await download("History", "CSV"))),
    new Set(["time,change,room,temp", `T,added,${one}`, `T,added,${other}`, ""]),
  );
  /** @type {{ room: string, temp: number }[][]} */
  const lists = [
    JSON.parse(await download("Now", "JSON")),
    JSON.parse(await download("History", "JSON")).flatMap((/** @type {any} */ r) => r.bindings),
  ];
  for (const rows of lists) {
    assert.deepEqual(rows.map(({ room, temp }) => [room, temp]).sort(), [
      [MARKUP, -5],
      [formula, -5],
    ]);
  }

  await page.locator("#table td", { hasText: MARKUP }).selectText();
  send("lab", 1);
  await sees("#held", "Paused while text is selected");
  await page.waitForResponse(/overview/);
  await sees("#figures", /Report [23] /);
  assert.equal(await page.evaluate("String(getSelection()).trim()"), MARKUP);
  await page.locator("#results-title").click();
  await sees("#now td", "lab");
  await page.getByRole("button", { name: "Chart" }).click();
  await sees("#legend", MARKUP);
  assert.equal(await page.locator("main img, b, i").count(), 0);
});

test("the chart has a line for each group, and remembers which are chosen", LIMIT, async (t) => {
  const { url, register, send } = await serve(t, TIMED);
  const meter = "BIND(STRLEN(?room) AS ?meter)";
  const peaks = query("SELECT ?meter (MAX(?temp) AS ?peak)", "RANGE 10s STEP 10s", meter);
  await register("peaks", { query: `${peaks} GROUP BY ?meter`, since });
  const { page, sees } = await visit(t, url);
  for (let step = 0; step < 6; step++) {
    for (let id = 1; id <= 12; id++) send("m".repeat(id), 100 * id + step, start + 10 * step + 1);
  }
  const legend = () => page.locator("#legend .u-series:not(:first-child)").allTextContents();
  await sees("#legend", "meter 8804");
  assert.deepEqual(
    await legend(),
    [1, 2, 3, 4, 5, 6, 7, 8].map((id) => `meter ${id}${id}04`),
  );

  await page.getByText("8 of 12 lines").click();
  await page.getByLabel("meter 12").check();
  await sees("#line-count", "9 of 12 lines");
  await inspect(page, "lines");
  await page.getByRole("button", { name: "None" }).click();
  for (const id of [3, 11]) await page.getByLabel(`meter ${id}`).check();
  await page.reload();
  await sees("#line-count", "2 of 12 lines");
  assert.deepEqual(await legend(), ["meter 3304", "meter 111,104"]);

  // A late row corrects the latest instant.
  send("mmm", 777, start + 42);
  await sees("#legend", "meter 3777");
  await page.getByRole("button", { name: "Table" }).click();
  await sees("#table .badge", "corrected");
  await sees("#table .badge", "1 late row");
  await sees("#table td", /^777$/);
  assert.equal(await page.locator("#table td", { hasText: /^304$/ }).count(), 0);
});

test("figures are exact, and claim no delivery that was not made", LIMIT, async (t) => {
  const lines = Array.from({ length: 10_800 }, (_, time) => `${time + 1},lab,20\n`);
  const files = rooms(`file = "rooms.csv"\ntime = "time"`);
  const csv = `time,room,temp\n${lines.join("")}`;
  const { url, register } = await serve(t, { ...files, "rooms.csv": csv });
  const hook = await webhook(t, 503);
  const sums = query("SELECT (SUM(?temp) AS ?sum) (SAMPLE(?tmep) AS ?odd)", "RANGE 1h STEP 1h");
  const outputs = [`http://127.0.0.1:${hook.port}/`];
  await register("sums", { query: sums, pushdown: "none", outputs });
  const { sees } = await visit(t, url);
  await sees("#figures", "10,800 rows received, after the sources’ filters and aggregates");
  await sees("#troubles .warn", "?tmep");
  await sees("#deliveries", /nothing delivered yet, \d reports pending.*503/);
  await sees("#state", "undelivered");
  hook.status = 200;
  await sees("#deliveries .good", /delivered report \d$/);
  await sees("#state", "finished");
});

test("ASK and CONSTRUCT have tables, and no chart without a number", LIMIT, async (t) => {
  const { url, send } = await serve(t);
  const { page, sees, write, button } = await visit(t, url);
  for (const [name, form, row] of [
    ["ask", "ASK", "true"],
    ["copy", "CONSTRUCT { :house :has ?room }", "<house><has>lab"],
  ]) {
    await write(query(form, "ROWS 1"), name);
    await button("Register").click();
    await sees("#queries", `${name}running`);
    send("lab", 20);
    await sees("#table tr", row);
    await sees("#now tr", row);
    assert.ok(await page.locator("#views").isHidden());
  }
});
