// One attempt at a call: propose it, wait, claim it, run the function and report.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Call, isObject, type Json, type Proposal, type Result } from "./calls.js";
import { backoff, type Client, type RequestOptions } from "./client.js";
import {
  ApiError,
  Failed,
  HoldpointError,
  messageOf,
  OutcomeUnknown,
  Refused,
  ResultUnavailable,
  StillWaiting,
  Unavailable,
} from "./errors.js";
import { toJson } from "./values.js";

// Less than the 60 after which proxies commonly drop an idle connection.
const LONG_POLL_SECONDS = 30;
// The only key of a value that stands for a result which could not be stored.
const UNRECORDED = "holdpoint_unrecorded";

/** A call that has a value. If it did not run now, that is an earlier attempt's or a reviewer's. */
export type Outcome<Output> = { call: Call } & (
  | { ran: true; value: Output /** False if Holdpoint could not be told. */; recorded: boolean }
  | { ran: false; value: Json; recorded: true }
);

export class Attempt {
  readonly #worker = randomUUID();
  readonly #deadline: number;
  #call?: Call;

  constructor(
    private readonly client: Client,
    private readonly proposal: Proposal,
    waitMs: number,
    /** False for a key that the user chose, since withdrawing spends a key for good. */
    private readonly mayWithdraw: boolean,
    private readonly signal?: AbortSignal,
  ) {
    this.#deadline = performance.now() + waitMs;
  }

  async run<Input, Output>(
    inputFor: (call: Call) => Promise<Input>,
    run: (input: Input) => Promise<Output>,
  ): Promise<Outcome<Output>> {
    this.signal?.throwIfAborted();
    const call = await this.#waitForLeave().catch(async (error) => {
      if (!this.signal?.aborted) throw error;
      if (this.mayWithdraw) await this.#withdraw().catch(() => undefined);
      throw this.signal.reason;
    });
    if (!call.claimed) return { call, ran: false, value: recordedValue(call), recorded: true };

    const input = await inputFor(call).catch(async (cause) => {
      const error = `The call did not run, because the approved arguments do not fit the function: ${messageOf(cause)}`;
      await this.#report(call, { error });
      throw new Refused(error, call, { cause });
    });
    const value = await run(input).catch(async (cause) => {
      // Nobody knows how far an aborted function got, so nothing is reported.
      if (this.signal?.aborted) throw cause;
      await this.#report(call, { error: String(cause) });
      // An inner call's refusal must not say that this one did not run, and an edit must be told.
      if (!(cause instanceof HoldpointError || call.edited)) throw cause;
      throw new Failed(`The call ran and failed: ${cause}`, call, { cause });
    });
    return { call, ran: true, value, recorded: await this.#report(call, resultOf(value)) };
  }

  /** Gives the call once it is ours to run, or has ended. */
  async #waitForLeave(): Promise<Call> {
    const { signal } = this;
    const delay = backoff();
    let call = await this.#propose();
    while (!call.claimed && isOpen(call)) {
      const claimed = call.status === "ready" && (await this.#claim(call));
      if (claimed) return claimed;
      const started = performance.now();
      if (started >= this.#deadline) throw await this.#giveUp(call);
      call = await this.#lookAgain(call);
      // Holdpoint answers at once when it is stopping, or when another worker has the call.
      if (isOpen(call) && performance.now() - started < 1000) await sleep(delay(), undefined, { signal });
    }
    return call;
  }

  async #propose(): Promise<Call> {
    const { signal } = this;
    try {
      return this.#see(await this.client.propose({ ...this.proposal, worker: this.#worker }, { signal }));
    } catch (cause) {
      if (!(cause instanceof ApiError && canModelMend(cause))) throw cause;
      throw new Refused(`The call did not run: ${cause.message}`, undefined, { cause });
    }
  }

  async #claim({ id }: Call): Promise<Call | undefined> {
    try {
      const call = this.#see(await this.client.claim(id, this.#worker, { signal: this.signal }));
      return call.claimed ? call : undefined;
    } catch (error) {
      if (hasCode(error, "not_ready") || hasCode(error, "already_claimed")) return undefined;
      throw error;
    }
  }

  /** The call is stored, so an outage of any length only makes the wait longer. */
  async #lookAgain(call: Call): Promise<Call> {
    const leftMs = Math.min(Math.max(this.#deadline - performance.now(), 0), LONG_POLL_SECONDS * 1000);
    try {
      const options = { signal: this.signal, retryForMs: leftMs };
      const seen = await this.client.get(call.id, Math.ceil(leftMs / 1000), options);
      if (seen.claimed) throw new ApiError(`the reply gave leave to run ${call.id}, which was not asked for`);
      return this.#see(seen);
    } catch (error) {
      if (error instanceof Unavailable) warn(`Still waiting for ${call.id}: ${error.message}`);
      else if (!hasCode(error, "too_many_waiting")) throw error;
      return call;
    }
  }

  #see(call: Call): Call {
    const isOurs = call.tool === this.proposal.tool && call.id === (this.#call ?? call).id;
    if (!isOurs || (call.claimed && call.status !== "running")) {
      throw new ApiError(`the reply about ${call.id} does not fit the request`);
    }
    this.#call = call;
    return call;
  }

  async #giveUp(call: Call): Promise<HoldpointError> {
    if (!["waiting", "ready"].includes(call.status)) return unknown(call);
    const still = `The call has not run, and its hold ${call.hold_id} is still open`;
    if (!this.mayWithdraw)
      return new StillWaiting(`${still}. Call again with the same key to go on waiting.`, call);
    try {
      if (!(await this.#withdraw())) return unknown(call);
    } catch (cause) {
      return new StillWaiting(`${still}, because it could not be withdrawn: ${messageOf(cause)}`, call, {
        cause,
      });
    }
    return new Refused("The call did not run, because nobody approved it in time.", call);
  }

  /** Says whether no other attempt is known to have had the call. Throws if Holdpoint was not told. */
  async #withdraw(): Promise<boolean> {
    if (this.#call && !["waiting", "ready"].includes(this.#call.status)) return false;
    const briefly: RequestOptions = { signal: AbortSignal.timeout(3000), retryForMs: 0 };
    // The proposal may have arrived although its reply did not.
    const call = this.#call ?? (await this.client.propose(this.proposal, briefly));
    try {
      await this.client.cancel(call.id, briefly);
      return true;
    } catch (error) {
      if (!hasCode(error, "already_claimed")) throw error;
    }
    // So may a claim. If it is another worker's, this report is rejected.
    const error = "The call did not run, because its caller was cancelled.";
    await this.client.report(call.id, this.#worker, { error }, briefly).catch(() => undefined);
    return false;
  }

  /** Throws nothing, since that would hide what the function did. */
  async #report({ id, tool }: Call, result: Result): Promise<boolean> {
    try {
      await this.client.report(id, this.#worker, result).catch((error) => {
        if (!(error instanceof ApiError && [400, 413].includes(error.status))) throw error;
        const brief =
          "error" in result ? { error: JSON.stringify(result.error.slice(0, 200)) } : unrecorded(error);
        return this.client.report(id, this.#worker, brief);
      });
      return true;
    } catch (error) {
      warn(`${tool} ran as ${id}, but its result was not recorded: ${messageOf(error)}`);
      return false;
    }
  }
}

function isOpen({ status, hold_id }: Call): boolean {
  return status === "unknown" ? hold_id !== null : status !== "done" && status !== "refused";
}

function hasCode(error: unknown, code: string): boolean {
  return error instanceof ApiError && error.code === code;
}

function canModelMend({ status, code, param }: ApiError): boolean {
  return (status === 400 && param === "arguments") || status === 413 || code === "too_many_holds";
}

function resultOf(value: unknown): Result {
  try {
    return { value: toJson(value) };
  } catch (error) {
    return unrecorded(error);
  }
}

function unrecorded(cause: unknown): Result {
  return { value: { [UNRECORDED]: messageOf(cause) } };
}

function recordedValue(call: Call): Json {
  const { status, reason, result } = call;
  if (status === "refused") throw new Refused(reason ?? "The call was refused, and did not run.", call);
  if (status === "unknown") throw unknown(call);
  if (!result) throw new ApiError(`the reply says that ${call.id} is done, but has no result`);
  if ("error" in result) throw new Failed(result.error, call);
  if (isObject(result.value) && UNRECORDED in result.value) {
    const why = result.value[UNRECORDED];
    throw new ResultUnavailable(`The call has already run, but its result was not recorded: ${why}`, call);
  }
  return result.value;
}

function unknown(call: Call): OutcomeUnknown {
  const message = "The call may or may not have taken effect. Check before you repeat it.";
  return new OutcomeUnknown(call.reason ?? message, call);
}

function warn(message: string): void {
  process.emitWarning(message, "HoldpointWarning");
}
