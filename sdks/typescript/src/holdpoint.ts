// The gate for a program's own functions.

import { createHash, randomUUID } from "node:crypto";
import { types } from "node:util";
import { Attempt, type Outcome } from "./attempt.js";
import { editNote, isObject, type JsonObject } from "./calls.js";
import { Client, type ClientOptions, milliseconds } from "./client.js";
import { approvedInput, jsonSchemaOf, type Schema } from "./schema.js";
import { toJson } from "./values.js";

export interface HoldpointOptions extends ClientOptions {
  /** What rules see as `agent`. By default it is the key's principal. */
  agent?: string;
  /** How long to wait for a person before giving up. By default there is no limit. */
  waitMs?: number;
  /** How long a function may run before its outcome counts as unknown, such as "30m". */
  timeout?: string;
}

interface Description<Input> {
  description?: string;
  /** Edits must fit it. */
  schema?: Schema<Input>;
  session?: string;
  /** Shown to reviewers as the caller's own words. */
  context?: JsonObject;
  /** Gets the input before every call, and says what it would do. It must change nothing. */
  preview?: (input: Input) => unknown;
}

export interface CallOptions<Input> extends Description<Input> {
  /** Calls with the same key run once, and share the result. With none, the call is new. */
  key?: string;
  /** Aborting it while the call waits withdraws the call, unless it has a `key`. */
  signal?: AbortSignal;
}

/** What the AI SDK passes to a tool's `execute`, beside the input. */
export interface ToolCallOptions {
  toolCallId?: string;
  messages?: unknown[];
  abortSignal?: AbortSignal;
}

export interface GateOptions<Input, Options> extends Description<Input> {
  /** Gets the input. Calls with the same key run once, and share the result. */
  key?: (input: Input) => string;
  /**
   * The AI SDK has no id for a run, and a model's call ids may repeat, so each call counts as new.
   * If you replay steps, give an id that no other run has. A replayed call then runs once.
   */
  runId?: string | ((options: Options) => string);
}

/** What a gated `execute` gives after an edit, so that the model learns which arguments ran. */
export interface Edited<Output> {
  result: Output;
  holdpoint: string;
}

type Returned<Output> = Output | PromiseLike<Output> | AsyncGenerator<Output>;
type Execute<Input, Options, Output> = (input: Input, options: Options) => Returned<Output>;

/** Runs a function only when Holdpoint gives leave. Rules know the function as `LABEL/NAME`. */
export class Holdpoint {
  readonly #label: string;
  readonly #client: Client;
  readonly #waitMs: number;
  readonly #options: HoldpointOptions;

  constructor(label: string, options: HoldpointOptions = {}) {
    if (!/^[\w.-]{1,64}$/.test(label)) {
      throw new TypeError("a label has 1 to 64 letters, digits, dots, hyphens and underscores");
    }
    this.#label = label;
    this.#client = new Client(options);
    this.#options = options;
    this.#waitMs = milliseconds("waitMs", options.waitMs ?? Infinity);
  }

  /** Waits for leave, passes the approved input to `run`, and reports its result. */
  async run<Input extends object, Output>(
    name: string,
    input: Input,
    run: (input: Input) => Returned<Output>,
    options: CallOptions<Input> = {},
  ): Promise<Outcome<Output>> {
    checkFunction(name, run);
    return this.#run(name, input, run, options, options.key === undefined);
  }

  async #run<Input extends object, Output>(
    name: string,
    input: Input,
    run: (input: Input) => Returned<Output>,
    { key = randomUUID(), signal, schema, description, session, context, preview }: CallOptions<Input>,
    mayWithdraw: boolean,
  ): Promise<Outcome<Output>> {
    if (typeof key !== "string" || !key) throw new TypeError("`key` must be a string that is not empty");
    const shown = toJson(input);
    if (!isObject(shown)) throw new TypeError("a gated function takes one object");
    const { agent, timeout } = this.#options;
    const about = { description, session, context, agent, timeout, schema: jsonSchemaOf(schema) };
    const proposal = {
      tool: `${this.#label}/${name}`,
      arguments: shown,
      key,
      ...about,
      preview: preview && (await previewOf(preview, input)),
    };
    return new Attempt(this.#client, proposal, this.#waitMs, mayWithdraw, signal).run(
      (call) => approvedInput(input, shown, call, schema),
      async (approved) => lastOf(await run(approved)),
    );
  }

  /**
   * Wraps a tool's `execute`, or any function of one object. A call that gives no value throws a
   * `CallError`, whose message the AI SDK passes to the model.
   */
  gate<Input extends object, Output, Options extends ToolCallOptions = ToolCallOptions>(
    name: string,
    execute: Execute<Input, Options, Output>,
    { key, runId, ...about }: GateOptions<Input, Options> = {},
  ): (input: Input, options?: Options) => Promise<Output | Edited<Output>> {
    checkFunction(name, execute);
    if (key !== undefined && typeof key !== "function") {
      throw new TypeError("`key` must be a function that gets the input and returns a string");
    }
    if (key && runId !== undefined) throw new TypeError("give `key` or `runId`, not both");
    const holdpoint = this;
    return async function (this: unknown, input, options = {} as Options) {
      const replayKey = runId === undefined ? undefined : keyOf(name, runId, options);
      const callKey = key ? userKey(holdpoint.#label, name, key(input)) : replayKey;
      const run = (approved: Input) => execute.call(this, approved, options);
      const callOptions = { ...about, key: callKey, signal: options.abortSignal };
      const { call, value } = await holdpoint.#run(name, input, run, callOptions, !key);
      return call.edited ? { result: value as Output, holdpoint: editNote(call) } : (value as Output);
    };
  }
}

const NO_GENERATOR =
  "a generator that is not async cannot be gated, since it runs after its call has returned";

function checkFunction(name: unknown, run: unknown): void {
  if (typeof name !== "string" || !name) throw new TypeError("the first argument must be the tool's name");
  if (typeof run !== "function") throw new TypeError(`there is no function to gate as \`${name}\``);
  if (types.isGeneratorFunction(run) && !types.isAsyncFunction(run)) throw new TypeError(NO_GENERATOR);
}

/** A `key` function that forgot to return would make all calls one. */
function userKey(label: string, name: string, key: unknown): string {
  if (typeof key !== "string" || !key) throw new TypeError("`key` must return a string that is not empty");
  return hash([label, name, key]);
}

function hash(parts: unknown[]): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex");
}

/** The messages tell apart two steps of one run in which the model used the same id. */
function keyOf<Options extends ToolCallOptions>(
  name: string,
  runId: string | ((options: Options) => string),
  options: Options,
): string {
  const run = typeof runId === "string" ? runId : runId(options);
  if (!run || !options.toolCallId) throw new TypeError("`runId` must not be empty, and needs a `toolCallId`");
  return hash([run, name, options.toolCallId, options.messages]);
}

/** An async generator does its work as it is read, and the AI SDK takes its last value as the result. */
async function lastOf<Output>(output: Output | AsyncGenerator<Output>): Promise<Output> {
  if (!types.isGeneratorObject(output)) return output as Output;
  if (!(Symbol.asyncIterator in output)) throw new TypeError(NO_GENERATOR);
  let last: Output | undefined;
  for await (last of output as AsyncIterable<Output>);
  return last as Output;
}

/** A reviewer may decide without one. The error's message stays here, since it may have a secret. */
async function previewOf<Input>(preview: (input: Input) => unknown, input: Input): Promise<unknown> {
  try {
    return toJson(await preview(input));
  } catch (error) {
    return `There is no preview: it failed with ${error instanceof Error ? error.name : "an error"}.`;
  }
}
