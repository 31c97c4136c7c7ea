// The calls API, one method for each route. Every request is safe to repeat, so outages are ridden out.

import { setTimeout as sleep } from "node:timers/promises";
import { type Call, isCall, isObject, type Proposal, type Result } from "./calls.js";
import { ApiError, messageOf, Unavailable } from "./errors.js";
import { type Reply, Server } from "./server.js";

export interface ClientOptions {
  /** By default HOLDPOINT_URL. */
  url?: string;
  /** By default the contents of HOLDPOINT_API_KEY_FILE, or HOLDPOINT_API_KEY. */
  apiKey?: string;
  /** How long a request is repeated while Holdpoint is unavailable. By default a minute. */
  retryForMs?: number;
}

export interface RequestOptions {
  signal?: AbortSignal;
  retryForMs?: number;
}

const REPLY_TIMEOUT_MS = 30_000;

export class Client {
  readonly #server: Server;
  readonly #retryForMs: number;

  constructor({ url, apiKey, retryForMs = 60_000 }: ClientOptions = {}) {
    this.#server = new Server(url, apiKey);
    this.#retryForMs = milliseconds("retryForMs", retryForMs);
  }

  /** With a `worker`, the call is also claimed if it is ready and was not edited. */
  propose(proposal: Proposal & { worker?: string }, options?: RequestOptions): Promise<Call> {
    return this.#request("", proposal, options);
  }

  /** Waits up to `waitSeconds` for the call to leave `waiting`. */
  get(id: string, waitSeconds = 0, options?: RequestOptions): Promise<Call> {
    return this.#request(path(id, `?wait=${waitSeconds}`), undefined, options, waitSeconds);
  }

  /** Asks for leave to run the call. `worker` must be random for each attempt. */
  claim(id: string, worker: string, options?: RequestOptions): Promise<Call> {
    return this.#request(path(id, "/claim"), { worker }, options);
  }

  report(id: string, worker: string, result: Result, options?: RequestOptions): Promise<Call> {
    return this.#request(path(id, "/result"), { worker, ...result }, options);
  }

  /** Withdraws a call that nobody has claimed. */
  cancel(id: string, options?: RequestOptions): Promise<Call> {
    return this.#request(path(id, "/cancel"), {}, options);
  }

  async #request(path: string, body?: object, options: RequestOptions = {}, waitSeconds = 0): Promise<Call> {
    const { signal, retryForMs = this.#retryForMs } = options;
    const deadline = performance.now() + retryForMs;
    const text = body && JSON.stringify(body);
    const delay = backoff();
    for (;;) {
      const reply = await this.#send(path, text, waitSeconds * 1000 + REPLY_TIMEOUT_MS, signal);
      if (typeof reply !== "string" && !isPassing(reply)) return read(reply);
      signal?.throwIfAborted();
      const left = deadline - performance.now();
      if (left <= 0) {
        const cause = typeof reply === "string" ? reply : errorIn(reply).message;
        throw new Unavailable(`Holdpoint at ${this.#server.url} is unavailable: ${cause}`);
      }
      await sleep(Math.min(delay(), left), undefined, { signal });
    }
  }

  /** Gives the reply, or why there is none. */
  async #send(path: string, body: string | undefined, timeoutMs: number, signal?: AbortSignal) {
    // `AbortSignal.any` may let `AbortSignal.timeout` be collected before it fires.
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), timeoutMs);
    const either = signal ? AbortSignal.any([signal, late.signal]) : late.signal;
    try {
      return await this.#server.send(`/api/v1/calls${path}`, body, either);
    } catch (error) {
      return late.signal.aborted ? "it did not answer in time" : messageOf(error);
    } finally {
      clearTimeout(timer);
    }
  }
}

/** Milliseconds to sleep. They vary, so that those who waited for a restart do not all return at once. */
export function backoff(): () => number {
  let delay = 25;
  return () => {
    delay = Math.min(delay * 2, 2000);
    return (delay * (1 + Math.random())) / 2;
  };
}

export function milliseconds(option: string, value: unknown): number {
  if (typeof value === "number" && value >= 0) return value;
  throw new TypeError(`\`${option}\` must be a number of milliseconds, 0 or more`);
}

function isPassing(reply: Reply): boolean {
  return reply.status >= 500 || (reply.status === 429 && errorIn(reply).code === "rate_limit_exceeded");
}

function path(id: string, rest: string): string {
  return `/${encodeURIComponent(id)}${rest}`;
}

function parse({ body }: Reply): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}

function read(reply: Reply): Call {
  if (reply.status !== 200) throw errorIn(reply);
  const call = parse(reply);
  if (!isCall(call)) throw new ApiError("Holdpoint's reply is not a call", reply.status);
  return call;
}

function errorIn(reply: Reply): ApiError {
  const body = parse(reply);
  const error = isObject(body) && isObject(body.error) ? body.error : {};
  const [message, code, param] = [error.message, error.code, error.param].map((field) =>
    typeof field === "string" ? field : undefined,
  );
  return new ApiError(message ?? `Holdpoint answered with status ${reply.status}`, reply.status, code, param);
}
