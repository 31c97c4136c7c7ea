// The ways in which a gated call ends without a value.

import { type Call, editNote } from "./calls.js";

/** The base of this package's errors. */
export class HoldpointError extends Error {
  override name = "HoldpointError";
}

/** Holdpoint could not be reached, or could not serve the request, for `retryForMs`. */
export class Unavailable extends HoldpointError {
  override name = "Unavailable";
}

/** Holdpoint rejected the request, or the reply was not one that Holdpoint gives. */
export class ApiError extends HoldpointError {
  override name = "ApiError";

  constructor(
    message: string,
    readonly status = 0,
    readonly code?: string,
    readonly param?: string,
  ) {
    super(message);
  }
}

/** The call has no value to give. The message is written for a model to act on. */
export class CallError extends HoldpointError {
  override name = "CallError";

  constructor(
    message: string,
    readonly call?: Call,
    options?: { cause: unknown },
  ) {
    super(call?.edited ? `${message}\n\n${editNote(call)}` : message, options);
  }
}

/** The function did not run: a rule or a person said no, nobody answered, or its arguments do not fit. */
export class Refused extends CallError {
  override name = "Refused";
}

/** `waitMs` ran out, and the call was not withdrawn. Its hold is still open. */
export class StillWaiting extends Refused {
  override name = "StillWaiting";

  get holdId(): string | undefined {
    return this.call?.hold_id ?? undefined;
  }
}

/** An earlier attempt with this key had leave to run the function, and never reported. */
export class OutcomeUnknown extends CallError {
  override name = "OutcomeUnknown";
}

/** The call's result is an error: from an earlier attempt, from a reviewer, or the one in `cause`. */
export class Failed extends CallError {
  override name = "Failed";
}

/** The call has run, but its result could not be recorded. */
export class ResultUnavailable extends CallError {
  override name = "ResultUnavailable";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
