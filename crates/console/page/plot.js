// Draws lines over time with uPlot.

import { byId } from "./dom.js";

/** The style sheet has so many colours. Further lines have them again, with dashes. */
export const COLOURS = 8;
const DASHES = [[], [8, 5], [2, 4]];

/** @param {string} name */
function colour(name) {
  return () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * At least 10 s. One report alone would otherwise be given an axis of years.
 * @param {ArrayLike<number>} times
 * @returns {[number, number]}
 */
function spanOf(times) {
  const last = times[times.length - 1] ?? 0;
  return [Math.min(times[0] ?? 0, last - 10), last];
}

export class Plot {
  #frame = byId("chart", HTMLElement);
  /** @type {import("uplot") | undefined} */
  #plot;
  /** The times that are shaded. @type {number[]} */
  #marked = [];

  constructor() {
    new ResizeObserver(() => this.#plot?.setSize(this.#size())).observe(this.#frame);
  }

  erase() {
    this.#plot?.destroy();
    this.#plot = undefined;
  }

  /**
   * @param {number[]} times In seconds.
   * @param {Map<string, (number | null)[]>} lines Each has a label, and a value for each time.
   * @param {number[]} marked
   */
  draw(times, lines, marked) {
    this.#marked = marked;
    const labels = [...lines.keys()];
    const drawn = this.#plot?.series.slice(1).map((series) => series.label);
    if (JSON.stringify(drawn) !== JSON.stringify(labels)) {
      this.erase();
      this.#plot = new uPlot(this.#options(labels), [[], ...labels.map(() => [])], this.#frame);
      // The new legend has taken some of the room.
      this.#plot.setSize(this.#size());
    }
    this.#plot?.setData([times, ...lines.values()]);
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
      stroke: colour(`series-${index % COLOURS}`),
      dash: DASHES[Math.floor(index / COLOURS) % DASHES.length],
      width: 2,
      spanGaps: true,
      points: { size: 5, fill: colour(`series-${index % COLOURS}`) },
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
      scales: { x: { range: ({ data: [times] }) => spanOf(times) } },
      axes: [
        { ...axis, size: 28, space: 90, values: clock },
        { ...axis, size: 54, values: (_, ticks) => ticks.map(compact.format) },
      ],
      cursor: { y: false, drag: { x: false } },
      legend: {
        mount: (_, legend) => byId("legend", HTMLElement).replaceChildren(legend),
        markers: { dash: (_, at) => (at > COLOURS ? "dotted" : "solid") },
      },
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
