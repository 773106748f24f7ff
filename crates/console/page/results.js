// Follows one query's reports, and shows the latest as a table and a chart.

import { follow, queryPath } from "./api.js";
import { Chart } from "./chart.js";
import { byId, element } from "./dom.js";
import { added, isNumber, marksOf, rowsOf, textOf } from "./terms.js";

/** @import { Query, Report, Row } from "./api.js" */

/** The page keeps this many reports, or fewer if they have more than this many rows together. */
const KEPT = { reports: 600, rows: 20_000 };
const TABLE_ROWS = 200;
const REDRAW_MS = 200;

export class Results {
  #chart = new Chart();
  #pause = byId("pause", HTMLButtonElement);
  #paused = false;
  #reading = new AbortController();
  /** @type {Query | undefined} */
  #query;
  /** @type {Report[]} */
  #reports = [];
  #rows = 0;
  /** The number of the latest report. */
  #last = 0;
  #isDue = false;

  constructor() {
    this.#pause.onclick = () => this.#setPaused(!this.#paused);
  }

  /** @param {Query | undefined} query Its latest description. */
  show(query) {
    const old = this.#query;
    this.#query = query;
    const isSame = old?.name === query?.name && old?.registered === query?.registered;
    if (isSame && String(old?.columns) === String(query?.columns)) {
      if (this.#reports.length === 0) this.#draw();
      return;
    }
    this.#reading.abort();
    this.#reading = new AbortController();
    // The reports of a query that was replaced by one with other columns do not fit the table.
    [this.#reports, this.#rows, this.#last] = [[], 0, isSame ? this.#last : 0];
    this.#chart.clear();
    this.#setPaused(false);
    if (!query) return;
    const after = () => {
      const latest = this.#query?.last_report ?? 0;
      return Math.max(this.#last, latest - KEPT.reports);
    };
    const path = () => `${queryPath(query.name)}/reports?after=${after()}`;
    follow(path, (/** @type {Report} */ report) => this.#add(report), this.#reading.signal);
  }

  /** @param {boolean} paused */
  #setPaused(paused) {
    this.#paused = paused;
    this.#pause.textContent = paused ? "Resume" : "Pause";
    this.#draw();
  }

  /** @param {Report} report */
  #add(report) {
    const size = (/** @type {Report} */ one) => added(one).length + rowsOf(one.removed).length;
    const reports = this.#reports;
    this.#last = report.number;
    for (const correction of report.corrections ?? []) {
      const time = Date.parse(correction.time);
      const from = reports.findLastIndex((one) => Date.parse(one.time) < time) + 1;
      const until = reports.findLastIndex((one) => Date.parse(one.time) <= time) + 1;
      const gone = reports.splice(from, until - from, { ...correction, corrected: true });
      this.#rows += gone.reduce((rows, one) => rows - size(one), size(correction));
    }
    reports.push(report);
    this.#rows += size(report);
    while (reports.length > KEPT.reports || (this.#rows > KEPT.rows && reports.length > 1)) {
      this.#rows -= size(reports[0]);
      reports.shift();
    }
    if (this.#isDue) return;
    this.#isDue = true;
    setTimeout(() => {
      this.#isDue = false;
      this.#draw();
    }, REDRAW_MS);
  }

  #draw() {
    if (this.#paused) return;
    const [query, isEmpty] = [this.#query, this.#reports.length === 0];
    byId("reports", HTMLElement).hidden = isEmpty;
    const waiting = byId("no-reports", HTMLElement);
    waiting.hidden = !isEmpty;
    waiting.textContent = whyEmpty(query);
    if (!query || isEmpty) return;
    byId("table", HTMLElement).replaceChildren(table(query, this.#reports));
    this.#chart.show(query, [...this.#reports]);
  }
}

/** @param {Query | undefined} query */
function whyEmpty(query) {
  if (!query) return "Choose a query, or register one.";
  if (query.state === "finished") return "The query has finished, with no results.";
  const due = new Date(query.first_report ?? 0);
  if (due > new Date()) return `The windows are filling until ${due.toLocaleString()}.`;
  return "No results yet.";
}

/** @param {string} time */
function clock(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return time;
  const isToday = date.toDateString() === new Date().toDateString();
  // Swedish spells dates and times as ISO 8601 does.
  return isToday ? date.toLocaleTimeString("sv") : date.toLocaleString("sv");
}

/**
 * The newest report comes first, and each keeps the order of its rows.
 * @param {Query} query
 * @param {Report[]} reports
 */
function table({ columns, prefixes, changes }, reports) {
  const sample = reports.map(added).findLast((rows) => rows.length > 0) ?? [];
  const kinds = columns.map((name) => (sample.some((row) => isNumber(row[name])) ? "number" : ""));
  const titles = columns.map((name, index) => element("th", kinds[index], name));
  const head = element("tr", "", element("th", "time", "Time"), ...titles);
  const made = element("table", "", element("thead", "", head));
  /** @type {(row: Row, change: string) => HTMLElement} */
  const line = (row, change) => {
    const cells = columns.map((name, at) => element("td", kinds[at], textOf(row[name], prefixes)));
    const sign = change && element("span", "sign", change === "added" ? "+" : "−");
    return element("tr", change, element("td", "time", sign), ...cells);
  };
  /** @type {(content: (Node | string)[]) => HTMLElement} */
  const remark = (content) => {
    const cell = Object.assign(element("td", "", ...content), { colSpan: columns.length });
    return element("tr", "", element("td", "time"), cell);
  };
  let room = TABLE_ROWS;
  for (const report of reports.toReversed()) {
    const [came, went] = [added(report), rowsOf(report.removed)];
    const lines = came.slice(0, room).map((row) => line(row, changes ? "added" : ""));
    lines.push(...went.slice(0, room - lines.length).map((row) => line(row, "removed")));
    const hidden = came.length + went.length - lines.length;
    if (hidden > 0) lines.push(remark([element("span", "faint", `and ${hidden} more`)]));
    const marks = marksOf(report, prefixes).map((mark) => element("span", "badge", mark));
    if (marks.length > 0) lines.unshift(remark(marks));
    const time = Object.assign(element("time", "", clock(report.time)), { title: report.time });
    lines[0]?.firstElementChild?.prepend(time);
    made.append(element("tbody", "", ...lines));
    room -= lines.length;
    if (room <= 0) break;
  }
  return made;
}
