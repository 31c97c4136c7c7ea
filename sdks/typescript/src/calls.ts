// What is sent to the calls API, and what comes back.

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [name: string]: Json };

export type Result = { value: Json } | { error: string };

/** The body of `POST /api/v1/calls`. Proposals with the same `key` are one call. */
export interface Proposal {
  tool: string;
  arguments: JsonObject;
  key: string;
  description?: string;
  schema?: object;
  agent?: string;
  session?: string;
  context?: JsonObject;
  timeout?: string;
  preview?: unknown;
}

const STATUSES = ["waiting", "ready", "running", "done", "refused", "unknown"] as const;

/** A call as Holdpoint has stored it. The function may run only if `claimed` is true. */
export interface Call {
  id: string;
  status: (typeof STATUSES)[number];
  tool: string;
  arguments: JsonObject;
  edited: boolean;
  claimed: boolean;
  hold_id: string | null;
  reason: string | null;
  result: Result | null;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function isCall(it: unknown): it is Call {
  return (
    isObject(it) &&
    STATUSES.some((status) => status === it.status) &&
    isObject(it.arguments) &&
    [it.id, it.tool].every((field) => typeof field === "string") &&
    [it.edited, it.claimed].every((field) => typeof field === "boolean") &&
    [it.hold_id, it.reason].every((field) => field === null || typeof field === "string") &&
    (it.result === null ||
      (isObject(it.result) && ("value" in it.result || typeof it.result.error === "string")))
  );
}

/** Tells a model that its arguments were replaced. */
export function editNote(call: Call): string {
  return `A reviewer changed this call's arguments to ${JSON.stringify(call.arguments)}`;
}
