/** Notices that a thread at rest has gone on elsewhere. No event tells of a turn that raises no hold. */

import { address } from "./http.js";

const POLL_MS = 3000;

/**
 * @param {string} thread
 * @param {() => number | undefined} shown How much of its log the page shows, if the page is idle.
 * @param {() => unknown} onChange
 */
export function watchIdleThread(thread, shown, onChange) {
  const latest = address(`/api/v1/threads/${encodeURIComponent(thread)}/checkpoints?limit=1`);

  async function check() {
    if (document.hidden || shown() === undefined) return;
    const response = await fetch(latest);
    const position = response.ok ? (await response.json()).first_id : 0;
    const known = shown();
    if (known !== undefined && (response.status === 404 || position > known)) await onChange();
  }

  const poll = () => setTimeout(() => check().then(poll, poll), POLL_MS);
  poll();
}
