// The form's fields for a query's name, options and outputs.

import { byId, setText } from "./dom.js";
import { BLANK } from "./draft.js";

/** @import { Draft, DraftOutput } from "./draft.js" */
/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field */

const NEW_OUTPUT = { to: "", each: false, retain: false, body: "", headers: "" };

/**
 * The field for each key of `values`.
 * @param {ParentNode} parent
 * @param {object} values
 */
function fieldsOf(parent, values) {
  return Object.keys(values).map(
    (key) => /** @type {Field} */ (parent.querySelector(`[name="${key}"]`)),
  );
}

/**
 * @template {Record<string, string | boolean>} Values
 * @param {ParentNode} parent
 * @param {Values} shape
 */
function read(parent, shape) {
  const entries = fieldsOf(parent, shape).map((field) => [
    field.name,
    "checked" in field && field.type === "checkbox" ? field.checked : field.value,
  ]);
  return /** @type {Values} */ (Object.fromEntries(entries));
}

/**
 * @param {ParentNode} parent
 * @param {Record<string, string | boolean>} values
 */
function write(parent, values) {
  for (const field of fieldsOf(parent, values)) {
    const value = values[field.name];
    Object.assign(field, typeof value === "boolean" ? { checked: value } : { value });
  }
}

export class Fields {
  #bench = byId("workbench", HTMLElement);
  #name = byId("name", HTMLInputElement);
  #list = byId("outputs", HTMLElement);
  #edited;

  /** @param {() => void} edited */
  constructor(edited) {
    this.#edited = () => {
      this.#count();
      edited();
    };
    for (const id of ["form", "settings"]) byId(id, HTMLElement).oninput = this.#edited;
    byId("add-output", HTMLElement).onclick = () => {
      this.#add(NEW_OUTPUT).querySelector("input")?.focus();
      this.#edited();
    };
  }

  /** @returns {Omit<Draft, "query">} */
  get values() {
    const outputs = [...this.#list.querySelectorAll("fieldset")].map((row) => ({
      ...read(row, NEW_OUTPUT),
      place: Number(row.dataset.place) || undefined,
    }));
    return { name: this.#name.value.trim(), options: read(this.#bench, BLANK.options), outputs };
  }

  set values({ name, options, outputs }) {
    this.#name.value = name;
    write(this.#bench, options);
    this.#list.replaceChildren();
    for (const output of outputs) this.#add(output);
    this.#count();
  }

  #count() {
    const { length } = this.#list.children;
    setText(byId("output-count", HTMLElement), length > 0 ? `(${length})` : "");
  }

  /** @param {DraftOutput} output */
  #add({ place, ...values }) {
    const { content } = byId("output", HTMLTemplateElement);
    const row = /** @type {HTMLElement} */ (content.children[0].cloneNode(true));
    write(row, values);
    if (place) {
      row.dataset.place = String(place);
      for (const field of fieldsOf(row, values)) field.disabled = true;
    }
    if (values.body || values.headers) row.querySelector("details")?.setAttribute("open", "");
    row.querySelector("button")?.addEventListener("click", () => {
      row.remove();
      byId("add-output", HTMLElement).focus();
      this.#edited();
    });
    this.#list.append(row);
    return row;
  }
}
