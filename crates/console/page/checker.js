// Has the service check the draft as it is typed, and shows its plan or its problems.

import { Refusal, post, problemOf, sleep } from "./api.js";
import { button, byId, note, reveal, setState } from "./dom.js";
import { optionsOf } from "./draft.js";
import { showPlan } from "./plan.js";

/** @import { Draft } from "./draft.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Plan, Problem } from "./types.js" */

/** What the service calls a query that has no file. A problem elsewhere is not marked in the editor. */
export const FILE = "query";
const TYPING_MS = 350;

export class Checker {
  #verdict = byId("verdict", HTMLElement);
  #editor;
  /** The latest request. */
  #wanted = "";
  #edits = 0;
  /** Checks run one at a time, since one may wait for a stream that is not there. */
  #queue = Promise.resolve();

  /** @param {Editor} editor */
  constructor(editor) {
    this.#editor = editor;
  }

  /**
   * Checks the draft, unless neither it nor what the sources offer has changed since the last check.
   * @param {Draft} draft
   * @param {string} offers
   */
  async check(draft, offers) {
    const registration = { query: draft.query, file: FILE, ...optionsOf(draft) };
    const wanted = JSON.stringify([registration, offers]);
    if (wanted === this.#wanted) return;
    this.#wanted = wanted;
    const edit = ++this.#edits;
    this.#editor.mark("bad", []);
    setState(this.#verdict, "", draft.query.trim() && "checking");
    await sleep(TYPING_MS);
    this.#queue = this.#queue.then(() => this.#ask(registration, edit));
  }

  /**
   * @param {{ query: string }} registration
   * @param {number} edit
   */
  async #ask(registration, edit) {
    if (edit !== this.#edits) return;
    try {
      /** @type {Plan} */
      const plan = registration.query.trim()
        ? await post("api/explain", registration)
        : { text: "", warnings: [] };
      if (edit !== this.#edits) return;
      setState(this.#verdict, "good", plan.text && "can run");
      this.#show("warn", plan.warnings);
      showPlan(plan.text);
    } catch (error) {
      if (edit !== this.#edits) return;
      // If the service did not answer, the same draft is checked again once it does.
      if (!(error instanceof Refusal)) this.#wanted = "";
      setState(this.#verdict, "bad", error instanceof Refusal ? "cannot run" : "not checked");
      this.#show("bad", [problemOf(error)]);
      showPlan("");
    }
  }

  /**
   * @param {"bad" | "warn"} tone
   * @param {Problem[]} problems
   */
  #show(tone, problems) {
    const isHere = (/** @type {Problem} */ problem) => problem.file === FILE;
    this.#editor.mark(tone, problems.filter(isHere));
    const notes = problems.map((problem) => {
      if (!problem.file) return note(tone, problem);
      if (!isHere(problem))
        return note(tone, { ...problem, message: `${problem.file}: ${problem.message}` });
      if (!problem.line) return note(tone, problem);
      const goThere = () => {
        this.#editor.goTo(problem);
        reveal("editor");
      };
      const link = button("", goThere, `note ${tone}`);
      link.append(...note(tone, problem).childNodes);
      return link;
    });
    byId("problems", HTMLElement).replaceChildren(...notes);
  }
}
