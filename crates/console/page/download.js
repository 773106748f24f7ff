// Results as CSV and JSON files. They have whole IRIs, and times in UTC.

import { element } from "./dom.js";
import { added, isNumber, rowsOf } from "./terms.js";
import { decoded } from "./words.js";

/** @import { Result } from "./present.js" */
/** @import { Heading, Report, Row, Term } from "./types.js" */
/** @typedef {{ csv: string[][], json: unknown }} Contents */

/** @param {Term | undefined} term */
function lexical(term) {
  return term?.type === "bnode" ? `_:${term.value}` : (term?.value ?? "");
}

/**
 * A term as a plain JSON value. A number that JSON's readers would change stays a string.
 * @param {Term | undefined} term
 */
function plain(term) {
  if (term?.datatype?.endsWith("XMLSchema#boolean")) return term.value === "true";
  const number = isNumber(term) ? Number(term?.value) : NaN;
  const isWhole = term?.datatype?.endsWith("#integer");
  return (isWhole ? Number.isSafeInteger(number) : Number.isFinite(number))
    ? number
    : lexical(term);
}

/** @param {Row} row */
function plainRow(row) {
  return Object.fromEntries(Object.entries(row).map(([name, term]) => [name, plain(term)]));
}

/**
 * The page's own columns give way to variables of the same names, as those of `eywa run` do.
 * @param {string[]} own
 * @param {string[]} columns
 */
function header(own, columns) {
  return [...own.map((name) => (columns.includes(name) ? `report-${name}` : name)), ...columns];
}

/**
 * @param {Heading} heading
 * @param {Result[]} results
 * @returns {Contents}
 */
export function presentContents({ columns, changes }, results) {
  const titles = header(changes ? ["since"] : [], columns);
  const lines = results.map(({ row, since }) => [
    ...(changes ? [since ?? ""] : []),
    ...columns.map((name) => lexical(row[name])),
  ]);
  const json = results.map(({ row, since }) => ({
    ...(changes && { [titles[0]]: since }),
    ...plainRow(row),
  }));
  return { csv: [titles, ...lines], json };
}

/**
 * @param {Heading} heading
 * @param {Report[]} reports
 * @returns {Contents}
 */
export function historyContents({ columns, changes }, reports) {
  /** @type {(time: string, change: string) => (row: Row) => string[]} */
  const line = (time, change) => (row) => [
    time,
    ...(changes ? [change] : []),
    ...columns.map((name) => lexical(row[name])),
  ];
  const lines = reports.flatMap((report) => [
    ...rowsOf(report.removed).map(line(report.time, "removed")),
    ...added(report).map(line(report.time, "added")),
  ]);
  const json = reports.map((report) => ({
    ...report,
    bindings: report.bindings?.map(plainRow),
    triples: report.triples?.map(plainRow),
    removed: Array.isArray(report.removed) ? report.removed.map(plainRow) : report.removed,
  }));
  return { csv: [header(changes ? ["time", "change"] : ["time"], columns), ...lines], json };
}

/**
 * A cell of CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it.
 * @param {string} text
 */
function cell(text) {
  const isFormula = /^[\t\r\n]|^\s*[=+\-@]/.test(text) && !/^[+-]?[\d.]+(e[+-]?\d+)?$/i.test(text);
  const inert = isFormula ? `'${text}` : text;
  // Some spreadsheets also split at semicolons and tabs, which would let a formula begin there.
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

/**
 * @param {string} name The file's name, without its ending.
 * @param {string} format `csv` or `json`.
 * @param {Contents} contents
 */
export function download(name, format, { csv, json }) {
  const text =
    format === "csv"
      ? csv.map((cells) => `${cells.map(cell).join(",")}\r\n`).join("")
      : `${JSON.stringify(json, null, 2)}\n`;
  const type = format === "csv" ? "text/csv" : "application/json";
  const href = URL.createObjectURL(new Blob([text], { type }));
  Object.assign(element("a", ""), { href, download: `${decoded(name)}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
