// RDF terms and reports, as people read them.

import { count, decoded, visible } from "./words.js";

/** @import { Prefixes, Report, Row, Term } from "./types.js" */

const NUMERIC = /^http:\/\/www\.w3\.org\/2001\/XMLSchema#(integer|decimal|double|float)$/;

export const LOCAL = "eywa://local/";

/**
 * An IRI with the query's prefixes, and without its percent-encoding.
 * @param {string} iri
 * @param {Prefixes} prefixes
 */
export function shorten(iri, prefixes) {
  const names = prefixes
    .filter(([, namespace]) => iri.startsWith(namespace))
    .map(([prefix, namespace]) => `${prefix}:${iri.slice(namespace.length)}`);
  const whole = `<${iri.startsWith(LOCAL) ? iri.slice(LOCAL.length) : iri}>`;
  return decoded(names.sort((a, b) => a.length - b.length)[0] ?? whole);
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
  return visible(text);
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
    ...(dropped ? ["rows were dropped"] : []),
    ...missing.map((iri) => `missing ${shorten(iri, prefixes)}`),
    ...waiting.map((iri) => `waiting for ${shorten(iri, prefixes)}`),
  ];
}
