// The service's HTTP API, and the token that it may ask for.
//
// Every request is short. A browser has six connections to a host for all its windows, so a few
// windows that each held a stream of events open would leave none for anything else.

import { byId } from "./dom.js";

/** @import { Problem, Report } from "./types.js" */

const TOKEN = "eywa-token";
/** A request may wait for a source, or try a query, for about half as long. */
const PATIENCE_MS = 60_000;

/** An error that has words for the user. */
export class Refusal extends Error {
  /** @param {Problem} problem */
  constructor(problem) {
    super(problem.message);
    this.problem = problem;
  }
}

/**
 * @param {unknown} error
 * @returns {Problem}
 */
export function problemOf(error) {
  if (error instanceof Refusal) return error.problem;
  return { message: "the service does not answer", help: String(error) };
}

/** @type {Promise<void> | undefined} */
let asking;

/** All requests that are refused meanwhile wait for the one answer. */
function askForToken() {
  return (asking ??= new Promise((resolve) => {
    const dialog = byId("token-dialog", HTMLDialogElement);
    const input = byId("token", HTMLInputElement);
    const wasWrong = sessionStorage.getItem(TOKEN);
    byId("token-problem", HTMLElement).textContent = wasWrong ? "That is not the token." : "";
    dialog.onclose = () => {
      sessionStorage.setItem(TOKEN, input.validity.valid ? input.value.trim() : "");
      input.value = "";
      asking = undefined;
      resolve();
    };
    dialog.showModal();
  }));
}

/**
 * @param {string} path
 * @param {RequestInit} [init]
 */
export async function request(path, init, patience = PATIENCE_MS) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN);
    const headers = new Headers({ "content-type": "application/json" });
    if (token) headers.set("authorization", `Bearer ${token}`);
    const signal = AbortSignal.timeout(patience);
    const response = await fetch(path, { ...init, headers, signal, cache: "no-store" });
    if (response.ok) return response;
    if (response.status !== 401) throw new Refusal(await response.json());
    if (token === sessionStorage.getItem(TOKEN)) await askForToken();
  }
}

/** @param {string} path */
export async function get(path, patience = PATIENCE_MS) {
  return (await request(path, {}, patience)).json();
}

/**
 * @param {string} path
 * @param {object} body
 */
export async function post(path, body, method = "POST") {
  return (await request(path, { method, body: JSON.stringify(body) })).json();
}

/** @param {string} name */
export function queryPath(name) {
  return `api/queries/${encodeURIComponent(name)}`;
}

/**
 * The reports that a query has made after the one with this number, as far as they are kept.
 * @param {string} name
 * @param {number} number
 * @returns {Promise<Report[]>}
 */
export async function reportsAfter(name, number) {
  const response = await request(`${queryPath(name)}/reports?after=${number}&follow=false`);
  const lines = (await response.text()).split("\n").filter((line) => line.startsWith("data: "));
  return lines.map((line) => JSON.parse(line.slice("data: ".length)));
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
