// Works out what to chart: which columns hold readings, and which tell the lines apart.

import { added, isNumber, textOf } from "./terms.js";

/** @import { Heading, Report } from "./types.js" */

/** @param {Report} report */
export function secondsOf(report) {
  return Date.parse(report.time) / 1000;
}

/**
 * The columns that can be charted, and those that can name lines, each with the likeliest first.
 * Several columns that name a line together are joined by spaces.
 * @param {Heading} heading
 * @param {Report[]} reports
 */
export function choicesOf({ columns, group_by }, reports) {
  const rows = reports.flatMap(added);
  const numbers = columns.filter((name) => rows.some((row) => isNumber(row[name])));
  // Whole numbers are often counts that stand beside the reading.
  const isFraction = (/** @type {string} */ name) =>
    rows.some((row) => isNumber(row[name]) && !row[name]?.datatype?.endsWith("#integer"));
  const readings = numbers.filter((name) => !group_by.includes(name));
  const isName = (/** @type {string} */ name) =>
    rows.some((row) => row[name] && row[name].type !== "bnode" && !row[name].datatype);
  const names = group_by.length > 0 ? group_by.join(" ") : (columns.find(isName) ?? "");
  return {
    values: [...new Set([...readings.filter(isFraction), ...readings])],
    series: [...new Set([names, ...columns, ""])],
  };
}

/**
 * Each line's value at each time, and whether some line had several at one time.
 * @param {Heading} heading
 * @param {Report[]} reports
 * @param {string} column
 * @param {string} series
 */
export function trace({ prefixes }, reports, column, series) {
  /** @type {Map<string, Map<number, number>>} */
  const lines = new Map();
  const names = series.split(" ");
  let merged = false;
  for (const report of reports) {
    const time = secondsOf(report);
    for (const row of added(report)) {
      const value = isNumber(row[column]) ? Number(row[column]?.value) : NaN;
      if (!Number.isFinite(value)) continue;
      const part = (/** @type {string} */ name) =>
        (isNumber(row[name]) ? `${name} ` : "") + textOf(row[name], prefixes);
      const label = names.map(part).join(" · ") || column;
      const line = lines.get(label) ?? new Map();
      merged ||= line.has(time) && line.get(time) !== value;
      lines.set(label, line.set(time, value));
    }
  }
  const times = [...new Set(reports.map(secondsOf))].filter(Number.isFinite);
  return { times: times.sort((a, b) => a - b), lines, merged };
}
