// RDF terms and reports, as people read them.

import { count } from "./dom.js";

/** @import { Prefixes, Report, Row, Term } from "./api.js" */

const NUMERIC = /^http:\/\/www\.w3\.org\/2001\/XMLSchema#(integer|decimal|double|float)$/;
/** Control characters, and those that turn the direction of text. */
const HIDDEN = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/**
 * An IRI with the query's prefixes. A local one is shown as a query can spell it.
 * @param {string} iri
 * @param {Prefixes} prefixes
 */
export function shorten(iri, prefixes) {
  const names = prefixes
    .filter(([, namespace]) => iri.startsWith(namespace))
    .map(([prefix, namespace]) => `${prefix}:${iri.slice(namespace.length)}`);
  return (
    names.sort((a, b) => a.length - b.length)[0] ?? `<${iri.replace(/^eywa:\/\/local\//, "")}>`
  );
}

/**
 * @param {Term | undefined} term
 * @param {Prefixes} prefixes
 */
export function textOf(term, prefixes) {
  if (!term?.type) return "";
  let text = term["xml:lang"] ? `${term.value}@${term["xml:lang"]}` : term.value;
  if (term.type === "uri") text = shorten(text, prefixes);
  if (term.type === "bnode") text = `_:${text}`;
  return text.replace(HIDDEN, (hidden) => `\\u{${hidden.charCodeAt(0).toString(16)}}`);
}

/** @param {Term | undefined} term */
export function isNumber(term) {
  return NUMERIC.test(term?.datatype ?? "");
}

/**
 * The results of any form of query, as rows.
 * @param {Row[] | boolean | undefined} results
 * @returns {Row[]}
 */
export function rowsOf(results) {
  if (typeof results !== "boolean") return results ?? [];
  return [{ boolean: { type: "literal", value: String(results) } }];
}

/** @param {Report} report */
export function added(report) {
  return rowsOf(report.bindings ?? report.triples ?? report.boolean);
}

/**
 * The ways in which a report may differ from that of an undisturbed run.
 * @param {Report} report
 * @param {Prefixes} prefixes
 */
export function marksOf(report, prefixes) {
  const { corrected, partial, late, dropped, missing = [], waiting = [] } = report;
  return [
    ...(corrected ? ["corrected"] : []),
    ...(partial ? ["partial"] : []),
    ...(late ? [count(late, "late row")] : []),
    ...(dropped ? [count(dropped, "dropped row")] : []),
    ...missing.map((iri) => `missing ${shorten(iri, prefixes)}`),
    ...waiting.map((iri) => `waiting for ${shorten(iri, prefixes)}`),
  ];
}
