// Ties the parts together: asks the service for its state once a second, and shows one query.

import { get, problemOf, queryPath, request, sleep } from "./api.js";
import { byId, note, refresh, reveal, setState, setText } from "./dom.js";
import { showHealth } from "./health.js";
import { recall, remember } from "./memory.js";
import { networkList } from "./network.js";
import { queryList } from "./queries.js";
import { Results } from "./results.js";
import { clock, decoded } from "./words.js";
import { Workbench } from "./workbench.js";

/** @import { Overview, Query } from "./types.js" */

const POLL_MS = 1000;
/** A service that takes longer than this to say how it is counts as not answering. */
const PATIENCE_MS = 5000;

/** @type {Overview} */
let overview = { problem: null, queries: [], network: { problem: null, offers: [] } };
/** The name of the query whose results are shown. */
let { chosen } = recall(sessionStorage, "chosen", { chosen: "" });
/** When the service last answered. @type {number | undefined} */
let answered;
let requests = 0;

const results = new Results();
const workbench = new Workbench({
  look,
  async registered(query) {
    await look();
    choose(query);
  },
  tried: (heading, trial) => results.showTrial(heading, trial),
});
const showQueries = queryList(choose);
const showNetwork = networkList((name, query) => workbench.begin(name, query));

/** @param {Query} query */
function choose(query) {
  chosen = query.name;
  remember(sessionStorage, "chosen", { chosen });
  workbench.offer(query);
  results.endTrial();
  draw();
  reveal("results");
}

function draw() {
  const query = overview.queries.find(({ name }) => name === chosen);
  showQueries(overview.queries, chosen);
  showNetwork(overview);
  showHealth(query);
  results.show(query);
}

/**
 * The last overview without all that may have changed since, so that nothing stays green.
 * @returns {Overview}
 */
function outdated() {
  const [state, { queries, network }] = ["unknown", overview];
  const offers = network.offers.map((offer) => ({ ...offer, state, rate: null }));
  return {
    problem: null,
    queries: queries.map((query) => ({ ...query, state })),
    network: { problem: null, offers },
  };
}

/** Brings the page up to date. */
async function look() {
  const [connection, banner] = [byId("connection", HTMLElement), byId("banner", HTMLElement)];
  const own = ++requests;
  try {
    const answer = await get("api/overview", PATIENCE_MS);
    if (own !== requests) return;
    [overview, answered] = [answer, Date.now()];
    setState(connection, overview.problem ? "bad" : "good", "connected");
    setText(banner, overview.problem ? `All queries wait: ${overview.problem}` : "");
    workbench.see(overview);
  } catch (error) {
    if (own !== requests) return;
    overview = outdated();
    setState(connection, "bad", "no answer");
    const age = answered ? ` What you see is from ${clock(answered)}.` : "";
    setText(banner, `Not up to date: ${problemOf(error).message}.${age}`);
  }
  draw();
}

async function drop() {
  const query = overview.queries.find(({ name }) => name === chosen);
  if (!query) return;
  const undelivered = query.outputs.some(({ pending, set_aside }) => pending + set_aside > 0);
  const also = undelivered ? ", also those that are not delivered yet" : "";
  if (!confirm(`Drop ${decoded(query.name)}? Its reports are deleted${also}.`)) return;
  try {
    await request(queryPath(query.name), { method: "DELETE" });
    byId("new", HTMLElement).focus();
    await look();
  } catch (error) {
    refresh(byId("drop-problem", HTMLElement), [note("bad", problemOf(error))]);
    await sleep(PATIENCE_MS);
    refresh(byId("drop-problem", HTMLElement), []);
  }
}

async function poll() {
  for (; ; await sleep(POLL_MS)) {
    if (document.hidden) continue;
    await look();
    if (!chosen && overview.queries.length > 0) {
      chosen = overview.queries[0].name;
      if (workbench.isUntouched) workbench.offer(overview.queries[0]);
      draw();
    }
  }
}

byId("drop", HTMLElement).onclick = drop;
byId("new", HTMLElement).onclick = () => workbench.begin("", "");
poll();
