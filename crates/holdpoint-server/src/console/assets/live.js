/** Keeps a page up to date. */

import { address, load } from "./http.js";
import { all, localiseTimes } from "./page.js";

const RETRY_MS = 2000;
/** Changes that come within this time of each other cost one request. */
const GATHER_MS = 200;
const BUSY_POLL_MS = 1000;
/** @type {import("holdpoint-api").HoldEvent["event"][]} */
const EVENTS = ["ready", "hold", "erased", "resync"];

/** The markup that each live element was made from. @type {WeakMap<Element, string>} */
const sources = new WeakMap();

/**
 * Calls `onChange` whenever a hold may have changed. A hidden tab gives up its connection, since a
 * browser has only six for each server.
 *
 * @param {string | undefined} thread
 * @param {() => unknown} onChange
 */
export function watchHolds(thread, onChange) {
  const indicator = document.getElementById("connection");
  /** @type {EventSource | undefined} */
  let feed;
  let timer = 0;
  let isGathering = false;

  /** @param {string} state */
  function show(state) {
    document.body.dataset.feed = state;
    if (indicator && indicator.textContent !== state) indicator.textContent = state;
  }

  function changed() {
    if (isGathering) return;
    isGathering = true;
    setTimeout(() => {
      isGathering = false;
      onChange();
    }, GATHER_MS);
  }

  function open() {
    clearTimeout(timer);
    feed?.close();
    if (document.hidden) return;
    let readyAt = Number.POSITIVE_INFINITY;
    feed = new EventSource(address(`/api/v1/holds/events${thread ? `?thread_id=${thread}` : ""}`));
    feed.addEventListener("ready", () => {
      readyAt = Date.now();
      show("Live");
    });
    for (const event of EVENTS) feed.addEventListener(event, changed);
    feed.onerror = () => {
      // The server ends every stream after a while, in order to check credentials again.
      if (Date.now() - readyAt > RETRY_MS) return open();
      feed?.close();
      show("Reconnecting");
      timer = setTimeout(open, RETRY_MS);
      // A feed cannot say that a sign-in has expired, but a page can.
      onChange();
    };
  }

  document.addEventListener("visibilitychange", open);
  open();
}

/**
 * Makes a task run one at a time. Those who ask while it runs share the next run.
 *
 * @param {() => Promise<unknown>} task
 * @returns {() => Promise<unknown>}
 */
export function serially(task) {
  /** @type {Promise<unknown>} */
  let last = Promise.resolve();
  let isQueued = false;
  const run = () => {
    isQueued = false;
    return task();
  };
  return () => {
    if (!isQueued) last = last.then(run, run);
    isQueued = true;
    return last;
  };
}

/**
 * No event says that a call or a model has finished, so a page that shows one at work asks again.
 *
 * @param {() => Promise<unknown>} refresh
 */
export function pollWhileBusy(refresh) {
  setInterval(() => !document.hidden && document.querySelector("[data-busy]") && refresh(), BUSY_POLL_MS);
}

/**
 * Puts newer markup in place of an element, and keeps what the person has typed, chosen, opened and
 * focused there. Gives whether anything differed.
 *
 * @param {Element} old
 * @param {Element} fresh
 */
export function replace(old, fresh) {
  const source = markupOf(fresh);
  if (source === (sources.get(old) ?? markupOf(old))) return false;
  const focused = old.contains(document.activeElement) ? document.activeElement?.id : undefined;
  const touched = all(old, "[id]", HTMLElement);
  old.replaceWith(fresh);
  sources.set(fresh, source);
  localiseTimes(fresh);
  for (const element of touched) carryOver(element, document.getElementById(element.id));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  return true;
}

/** Notes an element's markup before a script or a person changes it. @param {Element} element */
export function track(element) {
  sources.set(element, markupOf(element));
}

/**
 * Fetches this page again, and replaces its live parts.
 *
 * @returns {Promise<boolean>}
 */
export async function refreshPage() {
  const fresh = all(await load(location.href), "[data-live]", HTMLElement);
  // A control that is replaced in mid-press never gets its click.
  if (document.querySelector("[data-live] :is(a, button, input, label, summary):active")) {
    await new Promise((resolve) => setTimeout(resolve, GATHER_MS));
    return refreshPage();
  }
  const parts = all(document, "[data-live]", HTMLElement);
  return parts.filter((old, index) => fresh[index] && replace(old, fresh[index])).length > 0;
}

/** Leaves out how times are spelled, which changes as they pass. @param {Element} element */
function markupOf(element) {
  return element.outerHTML.replaceAll(/(<time datetime="[^"]*").*?<\/time>/g, "$1");
}

/**
 * @param {HTMLElement} from
 * @param {HTMLElement | null} to
 */
function carryOver(from, to) {
  // Someone else's edit can add arguments, and so give a field's id to another.
  const [before, after] = [from, to].map((each) => each?.closest("[data-key]")?.getAttribute("data-key"));
  if (before !== after) return;
  if (from instanceof HTMLDetailsElement && to instanceof HTMLDetailsElement) to.open = from.open;
  if (from.closest("form") && to) to.hidden = from.hidden;
  if (from.ariaExpanded && to) to.ariaExpanded = from.ariaExpanded;
  if (from instanceof HTMLInputElement && to instanceof HTMLInputElement && !to.disabled) {
    if (from.checked !== from.defaultChecked) to.checked = from.checked;
  }
  if (from instanceof HTMLSelectElement && to instanceof HTMLSelectElement) {
    if (!from.selectedOptions[0]?.defaultSelected) to.value = from.value;
  }
  const isText = from instanceof HTMLInputElement || from instanceof HTMLTextAreaElement;
  if (isText && (to instanceof HTMLInputElement || to instanceof HTMLTextAreaElement)) {
    if (from.value !== from.defaultValue) to.value = from.value;
  }
}
