// What a query's outputs have delivered, and the reports that they have set aside.

import { get, problemOf, queryPath, request } from "./api.js";
import { button, byId, element, keyedList, note, refresh, setState } from "./dom.js";
import { clock, count, visible } from "./words.js";

/** @import { Output, Query, SetAside } from "./types.js" */
/** @typedef {{ path: string, output: Output, isKnown: boolean }} Delivery `path` leads to what is set aside. */

const MOST_LISTED = 20;

const show = keyedList(
  byId("deliveries", HTMLElement),
  (/** @type {Delivery} */ { path, output }) => path + output.target,
  deliveryView,
);

/** @param {Query | undefined} query */
export function showDeliveries(query) {
  const path = (/** @type {number} */ index) =>
    `${queryPath(query?.name ?? "")}/set-aside?output=${index + 1}`;
  const isKnown = query?.state !== "unknown";
  show((query?.outputs ?? []).map((output, index) => ({ path: path(index), output, isKnown })));
}

/** @param {Output} output */
function account({ target, delivered, pending, set_aside, queued, lost }) {
  const parts = [
    delivered > 0 ? `delivered report ${delivered}` : "nothing delivered yet",
    ...(pending > 0 ? [`${count(pending, "report")} pending`] : []),
    ...(set_aside > 0 ? [`out of step, with ${set_aside} set aside`] : []),
    ...(queued > 0 ? [`${queued} queued to be sent again`] : []),
    ...(lost > 0 ? [`${count(lost, "report")} lost`] : []),
  ];
  return `${visible(target)}: ${parts.join(", ")}`;
}

/** @param {Delivery} delivery */
function deliveryView({ path }) {
  const [line, cause, list] = [element("p", ""), element("div", ""), element("div", "")];
  const load = async () => {
    try {
      /** @type {SetAside[]} */
      const all = await get(path);
      const more = all.length > MOST_LISTED ? ["`eywa resend --list` shows the others."] : [];
      refresh(list, [
        ...all.slice(0, MOST_LISTED).map(refusedReport),
        ...more.map((text) => element("p", "faint", text)),
      ]);
    } catch (error) {
      refresh(list, [note("bad", problemOf(error))]);
    }
  };
  /** @type {(target: string, method: string) => Promise<void>} */
  const act = async (target, method) => {
    try {
      await request(target, { method });
      byId("results-title", HTMLElement).focus();
    } catch (error) {
      refresh(list, [note("bad", problemOf(error))]);
    }
  };
  const actions = element(
    "div",
    "bar",
    button("Send again", () => act(path.replace("?", "/resend?"), "POST")),
    button("Discard", () => confirm("Give up these reports for good?") && act(path, "DELETE")),
  );
  const aside = element("details", "", element("summary", "", "Set aside"), actions, list);
  aside.ontoggle = () => aside.open && load();
  let counts = "";
  return {
    root: element("div", "delivery", line, cause, aside),
    /** @param {Delivery} delivery */
    update({ output, isKnown }) {
      const isWell = isKnown && output.delivered > 0 && output.pending + output.lost === 0;
      setState(line, output.error || output.lost ? "warn" : isWell ? "good" : "", account(output));
      refresh(cause, output.error ? [element("p", "cause warn", visible(output.error))] : []);
      aside.hidden = output.set_aside === 0;
      const before = counts;
      counts = `${output.set_aside} ${output.queued}`;
      if (aside.open && counts !== before) load();
    },
  };
}

/** @param {SetAside} report */
function refusedReport({ number, refused_at, cause, message }) {
  const title = `Report ${number}, refused at ${clock(refused_at)}: ${visible(cause)}`;
  return element("div", "message", element("p", "", title), element("code", "", visible(message)));
}
