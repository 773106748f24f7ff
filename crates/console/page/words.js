// Numbers, times and names, as people read them.

/** Control characters, and those that turn the direction of text. */
const HIDDEN = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

/** @type {[name: string, seconds: number][]} */
const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
];

/** Sorts "meter 9" before "meter 10". */
export const naturally = new Intl.Collator("en", { numeric: true }).compare;

/**
 * A whole number is never rounded.
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  const digits = number.toLocaleString("en", { maximumFractionDigits: 1 });
  return `${digits} ${noun}${digits === "1" ? "" : "s"}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const [name, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.round(seconds / size)} ${name}`;
}

/**
 * A time in the browser's zone, with its date unless that is today's.
 * @param {string | number} time
 */
export function clock(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return String(time);
  const isToday = date.toDateString() === new Date().toDateString();
  // Swedish spells dates and times as ISO 8601 does.
  return isToday ? date.toLocaleTimeString("sv") : date.toLocaleString("sv");
}

/**
 * Spells out the characters that would not show, or would disturb the text around them.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(HIDDEN, (hidden) => `\\u{${hidden.charCodeAt(0).toString(16)}}`);
}

/**
 * A name or an IRI without its percent-encoding.
 * @param {string} name
 */
export function decoded(name) {
  try {
    return visible(decodeURIComponent(name));
  } catch {
    return visible(name);
  }
}

/**
 * Names each IRI by its last part, with as many parts before that as tell it from the others.
 * @param {string[]} iris
 */
export function shortNames(iris) {
  /** Each IRI's endings, from the shortest to the whole. */
  const endings = [...new Set(iris)].map((iri) => {
    const starts = [...iri.matchAll(/(?<=[/#:])[^/#:]/g)].map((match) => match.index);
    return { iri, all: [...starts.reverse(), 0].map((start) => decoded(iri.slice(start))) };
  });
  const uses = Map.groupBy(
    endings.flatMap(({ all }) => all),
    (ending) => ending,
  );
  const isOwn = (/** @type {string} */ ending) => uses.get(ending)?.length === 1;
  return new Map(endings.map(({ iri, all }) => [iri, all.find(isOwn) ?? iri]));
}
