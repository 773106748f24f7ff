// The query editor: Ace, with colours for RSP-QL and OMQ, and problems marked where they are.

/** @import { Ace } from "ace-builds" */
/** @import { Problem } from "./types.js" */

// Ace then takes its styles from ace.css, and puts none into the page.
ace.config.set("useStrictCSP", true);

const KEYWORDS = `a as asc ask base bind by construct desc distinct dstream elements exists false
  filter from graph group having in istream labels last latest limit minus named not offset on ontology optional
  order per prefix query range reduced register rows rstream select session slide step stream true tumbling
  undef union values where window`;

/** These commands would fetch more of Ace. */
const NOT_BUILT_IN = `find replace gotoline goToNextError goToPreviousError modeSelect
  openCommandPalette showSettingsMenu`;

const RULES = [
  { token: "comment", regex: /#.*$/ },
  { token: "variable", regex: /"(?:[^"\\]|\\.)*"(?=\s*:)/ },
  { token: "string", regex: /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/ },
  { token: "iri", regex: /<[^\s<>"{}]*>|(?:[a-zA-Z_][\w-]*)?:[\w-]+/ },
  { token: "variable", regex: /[?$]\w+/ },
  { token: "number", regex: /\d[\w.]*|\bP[\dT]\w*\d[A-Z]\b/ },
  {
    token: "keyword",
    regex: `\\b(?:${KEYWORDS.split(/\s+/).join("|")})\\b`,
    caseInsensitive: true,
  },
  { token: "keyword", regex: /\w+(?=\()/ },
  { token: "text", regex: /\w+/ },
];

function mode() {
  const made = new (ace.require("ace/mode/text").Mode)();
  made.HighlightRules = class extends (
    ace.require("ace/mode/text_highlight_rules").TextHighlightRules
  ) {
    $rules = { start: RULES };
  };
  made.lineCommentStart = "#";
  return made;
}

export class Editor {
  #ace;
  /** @type {(() => void)[]} */
  #unmark = [];

  /**
   * @param {HTMLElement} parent
   * @param {{ change: () => void, submit: () => void }} on
   * @param {Ace.Completer} completer
   */
  constructor(parent, on, completer) {
    this.#ace = ace.edit(parent, {
      mode: mode(),
      placeholder: "Write a query, or open a stream under Network and start from its example.",
      textInputAriaLabel: "Query",
      enableKeyboardAccessibility: true,
      highlightActiveLine: false,
      highlightGutterLine: false,
      displayIndentGuides: false,
      showFoldWidgets: false,
      showPrintMargin: false,
      tabSize: 2,
      wrap: true,
    });
    this.#ace.setOptions({
      enableBasicAutocompletion: [completer],
      enableLiveAutocompletion: [completer],
    });
    this.#ace.setTheme({ cssClass: "ace-eywa", isDark: false });
    this.#ace.renderer.setScrollMargin(8, 8, 0, 0);
    for (const command of NOT_BUILT_IN.split(/\s+/)) this.#ace.commands.removeCommand(command);
    const bindKey = { win: "Ctrl-Enter", mac: "Command-Enter" };
    this.#ace.commands.addCommand({ name: "submit", bindKey, exec: on.submit });
    this.#ace.on("change", on.change);
  }

  get text() {
    return this.#ace.getValue();
  }

  /** Undo brings the earlier text back. */
  set text(text) {
    // The session forgets its undo history, which would bring back another query under this name.
    if (text !== this.text) this.#ace.session.setValue(text);
  }

  focus() {
    this.#ace.focus();
  }

  /** @param {Problem} problem */
  goTo(problem) {
    const { row, column } = this.#placeOf(problem);
    this.#ace.gotoLine(row + 1, column, false);
    this.focus();
  }

  /** @param {Problem} problem */
  #placeOf({ line, column }) {
    const row = Math.min(line ?? 1, this.#ace.session.getLength()) - 1;
    // The service counts characters, and Ace counts UTF-16 units.
    const before = [...this.#ace.session.getLine(row)].slice(0, (column ?? 1) - 1);
    return { row, column: before.join("").length };
  }

  /**
   * Underlines the word at each problem's place, instead of what was marked before.
   * @param {"bad" | "warn"} tone
   * @param {Problem[]} problems
   */
  mark(tone, problems) {
    const session = this.#ace.session;
    for (const unmark of this.#unmark.splice(0)) unmark();
    for (const problem of problems) {
      if (!problem.line) continue;
      const { row, column: start } = this.#placeOf(problem);
      const text = session.getLine(row);
      const word = /^(?:<[^\s>]*>|"[^"]*"|[\p{L}\p{N}_?$:-]+|.)/u.exec(text.slice(start));
      const range = new ace.Range(row, start, row, start + (word?.[0].length ?? 1));
      const marker = session.addMarker(range, `mark ${tone}`, "text");
      session.addGutterDecoration(row, tone);
      this.#unmark.push(() => {
        session.removeMarker(marker);
        session.removeGutterDecoration(row, tone);
      });
    }
  }
}
