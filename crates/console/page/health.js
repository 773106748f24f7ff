// How a query is doing: whatever keeps its answers from being right or current, with the cause.

import { showDeliveries } from "./deliveries.js";
import { byId, note, refresh, setState, setText } from "./dom.js";
import { shorten } from "./terms.js";
import { clock, count, duration } from "./words.js";

/** @import { Tone } from "./dom.js" */
/** @import { Query } from "./types.js" */

/** `eywa list` names a lag from the same number of seconds on. */
const NOTABLE_LAG = 10;

/** @param {Query} query */
function lagOf({ state, lag_seconds }) {
  return state === "running" && lag_seconds && lag_seconds >= NOTABLE_LAG ? lag_seconds : 0;
}

/**
 * The worst that can be said of a query, in a word or two.
 * @param {Query} query
 * @returns {[Tone, string]}
 */
export function stateOf(query) {
  const { state, waiting_for, problems, filling, outputs } = query;
  if (state === "unknown") return ["", state];
  if (state === "failed") return ["bad", state];
  if (waiting_for.length > 0) return ["bad", "waiting"];
  if (problems.length > 0) return ["bad", "bad rows"];
  if (outputs.some((output) => output.error)) return ["warn", "undelivered"];
  if (lagOf(query)) return ["warn", "behind"];
  if (filling) return ["", "filling"];
  return [state === "running" ? "good" : "", state];
}

/**
 * Whether rows are kept from a query, so that its results may no longer be true.
 * @param {Query} query
 */
export function isStale(query) {
  return stateOf(query)[0] === "bad" || query.state === "unknown" || lagOf(query) > 0;
}

/** @param {Query | undefined} query */
export function showHealth(query) {
  const [tone, words] = query ? stateOf(query) : /** @type {const} */ (["", ""]);
  setState(byId("state", HTMLElement), tone, words);
  setText(byId("figures", HTMLElement), query ? figuresOf(query) : "");
  refresh(byId("troubles", HTMLElement), query ? troublesOf(query) : []);
  showDeliveries(query);
}

/** @param {Query} query */
function figuresOf({ state, last_report, rows, late, memory, cpu_seconds }) {
  const work = [
    `${count(rows, "row")} received, after the sources’ filters and aggregates`,
    ...(late > 0 ? [count(late, "late row")] : []),
    ...(state === "finished" ? [] : [`${Math.ceil(memory / 1024).toLocaleString("en")} KiB`]),
    `${cpu_seconds.toFixed(1)} s of CPU`,
  ];
  // The counts begin when a query starts, so one that finished before a restart has none.
  const hasCounts = state === "running" || rows > 0;
  const reports = last_report > 0 ? `Report ${last_report}` : "No report yet";
  return [reports, ...(hasCounts ? work : [])].join(" · ");
}

/** @param {Query} query */
function troublesOf(query) {
  const { state, error, warnings, waiting_for, problems, filling, first_report, prefixes } = query;
  const cause = (/** @type {string} */ iri) =>
    problems.find(({ stream }) => stream === iri)?.problem ?? "no source that answers offers it";
  const bad = [
    ...waiting_for.map((iri) => `It waits for ${shorten(iri, prefixes)}: ${cause(iri)}`),
    ...problems
      .filter(({ stream }) => !waiting_for.includes(stream))
      .map(({ stream, problem }) => `${shorten(stream, prefixes)}: ${problem}`),
  ];
  const notes = bad.map((message) => note("bad", { message }));
  /** @type {(tone: Tone, message: string) => unknown} */
  const add = (tone, message) => notes.push(note(tone, { message }));
  if (error) notes.unshift(note("bad", error));
  if (lagOf(query)) add("warn", `Its progress is ${duration(lagOf(query))} behind the clock.`);
  if (state === "starting" && bad.length === 0) {
    add("", "It starts when sources have offered the streams and graphs that it asks for.");
  }
  if (filling && first_report) add("", `Its windows are filling until ${clock(first_report)}.`);
  return [...notes, ...warnings.map((warning) => note("warn", warning))];
}
