// A query's present results, which for an alert are those that are raised now.

import { get, problemOf, queryPath } from "./api.js";
import { added, rowsOf } from "./terms.js";

/** @import { Problem, Query, Report, Row } from "./types.js" */
/** @typedef {{ row: Row, since: string | null }} Result */

/** Results can go with no report, as when a window empties. So they are asked for this often. */
const REFRESH_MS = 3000;

export class Present {
  /** They are not there until the service has told them. @type {Result[] | undefined} */
  results;
  /** The answer that they came from, for its time and its marks. @type {Report | undefined} */
  answer;
  /** Why they are not known. @type {Problem | undefined} */
  problem;
  /** The number of the report that they follow. */
  #number = 0;
  #asked = { at: -Infinity, took: 0 };

  /**
   * @param {Query} query
   * @param {Report[]} news The reports since the last update.
   */
  async update(query, news) {
    const fits = query.changes && this.results && this.#apply(query.columns, this.results, news);
    // Reports that could not be read must not leave old results standing as the present ones.
    if (fits && this.#number >= query.last_report) return;
    const rested = performance.now() - this.#asked.at;
    const isDue = query.changes || query.last_report > this.#number || rested > REFRESH_MS;
    // The service may have to work them out. It then gets as long again for its other work.
    if (!isDue || (this.results && rested < this.#asked.took)) return;
    const began = performance.now();
    try {
      /** @type {Report} */
      const answer = await get(`${queryPath(query.name)}/results?with_since=true`);
      this.results = added(answer).map((row, at) => ({ row, since: answer.since?.[at] ?? null }));
      [this.answer, this.problem, this.#number] = [answer, undefined, answer.number];
    } catch (error) {
      // The service's advice is for the command line. The page shows the query's health itself.
      this.problem = { message: problemOf(error).message };
      this.results = this.answer = undefined;
    }
    this.#asked = { at: performance.now(), took: performance.now() - began };
  }

  /**
   * Adds changes to the results. It fails if a report is lacking, or does not fit them.
   * @param {string[]} columns
   * @param {Result[]} results
   * @param {Report[]} news
   */
  #apply(columns, results, news) {
    const changes = news.filter((report) => report.number > this.#number);
    if (changes.length === 0) return true;
    const keyOf = (/** @type {Row} */ row) => JSON.stringify(columns.map((name) => row[name]));
    const bag = Map.groupBy(results, ({ row }) => keyOf(row));
    this.results = undefined;
    for (const report of changes) {
      if (report.number !== ++this.#number) return false;
      for (const row of rowsOf(report.removed)) if (!bag.get(keyOf(row))?.shift()) return false;
      for (const row of added(report)) {
        const copies = bag.get(keyOf(row)) ?? [];
        copies.push({ row, since: report.time });
        bag.set(keyOf(row), copies);
      }
    }
    this.results = [...bag.values()].flat();
    return true;
  }
}
