/** Sends a decision, and says truthfully what came of it. */

import { explain, post, Refusal } from "./http.js";

/**
 * @typedef {object} Report
 * @property {"good" | "bad" | "warn" | "info"} tone
 * @property {string} text
 * @property {"recorded" | "superseded" | "failed"} result After `failed`, the same form can be sent again.
 * @property {boolean} [isVote] Whether it was recorded, but more people must agree.
 */

/** @import { Decision, Hold } from "holdpoint-api" */
/** @typedef {Decision extends infer Each ? (Each extends object ? keyof Each : never) : never} DecisionField */
/** @typedef {Decision & Partial<Record<DecisionField, unknown>>} AnyDecision */

/** @type {Record<Decision["action"], string>} */
const DONE = {
  approve: "Approved.",
  deny: "Denied.",
  substitute: "The agent has your result.",
  revise: "Your feedback is sent.",
  answer: "Your answer is sent.",
  retry: "The call will be sent again.",
  abandon: "The call is abandoned.",
};

/** The API names the field that is wrong, which a form with one field need not. */
const FIELD_PREFIX = /^(arguments|error|feedback|grant|reason|value): /;

/** @type {Record<string, string>} */
const TOO_LATE = {
  already_decided: "Your decision was not recorded: someone else decided first.",
  edit_pending: "Your approval was not recorded: someone has just edited the arguments. Look at them again.",
  hold_expired: "Your decision was not recorded: the deadline had passed.",
  hold_cancelled: "Your decision was not recorded: the turn was stopped, or the result arrived.",
};

/**
 * @param {string} id
 * @param {string} decision As JSON.
 * @returns {Promise<Report>}
 */
export async function decide(id, decision) {
  try {
    return describe(
      await (await post(`/api/v1/holds/${id}/decision`, decision)).json(),
      JSON.parse(decision),
    );
  } catch (error) {
    if (!(error instanceof Refusal) || [0, 502, 504].includes(error.status)) {
      const text =
        "No answer came, so your decision may or may not be recorded. Sending it again is harmless.";
      return { tone: "bad", text, result: "failed" };
    }
    const text = TOO_LATE[error.code ?? ""] ?? explain(error).replace(FIELD_PREFIX, "");
    return { tone: "bad", text, result: [404, 409].includes(error.status) ? "superseded" : "failed" };
  }
}

/**
 * @param {Extract<Hold, {id: string}>} hold The generator makes a union of the common fields and those of each kind.
 * @param {AnyDecision} sent
 * @returns {Report}
 */
function describe({ decision, decided_by, votes, votes_needed }, sent) {
  const { viewer } = document.body.dataset;
  /** @type {AnyDecision} */
  const stored = decision ?? (votes.find((vote) => vote.by === viewer) ?? votes[0])?.decision ?? sent;
  const by = decided_by ?? viewer;
  const difference = differenceOf(stored, sent);
  if (difference || by !== viewer) {
    const text = `Nothing changed: ${by} had already ${difference ?? "given the same answer"}.`;
    return { tone: "warn", text, result: "superseded" };
  }
  if (!decision) {
    return {
      tone: "info",
      text: `Your vote is recorded. It needs ${votes_needed} more.`,
      result: "recorded",
      isVote: true,
    };
  }
  const done = stored.error === undefined ? DONE[stored.action] : "The failure is recorded.";
  const extras = [stored.arguments && "an edit", (stored.grant || stored.remember) && "a grant"];
  const given = extras.filter(Boolean).join(" and ");
  return { tone: "good", text: given ? `Approved with ${given}.` : done, result: "recorded" };
}

/**
 * The server takes a plain approval for a repeat of any approval, and a denial for a repeat of any denial.
 *
 * @param {AnyDecision} stored
 * @param {AnyDecision} sent
 */
function differenceOf(stored, sent) {
  if (stored.arguments && !sent.arguments) return "approved this, with an edit";
  if (stored.remember && !sent.remember) return "approved this, and had it remembered";
  if (stored.grant && !sent.grant) return "approved this, with a grant";
  if (stored.reason === sent.reason) return undefined;
  if (sent.action !== "deny")
    return sent.reason ? "given this answer, so your reason was not kept" : undefined;
  return sent.reason ? "denied this, so your reason was not passed on" : "denied this";
}

/** Gives what to tell the person. @param {string} id */
export async function revoke(id) {
  await post(`/api/v1/holds/${id}/revoke`);
  return "Revoked. It covers no further call.";
}
