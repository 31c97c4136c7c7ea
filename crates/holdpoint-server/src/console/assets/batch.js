/** Decides several holds at once, after showing each in full. */

import { decide } from "./decide.js";
import { decisionOf, withReason } from "./fields.js";
import { explain, load } from "./http.js";
import { all, localiseTimes, notify, on, one, toast } from "./page.js";

/** The height of the row of buttons. */
const FOOT_PX = 72;

const dialog = one(document, "#batch", HTMLDialogElement);
/** Set while decisions are going out. Aborting it keeps the rest back. @type {AbortController | undefined} */
let sending;

/**
 * What the dialog shows never changes while it is open, so that what is confirmed is what was read.
 *
 * @param {string} action
 * @param {string[]} holds
 */
export async function review(action, holds) {
  try {
    const query = new URLSearchParams({ action, holds: holds.join(",") });
    const form = one(await load(`/holds/batch?${query}`), "form", HTMLFormElement);
    if (dialog.open || sending) return;
    dialog.replaceChildren(form);
  } catch (error) {
    return toast(explain(error));
  }
  localiseTimes(dialog);
  dialog.showModal();
  dialog.scrollTop = 0;
  one(dialog, "h2", HTMLElement).focus();
}

/** @param {HTMLFormElement} form */
async function send(form) {
  const confirm = all(form, "button:not([type])", HTMLButtonElement)[0];
  if (!confirm || confirm.disabled) return;
  confirm.disabled = true;
  const close = one(form, "#batch-close", HTMLElement);
  close.textContent = "Stop";
  sending = new AbortController();
  const { signal } = sending;
  const [items, decision] = [all(form, "[data-hold]", HTMLElement), decisionOf(form)];
  for (const item of items.filter(isLeft)) {
    if (signal.aborted) notify(one(item, ".notice", HTMLElement), "warn", "Not sent.");
    else await sendOne(item, withReason(item.dataset.decision ?? decision, form));
  }
  sending = undefined;
  close.textContent = "Close";
  const recorded = items.filter((item) => item.dataset.result === "recorded");
  if (recorded.length === items.length) {
    dialog.close();
    return toast(tally(recorded, form.dataset.action === "deny" ? "denial" : "approval"));
  }
  const summary = `${signal.aborted ? "Stopped. " : ""}${recorded.length} of ${items.length} recorded.`;
  if (!dialog.open) return toast(summary);
  notify(one(form, "#batch-summary", HTMLElement), "warn", `${summary} The others say why not.`);
  // They go last, beside the summary.
  form.dataset.ended = "";
  confirm.disabled = !items.some(isLeft);
  confirm.textContent = `${form.dataset.action === "deny" ? "Deny" : "Approve"} the rest`;
  close.focus();
}

/** Whether it can still be sent. @param {HTMLElement} item */
function isLeft(item) {
  return (item.dataset.result ?? "failed") === "failed";
}

/**
 * @param {HTMLElement} item
 * @param {string} decision
 */
async function sendOne(item, decision) {
  const hold = item.dataset.hold ?? "";
  const { tone, text, result, isVote } = await decide(hold, decision);
  notify(one(item, ".notice", HTMLElement), tone, text);
  item.dataset.result = result;
  item.toggleAttribute("data-vote", Boolean(isVote));
  if (result === "failed") return;
  item.querySelector(".badges")?.remove();
  // A hold that has only had a vote stays in the list, and must not be part of the next batch.
  const box = document.getElementById(`pick-${hold}`);
  if (box instanceof HTMLInputElement && box.checked) {
    box.checked = false;
    box.dispatchEvent(new Event("change", { bubbles: true }));
  }
}

/**
 * As in "1 approval and 2 votes recorded."
 *
 * @param {HTMLElement[]} recorded
 * @param {string} noun
 */
function tally(recorded, noun) {
  const votes = recorded.filter((item) => "vote" in item.dataset).length;
  const counts = Object.entries({ [noun]: recorded.length - votes, vote: votes }).filter(
    ([, count]) => count > 0,
  );
  const listed = counts.map(([what, count]) => `${count} ${what}${count === 1 ? "" : "s"}`).join(" and ");
  return `${listed} recorded.${votes > 0 ? " More people must agree." : ""}`;
}

on("submit", "#batch-form", (form) => form instanceof HTMLFormElement && send(form));
on("click", "#batch-close", () => (sending ? sending.abort() : dialog.close()));
// The dialog stays, to show what went out before Esc.
dialog.addEventListener("cancel", (event) => {
  if (sending) event.preventDefault();
  sending?.abort();
});
dialog.addEventListener("close", () => sending?.abort());
dialog.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.repeat) return;
  // The shortcut is no way past what has not been on the screen.
  const unread = dialog.scrollHeight - dialog.clientHeight - dialog.scrollTop;
  if (unread > FOOT_PX) dialog.scrollBy(0, dialog.clientHeight - FOOT_PX);
  else send(one(dialog, "form", HTMLFormElement));
});
