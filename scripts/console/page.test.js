// The page as a whole: the demo, names, focus, and a phone.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ALERT, ANY_PORT, LIMIT, PHONE, folder, inspect, serve, visit } from "./support.js";

test("the demo shows its network, plan, results and chart", LIMIT, async (t) => {
  const url = await folder(t)(`eywa demo --console ${ANY_PORT}`).address();
  const { page, sees, button, headers } = await visit(t, url);
  assert.match(headers["content-security-policy"], /default-src 'none'; script-src 'self';/);
  // Eight roads, four garages and one station each send two rows a second.
  await sees("#network summary", /^traffic16 rows\/s$/);
  await sees("#network summary", /^parking8 rows\/s$/);
  await sees("#network summary", /^weather2 rows\/s$/);
  await sees("#plan .at-source", /^partial\(speed\) for each pane.*traffic$/);
  await sees("#plan .step:not(.at-source)", /^group by.*client$/);
  await sees("#now td", ":Harbour");
  await sees("#legend", /:Airport\d+:Campus\d+:Harbour\d+:OldTown\d+/);
  assert.equal(await page.locator("#network summary", { hasText: "districts" }).count(), 0);
  await page.locator("#network summary", { hasText: "parking" }).click();
  await sees("#network dt", "free");
  if (process.env.SCREENSHOTS) await sees("#figures", /Report [2-9]\d/);
  await inspect(page, "demo");

  await button("RSP-QL example").click();
  await button("Register").click();
  await sees("#results-title", "parking-example");
  await sees("#legend", "TownHall");
  await button("OMQ example").click();
  await button("Replace").click();
  await sees("#legend", /mean[\d.]+/);
  await sees("#now th", "mean");
});

test(
  "streams that end alike are told apart, and no example is offered that fails",
  LIMIT,
  async (t) => {
    /** @type {(iri: string, labels: string) => string} */
    const stream = (iri, labels) => `[[stream]]\niri = "${iri}"\nfile = "a.csv"\nevery = "1s"
    columns.temp = "integer"\nlabels = { kind = "heat"${labels} }\n`;
    const node = stream("north/living%20room", "") + stream("south/living%20room", `, floor = "1"`);
    const { url } = await serve(t, { "node.toml": node, "a.csv": "temp\n1\n" });
    const { page, sees, button } = await visit(t, url);
    await page.getByText("north/living room", { exact: true }).click();
    await sees("#network .about", "south/living room has the same");
    assert.equal(await button("OMQ example").count(), 0);
    await page.getByText("south/living room", { exact: true }).click();
    await button("OMQ example").click();
    await sees("#verdict", "can run");
  },
);

test(
  "a double click registers once, names read as typed, and the focus stays",
  LIMIT,
  async (t) => {
    const { url, api } = await serve(t);
    const { page, sees, write, button, questions } = await visit(t, url);
    const focused = () => page.evaluate("document.activeElement.id");
    await write(ALERT, "rooms above 30");
    await button("Register").dblclick();
    await sees("#queries .name", /^rooms above 30$/);
    await sees("#state", "running");
    await sees("#results-title", /^rooms above 30$/);
    assert.equal(await page.getByLabel("Name", { exact: true }).inputValue(), "rooms above 30");
    assert.equal(await focused(), "register");
    // A slow second click finds nothing to replace.
    await page.keyboard.press("Enter");
    await button("Drop").click();
    await sees("nav", "None is registered.");
    await page.locator("#queries button").waitFor({ state: "detached" });
    assert.equal(await focused(), "new");
    assert.deepEqual(questions, ["Drop rooms above 30? Its reports are deleted."]);
    assert.deepEqual(await api("GET", "queries"), []);
  },
);

test("on a phone a tap shows its effect, and targets fit a finger", LIMIT, async (t) => {
  const { url, register, send } = await serve(t);
  for (const name of "abcdefghijklmnop") await register(name, { query: ALERT, changes: true });
  send("attic", 35);
  const { page, sees, button } = await visit(t, url, PHONE);
  const isInView = async (/** @type {string} */ selector) => {
    const box = await page.locator(selector).boundingBox();
    return box !== null && box.y >= 0 && box.y + box.height <= PHONE.viewport.height;
  };
  await sees("#now td", "attic");
  assert.ok(!(await isInView("#results-title")));
  await button("b running").tap();
  await sees("#now td", "attic");
  assert.ok((await isInView("#results-title")) && (await isInView("#now")));
  await page.locator("#network summary").tap();
  await button("RSP-QL example").tap();
  assert.ok((await isInView("#editor")) && (await isInView("#register")));

  await button("Options and outputs").tap();
  await button("Add an output").tap();
  const targets = "button, select, summary, label, input:not([type=checkbox])";
  const small = await page.locator(targets).evaluateAll((all) =>
    all
      .filter((one) => one.checkVisibility())
      .filter((one) => Math.min(one.clientWidth, one.clientHeight) < 42)
      .map((one) => one.outerHTML),
  );
  assert.deepEqual(small, []);
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), PHONE.viewport.width);
  await inspect(page, "phone");
});
