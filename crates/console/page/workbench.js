// The draft in the editor: where it came from, and registering or trying it.

import { get, post, problemOf, queryPath } from "./api.js";
import { Checker, FILE } from "./checker.js";
import { completer } from "./completion.js";
import { button, byId, note, refresh, reveal, setText, switcher } from "./dom.js";
import { BLANK, draftOf, isSame, lossesOf, optionsOf, registrationOf } from "./draft.js";
import { Editor } from "./editor.js";
import { Fields } from "./fields.js";
import { recall, remember } from "./memory.js";
import { decoded } from "./words.js";

/** @import { Draft } from "./draft.js" */
/** @import { Heading, Overview, Query, Summary, Trial } from "./types.js" */
/**
 * @typedef {{ look: () => Promise<void>, registered: (query: Query) => Promise<void>,
 *   tried: (heading: Heading, trial: Trial) => void }} Listener
 */

export class Workbench {
  #submit = byId("register", HTMLButtonElement);
  #try = byId("try", HTMLButtonElement);
  #editor = new Editor(
    byId("editor", HTMLElement),
    { change: () => this.#edited(), submit: () => this.#submit.click() },
    completer(() => this.#summaries),
  );
  #fields = new Fields(() => this.#edited());
  #checker = new Checker(this.#editor);
  #on;
  /** The draft as it began, and the name of the registered query that it began from, if any. */
  #origin = { draft: BLANK, name: "" };
  /** They are not known until the service has answered. @type {Query[] | undefined} */
  #queries;
  /** The query that the user has chosen while the editor had edits to keep. */
  #offered = "";
  /** Differs whenever a stream has come, gone or changed its state. */
  #offers = "";
  /** @type {Summary[]} */
  #summaries = [];
  /** The draft was brought up to date with a change that was made elsewhere. */
  #wasRenewed = false;
  /** The button whose request is under way. @type {HTMLElement | undefined} */
  #busy;

  /** @param {Listener} on */
  constructor(on) {
    this.#on = on;
    switcher(byId("sides", HTMLElement))("plan-side");
    const { draft, origin } = recall(sessionStorage, "draft", {
      draft: BLANK,
      origin: this.#origin,
    });
    this.#load(draft, origin);
    byId("form", HTMLFormElement).onsubmit = (event) => {
      event.preventDefault();
      this.#attempt(this.#submit, () => this.#register());
    };
    this.#try.onclick = () => this.#attempt(this.#try, () => this.#tryOut());
  }

  /** @returns {Draft} */
  get #draft() {
    const { name, options, outputs } = this.#fields.values;
    return { name, query: this.#editor.text, options, outputs };
  }

  get #isEdited() {
    return !isSame(this.#draft, this.#origin.draft);
  }

  get isUntouched() {
    return isSame(this.#draft, BLANK);
  }

  /**
   * Begins a new draft, unless the user would rather keep the edits.
   * @param {string} name
   * @param {string} query
   */
  begin(name, query) {
    const hasWork = this.#isEdited && this.#draft.query.trim();
    if (hasWork && !confirm("Discard the edits in the editor?")) return;
    this.#load({ ...BLANK, name, query });
    this.#editor.focus();
    reveal("query");
  }

  /**
   * Opens a query in the editor, unless that would lose the user's edits.
   * @param {Query} query
   */
  offer(query) {
    this.#offered = query.name;
    if (this.#isEdited) this.#draw();
    else this.#open(query);
  }

  /** @param {Query} query */
  #open(query) {
    this.#load(draftOf(query), { draft: draftOf(query), name: query.name });
  }

  /** @param {Draft} draft */
  #load(draft, origin = { draft, name: "" }) {
    [this.#origin, this.#offered] = [origin, ""];
    this.#fields.values = draft;
    this.#editor.text = draft.query;
    this.#edited();
  }

  /** @param {Overview} overview */
  see({ queries, network }) {
    this.#queries = queries;
    const offers = JSON.stringify([
      network.problem,
      network.offers.map(({ iri, source_id, state }) => [iri, source_id, state]),
    ]);
    if (offers !== this.#offers) {
      this.#offers = offers;
      // Completion does without them while no broker answers.
      get("api/streams").then((all) => (this.#summaries = all), Object);
    }
    const changed = this.#changedElsewhere();
    if (changed && !this.#isEdited && !this.#busy) {
      this.#open(changed);
      this.#wasRenewed = true;
    }
    this.#draw();
  }

  #edited() {
    this.#wasRenewed = false;
    remember(sessionStorage, "draft", { draft: this.#draft, origin: this.#origin });
    refresh(byId("refusal", HTMLElement), []);
    this.#draw();
  }

  /** @param {string} name */
  #find(name) {
    return this.#queries?.find((query) => query.name === name);
  }

  /** The query that the draft began from, if it is no longer as it was then. */
  #changedElsewhere() {
    const query = this.#find(this.#origin.name);
    return query && !isSame(draftOf(query), this.#origin.draft) ? query : undefined;
  }

  /** The registered query that has the draft's name. */
  #namesake() {
    const { name } = this.#fields.values;
    const own = name === this.#origin.draft.name ? this.#find(this.#origin.name) : undefined;
    return own ?? this.#find(name) ?? this.#queries?.find((query) => decoded(query.name) === name);
  }

  #draw() {
    const [draft, old] = [this.#draft, this.#namesake()];
    setText(this.#submit, old ? "Replace" : "Register");
    // A disabled button would lose the focus.
    this.#submit.ariaDisabled = String(Boolean(this.#busy || (old && isSame(draftOf(old), draft))));
    this.#try.ariaDisabled = String(Boolean(this.#busy || !draft.query.trim()));
    const span = draft.options.since || draft.options.until ? "history" : "the last hour";
    setText(this.#try, this.#busy === this.#try ? "Trying…" : `Try on ${span}`);
    refresh(byId("notice", HTMLElement), this.#busy ? [] : this.#notices());
    if (this.#queries) this.#checker.check(draft, this.#offers);
  }

  /** Says how the draft stands to the registered queries, where that may surprise. */
  #notices() {
    const { name } = this.#origin;
    /** @type {(message: string, other?: string) => HTMLElement[]} */
    const notice = (message, other) => {
      const made = note("warn", { message });
      const open = () => {
        const query = this.#find(other ?? "");
        if (query) this.#open(query);
        this.#editor.focus();
      };
      if (other) made.append(button(`Open ${decoded(other)} instead`, open));
      return [made];
    };
    if (this.#changedElsewhere()) {
      return notice(`${decoded(name)} was changed elsewhere since you began this draft.`, name);
    }
    if (this.#wasRenewed)
      return notice(`${decoded(name)} was changed elsewhere. This is the new one.`);
    if (name && this.#queries && !this.#find(name) && !this.#offered) {
      return notice(`${decoded(name)} was dropped. Register brings it back.`);
    }
    return this.#find(this.#offered) ? notice("The editor keeps your draft.", this.#offered) : [];
  }

  /**
   * @param {HTMLElement} pressed
   * @param {() => Promise<void>} work
   */
  async #attempt(pressed, work) {
    if (pressed.ariaDisabled === "true") return;
    this.#busy = pressed;
    this.#edited();
    try {
      await work();
    } catch (error) {
      refresh(byId("refusal", HTMLElement), [note("bad", problemOf(error))]);
    }
    this.#busy = undefined;
    this.#draw();
  }

  async #register() {
    // The query may have changed since the page last looked.
    await this.#on.look();
    const [draft, old] = [this.#draft, this.#namesake()];
    const base = old?.name === this.#origin.name ? this.#origin.draft : undefined;
    const registration = { ...registrationOf(draft, old, base), file: FILE };
    const stake = !base
      ? "Its outputs, and the options that you have not set, stay."
      : this.#changedElsewhere() && "It was changed elsewhere since you began this draft.";
    const stakes = [stake, ...(old && base ? lossesOf(draft, old, base) : [])].filter(Boolean);
    if (old && !confirm([`Replace ${decoded(old.name)}?`, ...stakes].join(" "))) return;
    /** @type {Query} */
    const query = await (old
      ? post(queryPath(old.name), registration, "PUT")
      : post("api/queries", { ...registration, name: draft.name }));
    // What was typed meanwhile stays, as an edit of the new query.
    if (isSame(this.#draft, draft)) this.#open(query);
    else this.#origin = { draft: draftOf(query), name: query.name };
    await this.#on.registered(query);
  }

  async #tryOut() {
    const draft = this.#draft;
    /** @type {Trial} */
    const trial = await post("api/trial", { query: draft.query, file: FILE, ...optionsOf(draft) });
    const changes = draft.options.changes === true;
    this.#on.tried({ ...trial, name: draft.name || "trial", changes }, trial);
  }
}
