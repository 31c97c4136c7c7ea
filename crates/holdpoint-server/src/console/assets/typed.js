/** Keeps what a person has typed into a chat through a reload, a crash of the tab or a new sign-in. */

/** @import { Message } from "./agui.js" */
/** @typedef {{draft: string, unconfirmed: Message[]}} Typed The box, and the messages that the server may lack. */

/** @param {string} thread It is empty for a chat that has not begun. */
function keyOf(thread) {
  return JSON.stringify(["typed", document.body.dataset.viewer, thread]);
}

/**
 * @param {string} thread
 * @returns {Typed}
 */
export function recall(thread) {
  return JSON.parse(sessionStorage.getItem(keyOf(thread)) ?? "null") ?? { draft: "", unconfirmed: [] };
}

/**
 * Gives `false` if the browser has no room for it.
 *
 * @param {string} thread
 * @param {Typed} typed
 */
export function keep(thread, typed) {
  sessionStorage.removeItem(keyOf(thread));
  try {
    if (typed.draft || typed.unconfirmed.length > 0)
      sessionStorage.setItem(keyOf(thread), JSON.stringify(typed));
    return true;
  } catch {
    return false;
  }
}
