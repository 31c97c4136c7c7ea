/** A small AG-UI client. */

import { post } from "./http.js";

/** @import { AGUIEvent, AssistantMessage, ToolMessage } from "@ag-ui/core" */
/** @typedef {Omit<AssistantMessage & Partial<Omit<ToolMessage, "role">>, "role" | "content">} Details */
/** @typedef {Details & {role: string, content?: unknown}} Message Of any role. */

/** `crypto.randomUUID` is missing from a page that is served over plain HTTP. */
export function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
}

/**
 * Sends messages and follows the run. The server has the history, so only what is new need be sent.
 * With no messages, it only restores the thread and follows whatever is under way.
 *
 * @param {string} agent
 * @param {string} threadId
 * @param {Message[]} messages
 * @param {(event: AGUIEvent) => void} onEvent
 */
export async function run(agent, threadId, messages, onEvent) {
  const path = `/agui/agent/${encodeURIComponent(agent)}/${messages.length > 0 ? "run" : "connect"}`;
  const response = await post(path, JSON.stringify({ threadId, runId: newId(), messages }), true);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  while (reader) {
    const { done, value } = await reader.read().catch(() => {
      throw new Error("The connection was lost. The agent goes on without it.");
    });
    if (done) return;
    const lines = (unread + value).split("\n");
    unread = lines.pop() ?? "";
    for (const line of lines.filter((each) => each.startsWith("data:"))) onEvent(JSON.parse(line.slice(5)));
  }
}

/**
 * Ends this turn and no later one. Gives `false` if it had already ended.
 *
 * @param {string} agent
 * @param {string} threadId
 * @param {number} turn
 * @returns {Promise<boolean>}
 */
export async function stop(agent, threadId, turn) {
  const path = `/agui/agent/${encodeURIComponent(agent)}/stop/${encodeURIComponent(threadId)}`;
  return (await (await post(path, JSON.stringify({ turn }))).json()).stopped;
}
