// Completes the streams, classes and properties that the sources offer.

import { LOCAL } from "./terms.js";

/** @import { Ace } from "ace-builds" */
/** @import { Prefixes, Summary } from "./types.js" */
/** @typedef {{ iri: string, kind: string, prefixes: Prefixes }} Word `prefixes` are its mapping's. */

/** What can follow a prefix with no escapes. */
const LOCAL_NAME = /^\w(?:[\w-]*)$/;
/** The characters of what is typed towards a completion. */
const NAME_PART = /[\w:?$-]/;

/**
 * @param {Summary} summary
 * @returns {Word[]}
 */
function wordsOf({ iri, kind, prefixes, patterns }) {
  const namespaces = new Map(prefixes);
  /** @type {(term: string, kind: string) => Word[]} */
  const word = (term, kind) => {
    const [, whole, prefix, name] = /^<(.*)>$|^([\w.-]*):(.*)$/.exec(term) ?? [];
    const iri = whole ?? namespaces.get(prefix)?.concat(name);
    return iri ? [{ iri, kind, prefixes }] : [];
  };
  const terms = patterns.flatMap((pattern) => {
    const [, predicate, object] = pattern.split(" ");
    return predicate === "a" ? word(object, "class") : word(predicate, "property");
  });
  return [{ iri, kind, prefixes }, ...terms];
}

/**
 * How a query with this text spells a word, and the PREFIX line that it needs for that.
 * @param {Word} word
 * @param {Prefixes} declared
 */
function spell({ iri, prefixes }, declared) {
  const fits = (/** @type {string[]} */ [, namespace]) =>
    iri.startsWith(namespace) && LOCAL_NAME.test(iri.slice(namespace.length));
  const isFree = (/** @type {string[]} */ [prefix]) => !declared.some(([own]) => own === prefix);
  // A query that does not declare the empty prefix has it for local names.
  const known = [...declared, ...[["", LOCAL]].filter(isFree)].find(fits);
  const [prefix, namespace] = known ?? prefixes.filter(isFree).find((p) => p[0] && fits(p)) ?? [];
  if (!namespace) return { value: `<${iri}>`, declaration: "" };
  const declaration = known ? "" : `PREFIX ${prefix}: <${namespace}>\n`;
  return { value: `${prefix}:${iri.slice(namespace.length)}`, declaration };
}

/**
 * @param {() => Summary[]} offered
 * @returns {Ace.Completer}
 */
export function completer(offered) {
  return {
    identifierRegexps: [NAME_PART],
    getCompletions(editor, _session, _position, typed, answer) {
      const text = editor.getValue();
      // Enter takes a completion. So it is offered unasked only for what is surely a prefixed name.
      const isUnasked =
        editor.completer && "autoShown" in editor.completer && editor.completer.autoShown;
      const isName = /^[a-z]*:/i.test(typed) || (!isUnasked && !/^[?$]/.test(typed));
      if (!isName || text.trimStart().startsWith("{")) return answer(null, []);
      /** @type {Prefixes} */
      const declared = [...text.matchAll(/\bPREFIX\s+([\w.-]*):\s*<([^>]*)>/gi)].map(
        ([, prefix, namespace]) => [prefix, namespace],
      );
      const words = new Map(
        offered()
          .flatMap(wordsOf)
          .map((word) => [word.iri, word]),
      );
      const completions = [...words.values()].map((word) => ({
        ...spell(word, declared),
        meta: word.kind,
        completer: this,
      }));
      answer(null, completions);
    },
    // Ace's own insertion replaces only as much as had been typed when it last filtered the list.
    insertMatch(editor, completion) {
      const end = editor.getCursorPosition();
      const line = editor.session.getLine(end.row).slice(0, end.column);
      const start = { row: end.row, column: line.search(`${NAME_PART.source}*$`) };
      editor.session.replace({ start, end }, completion.value ?? "");
      if ("declaration" in completion && completion.declaration) {
        editor.session.insert({ row: 0, column: 0 }, String(completion.declaration));
      }
    },
  };
}
