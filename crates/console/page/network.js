// The sources and their streams, with rates and health.

import { byId, element, keyedList, setState, setText } from "./dom.js";
import { streamDetails } from "./stream.js";
import { count, duration, naturally, shortNames, visible } from "./words.js";

/** @import { Tone } from "./dom.js" */
/** @import { Begin } from "./stream.js" */
/** @import { Offer, Overview } from "./types.js" */
/** @typedef {Offer & { name: string }} NamedOffer */

/** The states in which no rows come, though they should. @type {Record<string, string>} */
const BROKEN = { unreachable: "unreachable", failed: "failed", withdrawn: "gone" };

/**
 * A stream is green only while its rows are counted.
 * @param {Offer} offer
 * @returns {[Tone, string]}
 */
function stateOf({ state, problem, rate, late, idle_seconds }) {
  if (state === "unknown") return ["", state];
  if (state in BROKEN) return ["bad", BROKEN[state]];
  if (problem) return ["bad", "bad rows"];
  if (rate === null) return ["", state];
  const isSilent = rate === 0 && idle_seconds;
  const flow = isSilent ? `silent for ${duration(idle_seconds)}` : `${count(rate, "row")}/s`;
  return late > 0 ? ["warn", `${flow} · ${late} late`] : [rate > 0 ? "good" : "", flow];
}

/**
 * The streams of the sensors, and those that queries wait for though nobody was seen to offer them.
 * @param {Overview} overview
 * @returns {Offer[]}
 */
function listed({ queries, network }) {
  const own = new Set(queries.map((query) => query.iri));
  const offers = network.offers.filter((offer) => !own.has(offer.iri));
  const known = new Set([...own, ...offers.map((offer) => offer.iri)]);
  const awaited = new Set(queries.flatMap((query) => query.waiting_for));
  const absent = {
    ...{ source: "No source", source_id: "", state: "withdrawn", problem: null },
    ...{ rate: null, late: 0, idle_seconds: null, rows: null, rejected: null },
  };
  const missing = [...awaited].filter((iri) => !known.has(iri));
  return [...offers, ...missing.map((iri) => ({ ...absent, iri }))];
}

/**
 * @param {Begin} begin Is given the example that the user chose.
 * @returns {(overview: Overview) => void}
 */
export function networkList(begin) {
  const show = keyedList(
    byId("network", HTMLElement),
    (/** @type {NamedOffer[]} */ offers) => offers[0].source_id,
    () => sourceView(begin),
  );
  return (overview) => {
    setText(byId("network-problem", HTMLElement), overview.network.problem?.message ?? "");
    const offers = listed(overview);
    const names = shortNames(offers.map((offer) => offer.iri));
    const named = offers.map((offer) => ({ ...offer, name: names.get(offer.iri) ?? offer.iri }));
    const sources = [...Map.groupBy(named, (offer) => offer.source_id).values()];
    show(sources.sort((a, b) => naturally(a[0].source, b[0].source)));
  };
}

/** @param {Begin} begin */
function sourceView(begin) {
  const [title, list] = [element("h3", ""), element("div", "")];
  const show = keyedList(
    list,
    (/** @type {NamedOffer} */ offer) => offer.iri,
    (offer) => offerView(offer, begin),
  );
  return {
    root: element("div", "source", title, list),
    /** @param {NamedOffer[]} offers */
    update(offers) {
      const tones = offers.map((offer) => stateOf(offer)[0]);
      const worst = /** @type {const} */ (["bad", "warn", "good"]).find((t) => tones.includes(t));
      setState(title, worst ?? "", visible(offers[0].source));
      show(offers);
    },
  };
}

/**
 * @param {NamedOffer} first
 * @param {Begin} begin
 */
function offerView(first, begin) {
  const [name, figure] = [element("span", "name"), element("span", "")];
  const [cause, details] = [element("p", "cause bad"), streamDetails(first, begin)];
  const opener = element("details", "", element("summary", "item", name, figure), details.root);
  let latest = first;
  opener.ontoggle = () => opener.open && details.update(latest, true);
  return {
    root: element("div", "", opener, cause),
    /** @param {NamedOffer} offer */
    update(offer) {
      const [tone, words] = stateOf((latest = offer));
      setText(name, offer.name);
      setText(figure, words);
      figure.className = `figure ${tone === "good" ? "" : tone}`;
      const gone = offer.state === "withdrawn" ? "No source offers it any more." : "";
      setText(cause, visible(offer.problem ?? gone));
      if (opener.open) details.update(offer, false);
    },
  };
}
