// The sources and their streams, with rates and health, and a first query for each stream.

import { follow, get, problemOf } from "./api.js";
import { byId, count, element, keyedList, note, setState } from "./dom.js";

/** @import { Network, Offer, Summary } from "./api.js" */
/** @typedef {(name: string, query: string) => void} Start */

const BROKEN = ["unreachable", "failed", "withdrawn"];

/** @param {Offer} offer */
const isBroken = (offer) => BROKEN.includes(offer.state) || offer.problem !== null;

/** @param {Start} start Is given the example that the user chose. */
export function showNetwork(start) {
  const show = keyedList(
    byId("network", HTMLElement),
    (/** @type {Offer[]} */ offers) => offers[0].source_id,
    () => sourceView(start),
  );
  return follow(
    () => "api/network",
    (/** @type {Network} */ { problem, offers }) => {
      byId("network-problem", HTMLElement).textContent = problem?.message ?? "";
      const sources = [...Map.groupBy(offers, (offer) => offer.source_id).values()];
      show(sources.sort((a, b) => a[0].source.localeCompare(b[0].source)));
    },
  );
}

/** @param {Start} start */
function sourceView(start) {
  const [title, list] = [element("h3", ""), element("div", "")];
  const show = keyedList(
    list,
    (/** @type {Offer} */ offer) => offer.iri,
    (offer) => offerView(offer, start),
  );
  return {
    root: element("div", "source", title, list),
    /** @param {Offer[]} offers */
    update(offers) {
      const isBad = offers.some(isBroken);
      setState(title, isBad ? "bad" : "good", offers[0].source);
      show(offers);
    },
  };
}

/**
 * @param {Offer} offer
 * @param {Start} start
 */
function offerView({ iri, source }, start) {
  const name = iri.split(/[/#:]/).findLast(Boolean) ?? iri;
  const [rate, health, about] = [element("span", ""), element("p", ""), element("div", "")];
  const heading = element("summary", "item", element("span", "name", name), rate);
  const body = element("div", "about", element("code", "", iri), health, about);
  const root = element("details", "", heading, body);
  root.addEventListener("toggle", async () => {
    if (!root.open) return;
    try {
      /** @type {Summary[]} */
      const all = await get("api/streams");
      const summary = all.find((other) => other.iri === iri && other.source === source);
      about.replaceChildren(...(summary ? describe(summary, name, start) : []));
    } catch (error) {
      about.replaceChildren(note("bad", problemOf(error)));
    }
  });
  return {
    root,
    /** @param {Offer} offer */
    update(offer) {
      const late = offer.late > 0 ? ` · ${offer.late} late` : "";
      rate.textContent =
        (offer.rate === null ? offer.state : `${count(offer.rate, "row")}/s`) + late;
      rate.className = `figure ${isBroken(offer) ? "bad" : late && "warn"}`;
      const idle = offer.idle_seconds === null ? "" : `, last row ${offer.idle_seconds} s ago`;
      health.textContent = offer.problem ?? offer.state + idle;
    },
  };
}

/**
 * @param {Summary} summary
 * @param {string} name
 * @param {Start} start
 */
function describe(summary, name, start) {
  const facts = [
    ...summary.columns,
    ...Object.entries(summary.labels).map(([key, value]) => [key, `= ${value}`]),
  ].flatMap(([key, value]) => [element("dt", "", key), element("dd", "", value)]);
  /** @type {(title: string, query: string | null, lack: string) => HTMLElement} */
  const example = (title, query, lack) => {
    const button = element("button", "small", title);
    if (query) button.onclick = () => start(`${name}-example`, query);
    else Object.assign(button, { disabled: true, title: lack });
    return button;
  };
  const examples = [
    example("RSP-QL example", summary.example, "The stream has no mapping."),
    example("OMQ example", omqExample(summary), "OMQ needs a stream with labels and a number."),
  ];
  const bar = summary.kind === "stream" ? [element("div", "bar", ...examples)] : [];
  return [element("dl", "", ...facts), ...bar];
}

/**
 * The moving mean of the stream's last numeric column.
 * @param {Summary} summary
 */
function omqExample({ labels, columns }) {
  const fixed = Object.entries(labels).filter(([, value]) => value !== "*");
  const isReading = (/** @type {string[]} */ [name, type]) =>
    ["integer", "decimal", "double"].includes(type) && labels[name] !== "*";
  const column = columns.findLast(isReading)?.[0];
  if (!column || fixed.length === 0) return null;
  const aggregation = { function: "mean", window_size: 5, output_rate: 1 };
  const mean = { source: Object.fromEntries(fixed), column, "1-aggregation": aggregation };
  return `${JSON.stringify({ select: { mean } }, null, 2)}\n`;
}
