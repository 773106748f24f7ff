// Ties the parts together: checks the query as it is typed, registers it, and follows one query.

import { get, post, problemOf, queryPath, request, sleep } from "./api.js";
import { byId, note, setState } from "./dom.js";
import { Editor } from "./editor.js";
import { showNetwork } from "./network.js";
import { showPlan } from "./plan.js";
import { queryList } from "./queries.js";
import { Results } from "./results.js";

/** @import { Plan, Problem, Query } from "./api.js" */

/** What the service calls a query that has no file. A problem elsewhere is not marked in the editor. */
const FILE = "query";
const TYPING_MS = 350;
const POLL_MS = 1000;

const form = byId("form", HTMLFormElement);
const name = byId("name", HTMLInputElement);
const changes = byId("changes", HTMLInputElement);
const partial = byId("partial", HTMLInputElement);
const submit = byId("register", HTMLButtonElement);
const verdict = byId("verdict", HTMLElement);

const editor = new Editor(byId("editor", HTMLElement), {
  change: checkSoon,
  submit: () => submit.click(),
});
const results = new Results();
const showQueries = queryList(open);

/** @type {Query[]} */
let queries = [];
/** The name of the query whose results are shown. @type {string | undefined} */
let chosen;
let edits = 0;
/** Checks run one at a time, since one may wait for a stream that is not there. */
let checks = Promise.resolve();
let listings = 0;

function draft() {
  return { query: editor.text, file: FILE, changes: changes.checked, partial: partial.checked };
}

/**
 * @param {"bad" | "warn"} tone
 * @param {Problem[]} problems
 */
function showProblems(tone, problems) {
  const isHere = (/** @type {Problem} */ problem) => problem.file === FILE;
  editor.mark(tone, problems.filter(isHere));
  const notes = problems.map((problem) => {
    if (isHere(problem) || !problem.file) return note(tone, problem);
    return note(tone, { ...problem, message: `${problem.file}: ${problem.message}` });
  });
  byId("problems", HTMLElement).replaceChildren(...notes);
}

async function checkSoon() {
  const edit = ++edits;
  editor.mark("bad", []);
  setState(verdict, "", "checking");
  await sleep(TYPING_MS);
  checks = checks.then(() => (edit === edits ? check(edit) : undefined));
}

/** @param {number} edit */
async function check(edit) {
  try {
    /** @type {Plan} */
    const plan = editor.text.trim()
      ? await post("api/explain", draft())
      : { text: "", warnings: [] };
    if (edit !== edits) return;
    setState(verdict, "good", plan.text && "can run");
    showProblems("warn", plan.warnings);
    showPlan(plan.text);
  } catch (error) {
    if (edit !== edits) return;
    setState(verdict, "bad", "cannot run");
    showProblems("bad", [problemOf(error)]);
    showPlan("");
  }
}

function draw() {
  const query = queries.find((query) => query.name === chosen);
  showQueries(queries, query);
  results.show(query);
  submit.textContent = namesake() ? "Replace" : "Register";
}

function namesake() {
  return queries.find((query) => query.name === name.value.trim());
}

/**
 * @param {string} title
 * @param {string} text
 */
function start(title, text) {
  name.value = title;
  editor.text = text;
  changes.checked = partial.checked = false;
  draw();
}

/** @param {Query} query */
function open(query) {
  chosen = query.name;
  start(query.name, query.query);
  changes.checked = query.changes;
}

async function list() {
  const listing = ++listings;
  const answer = await get("api/queries");
  if (listing !== listings) return;
  queries = answer;
  draw();
}

async function register() {
  const [old, registration] = [namesake(), { ...draft(), name: name.value.trim() }];
  if (old && !confirm(`Replace ${old.name}? Its outputs and other options stay.`)) return;
  const [path, method] = old ? [queryPath(old.name), "PUT"] : ["api/queries", "POST"];
  chosen = name.value = (await post(path, registration, method)).name;
}

async function drop() {
  if (!chosen || !confirm(`Drop ${chosen}? Its reports are deleted.`)) return;
  await request(queryPath(chosen), { method: "DELETE" });
}

/** @param {() => Promise<void>} change */
async function attempt(change) {
  submit.disabled = true;
  try {
    await change();
    await list();
  } catch (error) {
    showProblems("bad", [problemOf(error)]);
  } finally {
    submit.disabled = false;
  }
}

async function poll() {
  const connection = byId("connection", HTMLElement);
  for (; ; await sleep(POLL_MS)) {
    if (document.hidden) continue;
    try {
      await list();
      if (edits === 0 && queries.length > 0) open(queries[0]);
      await request("health");
      setState(connection, "good", "connected");
    } catch (error) {
      setState(connection, "bad", problemOf(error).message);
    }
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(register);
});
name.oninput = draw;
changes.onchange = partial.onchange = checkSoon;
byId("drop", HTMLElement).onclick = () => attempt(drop);
byId("new", HTMLElement).onclick = () => {
  start("", "");
  editor.focus();
};
showNetwork(start);
poll();
