// The card of results: those that stand now, and the history beside them.

import { Chart } from "./chart.js";
import { byId, element, refresh, reveal, setText, switcher } from "./dom.js";
import { download, historyContents, presentContents } from "./download.js";
import { isStale } from "./health.js";
import { History } from "./history.js";
import { recall, remember } from "./memory.js";
import { Present } from "./present.js";
import { badges, historyTable, presentTable } from "./tables.js";
import { clock, count, decoded } from "./words.js";

/** @import { Result } from "./present.js" */
/** @import { Heading, Query, Report, Trial } from "./types.js" */

/**
 * Differs when a query was replaced by one that can have other results.
 * @param {Query | undefined} query
 */
function identityOf(query) {
  return query && JSON.stringify([query.name, query.registered, query.query, query.changes]);
}

/** @param {string} text */
function empty(text) {
  return element("p", "empty", text);
}

export class Results {
  #card = byId("results", HTMLElement);
  #pause = byId("pause", HTMLButtonElement);
  #chart = new Chart();
  #showView = switcher(byId("views", HTMLElement), (view) => {
    remember(localStorage, `view:${this.#shown?.heading.name}`, { view });
    this.#drawHistory();
  });
  /** @type {Query | undefined} */
  #query;
  #feed = { history: new History(), present: new Present(), isReading: false };
  /** @type {{ heading: Heading, trial: Trial } | undefined} */
  #trial;
  /** What is on the screen. @type {{ heading: Heading, results: Result[], reports: Report[] } | undefined} */
  #shown;
  #isPaused = false;

  constructor() {
    this.#pause.onclick = () => this.#setPaused(!this.#isPaused);
    byId("end-trial", HTMLElement).onclick = () => {
      this.endTrial();
      byId("try", HTMLElement).focus();
    };
    for (const button of this.#card.querySelectorAll("button")) {
      const { part, format } = button.dataset;
      if (part && format) button.onclick = () => this.#download(part, format);
    }
  }

  /** @param {Query | undefined} query Its latest description. */
  async show(query) {
    const isOther = identityOf(query) !== identityOf(this.#query);
    this.#query = query;
    if (isOther) {
      this.#feed = { history: new History(), present: new Present(), isReading: false };
      if (!this.#trial) this.#begin();
    }
    const feed = this.#feed;
    byId("stale", HTMLElement).hidden = !query || !isStale(query);
    if (!query || query.state === "unknown" || feed.isReading) return;
    feed.isReading = true;
    // If the reports cannot be read, the overview says why, and the next call tries again.
    const news = await feed.history.update(query).catch(() => []);
    if (news.length > 0 && feed === this.#feed && !query.changes && !this.#trial) this.#draw();
    await feed.present.update(query, news);
    feed.isReading = false;
    if (feed === this.#feed && !this.#trial) this.#draw();
  }

  /**
   * Shows what a query would have reported, in the place of the chosen query's results.
   * @param {Heading} heading
   * @param {Trial} trial
   */
  showTrial(heading, trial) {
    this.#trial = { heading, trial };
    this.#begin();
    reveal("results");
  }

  endTrial() {
    if (!this.#trial) return;
    this.#trial = undefined;
    this.#begin();
  }

  /** Turns to another query or trial. */
  #begin() {
    const heading = this.#trial?.heading ?? this.#query;
    const title = this.#trial ? "Trial" : heading ? decoded(heading.name) : "Results";
    setText(byId("results-title", HTMLElement), title);
    this.#card.dataset.shows = this.#trial ? "trial" : heading ? "query" : "nothing";
    if (this.#hasSelection()) getSelection()?.removeAllRanges();
    this.#chart.begin(heading?.name ?? "");
    this.#setPaused(false);
  }

  /** @param {boolean} isPaused */
  #setPaused(isPaused) {
    this.#isPaused = isPaused;
    this.#pause.textContent = isPaused ? "Resume view" : "Pause view";
    this.#draw();
  }

  #hasSelection() {
    const selection = getSelection();
    return (
      !selection?.isCollapsed && byId("panes", HTMLElement).contains(selection?.anchorNode ?? null)
    );
  }

  #draw() {
    const hold = this.#hasSelection() ? "Paused while text is selected" : "";
    setText(byId("held", HTMLElement), this.#isPaused ? "Paused" : hold);
    const heading = this.#trial?.heading ?? this.#query;
    if (this.#isPaused || hold || !heading) return;
    const { history, present } = this.#feed;
    const reports = [...(this.#trial?.trial ?? history).reports];
    this.#shown = { heading, reports, results: present.results ?? [] };
    if (this.#trial) setText(byId("trial-figures", HTMLElement), figuresOf(this.#trial.trial));
    else drawPresent(heading, present);
    this.#drawHistory();
  }

  #drawHistory() {
    if (!this.#shown) return;
    const { heading, reports } = this.#shown;
    const canChart = this.#chart.take(heading, reports);
    const usual = { view: heading.changes ? "table" : "figure" };
    const view = canChart ? recall(localStorage, `view:${heading.name}`, usual).view : "table";
    byId("views", HTMLElement).hidden = !canChart;
    this.#showView(view);
    const since = reports.length > 0 ? `since ${clock(reports[0].time)}` : "";
    setText(byId("history-note", HTMLElement), since);
    if (view === "figure") return this.#chart.draw();
    const table = reports.length > 0 ? historyTable(heading, reports) : empty("No reports.");
    refresh(byId("table", HTMLElement), [table]);
  }

  /**
   * @param {string} part
   * @param {string} format
   */
  #download(part, format) {
    if (!this.#shown) return;
    const { heading, results, reports } = this.#shown;
    const contents =
      part === "now" ? presentContents(heading, results) : historyContents(heading, reports);
    download(`${heading.name}-${part}`, format, contents);
  }
}

/**
 * @param {Heading} heading
 * @param {Present} present
 */
function drawPresent(heading, { results, answer, problem }) {
  const isDated = answer && !heading.changes;
  const when = isDated ? ` at ${clock(answer.time)}` : "";
  const total = element("span", "", results ? `${count(results.length, "result")}${when} ` : "");
  refresh(byId("now-note", HTMLElement), [total, ...(isDated ? badges(answer, heading) : [])]);
  for (const button of byId("now-pane", HTMLElement).querySelectorAll("button")) {
    button.disabled = !results;
  }
  const lack = results ? "No result stands now." : (problem?.message ?? "");
  refresh(byId("now", HTMLElement), [
    results?.length ? presentTable(heading, results) : empty(lack),
  ]);
}

/** @param {Trial} trial */
function figuresOf({ since, reached, complete, count: made, reports }) {
  const end = reached ? ` to ${clock(reached)}` : "";
  const kept = reports.length < made ? `, of which the last ${reports.length} are shown` : "";
  // A live stream's progress is always a little behind the clock.
  const isShort = !complete && !(Date.now() - Date.parse(reached ?? "") < 60_000);
  const short = isShort
    ? " It stopped early: its time was up, or its streams went no further."
    : "";
  return `From ${clock(since)}${end} the draft would have made ${count(made, "report")}${kept}.${short} Nothing was registered or sent.`;
}
