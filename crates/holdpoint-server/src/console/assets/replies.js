/** Replies as Markdown. The server makes the markup, since no text may become HTML in the page. */

import { load } from "./http.js";
import { all } from "./page.js";

/** A reply that is being written is rendered at most this often. */
const PAUSE_MS = 250;
/** What one request takes. A character has at most three bytes, and a longer reply stays plain text. */
const MAX_CHARACTERS = 160_000;
const MAX_REPLIES = 100;

export class Replies {
  /** By message. `text` is the latest, and `shown` is the one that `markup` has. */
  #replies = /** @type {Map<string, {text: string, shown?: string, markup?: HTMLElement}>} */ (new Map());
  #isAsking = false;
  #onChange;

  /** @param {() => void} onChange Called when there is new markup to draw. */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /**
   * A reply's markup, and the end of its text that this lacks so far. Without markup, all of it is lacking.
   *
   * @param {string} id
   * @param {string} text
   */
  get(id, text) {
    const reply = this.#replies.get(id) ?? { text };
    reply.text = text;
    this.#replies.set(id, reply);
    const { shown, markup } = reply;
    if (shown !== text && !this.#isAsking) {
      this.#isAsking = true;
      queueMicrotask(() => this.#ask());
    }
    return markup && shown !== undefined && text.startsWith(shown)
      ? { markup, rest: text.slice(shown.length) }
      : { rest: text };
  }

  async #ask() {
    let room = MAX_CHARACTERS;
    const due = [...this.#replies.values()].reverse().filter(({ text, shown }) => {
      if (text === shown || text.length > room) return false;
      room -= text.length;
      return true;
    });
    const asked = due.slice(0, MAX_REPLIES).map((reply) => ({ reply, text: reply.text }));
    const body = JSON.stringify({ replies: asked.map(({ text }) => text) });
    // After a failure the plain text stays, and the next change to the page asks again.
    const page = asked.length > 0 ? await load("/chat/markdown", body).catch(() => undefined) : undefined;
    if (page) {
      // A hidden one stands for a reply that would cost too much as markup.
      const rendered = all(page, ".markdown", HTMLElement);
      for (const [index, { reply, text }] of asked.entries())
        Object.assign(reply, { shown: text, markup: rendered[index]?.hidden ? undefined : rendered[index] });
      this.#onChange();
      setTimeout(() => this.#ask(), PAUSE_MS);
    } else {
      this.#isAsking = false;
    }
  }
}
