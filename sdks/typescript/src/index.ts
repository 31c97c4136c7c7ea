export type { Outcome } from "./attempt.js";
export type { Call, Json, JsonObject, Proposal, Result } from "./calls.js";
export { Client, type ClientOptions } from "./client.js";
export {
  ApiError,
  CallError,
  Failed,
  HoldpointError,
  OutcomeUnknown,
  Refused,
  ResultUnavailable,
  StillWaiting,
  Unavailable,
} from "./errors.js";
export {
  type CallOptions,
  type Edited,
  type GateOptions,
  Holdpoint,
  type HoldpointOptions,
  type ToolCallOptions,
} from "./holdpoint.js";
export type { Schema, StandardSchema } from "./schema.js";
