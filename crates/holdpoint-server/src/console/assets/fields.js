/** Reads forms as JSON text. What was typed is passed on digit for digit, and never becomes a number here. */

import { all, one } from "./page.js";

/**
 * The body of the decision that a form stands for.
 *
 * @param {HTMLFormElement} form
 */
export function decisionOf(form) {
  if (form.dataset.decision) return form.dataset.decision;
  const [action, data] = [form.dataset.action, new FormData(form)];
  /** @type {[import("./decide.js").DecisionField, string][]} */
  const members = [["action", JSON.stringify(action)]];
  for (const name of /** @type {const} */ (["reason", "feedback"])) {
    if (data.get(name)) members.push([name, JSON.stringify(data.get(name))]);
  }
  // The box is beside the plain approval, and goes for an edited one too.
  const remembers =
    action === "approve" && form.closest(".controls")?.querySelector("[name=remember]:checked");
  if (remembers) members.push(["remember", "true"]);
  if ("edit" in form.dataset) members.push(["arguments", argumentsOf(form)]);
  if (action === "answer") members.push(["value", readFields(form)]);
  if (action === "substitute") {
    const text = String(data.get("value"));
    if (data.get("outcome") === "failed") members.push(["error", JSON.stringify(text)]);
    else members.push(["value", data.has("is_json") ? checked(text, "The result") : JSON.stringify(text)]);
  }
  return object(members.map(([name, value]) => [`"${name}"`, value]));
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
  const { control, kept, required } = field.dataset;
  const chosen = all(field, ":checked", HTMLInputElement).map((input) => input.value);
  if (control === "one") return chosen[0] || undefined;
  if (control === "several") {
    return chosen.length > 0 || (kept ?? required) !== undefined ? `[${chosen.join(", ")}]` : undefined;
  }
  const { value } =
    control === "number"
      ? one(field, "input", HTMLInputElement)
      : one(field, "textarea", HTMLTextAreaElement);
  if (control === "text") return value || kept !== undefined ? JSON.stringify(value) : undefined;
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
