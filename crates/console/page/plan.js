// Shows the plan that `eywa explain` prints as a tree, with each step's place beside it.

import { byId, element } from "./dom.js";

const STEP = /^ {2}((?:[│├└ ][─ ] )*)(.*)$/;
const AT_SOURCE = /^on source (.*?): (.*)$|^static answer, worked out on source (.*)$/;

/** @param {string} text Is empty if there is no plan. */
export function showPlan(text) {
  const [tree = ""] = text.split("\n\n");
  /** The list that takes the steps at each depth, and the source that they run on. */
  const levels = [{ list: element("ul", ""), source: "" }];
  for (const line of tree.split("\n")) {
    const [, branches, words = ""] = STEP.exec(line) ?? [];
    if (branches === undefined) continue;
    levels.splice(branches.length / 3 + 1);
    const parent = levels[levels.length - 1];
    const [, streamSource, work, graphSource] = AT_SOURCE.exec(words) ?? [];
    const source = streamSource ?? graphSource ?? parent.source;
    const place = element("span", "place", source || "client");
    const what = element("span", "", graphSource ? "static answer" : (work ?? words));
    const step = element("div", source ? "step at-source" : "step", what, place);
    const list = element("ul", "");
    parent.list.append(element("li", "", step, list));
    levels.push({ list, source });
  }
  byId("plan", HTMLElement).replaceChildren(...(text ? [levels[0].list] : []));
}
