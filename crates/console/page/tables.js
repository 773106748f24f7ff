// The tables of present results and of reports.

import { element } from "./dom.js";
import { added, isNumber, marksOf, rowsOf, textOf } from "./terms.js";
import { clock, count } from "./words.js";

/** @import { Result } from "./present.js" */
/** @import { Heading, Report, Row } from "./types.js" */

/** A download has the rows past these too. */
const MOST_ROWS = 200;

/** @param {string} time */
function timeOf(time) {
  return Object.assign(element("time", "", clock(time)), { title: time });
}

/**
 * A table with its header, and ways to make its rows.
 * @param {Heading} heading
 * @param {string} first The title of a first column of times, if there is one.
 * @param {Row[]} sample Shows which columns have numbers.
 */
function frame({ columns, prefixes }, first, sample) {
  const kinds = columns.map((name) => (sample.some((row) => isNumber(row[name])) ? "number" : ""));
  /** @type {(tag: "th" | "td", content: (Node | string)[]) => HTMLElement[]} */
  const lead = (tag, content) => (first ? [element(tag, "time", ...content)] : []);
  const titles = columns.map((name, at) => element("th", kinds[at], name));
  const head = element("tr", "", ...lead("th", [first]), ...titles);
  return {
    table: element("table", "", element("thead", "", head)),
    /** @type {(row: Row, className: string, ...time: (Node | string)[]) => HTMLElement} */
    line(row, className, ...time) {
      const texts = columns.map((name) => textOf(row[name], prefixes));
      const cells = texts.map((text, at) => element("td", kinds[at], text));
      return element("tr", className, ...lead("td", time), ...cells);
    },
    /** @type {(...content: Node[]) => HTMLElement} */
    remark(...content) {
      const cell = Object.assign(element("td", "", ...content), { colSpan: columns.length });
      return element("tr", "", ...lead("td", []), cell);
    },
  };
}

/** @param {number} hidden */
function more(hidden) {
  return element("span", "faint", `and ${hidden.toLocaleString("en")} more, in the downloads`);
}

/**
 * @param {Report} report
 * @param {Heading} heading
 */
export function badges(report, { prefixes }) {
  return marksOf(report, prefixes).map((mark) => element("span", "badge", mark));
}

/**
 * The results of a query that reports changes have their times, and the newest comes first.
 * @param {Heading} heading
 * @param {Result[]} results
 */
export function presentTable(heading, results) {
  const age = (/** @type {Result} */ { since }) => (since ? Date.parse(since) : Number.MIN_VALUE);
  const shown = results.toSorted((a, b) => age(b) - age(a)).slice(0, MOST_ROWS);
  const sample = shown.map(({ row }) => row);
  const { table, line, remark } = frame(heading, heading.changes ? "Since" : "", sample);
  const lines = shown.map(({ row, since }) => line(row, "", since ? timeOf(since) : "unknown"));
  if (results.length > shown.length) lines.push(remark(more(results.length - shown.length)));
  table.append(element("tbody", "", ...lines));
  return table;
}

/**
 * The newest report comes first, and each keeps the order of its rows.
 * @param {Heading} heading
 * @param {Report[]} reports
 */
export function historyTable(heading, reports) {
  const sample = reports.map(added).findLast((rows) => rows.length > 0) ?? [];
  const { table, line, remark } = frame(heading, "Time", sample);
  /** @type {(rows: Row[], change: string, sign: string) => HTMLElement[]} */
  const signed = (rows, change, sign) =>
    rows.map((row) =>
      heading.changes ? line(row, change, element("span", "sign", sign)) : line(row, ""),
    );
  let room = MOST_ROWS;
  for (const [index, report] of reports.toReversed().entries()) {
    if (room <= 0) {
      const rest = `and ${count(reports.length - index, "earlier report")}, in the downloads`;
      table.append(element("tbody", "", remark(element("span", "faint", rest))));
      break;
    }
    const [came, went] = [added(report), rowsOf(report.removed)];
    const lines = signed(came.slice(0, room), "added", "+");
    lines.push(...signed(went.slice(0, room - lines.length), "removed", "−"));
    const hidden = came.length + went.length - lines.length;
    if (hidden > 0) lines.push(remark(more(hidden)));
    const marks = badges(report, heading);
    if (marks.length > 0) lines.unshift(remark(...marks));
    lines[0]?.firstElementChild?.prepend(timeOf(report.time));
    table.append(element("tbody", "", ...lines));
    room -= lines.length;
  }
  return table;
}
