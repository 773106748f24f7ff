// Charts one numeric column over the reports' times. The user chooses the column and the lines.

import { byId, element, keyedList, setText } from "./dom.js";
import { recall, remember } from "./memory.js";
import { COLOURS, Plot } from "./plot.js";
import { choicesOf, secondsOf, trace } from "./series.js";
import { marksOf } from "./terms.js";
import { naturally } from "./words.js";

/** @import { Heading, Report } from "./types.js" */
/** @typedef {{ value?: string, series?: string, lines?: string[] }} Choice */

/** The list of lines shows so many. Its search finds the others. */
const MOST_LISTED = 100;

export class Chart {
  #plot = new Plot();
  #value = byId("value", HTMLSelectElement);
  #series = byId("series", HTMLSelectElement);
  #search = byId("line-search", HTMLInputElement);
  #picker = byId("picker", HTMLDetailsElement);
  /** The name under which the choice is remembered. */
  #key = "";
  /** @type {Choice} */
  #choice = {};
  /** @type {{ heading: Heading, reports: Report[] } | undefined} */
  #data;
  /** The labels of the lines that are drawn. @type {string[]} */
  #drawn = [];
  #showLines = keyedList(
    byId("lines", HTMLElement),
    (/** @type {string} */ label) => label,
    (label) => {
      const box = Object.assign(element("input", ""), { type: "checkbox" });
      box.onchange = () => {
        const others = this.#drawn.filter((other) => other !== label);
        this.#choose({ lines: box.checked ? [...others, label] : others });
      };
      const update = () => void (box.checked = this.#drawn.includes(label));
      return { root: element("label", "", box, label), update };
    },
  );

  constructor() {
    this.#value.onchange = () => this.#choose({ value: this.#value.value });
    this.#series.onchange = () => this.#choose({ series: this.#series.value, lines: undefined });
    this.#search.oninput = () => this.draw();
    byId("no-lines", HTMLElement).onclick = () => this.#choose({ lines: [] });
    document.addEventListener("click", (event) => {
      if (!event.composedPath().includes(this.#picker)) this.#picker.open = false;
    });
    matchMedia("(prefers-color-scheme: dark)").onchange = () => {
      this.#plot.erase();
      this.draw();
    };
  }

  /** @param {string} name That of the query which it shows from now on. */
  begin(name) {
    this.#key = `chart:${name}`;
    this.#choice = recall(localStorage, this.#key, {});
    this.#data = undefined;
    this.#search.value = "";
    this.#plot.erase();
  }

  /** @param {Choice} change */
  #choose(change) {
    remember(localStorage, this.#key, Object.assign(this.#choice, change));
    this.draw();
  }

  /**
   * Takes the reports to draw, and says whether they have anything to chart.
   * @param {Heading} heading
   * @param {Report[]} reports
   */
  take(heading, reports) {
    const { values, series } = choicesOf(heading, reports);
    offer(this.#value, values, this.#choice.value);
    offer(this.#series, series, this.#choice.series);
    this.#data = values.length > 0 ? { heading, reports } : undefined;
    return values.length > 0;
  }

  draw() {
    if (!this.#data) return;
    const { heading, reports } = this.#data;
    const { times, lines, merged } = trace(heading, reports, this.#value.value, this.#series.value);
    const all = [...lines.keys()].sort(naturally);
    const chosen = this.#choice.lines;
    // A choice that names none of the lines was made for an earlier version of the query.
    const isCurrent = chosen && (chosen.length === 0 || chosen.some((label) => lines.has(label)));
    this.#drawn = isCurrent ? all.filter((one) => chosen.includes(one)) : all.slice(0, COLOURS);
    setText(byId("line-count", HTMLElement), `${this.#drawn.length} of ${all.length} lines`);
    this.#picker.hidden = all.length < 2 && this.#drawn.length > 0;
    const sought = this.#search.value.toLowerCase();
    this.#showLines(all.filter((one) => one.toLowerCase().includes(sought)).slice(0, MOST_LISTED));

    const marked = reports.filter((report) => marksOf(report, []).length > 0);
    const notes = [
      ...(merged ? ["several results share a line, which has the last of each time"] : []),
      ...(marked.length > 0 ? ["shaded reports have marks"] : []),
    ];
    setText(byId("chart-note", HTMLElement), notes.join(" · "));
    const points = (/** @type {string} */ label) =>
      times.map((time) => lines.get(label)?.get(time) ?? null);
    const drawn = new Map(this.#drawn.map((label) => [label, points(label)]));
    this.#plot.draw(times, drawn, marked.map(secondsOf));
  }
}

/**
 * Fills a menu, and selects the user's choice if that is among them, or else the first.
 * @param {HTMLSelectElement} menu
 * @param {string[]} choices
 * @param {string | undefined} chosen
 */
function offer(menu, choices, chosen) {
  if (String([...menu.options].map((option) => option.value)) !== String(choices)) {
    const title = (/** @type {string} */ names) => names.replaceAll(" ", " and ") || "report";
    menu.replaceChildren(...choices.map((names) => new Option(title(names), names)));
  }
  const value = chosen !== undefined && choices.includes(chosen) ? chosen : choices[0];
  if (menu.value !== value) menu.value = value;
}
