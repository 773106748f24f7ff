// What a stream shows when it is opened: counts, columns, labels, rejected messages and examples.

import { get, problemOf } from "./api.js";
import { button, element, note, refresh, setText } from "./dom.js";
import { clock, count, duration, shortNames, visible } from "./words.js";

/** @import { NamedOffer } from "./network.js" */
/** @import { Offer, Rejected, Summary } from "./types.js" */
/** @typedef {(name: string, query: string) => void} Begin */

/**
 * @param {Offer} offer
 * @param {Begin} begin
 */
export function streamDetails({ iri, source }, begin) {
  const [counts, about, rejects] = [element("p", ""), element("div", ""), element("div", "")];
  /** @type {(target: HTMLElement, make: () => Promise<HTMLElement[]>) => Promise<void>} */
  const fill = async (target, make) =>
    refresh(target, await make().catch((error) => [note("bad", problemOf(error))]));
  /** @type {NamedOffer | undefined} */
  let shown;
  return {
    root: element("div", "about", element("code", "", visible(iri)), counts, about, rejects),
    /**
     * @param {NamedOffer} offer
     * @param {boolean} isOpening
     */
    update(offer, isOpening) {
      setText(counts, countsOf(offer));
      if (isOpening || offer.state !== shown?.state) {
        about.replaceChildren();
        fill(about, async () => {
          /** @type {Summary[]} */
          const all = await get("api/streams");
          const summary = all.find((other) => other.iri === iri && other.source === source);
          return summary ? describe(summary, all, offer.name, begin) : [];
        });
      }
      if (isOpening || offer.rejected !== shown?.rejected) fill(rejects, () => rejected(offer));
      shown = offer;
    },
  };
}

/** @param {Offer} offer */
function countsOf({ state, rows, rejected, idle_seconds }) {
  return [
    state,
    ...(rows === null ? [] : [count(rows, "row")]),
    ...(rejected ? [`${rejected.toLocaleString("en")} rejected`] : []),
    ...(idle_seconds === null ? [] : [`last row ${duration(idle_seconds)} ago`]),
  ].join(" · ");
}

/** @param {Offer} offer */
async function rejected({ iri, state, problem, rejected }) {
  if (rejected === null && state === "live" && problem) {
    return [element("p", "", "Its source keeps rejected messages in its spool’s rejected.jsonl.")];
  }
  if (!rejected) return [];
  /** @type {Rejected[]} */
  const all = await get(`api/rejected?stream=${encodeURIComponent(iri)}`);
  const messages = all.toReversed().map(({ time, topic, reason, message }) => {
    const title = `${clock(time)}${topic ? ` on ${topic}` : ""}: ${reason}`;
    const text = element("code", "", visible(message));
    return element("div", "message", element("p", "", visible(title)), text);
  });
  return [element("h4", "", "Last rejected messages"), ...messages];
}

/**
 * @param {Summary} summary
 * @param {Summary[]} all
 * @param {string} name
 * @param {Begin} begin
 */
function describe(summary, all, name, begin) {
  const facts = [
    ...summary.columns,
    ...Object.entries(summary.labels).map(([key, value]) => [key, `= ${value}`]),
  ].flatMap(([key, value]) => [element("dt", "", visible(key)), element("dd", "", visible(value))]);
  const list = element("dl", "", ...facts);
  if (summary.kind !== "stream") return [list];
  const rspQl = { query: summary.example, lack: "RSP-QL needs a stream with a mapping." };
  const examples = Object.entries({ "RSP-QL": rspQl, OMQ: omqExample(summary, all) });
  const buttons = examples.flatMap(([language, { query }]) =>
    query ? [button(`${language} example`, () => begin(`${name}-example`, query))] : [],
  );
  const lacks = examples.flatMap(([, { query, lack }]) => (query ? [] : [element("p", "", lack)]));
  return [list, element("div", "bar", ...buttons), ...lacks];
}

/**
 * The moving mean of the stream's last numeric column, or why there is no such query.
 * @param {Summary} summary
 * @param {Summary[]} all
 */
function omqExample({ iri, labels, columns }, all) {
  const fixed = Object.entries(labels).filter(([, value]) => value !== "*");
  const isReading = (/** @type {string[]} */ [name, type]) =>
    ["integer", "decimal", "double"].includes(type) && labels[name] !== "*";
  const column = columns.findLast(isReading)?.[0];
  if (!column || fixed.length === 0) {
    return { query: null, lack: "OMQ needs a stream with labels and a number." };
  }
  const matches = (/** @type {Summary} */ other) =>
    other.kind === "stream" &&
    fixed.every(([key, value]) => [value, "*"].includes(other.labels[key]));
  const rival = all.find((other) => other.iri !== iri && matches(other));
  if (rival) {
    const name = shortNames(all.map((other) => other.iri)).get(rival.iri);
    const lack = `OMQ finds a stream by its labels, and ${name} has the same. Give this one a label of its own.`;
    return { query: null, lack };
  }
  const aggregation = { function: "mean", window_size: 5, output_rate: 1 };
  const mean = { source: Object.fromEntries(fixed), column, "1-aggregation": aggregation };
  return { query: `${JSON.stringify({ select: { mean } }, null, 2)}\n`, lack: "" };
}
