/** The pages of freezes, grants, budgets and sign-ins. */

import { refreshBanner } from "./banner.js";
import { revoke } from "./decide.js";
import { explain, post, Refusal, remove } from "./http.js";
import { refreshPage, serially, track } from "./live.js";
import { notify, on, one, onPress, toast } from "./page.js";

/** No event says that a grant or a budget was used. */
const POLL_MS = 5000;

// A failure shows as the page's outage, and the next poll tries again.
const refresh = serially(() => refreshPage().catch(() => {}));

track(one(document, "[data-live]", HTMLElement));
setInterval(() => !document.hidden && refresh(), POLL_MS);
document.addEventListener("visibilitychange", () => !document.hidden && refresh());
document.addEventListener("freezechange", refresh);

/**
 * @param {HTMLElement} button
 * @param {() => Promise<string>} request Gives what came of it.
 */
async function act(button, request) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  toast(await request().catch(explainChange));
  button.ariaBusy = null;
  await refresh();
  await refreshBanner();
}

/** @param {unknown} error */
function explainChange(error) {
  const isUnanswered = !(error instanceof Refusal) || [0, 502, 504].includes(error.status);
  if (isUnanswered)
    return "No answer came, so this may or may not have taken effect. Repeating it is harmless.";
  return error.status === 404 ? "It is no longer in force." : explain(error);
}

/** @param {import("holdpoint-api").FreezeRequest} request */
async function freeze(request) {
  const outcome = one(document, "#freeze-outcome", HTMLElement);
  outcome.replaceChildren();
  try {
    /** @type {import("holdpoint-api").Freeze} */
    const { description, reason, notice } = await (
      await post("/api/v1/freezes", JSON.stringify(request))
    ).json();
    const done =
      reason === request.reason ? `Froze ${description}.` : `A freeze already stops ${description}.`;
    // The list says what is in force, and this would outlast the freeze.
    toast(`${done} ${notice ?? ""}`.trim());
    one(document, "#freeze", HTMLFormElement).reset();
  } catch (error) {
    notify(outcome, "bad", explainChange(error));
  }
  await refresh();
  await refreshBanner();
}

/** @param {string} name */
function typed(name) {
  return one(document, `#freeze [name=${name}]`, HTMLInputElement).value.trim() || undefined;
}

onPress("#freeze-all", () => freeze({ reason: typed("reason") ?? "No reason was given." }));

on("submit", "#freeze", () => {
  const [tool, agent, caller] = ["tool", "agent", "caller"].map(typed);
  if (tool || agent || caller) return freeze({ reason: typed("reason") ?? "", tool, agent, caller });
  const problem = "Nothing was frozen. Name a tool, an agent or a caller, or press Freeze everything.";
  notify(one(document, "#freeze-outcome", HTMLElement), "bad", problem);
});

onPress("[data-lift]", (button) =>
  act(button, async () => {
    await remove(`/api/v1/freezes/${button.dataset.lift}`);
    return "The freeze is lifted.";
  }),
);

onPress("[data-cancel]", (button) => {
  const calls = document.getElementById(button.dataset.cancel ?? "")?.textContent;
  const question = `Cancel every turn under way that the freeze on ${calls} matches? Their open holds close, and their frozen calls are never sent. This cannot be undone.`;
  if (!confirm(question)) return;
  act(button, async () => {
    toast("Cancelling…");
    // There may be very many, so it may take as long as it needs.
    const response = await post(`/api/v1/freezes/${button.dataset.cancel}/cancel`, "{}", true);
    /** @type {import("holdpoint-api").Cancelled} */
    const { cancelled } = await response.json();
    return `Cancelled ${cancelled} ${cancelled === 1 ? "turn" : "turns"}. The freeze is still in force.`;
  });
});

onPress("[data-revoke]", (button) => act(button, () => revoke(button.dataset.revoke ?? "")));

onPress("[data-login]", async (button) => {
  if (button.ariaBusy) return;
  const outcome = one(document, "#sign-in-outcome", HTMLElement);
  outcome.replaceChildren();
  button.ariaBusy = "true";
  try {
    // Finding the authorization server takes several requests, so it may take as long as it needs.
    const response = await post(`/api/v1/sign-ins/${button.dataset.login}/attempts`, "{}", true);
    /** @type {import("holdpoint-api").McpSignInAttempt} */
    const { url } = await response.json();
    if (url) location.assign(url);
  } catch (error) {
    notify(outcome, "bad", explain(error));
  }
  button.ariaBusy = null;
});

onPress("[data-logout]", (button) => {
  const server = button.dataset.logout;
  if (!confirm(`Forget the sign-in to ${server}? If it needs one, its calls wait or fail until the next.`))
    return;
  act(button, async () => {
    await remove(`/api/v1/sign-ins/${server}`);
    return `There is no sign-in to ${server} now.`;
  });
});
