// A query's latest reports, with its corrections applied.

import { reportsAfter } from "./api.js";
import { added, rowsOf } from "./terms.js";

/** @import { Query, Report } from "./types.js" */

/** The page keeps this many reports, or fewer if they have more than this many rows together. */
const KEPT = { reports: 600, rows: 20_000 };
/** So many reports are read first, to learn how large they are. */
const SAMPLE = 3;

/** @param {Report} report */
function allRows(report) {
  return [...added(report), ...rowsOf(report.removed)];
}

export class History {
  /** Oldest first. @type {Report[]} */
  reports = [];
  #rows = 0;
  /** The number of the latest report that was asked for. */
  #last = 0;

  /**
   * Reads the reports that are new, but no more than would be kept, and gives them.
   * @param {Query} query
   */
  async update({ name, columns, last_report }) {
    if (last_report <= this.#last) return [];
    const after = (/** @type {number} */ reach) => Math.max(this.#last, last_report - reach);
    let news = await reportsAfter(name, after(SAMPLE));
    const largest = Math.max(1, ...news.map((report) => allRows(report).length));
    const from = after(Math.min(KEPT.reports, Math.ceil(KEPT.rows / largest)));
    if (from < after(SAMPLE)) news = await reportsAfter(name, from);
    // A history with a hole would mislead.
    if ((news[0]?.number ?? 0) > this.#last + 1) this.#clear();
    this.#last = news.at(-1)?.number ?? last_report;
    for (const report of news) {
      const fits = allRows(report).every((row) =>
        Object.keys(row).every((k) => columns.includes(k)),
      );
      // A report with other columns is from before the query was replaced.
      if (fits) this.#add(report);
      else this.#clear();
    }
    return news;
  }

  #clear() {
    [this.reports, this.#rows] = [[], 0];
  }

  /** @param {Report} report */
  #add({ corrections = [], ...report }) {
    const size = (/** @type {Report} */ one) => allRows(one).length;
    const reports = this.reports;
    for (const correction of corrections) {
      const time = Date.parse(correction.time);
      const from = reports.findLastIndex((one) => Date.parse(one.time) < time) + 1;
      const until = reports.findLastIndex((one) => Date.parse(one.time) <= time) + 1;
      const corrected = { ...correction, number: report.number, corrected: true };
      const gone = reports.splice(from, until - from, corrected);
      this.#rows += gone.reduce((rows, one) => rows - size(one), size(correction));
    }
    reports.push(report);
    this.#rows += size(report);
    while (reports.length > KEPT.reports || (this.#rows > KEPT.rows && reports.length > 1)) {
      this.#rows -= size(reports[0]);
      reports.shift();
    }
  }
}
