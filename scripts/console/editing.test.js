// Writing, trying, registering and replacing queries.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ALERT, LIMIT, inspect, query, rooms, serve, until, visit, webhook } from "./support.js";

/** @param {import("playwright-core").Page} page */
const textOf = (page) => page.evaluate("ace.edit('editor').getValue()");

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

test("Replace keeps options and outputs, and if it fails the query", LIMIT, async (t) => {
  const [{ url, register, api, send }, hook] = [await serve(t), await webhook(t, 200)];
  const secret = { to: `http://127.0.0.1:${hook.port}/s3cret`, headers: { key: "s3cret" } };
  const options = { changes: true, partial: true, max_wait: "30s" };
  await register("hot", { query: ALERT, ...options, outputs: ["file:a.csv", "file:b", secret] });
  const { page, sees, button } = await visit(t, url);
  const before = await api("GET", "queries/hot");
  await sees("#verdict", "can run");
  await button("Options and outputs (3)").click();
  assert.ok(await page.getByLabel("Partial").isChecked());
  assert.equal(await page.getByLabel("Longest wait").inputValue(), "30s");
  const urls = page.getByLabel("URL");
  assert.equal(await urls.nth(2).inputValue(), `http://127.0.0.1:${hook.port}/…`);
  await inspect(page, "settings");

  await urls.nth(1).fill("carrier-pigeon:home");
  await button("Replace").click();
  await sees("#refusal .bad", "output");
  assert.deepEqual((await api("GET", "queries/hot")).outputs, before.outputs);

  await button("Remove").nth(1).click();
  await urls.first().fill("file:c.csv");
  await button("Add an output").click();
  await page.keyboard.insertText("file:d");
  await page.getByLabel("A message for each result").last().check();
  await page.getByLabel("Longest wait").fill("");
  await page.getByLabel("Memory limit").fill("64");
  await page.locator("#editor").click();
  await page.keyboard.press("Control+a");
  await page.keyboard.insertText(ALERT.replace("30", "40"));
  await button("Replace").click();
  await sees("#deliveries", "c.csv");
  const after = await api("GET", "queries/hot");
  const { partial, changes, max_wait, memory_limit, registered } = after;
  assert.deepEqual(
    { partial, changes, max_wait, memory_limit, registered },
    { ...options, max_wait: null, memory_limit: 64 << 20, registered: before.registered },
  );
  assert.match(after.query, /> 40/);
  assert.deepEqual(
    after.outputs.map((/** @type {any} */ { settings }) => [settings.to, settings.each]),
    [
      [null, false],
      ["file:c.csv", false],
      ["file:d", true],
    ],
  );
  send("attic", 45);
  await until(t, () => hook.taken.length > 0);
  assert.deepEqual([hook.taken[0].url, hook.taken[0].headers.key], ["/s3cret", "s3cret"]);
});

test("a new draft under a taken name leaves that query's options and outputs", LIMIT, async (t) => {
  const { url, register, api } = await serve(t);
  await register("hot", { query: ALERT, partial: true, outputs: ["file:a"] });
  const { sees, button, write } = await visit(t, url);
  await sees("#state", "running");
  await write(query("SELECT ?temp", "ROWS 1"), "hot");
  await button("Replace").click();
  await button("Options and outputs (1)").waitFor();
  const { partial, outputs, columns } = await api("GET", "queries/hot");
  assert.deepEqual([partial, outputs.length, columns], [true, 1, ["temp"]]);
});

test("no edits or undelivered reports are given up without a question", LIMIT, async (t) => {
  const [{ url, register, send, api }, hook] = [await serve(t), await webhook(t, 422)];
  const target = `http://127.0.0.1:${hook.port}/`;
  await register("hot", { query: ALERT, changes: true, outputs: [target] });
  const { page, sees, button, write, questions } = await visit(t, url);
  send("attic", 35);
  await sees("#deliveries", "1 set aside");
  await button("Options and outputs (1)").click();
  await button("Remove").click();
  await button("Replace").click();
  await until(t, async () => (await api("GET", "queries/hot")).outputs.length === 0);
  assert.match(questions.join(), /^Replace hot\? This gives up 1 undelivered report for http:/);
  await page.locator("#deliveries .delivery").waitFor({ state: "detached" });
  await until(t, async () => await button("Try on the last hour").isEnabled());

  await write("SELECT mine");
  await button("New").click();
  assert.deepEqual(questions.slice(1), ["Discard the edits in the editor?"]);
  // Undo does not bring back the text of another query.
  await page.keyboard.press("Control+z");
  assert.equal(await textOf(page), "");
});

test("a change from elsewhere is noticed, and a reload loses no draft", LIMIT, async (t) => {
  const { url, register, api } = await serve(t);
  for (const name of ["first", "hot"]) await register(name, { query: ALERT });
  const { page, sees, button, questions } = await visit(t, url);
  await button(/^hot/).click();
  await register("hot", { query: `${ALERT} # theirs` });
  await sees("#notice", "hot was changed elsewhere. This is the new one.");
  assert.equal(await textOf(page), `${ALERT} # theirs`);

  await page.locator("#editor").click();
  await page.keyboard.press("Control+End");
  await page.keyboard.insertText(" and mine");
  await page.getByLabel("Changes").check();
  await register("hot", { query: `${ALERT} # again`, partial: true });
  await sees("#notice", "hot was changed elsewhere since you began this draft.");
  await page.reload();
  await sees("#results-title", "hot");
  await sees("#notice", "hot was changed elsewhere since you began this draft.");
  assert.equal(await textOf(page), `${ALERT} # theirs and mine`);
  await inspect(page, "changed");

  await button("Replace").click();
  await until(t, async () => (await api("GET", "queries/hot")).changes);
  assert.match(questions.join(), /It was changed elsewhere/);
  assert.equal((await api("GET", "queries/hot")).partial, true);
  await page.locator("#register[aria-disabled=true]").waitFor();
  await api("DELETE", "queries/hot");
  await sees("#notice", "hot was dropped");

  await page.getByLabel("Name", { exact: true }).fill("other");
  await button(/^first/).click();
  await sees("#notice", "The editor keeps your draft.");
  await button("Open first instead").click();
  assert.equal(await textOf(page), ALERT);
});

test("a draft is tried on the last hour, and nothing is registered", LIMIT, async (t) => {
  const { url, api, send } = await serve(t, rooms(`stdin = true\ntime = "time"`));
  const now = Math.floor(Date.now() / 1000);
  send("cellar", 50, now - 4000);
  send("attic", 35, now - 1500);
  send("lab", 20, now - 900);
  send("lab", 33, now - 600);
  send("hall", 20, now);
  await until(t, async () => (await api("GET", "overview")).network.offers[0]?.rows === 5);
  const { page, sees, write, button } = await visit(t, url);
  await write(query("SELECT ?room", "RANGE 1m", "FILTER(?temp > 30)"));
  await page.getByLabel("Changes").check();
  await button("Try on the last hour").click();
  await sees("#trial-figures", "would have made 4 reports.");
  const cells = (/** @type {string} */ change) => page.locator(`#table .${change} td + td`);
  assert.deepEqual(await cells("added").allTextContents(), ["lab", "attic"]);
  assert.deepEqual(await cells("removed").allTextContents(), ["lab", "attic"]);
  assert.deepEqual(await api("GET", "queries"), []);
  await inspect(page, "trial");
  await button("Close").click();
  await sees("#results", "Choose a query");
});

test("classes, properties and streams are completed, with their prefixes", LIMIT, async (t) => {
  const { page, sees, write } = await visit(t, (await serve(t)).url);
  await sees("#network summary", "rooms");
  await write("SELECT * FROM NAMED WINDOW <w> ON ");
  await page.locator("#editor").click();
  /** @type {(typed: string, offered: string | RegExp, rest: string) => Promise<void>} */
  const complete = async (typed, offered, rest) => {
    await page.keyboard.type(typed);
    await sees(".ace_autocomplete .ace_selected", offered);
    await page.keyboard.press("Enter");
    await page.keyboard.insertText(rest);
  };
  await complete(":roms", /:rooms\s*stream/, " [ROWS 1] WHERE { WINDOW <w> { [] a ");
  await complete("sosa:O", "sosa:Observation", " ; ");
  await complete(":te", /:temp\s*property/, " ?t } }");
  assert.equal(
    await textOf(page),
    "PREFIX sosa: <http://www.w3.org/ns/sosa/>\nSELECT * FROM NAMED WINDOW <w> ON :rooms [ROWS 1] " +
      "WHERE { WINDOW <w> { [] a sosa:Observation ; :temp ?t } }",
  );
  await sees("#verdict", "can run");
});

test("an error is marked at its word, and a click on it goes there", LIMIT, async (t) => {
  const { page, sees, write } = await visit(t, (await serve(t)).url);
  await sees("#network summary", "rooms");
  await inspect(page, "empty");
  const good = query("SELECT ?temp", "RANGE 5s STEP 5s");
  await write(good.replace(":temp", "nope:temp"));
  await sees("#problems .bad", /^Line 3, column 38: /);
  await until(t, () => page.evaluate(isMarked, "nope:temp"));
  await inspect(page, "error");
  await page.locator("#problems button").click();
  for (let left = "nope".length; left > 0; left--) await page.keyboard.press("Delete");
  assert.equal(await textOf(page), good);
  await sees("#verdict", "can run");
  await page.locator("#editor .mark").waitFor({ state: "detached" });
  assert.equal(await page.locator("#problems").textContent(), "");

  await write(
    `{"select": {"t": {"source": {},\n "1-aggregation": {"function": "meen", "window_size": 5}}}}`,
  );
  await sees("#problems .bad", /^Line 2, .*unknown function/);
  await until(t, () => page.evaluate(isMarked, "meen"));
});
