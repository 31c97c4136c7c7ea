/** The builder on a card, with which an approval also covers later calls. */

import { decisionOf, givesGrant } from "./fields.js";
import { explain, post, Refusal } from "./http.js";
import { serially } from "./live.js";
import { all, notify } from "./page.js";

const RETRY_MS = 2000;
/** The statuses of failures that may pass with no change to the form. */
const PASSING = [0, 401, 429, 502, 503, 504];

export class GrantBuilder {
  #card;
  #onDescribed;
  /** The decision whose sentence is on the page. No other grant can be given. @type {string | undefined} */
  #described;

  /**
   * @param {HTMLElement} card
   * @param {() => void} onDescribed
   */
  constructor(card, onDescribed) {
    this.#card = card;
    this.#onDescribed = onDescribed;
  }

  /**
   * Whether a form gives no grant, or else the one whose sentence it shows.
   *
   * @param {HTMLFormElement} form
   */
  allows(form) {
    try {
      return !givesGrant(form) || decisionOf(form) === this.#described;
    } catch {
      return false;
    }
  }

  /** Takes away a sentence that no longer holds, and asks for the one that does. */
  update() {
    const form = this.#form;
    // The arguments' values are part of these labels.
    for (const option of all(this.#card, "option[data-edited]", HTMLOptionElement)) {
      option.label = form && "edit" in form.dataset ? (option.dataset.edited ?? "") : option.text;
    }
    if (form && this.#described && givesGrant(form) && this.allows(form) && this.#isShown) return;
    this.#described = undefined;
    for (const region of all(this.#card, ".grant-sentence", HTMLElement)) region.replaceChildren();
    if (!form || !givesGrant(form)) return;
    this.#show("", "Working out what this covers…");
    this.#describe();
  }

  /** The one that is within reach. */
  get #form() {
    const forms = (/** @type {string} */ selector) => all(this.#card, selector, HTMLFormElement);
    return forms(".drawer:not([hidden])")[0] ?? forms(".plain")[0];
  }

  get #isShown() {
    return Boolean(this.#form?.querySelector(".grant-sentence.info:not(:empty)"));
  }

  /**
   * @param {"" | "info" | "warn"} tone
   * @param {string} text
   */
  #show(tone, text) {
    const region = this.#form?.querySelector(".grant-sentence");
    if (region) notify(region, tone, text);
  }

  #describe = serially(async () => {
    const form = this.#form;
    if (!form || !givesGrant(form) || this.#described) return;
    try {
      const decision = decisionOf(form);
      const response = await post(`/api/v1/holds/${this.#card.dataset.hold}/describe-grant`, decision);
      /** @type {import("holdpoint-api").GrantDescription} */
      const { description } = await response.json();
      if (form !== this.#form || decisionOf(form) !== decision) return;
      this.#described = decision;
      this.#show("info", description);
    } catch (error) {
      if (form !== this.#form || !givesGrant(form)) return;
      this.#described = undefined;
      this.#show("warn", explain(error));
      if (error instanceof Refusal && PASSING.includes(error.status)) setTimeout(this.#describe, RETRY_MS);
    }
    this.#onDescribed();
  });
}
