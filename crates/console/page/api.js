// The service's HTTP API, and the token that it may ask for.

import { byId } from "./dom.js";

/**
 * @typedef {[prefix: string, iri: string][]} Prefixes
 * @typedef {{ message: string, file?: string | null, line?: number | null,
 *   column?: number | null, help?: string | null }} Problem
 * @typedef {{ text: string, warnings: Problem[] }} Plan
 * @typedef {{ target: string, lost: number, error: string | null }} Output
 * @typedef {{ name: string, query: string, columns: string[], prefixes: Prefixes,
 *   changes: boolean, registered: string, state: string, last_report: number,
 *   first_report: string | null, error: Problem | null, warnings: Problem[],
 *   waiting_for: string[], problems: { stream: string, problem: string }[], filling: boolean,
 *   rows: number, late: number, memory: number, outputs: Output[] }} Query
 * @typedef {{ iri: string, source: string, kind: string, labels: Record<string, string>,
 *   columns: [name: string, type: string][], example: string | null }} Summary
 * @typedef {{ iri: string, source: string, source_id: string, state: string,
 *   problem: string | null, rate: number | null, late: number,
 *   idle_seconds: number | null }} Offer
 * @typedef {{ problem: Problem | null, offers: Offer[] }} Network
 * @typedef {{ type: string, value: string, datatype?: string, "xml:lang"?: string }} Term
 * @typedef {Record<string, Term | undefined>} Row
 * @typedef {{ time: string, number: number, bindings?: Row[], triples?: Row[], boolean?: boolean,
 *   removed?: Row[] | boolean, partial?: boolean, late?: number, dropped?: number,
 *   missing?: string[], waiting?: string[], corrections?: Report[], corrected?: boolean }} Report
 */

const TOKEN = "eywa-token";
const RETRY_MS = 1000;

/** The service's own answer to a request that it did not carry out. */
class Refusal extends Error {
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
export async function request(path, init) {
  for (;;) {
    const token = sessionStorage.getItem(TOKEN);
    const headers = new Headers({ "content-type": "application/json" });
    if (token) headers.set("authorization", `Bearer ${token}`);
    const response = await fetch(path, { ...init, headers, cache: "no-store" });
    if (response.ok) return response;
    if (response.status !== 401) throw new Refusal(await response.json());
    if (token === sessionStorage.getItem(TOKEN)) await askForToken();
  }
}

/** @param {string} path */
export async function get(path) {
  return (await request(path)).json();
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

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Reads server-sent events until `signal` or the event `end`, and reconnects after a break.
 * EventSource cannot send a token. A hidden tab lets go, since a browser has only six connections
 * to one host for all its tabs.
 * @template Data
 * @param {() => string} path Is asked again at each connection, so that it can resume.
 * @param {(data: Data) => void} receive
 * @param {AbortSignal} [signal]
 */
export async function follow(path, receive, signal = new AbortController().signal) {
  while (!signal.aborted) {
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
    if (!document.hidden) {
      const either = AbortSignal.any([signal, hidden.signal]);
      for await (const line of lines(path(), either)) {
        if (signal.aborted || line === "event: end") return hidden.abort();
        if (line.startsWith("data: ")) receive(JSON.parse(line.slice("data: ".length)));
      }
    }
    hidden.abort();
    await sleep(RETRY_MS);
  }
}

/**
 * The whole lines of an answer, until it ends or breaks.
 * @param {string} path
 * @param {AbortSignal} signal
 */
async function* lines(path, signal) {
  const response = await request(path, { signal }).catch(() => undefined);
  const reader = response?.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const chunk = await reader?.read().catch(() => undefined);
    if (!chunk || chunk.done) return;
    const parts = chunk.value.split("\n");
    parts[0] = rest + parts[0];
    rest = parts.pop() ?? "";
    yield* parts;
  }
}
