/** A thread's page. */

import { revoke } from "./decide.js";
import { explain, post } from "./http.js";
import { watchIdleThread } from "./idle.js";
import { pollWhileBusy, refreshPage, serially, track, watchHolds } from "./live.js";
import { on, one, onPress, toast } from "./page.js";

const element = one(document, "#thread", HTMLElement);
const thread = element.dataset.thread;
// An erased thread gives way to the page that says so. After any other failure, the feed tries again.
const refresh = serially(() => refreshPage().catch((error) => error.status === 404 && location.reload()));

track(element);
watchHolds(thread, refresh);
pollWhileBusy(refresh);
watchIdleThread(
  thread ?? "",
  () => Number(one(document, "#thread", HTMLElement).dataset.idleAt) || undefined,
  refresh,
);

/** @param {Promise<string>} request Gives what came of it. */
async function report(request) {
  toast(await request.catch(explain));
  await refresh();
}

onPress("[data-revoke]", (button) => report(revoke(button.dataset.revoke ?? "")));

on("click", "#stop", (button) => {
  if (!confirm("Stop this turn? Its open holds close. A call that was already sent may still take effect."))
    return;
  // The turn may have ended while the question was open, and another begun.
  /** @type {import("holdpoint-api").CancelRequest} */
  const shown = { turn: Number(button.dataset.turn) };
  report(post(`/api/v1/threads/${thread}/cancel`, JSON.stringify(shown)).then(() => "The turn is stopped."));
});
