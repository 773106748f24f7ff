// The list of registered queries, and how the chosen one is doing.

import { byId, count, element, keyedList, note, refresh, setState } from "./dom.js";
import { shorten } from "./terms.js";

/** @import { Query } from "./api.js" */

/**
 * @param {(query: Query) => void} choose
 * @returns {(queries: Query[], chosen: Query | undefined) => void}
 */
export function queryList(choose) {
  /** @type {string | undefined} */
  let current;
  const show = keyedList(
    byId("queries", HTMLElement),
    (/** @type {Query} */ query) => query.name,
    () => {
      const [name, state] = [element("span", ""), element("span", "figure")];
      const root = element("button", "item", name, state);
      /** @param {Query} query */
      const update = (query) => {
        const [tone, words] = stateOf(query);
        setState(name, tone, query.name);
        name.classList.add("name");
        state.textContent = words;
        root.ariaCurrent = String(query.name === current);
        root.onclick = () => choose(query);
      };
      return { root, update };
    },
  );
  return (queries, chosen) => {
    current = chosen?.name;
    show(queries);
    byId("results-title", HTMLElement).textContent = chosen ? `Results of ${current}` : "Results";
    byId("figures", HTMLElement).textContent = chosen ? figuresOf(chosen) : "";
    for (const id of ["pause", "drop"]) byId(id, HTMLElement).hidden = !chosen;
    refresh(byId("health", HTMLElement), chosen ? troublesOf(chosen) : []);
  };
}

/**
 * @param {Query} query
 * @returns {[import("./dom.js").Tone, string]}
 */
function stateOf({ state, waiting_for, problems, filling, outputs }) {
  if (state === "failed") return ["bad", state];
  if (waiting_for.length > 0) return ["warn", "waiting"];
  if (problems.length > 0) return ["warn", "bad rows"];
  if (outputs.some((output) => output.error)) return ["warn", "undelivered"];
  if (filling) return ["", "filling"];
  return [state === "running" ? "good" : "", state];
}

/** @param {Query} query */
function figuresOf({ last_report, rows, late, memory, outputs }) {
  return [
    ...(last_report > 0 ? [`report ${last_report}`] : []),
    `${count(rows, "row")} read`,
    ...(late > 0 ? [`${late} late`] : []),
    `${Math.ceil(memory / 1024).toLocaleString("en")} KiB of state`,
    ...outputs.map((output) => `sent to ${output.target}`),
  ].join(" · ");
}

/** @param {Query} query */
function troublesOf({ error, waiting_for, problems, outputs, prefixes }) {
  const warnings = [
    ...waiting_for.map((iri) => `${shorten(iri, prefixes)} cannot be reached.`),
    ...problems.map(({ stream, problem }) => `${shorten(stream, prefixes)}: ${problem}`),
    ...outputs.flatMap(({ target, error, lost }) => [
      ...(error ? [`${target}: ${error}`] : []),
      ...(lost > 0 ? [`${target} has lost ${count(lost, "report")}.`] : []),
    ]),
  ];
  return [
    ...(error ? [note("bad", error)] : []),
    ...warnings.map((message) => note("warn", { message })),
  ];
}
