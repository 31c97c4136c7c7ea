/** A small AG-UI client. */

import { post, postForStream } from "./http.js";

/**
 * @typedef {object} ToolCall
 * @property {string} id
 * @property {{name: string, arguments: string}} function
 *
 * @typedef {object} Message
 * @property {string} id
 * @property {string} role
 * @property {unknown} [content]
 * @property {string} [name]
 * @property {string} [error]
 * @property {string} [toolCallId]
 * @property {ToolCall[]} [toolCalls]
 *
 * @typedef {object} Standing How a thread stands when a run ends.
 * @property {number} turn
 * @property {boolean} [stopped]
 * @property {{code: string, message: string}} [failure]
 * @property {string[]} [runningToolCallIds]
 *
 * @typedef {{id: string, metadata: {thread_id: string}}} Interrupt
 *
 * @typedef {{type: "MESSAGES_SNAPSHOT", messages: Message[]}
 *   | {type: "TEXT_MESSAGE_START" | "REASONING_MESSAGE_START", messageId: string, role: string, name?: string}
 *   | {type: "TEXT_MESSAGE_CONTENT" | "REASONING_MESSAGE_CONTENT", messageId: string, delta: string}
 *   | {type: "TOOL_CALL_START", toolCallId: string, toolCallName: string, parentMessageId: string}
 *   | {type: "TOOL_CALL_ARGS", toolCallId: string, delta: string}
 *   | {type: "TOOL_CALL_RESULT", messageId: string, toolCallId: string, content: string}
 *   | {type: "ACTIVITY_SNAPSHOT", messageId: string, content: unknown}
 *   | {type: "STEP_STARTED", stepName: string, metadata: {holdpoint: {turn: number}}}
 *   | {type: "CUSTOM", name: string, value: {message: string}}
 *   | {type: "RUN_STARTED"}
 *   | {type: "RUN_ERROR", message: string, code: string}
 *   | {type: "RUN_FINISHED", outcome: {interrupts?: Interrupt[]}, metadata: {holdpoint: Standing}}} AgUiEvent
 */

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
 * @param {(event: AgUiEvent) => void} onEvent
 */
export async function run(agent, threadId, messages, onEvent) {
  const path = `/agui/agent/${encodeURIComponent(agent)}/${messages.length > 0 ? "run" : "connect"}`;
  const response = await postForStream(path, JSON.stringify({ threadId, runId: newId(), messages }));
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
