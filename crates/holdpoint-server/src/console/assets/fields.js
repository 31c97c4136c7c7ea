/** Reads forms as JSON text. What was typed is passed on digit for digit, and never becomes a number here. */

import { all, one } from "./page.js";

/**
 * The body of the decision that a form stands for, but for its reason.
 *
 * @param {HTMLFormElement} form
 */
export function decisionOf(form) {
  const grant = grantOf(form);
  const given = form.dataset.decision;
  if (given) return grant ? `{"${grant[0]}": ${grant[1]}, ${given.slice(1)}` : given;
  const [action, data] = [form.dataset.action, new FormData(form)];
  /** @type {[import("./decide.js").DecisionField, string][]} */
  const members = [["action", JSON.stringify(action)]];
  if (data.get("feedback")) members.push(["feedback", JSON.stringify(data.get("feedback"))]);
  if (grant) members.push(grant);
  if ("edit" in form.dataset) members.push(["arguments", argumentsOf(form)]);
  if (action === "answer") members.push(["value", readFields(form)]);
  if (action === "substitute") {
    const text = String(data.get("value"));
    if (data.get("outcome") === "failed") members.push(["error", JSON.stringify(text)]);
    else members.push(["value", data.has("is_json") ? checked(text, "The result") : JSON.stringify(text)]);
  }
  return object(members.map(([name, value]) => [`"${name}"`, value]));
}

/**
 * @param {string} decision As JSON.
 * @param {HTMLFormElement} form
 */
export function withReason(decision, form) {
  const reason = all(form, "[name=reason]", HTMLTextAreaElement)[0]?.value.trim();
  return reason ? `{"reason": ${JSON.stringify(reason)}, ${decision.slice(1)}` : decision;
}

/** @param {HTMLFormElement} form */
export function givesGrant(form) {
  return builderOf(form) !== undefined;
}

/**
 * The builder that a form's approval takes its grant from, unless that says "only this call".
 *
 * @param {HTMLFormElement} form
 */
function builderOf(form) {
  // The one beside the plain approval goes for an edited one too.
  const owner = "edit" in form.dataset ? form.closest(".controls")?.querySelector(".plain") : form;
  return owner ? all(owner, ".grant:has([name=covers]:checked:not([value=one]))", HTMLElement)[0] : undefined;
}

/**
 * @param {HTMLFormElement} form
 * @returns {[import("./decide.js").DecisionField, string] | undefined}
 */
function grantOf(form) {
  const builder = builderOf(form);
  if (!builder) return undefined;
  if (builder.querySelector("[value=remember]:checked")) return ["remember", "true"];
  const chosen = (/** @type {string} */ name) => one(builder, `[name=${name}]`, HTMLSelectElement).value;
  const uses = one(builder, "[name=uses]", HTMLInputElement).value.trim();
  if (!/^([1-9]\d{0,8})?$/.test(uses)) {
    throw new Error("Uses must be a whole number from 1 to 999999999, or empty for no limit.");
  }
  /** @type {[string, string][]} */
  const vary = [];
  for (const argument of all(builder, ".leeway", HTMLElement)) {
    const { value } = one(argument, "select", HTMLSelectElement);
    if (value) vary.push([argument.dataset.key ?? "", JSON.stringify(value)]);
  }
  /** @type {[keyof import("holdpoint-api").GrantRequest, string][]} */
  const members = [
    ["vary", object(vary)],
    ["for", JSON.stringify(chosen("for"))],
    ["uses", uses || "null"],
    ["scope", JSON.stringify(chosen("scope"))],
  ];
  return ["grant", object(members.map(([name, value]) => [`"${name}"`, value]))];
}

/** @param {HTMLFormElement} form */
export function argumentsOf(form) {
  const whole = one(form, ".whole", HTMLElement);
  return whole.hidden ? readFields(form) : checked(one(whole, "textarea", HTMLTextAreaElement).value, "This");
}

/** @param {HTMLFormElement} form */
function readFields(form) {
  /** @type {[string, string][]} */
  const members = [];
  for (const field of all(form, "[data-control]", HTMLElement)) {
    const { key, label = "", required } = field.dataset;
    const source = read(field, label);
    if (source === undefined) {
      if (required !== undefined) throw new Error(key ? `"${label}" is required.` : "Give an answer first.");
    } else if (key === undefined) {
      return source;
    } else {
      members.push([key, source]);
    }
  }
  return object(members);
}

/**
 * @param {HTMLElement} field
 * @param {string} label
 * @returns {string | undefined} Nothing for a field that was left empty.
 */
function read(field, label) {
  const { control, kept, required, crlf } = field.dataset;
  const chosen = all(field, ":checked", HTMLInputElement).map((input) => input.value);
  if (control === "one") return chosen[0] || undefined;
  if (control === "several") {
    return chosen.length > 0 || (kept ?? required) !== undefined ? `[${chosen.join(", ")}]` : undefined;
  }
  const { value } =
    control === "number"
      ? one(field, "input", HTMLInputElement)
      : one(field, "textarea", HTMLTextAreaElement);
  if (control === "text") {
    const text = crlf === undefined ? value : value.replaceAll("\n", "\r\n");
    return text || kept !== undefined ? JSON.stringify(text) : undefined;
  }
  if (!value.trim()) return undefined;
  if (control === "number" && !/^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(value.trim())) {
    throw new Error(`"${label}" must be a number, such as 12 or 0.5.`);
  }
  return checked(value, `"${label}"`);
}

/**
 * Text that is one whole JSON value, and so cannot reach beyond its place in a larger one.
 *
 * @param {string} text
 * @param {string} what
 */
function checked(text, what) {
  try {
    JSON.parse(text);
  } catch {
    throw new Error(`${what} is not valid JSON.`);
  }
  return text.trim();
}

/** @param {[string, string][]} members Keys and values, both as JSON. */
function object(members) {
  const lines = members.map(([key, value]) => `\n  ${key}: ${value.replaceAll("\n", "\n  ")}`);
  return `{${lines.join(",")}\n}`;
}
