// A query as the user edits it, and the registration that the service is sent for it.

import { Refusal } from "./api.js";
import { count, decoded, visible } from "./words.js";

/** @import { Query } from "./types.js" */
/**
 * @typedef {{ to: string, each: boolean, retain: boolean, body: string, headers: string,
 *   place?: number }} DraftOutput One with a `place` is the registered query's output at that place,
 *   from 1. The page is not shown its secrets, and so can only keep it or remove it.
 * @typedef {Record<string, string | boolean>} DraftOptions The keys are those of the API.
 * @typedef {{ name: string, query: string, options: DraftOptions, outputs: DraftOutput[] }} Draft
 */

const MIB = 2 ** 20;
/** An empty field turns these off. The others are left to the service when they are empty. */
const CAN_BE_OFF = ["for", "max_wait", "since", "until"];

/** @type {Draft} */
export const BLANK = {
  name: "",
  query: "",
  options: {
    ...{ changes: false, partial: false, for: "", max_wait: "", since: "", until: "" },
    ...{ corrections: "", memory_limit: "", pushdown: "all", format: "json" },
  },
  outputs: [],
};

/** @type {(one: unknown, other: unknown) => boolean} */
export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/**
 * @param {Query} query
 * @returns {Draft}
 */
export function draftOf(query) {
  /** @type {Record<string, unknown>} */
  const given = { ...query, memory_limit: query.memory_limit / MIB };
  const options = Object.keys(BLANK.options).map((key) => {
    const value = given[key] ?? "";
    return [key, typeof value === "boolean" ? value : String(value)];
  });
  const outputs = query.outputs.map(({ target, settings }, index) => ({
    to: settings.to ?? target,
    each: settings.each,
    retain: settings.retain,
    body: settings.body ?? "",
    headers: settings.headers.map((name) => `${name}: …`).join("\n"),
    place: settings.to === null ? index + 1 : undefined,
  }));
  // The editor and text fields give all line breaks in one form.
  const text = query.query.replace(/\r\n?/g, "\n");
  return { name: decoded(query.name), query: text, options: Object.fromEntries(options), outputs };
}

/**
 * The options in which a draft differs from another, as the API takes them.
 * @param {Draft} draft
 * @param {Draft} [base]
 */
export function optionsOf({ options }, base = BLANK) {
  const changed = Object.entries(options).filter(([key, value]) => value !== base.options[key]);
  return Object.fromEntries(
    changed.map(([key, value]) => {
      if (value === "") return [key, CAN_BE_OFF.includes(key) ? "off" : undefined];
      return [key, key === "memory_limit" ? Math.round(Number(value) * MIB) : value];
    }),
  );
}

/**
 * A sentence for each output that the draft removes or edits while it has reports to deliver.
 * @param {Draft} draft
 * @param {Query} old
 * @param {Draft} base The old query as the draft began from it.
 */
export function lossesOf(draft, old, base) {
  if (isSame(draft.outputs, base.outputs)) return [];
  const before = draftOf(old).outputs;
  return old.outputs.flatMap(({ target, pending, set_aside }, index) => {
    const stays = draft.outputs.some((output) => isSame(output, before[index]));
    if (stays || pending + set_aside === 0) return [];
    return `This gives up ${count(pending + set_aside, "undelivered report")} for ${visible(target)}.`;
  });
}

/** @param {DraftOutput} output */
function destinationOf({ to, each, retain, body, headers }) {
  const pairs = headers.split("\n").flatMap((line) => {
    const [, name, value] = /^\s*([^:\s]+)\s*:(.*)$/.exec(line) ?? [];
    if (name) return [[name, value.trim()]];
    if (line.trim()) throw new Refusal({ message: "write each header as `Name: value`" });
    return [];
  });
  return { to: to.trim(), each, retain, body: body || null, headers: Object.fromEntries(pairs) };
}

/**
 * What to send so that the `old` query, if there is one, becomes the draft. Only what the user has
 * edited is sent, so all else stays, whoever has set it.
 * @param {Draft} draft
 * @param {Query | undefined} old
 * @param {Draft | undefined} base The old query as the draft began from it, if it did.
 */
export function registrationOf(draft, old, base) {
  const registration = { query: draft.query, ...optionsOf(draft, base) };
  if (isSame(draft.outputs, base?.outputs ?? [])) return registration;
  const kept = draft.outputs.flatMap(({ place }) => place ?? []);
  if (!base && kept.length > 0) {
    const help = "remove it, or add it again in full";
    throw new Refusal({ message: "an output with hidden parts cannot be copied", help });
  }
  if (old && base && !isSame(draftOf(old).outputs, base.outputs)) {
    const help = "open the query as it is now, and edit them again";
    throw new Refusal({ message: "the outputs were changed elsewhere", help });
  }
  const outputs = draft.outputs.filter(({ place }) => !place).map(destinationOf);
  // A draft that did not begin from the old query has never shown its outputs, so they all stay.
  const keep_outputs = base ? kept : old?.outputs.map((_, index) => index + 1);
  return { ...registration, outputs, keep_outputs };
}
