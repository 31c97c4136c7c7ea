/** The page that tries rules out. */

import { explain, load } from "./http.js";
import { localiseTimes, make, notify, on, one } from "./page.js";

const DAY_MS = 86_400_000;

const rules = one(document, "#rules", HTMLTextAreaElement);
const result = one(document, "#result", HTMLElement);
let latest = 0;

/** Without any, the server uses the rules in force. */
const typedRules = () => (rules.value.trim() ? rules.value : undefined);

on("submit", "#replay", () => {
  const days = Number(one(document, "#days", HTMLSelectElement).value);
  const since = new Date(Date.now() - days * DAY_MS).toISOString();
  return show("/rules/replay", { since, rules: typedRules() });
});

on("submit", "#test", () =>
  show("/rules/test", { rules: typedRules(), cases: one(document, "#cases", HTMLTextAreaElement).value }),
);

/**
 * @param {string} path
 * @param {object} request
 */
async function show(path, request) {
  const [number, notice] = [++latest, make("p", "callout")];
  notify(notice, "info", "Working…");
  result.replaceChildren(notice);
  try {
    const page = await load(path, JSON.stringify(request));
    localiseTimes(page);
    if (number === latest) result.replaceChildren(one(page, ".trial", HTMLElement));
  } catch (error) {
    notify(notice, "bad", explain(error));
  }
}
