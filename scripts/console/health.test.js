// What the console shows when an input, an output, a source or the service is in trouble.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ALERT, ANY_PORT, LIMIT, TOKEN, folder, inspect, query, rooms } from "./support.js";
import { serve, until, visit, webhook } from "./support.js";

test("an input that is cut off, or has only bad messages, shows its cause", LIMIT, async (t) => {
  // The system chooses a port that is free.
  const { port, close } = await webhook(t, 200);
  close();
  const input = `mqtt = { url = "mqtt://127.0.0.1:${port}", topic = "rooms/#" }`;
  const config = { "mosquitto.conf": `listener ${port} 127.0.0.1\nallow_anonymous true\n` };
  const { url, run, register } = await serve(t, { ...rooms(input), ...config });
  const mosquitto = run("mosquitto -c mosquitto.conf");
  await register("hot", { query: ALERT, changes: true });
  const { page, sees } = await visit(t, url);
  await sees("#network summary", "rooms0 rows/s");
  await sees("#state.good", "running");
  assert.ok(await page.locator("#stale").isHidden());

  await run(`mosquitto_pub -h 127.0.0.1 -p ${port} -q 1 -t rooms/lab -m <b>21</b> --repeat 12`)
    .closed;
  await sees("#network .figure.bad", "bad rows");
  await sees("#network .cause", "all its latest messages were rejected");
  await sees("#queries .figure.bad", "bad rows");
  await sees("#troubles .bad", "<rooms>: all its latest messages were rejected");
  await page.locator("#network summary").click();
  await sees("#network .about", "12 rejected");
  await sees("#network .message", /on rooms\/lab: .*<b>21<\/b>$/);
  assert.equal(await page.locator("#network .message").count(), 10);
  await inspect(page, "rejected");

  await mosquitto.stop();
  await sees("#network .figure.bad", "unreachable");
  await sees("#state.bad", "waiting");
  await sees("#now-pane .badge", "may be out of date");
  await sees("#troubles .bad", new RegExp(`It waits for <rooms>: .*${port}`));
  assert.equal(await page.locator(":is(nav, aside, #results) .good").count(), 0);
});

test("a stream whose sensors have stopped says for how long", LIMIT, async (t) => {
  const { url, send } = await serve(t);
  const { page, sees } = await visit(t, url);
  await sees("#network summary", "rooms0 rows/s");
  send("lab", 20);
  await sees("#network summary", /silent for \d+ s/);
  assert.equal(await page.locator("#network .good").count(), 0);
});

test("a clock that is far off shows, and so do filling, lag and failure", LIMIT, async (t) => {
  const timed = rooms(`stdin = true\ntime = "time"\nlateness = "5m"\nclock = "source"`);
  const { url, register, send } = await serve(t, timed);
  await register("a", { query: query("SELECT (COUNT(*) AS ?n)", "RANGE 1h STEP 1s") });
  const { sees } = await visit(t, url);
  await sees("#troubles", /Its windows are filling until .*\d\d:\d\d/);
  await sees("#now", "its windows are filling");
  send("lab", 20, Math.round(Date.now() / 1000));
  await sees("#troubles .warn", "Its progress is 5 min behind the clock.");
  send("lab", 20, Math.round(Date.now() / 1000) - 7200);
  await sees("#troubles .bad", /<rooms>: .*behind.*timezone/);
  await sees("#network .cause", /behind.*timezone/);

  const file = { ...rooms(`file = "a.csv"\nevery = "1s"`), "a.csv": "room,temp\nlab,1\nhall,2\n" };
  const other = await serve(t, file);
  await other.register("big", { query: query("SELECT *", "RANGE 1h"), memory_limit: 1 });
  const failed = await visit(t, other.url);
  await failed.sees("#state.bad", "failed");
  await failed.sees("#troubles .bad", "more than its memory limit");
});

test("reports that were set aside can be read, sent again and discarded", LIMIT, async (t) => {
  const [{ url, register, send }, hook] = [await serve(t), await webhook(t, 422)];
  const outputs = [`http://127.0.0.1:${hook.port}/`];
  await register("hot", { query: ALERT, changes: true, outputs });
  const { page, sees, button } = await visit(t, url);
  send("attic", 35);
  await sees("#deliveries .warn", "nothing delivered yet, out of step, with 1 set aside");
  await page.getByText("Set aside", { exact: true }).click();
  await sees("#deliveries .message", /Report 1, refused at .*422.*"room":"attic"/);
  await inspect(page, "set-aside");
  await button("Discard").click();
  await sees("#state.good", "running");
  send("lab", 35);
  await sees("#deliveries .message", /Report 2, .*"room":"lab"/);
  hook.status = 200;
  await button("Send again").click();
  await sees("#deliveries .good", "delivered report 2");
  assert.equal(hook.taken.length, 1);
});

test("many windows work at once, and none trusts a service that is paused", LIMIT, async (t) => {
  const { url, register, child } = await serve(t);
  await register("hot", { query: ALERT, changes: true });
  const { page, sees, write, button } = await visit(t, url);
  // A browser has six connections to one host.
  const others = [];
  for (let window = 0; window < 6; window++) {
    others.push(await page.context().newPage());
    await others[window].goto(url, { waitUntil: "commit" });
    await others[window].getByText("No result stands now.").waitFor();
  }
  await write(ALERT, "second");
  await button("Register").click();
  for (const other of others) await other.locator("#queries", { hasText: "second" }).waitFor();
  for (const other of others) await other.close();

  await sees("#network summary", "rows/s");
  child.kill("SIGSTOP");
  await sees("#banner", /the service does not answer\. What you see is from \d\d:\d\d:\d\d/);
  await sees("#network summary", /^roomsunknown$/);
  await sees("#queries", "hotunknown");
  assert.equal(await page.locator(":is(header, nav, aside, #results) .good").count(), 0);
  await inspect(page, "paused");
  child.kill("SIGCONT");
  await sees("#connection.good", "connected");

  // The source counts rows only while a page is open.
  const hasWork = async (/** @type {number} */ count) =>
    (await (await fetch(`${url}/metrics`)).text()).includes(`source_work_functions ${count}\n`);
  for (const name of ["hot", "second"])
    await fetch(`${url}/api/queries/${name}`, { method: "DELETE" });
  await until(t, () => hasWork(1));
  await page.close();
  await until(t, () => hasWork(0));
});

test(
  "it asks for the token, and follows a source and a service that go and return",
  LIMIT,
  async (t) => {
    const run = folder(t, rooms());
    const broker = await run("eywa-broker --listen 127.0.0.1:0").address();
    const source = run(`eywa-source node.toml --broker ${broker}`);
    const command = `eywa serve --broker ${broker} --token-file token --wait 1s`;
    const service = run(`${command} ${ANY_PORT}`);
    const url = await service.address();
    const { page, sees, write, button } = await visit(t, url);
    await page.getByLabel("Token", { exact: true }).fill("wrong");
    await page.keyboard.press("Enter");
    await sees("dialog", "That is not the token.");
    await inspect(page, "token");
    await page.getByLabel("Token", { exact: true }).fill(TOKEN);
    await page.keyboard.press("Enter");
    await sees("#network summary", "0 rows/s");
    await write(query("SELECT (COUNT(*) AS ?n)", "RANGE 1s STEP 1s"), "count");
    await sees("#verdict", "can run");
    await button("Register").click();
    await sees("#state", "running");

    await source.stop();
    await sees("#network .figure.bad", "gone");
    await page.reload();
    await sees("#network .source", /^<i>attic<\/i>roomsgone/);
    await sees("#troubles .bad", /It waits for <rooms>: \w+/);
    await sees("#verdict", "cannot run");
    await inspect(page, "gone");

    // A service that starts anew has never seen the source.
    await service.stop();
    await sees("#connection", "no answer");
    run(`${command} --http ${new URL(url).host}`);
    await sees("#network .source", /^No sourceroomsgone/);
    await sees("#troubles .bad", "It waits for <rooms>");

    run(`eywa-source node.toml --broker ${broker}`);
    await sees("#network summary", "rooms0 rows/s");
    assert.equal(await page.locator("#network summary").count(), 1);
    await sees("#verdict", "can run");
    await sees("#state.good", "running");
  },
);
