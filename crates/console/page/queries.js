// The list of registered queries.

import { byId, element, keyedList, setState, setText } from "./dom.js";
import { stateOf } from "./health.js";
import { decoded } from "./words.js";

/** @import { Query } from "./types.js" */

/**
 * @param {(query: Query) => void} choose
 * @returns {(queries: Query[], chosen: string) => void}
 */
export function queryList(choose) {
  let current = "";
  const show = keyedList(
    byId("queries", HTMLElement),
    (/** @type {Query} */ query) => query.name,
    () => {
      const [name, state] = [element("span", ""), element("span", "")];
      const root = element("button", "item", name, state);
      /** @param {Query} query */
      const update = (query) => {
        const [tone, words] = stateOf(query);
        setState(name, tone, decoded(query.name));
        name.classList.add("name");
        setText(state, words);
        state.className = `figure ${tone === "good" ? "" : tone}`;
        root.ariaCurrent = String(query.name === current);
        root.onclick = () => choose(query);
      };
      return { root, update };
    },
  );
  return (queries, chosen) => {
    current = chosen;
    show(queries);
  };
}
