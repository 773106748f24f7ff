// Charts one numeric column over the reports' times, with a line for each value of another.

import { byId } from "./dom.js";
import { added, isNumber, marksOf, textOf } from "./terms.js";

/** @import { Query, Report } from "./api.js" */

/** The style sheet has a colour for each. */
const MOST_LINES = 8;

/** @param {string} name */
function colour(name) {
  return () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

export class Chart {
  #frame = byId("chart", HTMLElement);
  #value = byId("value", HTMLSelectElement);
  #series = byId("series", HTMLSelectElement);
  /** @type {import("uplot") | undefined} */
  #plot;
  /** The times of the reports that have marks. @type {number[]} */
  #marked = [];
  #redraw = () => {};

  constructor() {
    this.#value.onchange = this.#series.onchange = () => this.#redraw();
    matchMedia("(prefers-color-scheme: dark)").onchange = () => {
      this.#erase();
      this.#redraw();
    };
    new ResizeObserver(() => this.#plot?.setSize(this.#size())).observe(this.#frame);
  }

  #erase() {
    this.#plot?.destroy();
    this.#plot = undefined;
  }

  clear() {
    this.#erase();
    this.#redraw = () => {};
    this.#value.replaceChildren();
    this.#series.replaceChildren();
  }

  /**
   * @param {Query} query
   * @param {Report[]} reports
   */
  show(query, reports) {
    this.#redraw = () => this.show(query, reports);
    const rows = reports.flatMap(added);
    const numbers = query.columns.filter((name) => rows.some((row) => isNumber(row[name])));
    byId("figure", HTMLElement).hidden = numbers.length === 0;
    if (numbers.length === 0) return;
    const isName = (/** @type {string} */ name) =>
      rows.some((row) => row[name] && row[name].type !== "bnode" && !row[name].datatype);
    // Whole numbers are often counts that stand beside the reading.
    const isFraction = (/** @type {string} */ name) =>
      rows.some((row) => isNumber(row[name]) && !row[name]?.datatype?.endsWith("#integer"));
    offer(this.#value, numbers, numbers.find(isFraction) ?? numbers[0]);
    offer(this.#series, [...query.columns, ""], query.columns.find(isName) ?? "");

    const { times, lines, merged } = trace(query, reports, this.#value.value, this.#series.value);
    const labels = [...lines.keys()].sort().slice(0, MOST_LINES);
    const marked = reports.filter((report) => marksOf(report, []).length > 0);
    this.#marked = marked.map(secondsOf);
    byId("chart-note", HTMLElement).textContent = [
      ...(lines.size > labels.length ? [`${labels.length} of ${lines.size} lines`] : []),
      ...(merged ? ["the last value of each time"] : []),
      ...(marked.length > 0 ? ["shaded reports have marks"] : []),
    ].join(" · ");

    const drawn = this.#plot?.series.slice(1).map((series) => series.label);
    if (JSON.stringify(drawn) !== JSON.stringify(labels)) {
      this.#erase();
      this.#plot = new uPlot(this.#options(labels), [[], ...labels.map(() => [])], this.#frame);
      // The new legend has taken some of the room.
      this.#plot.setSize(this.#size());
    }
    const values = labels.map((label) => times.map((time) => lines.get(label)?.get(time) ?? null));
    this.#plot?.setData([times, ...values]);
  }

  #size() {
    return { width: this.#frame.clientWidth, height: this.#frame.clientHeight };
  }

  /**
   * @param {string[]} labels
   * @returns {import("uplot").Options}
   */
  #options(labels) {
    const grid = { stroke: colour("line"), width: 1 };
    const axis = { stroke: colour("faint"), grid, ticks: { show: false }, font: "11px system-ui" };
    /** @type {(label: string, index: number) => import("uplot").Series} */
    const line = (label, index) => ({
      label,
      stroke: colour(`series-${index}`),
      width: 2,
      spanGaps: true,
      points: { size: 5, fill: colour(`series-${index}`) },
      value: (plot, value, series, hovered) => {
        const shown = hovered === null ? [...plot.data[series]].findLast((y) => y !== null) : value;
        return shown?.toLocaleString("en", { maximumSignificantDigits: 7 }) ?? "–";
      },
    });
    const compact = new Intl.NumberFormat("en", {
      notation: "compact",
      maximumSignificantDigits: 5,
    });
    /** @type {(plot: import("uplot"), ticks: number[], axis: number, space: number, step: number) => string[]} */
    const clock = (_plot, ticks, _axis, _space, step) => {
      const pattern = TICKS.find(([least]) => step >= least)?.[1] ?? "{mm}:{ss}.{fff}";
      return ticks.map((tick) => uPlot.fmtDate(pattern)(new Date(tick * 1000)));
    };
    return {
      ...this.#size(),
      padding: [10, 28, 0, 0],
      series: [{ label: "Time", value: "{YYYY}-{MM}-{DD} {HH}:{mm}:{ss}" }, ...labels.map(line)],
      // One report alone would otherwise be given an axis of months.
      scales: { x: { range: (_, first, last) => [Math.min(first, last - 10), last] } },
      axes: [
        { ...axis, size: 28, space: 90, values: clock },
        { ...axis, size: 54, values: (_, ticks) => ticks.map(compact.format) },
      ],
      cursor: { y: false, drag: { x: false } },
      legend: { mount: (_, legend) => byId("legend", HTMLElement).replaceChildren(legend) },
      hooks: { drawAxes: [(plot) => this.#shade(plot)] },
    };
  }

  /** @param {import("uplot")} plot */
  #shade(plot) {
    const width = 6 * devicePixelRatio;
    plot.ctx.save();
    plot.ctx.fillStyle = colour("shade")();
    for (const time of this.#marked) {
      const x = plot.valToPos(time, "x", true);
      plot.ctx.fillRect(x - width / 2, plot.bbox.top, width, plot.bbox.height);
    }
    plot.ctx.restore();
  }
}

/** How to write the time axis, by the least seconds between its ticks. @type {[number, string][]} */
const TICKS = [
  [86_400, "{YYYY}-{MM}-{DD}"],
  [3600, "{D} {MMM} {HH}:{mm}"],
  [1, "{HH}:{mm}:{ss}"],
];

/** @param {Report} report */
function secondsOf(report) {
  return Date.parse(report.time) / 1000;
}

/**
 * Each line's value at each time, and whether some line had several at one time.
 * @param {Query} query
 * @param {Report[]} reports
 * @param {string} column
 * @param {string} series
 */
function trace({ prefixes }, reports, column, series) {
  /** @type {Map<string, Map<number, number>>} */
  const lines = new Map();
  let merged = false;
  for (const report of reports) {
    const time = secondsOf(report);
    for (const row of added(report)) {
      const value = isNumber(row[column]) ? Number(row[column]?.value) : NaN;
      if (!Number.isFinite(value)) continue;
      const label = textOf(row[series], prefixes) || column;
      const line = lines.get(label) ?? new Map();
      merged ||= line.has(time) && line.get(time) !== value;
      lines.set(label, line.set(time, value));
    }
  }
  return { times: [...new Set(reports.map(secondsOf))].filter(Number.isFinite), lines, merged };
}

/**
 * Fills a menu with columns, and keeps the user's choice if it is still among them.
 * @param {HTMLSelectElement} menu
 * @param {string[]} columns
 * @param {string} preferred
 */
function offer(menu, columns, preferred) {
  if (String([...menu.options].map((option) => option.value)) === String(columns)) return;
  const chosen = menu.length > 0 && columns.includes(menu.value) ? menu.value : preferred;
  menu.replaceChildren(...columns.map((name) => new Option(name || "report", name)));
  menu.value = chosen;
}
