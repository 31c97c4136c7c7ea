/** The chat page. Its thread is named in its address, and everything else comes back from the server. */

import { newId, run, stop } from "./agui.js";
import { Card } from "./card.js";
import { explain, load } from "./http.js";
import { pollWhileBusy, serially, watchHolds } from "./live.js";
import { localiseTimes, notify, one } from "./page.js";
import { Transcript } from "./transcript.js";

/** @import { AGUIEvent, Interrupt } from "@ag-ui/core" */
/** @import { Message } from "./agui.js" */

/** A reader who is further than this from the end is left where they are. */
const FOLLOW_PX = 240;
/** No event brings the result of a call whose turn was stopped, so the page asks this often. */
const POLL_MS = 1000;

const agent = one(document, "#chat", HTMLElement).dataset.agent ?? "";
const address = new URL(location.href);
const thread = address.searchParams.get("thread") || newId();
const log = one(document, "#messages", HTMLElement);
const input = one(document, "#message", HTMLTextAreaElement);
const composer = one(document, "#composer", HTMLFormElement);
const activity = one(document, "#activity", HTMLElement);
const trouble = one(document, "#trouble", HTMLElement);
const retry = one(document, "#retry", HTMLButtonElement);
const stopButton = one(document, "#stop", HTMLButtonElement);
const transcript = new Transcript(log, agent);

/** @type {Map<string, Card>} */
const cards = new Map();
/** The messages that the server is not known to have. Sending one twice is harmless. @type {Message[]} */
let outbox = [];
/** The turn that is on the page and has not ended, which is the only one that Stop may end. @type {number | undefined} */
let turn;
let isRunning = false;
let isWatching = false;
let pollTimer = 0;

/** Sends what is in the outbox, or else catches up, and follows the thread until it rests. */
const follow = serially(async () => {
  const messages = [...outbox];
  clearTimeout(pollTimer);
  if (!retry.hidden) clearTrouble();
  isRunning = true;
  show(messages.length > 0 ? "Working…" : undefined);
  let status = "";
  try {
    status = await conclude(await stream(messages), messages);
  } catch (error) {
    fail(explain(error));
  }
  isRunning = false;
  show(cards.size > 0 ? "Waiting for a decision." : status);
});

/**
 * Shows a run as it goes, and gives its last event.
 *
 * @param {Message[]} messages
 */
async function stream(messages) {
  /** @type {AGUIEvent | undefined} */
  let last;
  await run(agent, thread, messages, (event) => {
    if (event.type === "RUN_STARTED" && !last) {
      transcript.add(messages);
      outbox = outbox.filter((message) => !messages.includes(message));
    }
    last = event;
    transcript.apply(event);
    if (event.type === "RUN_ERROR") fail(event.message, event.code);
    if (event.type === "CUSTOM" && event.name === "holdpoint.message_refused")
      notify(trouble, "warn", `${event.value.message}.`);
    if (event.type === "STEP_STARTED") turn = event.metadata?.holdpoint.turn;
    show(event.type === "STEP_STARTED" ? `Working: ${event.stepName}…` : undefined);
  });
  return last;
}

/**
 * Shows how the thread stands after a run, and gives that in a few words.
 *
 * @param {AGUIEvent | undefined} last
 * @param {Message[]} sent
 */
async function conclude(last, sent) {
  if (last?.type === "RUN_ERROR") return "";
  if (last && last.type !== "RUN_FINISHED")
    throw new Error("The connection was lost. The agent goes on without it.");
  if (!last) {
    [turn, transcript.messages] = [undefined, []];
    await showCards([]);
    notify(trouble, "warn", "This thread does not exist, or was erased. A message begins a new one.");
    return "";
  }
  const { turn: latest, stopped, failure, runningToolCallIds } = last.metadata?.holdpoint ?? {};
  const dropped = sent.filter((message) => !transcript.has(message));
  if (dropped.length > 0)
    input.value = [...dropped.map(({ content }) => content), input.value].join("\n").trimEnd();
  await showCards(last.outcome?.type === "interrupt" ? last.outcome.interrupts : []);
  turn = cards.size > 0 || failure?.code === "model_failed" ? latest : undefined;
  if (failure) fail(failure.message, failure.code);
  if (!runningToolCallIds) return stopped ? "Stopped." : "";
  pollTimer = setTimeout(follow, POLL_MS);
  return `${stopped ? "Stopped. " : ""}A call that was already sent is still running, and may take effect.`;
}

/** @param {string} [status] */
function show(status) {
  keepingInView(() => {
    transcript.draw(outbox);
    const isEmpty = transcript.messages.length === 0;
    one(document, "#welcome", HTMLElement).hidden = !isEmpty || isRunning || outbox.length > 0;
    one(document, "#to-timeline", HTMLElement).hidden = isEmpty;
    stopButton.hidden = turn === undefined;
    log.ariaBusy = String(isRunning);
    if (status !== undefined) activity.textContent = status;
  });
}

/** @param {() => void} change */
function keepingInView(change) {
  const page = document.documentElement;
  const isAtEnd = page.scrollHeight - page.scrollTop - page.clientHeight < FOLLOW_PX;
  change();
  if (isAtEnd) page.scrollTop = page.scrollHeight;
}

/** @param {Interrupt[]} interrupts */
async function showCards(interrupts) {
  const hadCards = cards.size > 0;
  for (const [id, card] of cards) {
    if (interrupts.some((interrupt) => interrupt.id === id)) continue;
    if (card.element.contains(document.activeElement)) input.focus();
    card.element.remove();
    cards.delete(id);
  }
  for (const { id } of interrupts.filter((interrupt) => !cards.has(interrupt.id))) {
    const source = `/holds/${id}/card`;
    const element = one(await load(source), ".card", HTMLElement);
    keepingInView(() => one(document, "#cards", HTMLElement).append(element));
    localiseTimes(element);
    const card = new Card(element, source, afterDecision);
    cards.set(id, card);
    // It may have taken the place of the one that was just clicked.
    if (hadCards) card.settle();
  }
  if (interrupts[0] && !isWatching) {
    isWatching = true;
    watchHolds(interrupts[0].metadata?.thread_id, afterChange);
  }
}

/** @param {import("./decide.js").Report} report */
function afterDecision({ tone, text, result }) {
  clearTrouble();
  // Its card is about to go, and the news must outlast it.
  if (result === "superseded") notify(trouble, tone, text);
  follow();
}

/** Someone may have decided elsewhere. */
async function afterChange() {
  const shown = [...cards.values()];
  await Promise.all(shown.map((card) => card.refresh()));
  if (shown.some((card) => !card.isOpen)) follow();
}

/**
 * @param {string} problem
 * @param {string} [code]
 */
function fail(problem, code) {
  notify(trouble, "bad", problem);
  retry.hidden = code === "workflow_failed";
}

function clearTrouble() {
  trouble.replaceChildren();
  retry.hidden = true;
}

composer.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!input.value.trim()) return;
  outbox.push({ id: newId(), role: "user", content: input.value });
  input.value = "";
  address.search = String(new URLSearchParams({ agent, thread }));
  history.replaceState(null, "", address);
  clearTrouble();
  show();
  follow();
});

input.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  composer.requestSubmit();
});

// The same message again is a repeat: it joins its run, or retries a model request that failed.
retry.addEventListener("click", () => {
  const last = transcript.messages.findLast((message) => message.role === "user");
  if (last && outbox.length === 0) outbox.push({ id: last.id, role: last.role, content: last.content });
  clearTrouble();
  follow();
});

stopButton.addEventListener("click", async () => {
  if (turn === undefined) return;
  try {
    const isStopped = await stop(agent, thread, turn);
    clearTrouble();
    if (!isStopped) notify(trouble, "warn", "That turn had already ended, so nothing was stopped.");
    if (!isRunning) follow();
  } catch (error) {
    notify(trouble, "bad", `The turn may not have stopped. ${explain(error)}`);
  }
});

// A chat is with one agent, so choosing another begins a new one. What was being typed goes along.
one(document, "select[name=agent]", HTMLSelectElement).addEventListener("change", ({ target }) => {
  if (!(target instanceof HTMLSelectElement) || !target.form) return;
  sessionStorage.setItem(
    "draft",
    [...outbox.map(({ content }) => content), input.value].join("\n").trimEnd(),
  );
  outbox = [];
  target.form.submit();
});
input.value ||= sessionStorage.getItem("draft") ?? "";
sessionStorage.removeItem("draft");

addEventListener("beforeunload", (event) => {
  if (outbox.length > 0) event.preventDefault();
});

one(document, "#to-timeline", HTMLAnchorElement).href = `/threads/${encodeURIComponent(thread)}`;
// A decided card stays until its run ends, which may be long after its call has.
pollWhileBusy(() => Promise.all([...cards.values()].map((card) => card.refresh())));
if (address.searchParams.has("thread")) follow();
