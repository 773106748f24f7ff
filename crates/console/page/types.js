// The shapes of the service's answers, as far as the page reads them. /api/openapi.json has them all.

/**
 * @typedef {[prefix: string, iri: string][]} Prefixes
 * @typedef {{ message: string, file?: string | null, line?: number | null,
 *   column?: number | null, help?: string | null }} Problem
 * @typedef {{ text: string, warnings: Problem[] }} Plan
 *
 * @typedef {{ to: string | null, each: boolean, body: string | null, retain: boolean,
 *   headers: string[] }} OutputSettings
 * @typedef {{ target: string, settings: OutputSettings, delivered: number, pending: number,
 *   lost: number, set_aside: number, queued: number, error: string | null }} Output
 * @typedef {{ output: number, number: number, refused_at: string, cause: string,
 *   message: string }} SetAside
 *
 * @typedef {{ name: string, columns: string[], group_by: string[], prefixes: Prefixes,
 *   changes: boolean }} Heading What a table or a chart needs to know of a query.
 * @typedef {{ partial: boolean, for: string | null, max_wait: string | null, since: string | null,
 *   until: string | null, corrections: string, pushdown: string, memory_limit: number,
 *   format: string }} Options
 * @typedef {{ state: string, error: Problem | null, warnings: Problem[], waiting_for: string[],
 *   problems: { stream: string, problem: string }[], filling: boolean, first_report: string | null,
 *   lag_seconds: number | null, rows: number, late: number, memory: number,
 *   cpu_seconds: number }} Health
 * @typedef {Heading & Options & Health & { iri: string, query: string, registered: string,
 *   last_report: number, outputs: Output[] }} Query
 *
 * @typedef {{ iri: string, source: string, kind: string, labels: Record<string, string>,
 *   columns: [name: string, type: string][], prefixes: Prefixes, patterns: string[],
 *   example: string | null }} Summary
 * @typedef {{ iri: string, source: string, source_id: string, state: string,
 *   problem: string | null, rate: number | null, late: number, idle_seconds: number | null,
 *   rows: number | null, rejected: number | null }} Offer
 * @typedef {{ time: string, reason: string, message: string, topic: string | null }} Rejected
 * @typedef {{ problem: string | null, queries: Query[],
 *   network: { problem: Problem | null, offers: Offer[] } }} Overview
 *
 * @typedef {{ type: string, value: string, datatype?: string, "xml:lang"?: string }} Term
 * @typedef {Record<string, Term | undefined>} Row
 * @typedef {{ time: string, number: number, bindings?: Row[], triples?: Row[], boolean?: boolean,
 *   removed?: Row[] | boolean, partial?: boolean, late?: number, dropped?: number,
 *   missing?: string[], waiting?: string[], corrections?: Report[], corrected?: boolean,
 *   since?: (string | null)[] }} Report
 * @typedef {{ columns: string[], group_by: string[], prefixes: Prefixes, since: string,
 *   reached: string | null, complete: boolean, count: number, reports: Report[] }} Trial
 */

export {};
