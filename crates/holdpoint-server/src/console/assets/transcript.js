/** A chat's messages: what AG-UI's events do to them, and how they look. */

import { make, reveal } from "./page.js";
import { Replies } from "./replies.js";

/** @import { AGUIEvent, ToolCall } from "@ag-ui/core" */
/** @import { Message } from "./agui.js" */

export class Transcript {
  /** @type {Message[]} */
  messages = [];
  #element;
  #agent;
  #replies;
  /** What each message was last drawn from, and as. @type {Map<string, {source: string, view: HTMLElement}>} */
  #drawn = new Map();

  /**
   * @param {HTMLElement} element
   * @param {string} agent
   * @param {() => void} redraw
   */
  constructor(element, agent, redraw) {
    this.#replies = new Replies(redraw);
    this.#element = element;
    this.#agent = agent;
  }

  /** @param {AGUIEvent} event */
  apply(event) {
    switch (event.type) {
      case "MESSAGES_SNAPSHOT":
        this.messages = event.messages;
        break;
      case "REASONING_MESSAGE_START":
        this.#message(event.messageId, event.role).content = "";
        break;
      case "TEXT_MESSAGE_START":
        Object.assign(this.#message(event.messageId, event.role ?? "assistant"), {
          content: "",
          name: event.name,
        });
        break;
      case "TEXT_MESSAGE_CONTENT":
      case "REASONING_MESSAGE_CONTENT":
        this.#message(event.messageId, "assistant").content += event.delta;
        break;
      case "TOOL_CALL_START": {
        const message = this.#message(event.parentMessageId ?? event.toolCallId, "assistant");
        const others = message.toolCalls?.filter(({ id }) => id !== event.toolCallId) ?? [];
        const called = { name: event.toolCallName, arguments: "" };
        message.toolCalls = [...others, { id: event.toolCallId, type: "function", function: called }];
        break;
      }
      case "TOOL_CALL_ARGS": {
        const call = this.messages
          .flatMap((each) => each.toolCalls ?? [])
          .find(({ id }) => id === event.toolCallId);
        if (call) call.function.arguments += event.delta;
        break;
      }
      case "TOOL_CALL_RESULT":
        Object.assign(this.#message(event.messageId, "tool"), {
          toolCallId: event.toolCallId,
          content: event.content,
          error: event.metadata?.holdpoint?.isError ? event.content : undefined,
        });
        break;
      case "ACTIVITY_SNAPSHOT":
        this.#message(event.messageId, "activity").content = event.content;
        break;
    }
  }

  /** @param {Message[]} messages */
  add(messages) {
    for (const message of messages) Object.assign(this.#message(message.id, message.role), message);
  }

  /** @param {Message} message */
  has(message) {
    return this.messages.some(({ id }) => id === message.id);
  }

  /**
   * Redraws only what has changed, so that a selection or an open section elsewhere stays.
   *
   * @param {Message[]} unsent
   */
  draw(unsent) {
    const results = new Map(this.messages.map((message) => [message.toolCallId, message]));
    const waiting = unsent.filter((message) => !this.has(message));
    const views = [...this.messages, ...waiting].flatMap((message) => {
      if (message.role === "tool") return [];
      const { content, name, toolCalls = [] } = message;
      const isModels = ["assistant", "activity"].includes(message.role) && content;
      const { markup, rest } = isModels
        ? this.#replies.get(message.id, textOf(content))
        : { rest: textOf(content) };
      const outcomes = toolCalls.map(({ id }) => results.get(id));
      const source = JSON.stringify([content, rest.length, name, toolCalls, outcomes]);
      let drawn = this.#drawn.get(message.id);
      if (drawn?.source !== source) {
        drawn = {
          source,
          view: this.#view(message, [...(markup ? [markup] : []), ...(rest ? [prose(rest)] : [])], results),
        };
        this.#drawn.set(message.id, drawn);
      }
      drawn.view.toggleAttribute("data-unsent", waiting.includes(message));
      return [drawn.view];
    });
    const wanted = new Set(/** @type {Element[]} */ (views));
    for (const child of [...this.#element.children]) if (!wanted.has(child)) child.remove();
    views.forEach((view, index) => {
      const occupant = this.#element.children[index];
      if (occupant !== view) this.#element.insertBefore(view, occupant ?? null);
    });
  }

  /**
   * @param {string} id
   * @param {string} role
   */
  #message(id, role) {
    const known = this.messages.find((message) => message.id === id);
    /** @type {Message} */
    const message = known ?? { id, role };
    if (!known) this.messages.push(message);
    return message;
  }

  /**
   * @param {Message} message
   * @param {HTMLElement[]} text
   * @param {Map<string | undefined, Message>} results
   */
  #view({ role, name, toolCalls = [] }, text, results) {
    if (role === "user") return make("div", "said user", ...text);
    if (role !== "assistant") {
      const label = { reasoning: "Reasoning", activity: "The team's plan" }[role] ?? "Instructions";
      return make("details", "said", make("summary", "", label), ...text);
    }
    const calls = toolCalls.map((call) => callView(call, results.get(call.id)));
    const speaker = make("strong", "speaker", reveal(name ?? this.#agent));
    return make("div", "said assistant stack tight", speaker, ...text, ...calls);
  }
}

/**
 * Arguments stay the text that the server sent, since parsing them could round a number.
 *
 * @param {ToolCall} call
 * @param {Message} [result]
 */
function callView(call, result) {
  const head = make("p", "", make("strong", "tool", reveal(call.function.name)), " ");
  head.append(make("code", "value muted", reveal(call.function.arguments)));
  const outcome = result ? prose(result.content) : make("p", "muted", "No result yet");
  return make("div", `call${result?.error ? " bad" : ""}`, head, outcome);
}

/** @param {unknown} content */
function prose(content) {
  return make("p", "prose", reveal(textOf(content).replaceAll("\r\n", "\n"), isTypography));
}

/**
 * @param {unknown} content Text, a list of parts, or a team's progress.
 * @returns {string}
 */
function textOf(content) {
  if (Array.isArray(content)) return content.map((part) => part.text ?? `[${part.type}]`).join("\n");
  return content instanceof Object && "plan" in content ? String(content.plan) : String(content ?? "");
}

/**
 * What the server's `prose` filter leaves alone.
 *
 * @param {string} before
 * @param {string} character
 */
function isTypography(before, character) {
  if (/[\u00a0\u202f\u3000]/.test(character)) return true;
  if (character === "\u200d" && before === "\ufe0f") return true;
  const isJoiner = ["\u200c", "\u200d", "\ufe0f"].includes(character);
  return isJoiner && /[^\p{ASCII}\p{C}\p{Default_Ignorable_Code_Point}]$/u.test(before);
}
