/** The chat page. Its thread is named in its address, and everything else comes back from the server. */

import { newId, run, stop } from "./agui.js";
import { Card } from "./card.js";
import { explain, load, Refusal } from "./http.js";
import { watchIdleThread } from "./idle.js";
import { pollWhileBusy, serially, watchHolds } from "./live.js";
import { localiseTimes, notify, one } from "./page.js";
import { Transcript } from "./transcript.js";
import { keep, recall } from "./typed.js";

/** @import { AGUIEvent, Interrupt } from "@ag-ui/core" */
/** @import { Message } from "./agui.js" */

/** A reader who is further than this from the end is left where they are. */
const FOLLOW_PX = 240;
/** No event brings the result of a call whose turn was stopped, or the end of a freeze, so the page asks this often. */
const POLL_MS = 1000;
const FROZEN = "A call is frozen, and has not been sent. The turn goes on once the freeze is lifted.";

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
const transcript = new Transcript(log, agent, () => show());
const typed = recall(address.searchParams.get("thread") ?? "");

/** @type {Map<string, Card>} */
const cards = new Map();
/** The messages that the server is not known to have. Sending one twice is harmless. @type {Message[]} */
let outbox = [];
/** Those that were sent, until a run ends and says whether they were taken. @type {Message[]} */
let sent = typed.unconfirmed;
let isTypingKept = true;
/** How much of the log the last run showed. @type {number | undefined} */
let position;
/** The turn that is on the page and has not ended, which is the only one that Stop may end. @type {number | undefined} */
let turn;
let isRunning = false;
let isWatching = false;
let isFrozen = false;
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
    status = await conclude(await stream(messages));
  } catch (error) {
    // Sending these again would only be refused again.
    const isRefused = error instanceof Refusal && [400, 413].includes(error.status) && messages.length > 0;
    if (isRefused) {
      outbox = outbox.filter((message) => !messages.includes(message));
      putBack(messages);
    }
    fail(explain(error), !isRefused);
  }
  // The run broke off, so the server may lack them.
  [outbox, sent] = [[...sent, ...outbox], []];
  if (isFrozen) pollTimer = setTimeout(follow, POLL_MS);
  isRunning = false;
  show(cards.size > 0 ? `Waiting for a decision.${isFrozen ? ` ${FROZEN}` : ""}` : status);
});

/**
 * Shows a run as it goes, and gives its last event.
 *
 * @param {Message[]} messages
 */
async function stream(messages) {
  /** @type {AGUIEvent | undefined} */
  let last;
  let step = "Working…";
  await run(agent, thread, messages, (event) => {
    if (event.type === "RUN_STARTED" && !last) {
      transcript.add(messages);
      sent.push(...messages);
      outbox = outbox.filter((message) => !messages.includes(message));
    }
    last = event;
    transcript.apply(event);
    // A freeze fails nothing, and the run that follows says which calls wait.
    if (event.type === "RUN_ERROR" && event.code !== "frozen")
      fail(event.message, event.code !== "workflow_failed");
    if (event.type === "CUSTOM" && event.name === "holdpoint.message_refused")
      notify(trouble, "warn", `${event.value.message}.`);
    if (event.type === "STEP_STARTED")
      [turn, step] = [event.metadata?.holdpoint.turn, `Working: ${event.stepName}…`];
    if (event.type === "MESSAGES_SNAPSHOT") {
      // Once the server has shown that it has a message, a lost connection cannot lose that.
      sent = sent.filter((message) => !transcript.has(message));
      // These are from before a reload, and the run that is being followed may last long.
      if (messages.length === 0) putBack(sent.splice(0));
    }
    const delay = event.type === "CUSTOM" && event.name === "holdpoint.model_delayed" && event.value.message;
    activity.classList.toggle("delayed", Boolean(delay));
    show(delay ? `${delay}.` : turn === undefined ? undefined : step);
  });
  return last;
}

/**
 * Shows how the thread stands after a run, and gives that in a few words.
 *
 * @param {AGUIEvent | undefined} last
 */
async function conclude(last) {
  if (last?.type === "RUN_ERROR") return "";
  if (last && last.type !== "RUN_FINISHED")
    throw new Error("The connection was lost. The agent goes on without it.");
  // A snapshot has taken out those that the thread has.
  const dropped = sent.splice(0);
  putBack(dropped);
  position = transcript.messages.find(({ role }) => role === "user")?.metadata?.holdpoint?.seen;
  if (!last) {
    [turn, position, transcript.messages, isFrozen] = [undefined, undefined, [], false];
    await showCards([]);
    notify(trouble, "warn", "This thread does not exist, or was erased. A message begins a new one.");
    return "";
  }
  const {
    turn: latest,
    stopped,
    failure,
    runningToolCallIds,
    frozenToolCallIds,
  } = last.metadata?.holdpoint ?? {};
  const wasFrozen = isFrozen;
  isFrozen = frozenToolCallIds !== undefined;
  if (wasFrozen && !isFrozen && retry.hidden) clearTrouble();
  if (dropped.length > 0 && isFrozen)
    notify(trouble, "warn", "The message was not sent, because the turn is frozen. Wait, or stop the turn.");
  await showCards(last.outcome?.type === "interrupt" ? last.outcome.interrupts : []);
  turn = cards.size > 0 || isFrozen || failure?.code === "model_failed" ? latest : undefined;
  if (failure) fail(failure.message, failure.code === "model_failed");
  if (isFrozen) return FROZEN;
  if (!runningToolCallIds) return stopped ? "Stopped." : "";
  pollTimer = setTimeout(follow, POLL_MS);
  return `${stopped ? "Stopped. " : ""}A call that was already sent is still running, and may take effect.`;
}

/** @param {Message[]} messages Those that were not taken, whose text goes back into the box. */
function putBack(messages) {
  if (messages.length > 0)
    input.value = [...messages.map(({ content }) => content), input.value].join("\n").trimEnd();
}

function keepTyping() {
  const unconfirmed = [...sent, ...outbox];
  isTypingKept = keep(address.searchParams.get("thread") ?? "", { draft: input.value, unconfirmed });
}

/** @param {string} [status] */
function show(status) {
  keepTyping();
  if (!isRunning) activity.classList.remove("delayed");
  keepingInView(() => {
    transcript.draw(outbox);
    const isEmpty = transcript.messages.length === 0;
    one(document, "#welcome", HTMLElement).hidden = !isEmpty || isRunning || outbox.length > 0;
    one(document, "#to-timeline", HTMLElement).hidden = isEmpty;
    stopButton.hidden = turn === undefined;
    log.ariaBusy = String(isRunning);
    const sentence = status && status.charAt(0).toUpperCase() + status.slice(1);
    if (sentence !== undefined && activity.textContent !== sentence) activity.textContent = sentence;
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
 * @param {boolean} isPassing Whether to offer to try again.
 */
function fail(problem, isPassing) {
  notify(trouble, "bad", problem);
  retry.hidden = !isPassing;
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
  if (!address.searchParams.has("thread")) keep("", { draft: "", unconfirmed: [] });
  address.search = String(new URLSearchParams({ agent, thread }));
  history.replaceState(null, "", address);
  clearTrouble();
  show();
  follow();
});

input.addEventListener("input", keepTyping);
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
  putBack(outbox.splice(0));
  const draft = input.value;
  keep("", { draft, unconfirmed: [] });
  if (address.searchParams.has("thread")) {
    input.value = "";
    keepTyping();
  }
  target.form.submit();
});
// On a slow link a person may have typed before this ran, and some browsers restore the box themselves.
if (!input.value.startsWith(typed.draft)) input.value = `${typed.draft}\n${input.value}`.replace(/\n$/, "");

// A reload keeps them, but closing the tab does not.
addEventListener("beforeunload", (event) => {
  if (outbox.length > 0 || !isTypingKept) event.preventDefault();
});

one(document, "#to-timeline", HTMLAnchorElement).href += `/${encodeURIComponent(thread)}`;
// A decided card stays until its run ends, which may be long after its call has.
pollWhileBusy(() => Promise.all([...cards.values()].map((card) => card.refresh())));
watchIdleThread(
  thread,
  () => (isRunning || cards.size > 0 || outbox.length > 0 ? undefined : position),
  follow,
);
if (address.searchParams.has("thread")) follow();
