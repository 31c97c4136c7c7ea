/** The card on which one hold is decided. */

import { decide, revoke } from "./decide.js";
import { argumentsOf, decisionOf } from "./fields.js";
import { explain, load, Refusal } from "./http.js";
import { replace, serially, track } from "./live.js";
import { all, make, notify, one } from "./page.js";

const SETTLE_MS = 1000;
/** How long a decision may be on its way before the card says so. */
const SLOW_MS = 1000;

export class Card {
  #source;
  #notice;
  #onDecided;
  #isDeciding = false;
  /** The edit whose diff is on the page. No other can be approved. @type {string | undefined} */
  #previewed;

  /**
   * @param {HTMLElement} element
   * @param {string} source The page that has its newest markup.
   * @param {(report: import("./decide.js").Report) => unknown} [onDecided]
   */
  constructor(element, source, onDecided = () => {}) {
    this.element = element;
    this.id = element.dataset.hold ?? "";
    this.#source = source;
    this.#notice = one(element, ".notice", HTMLElement);
    this.#onDecided = onDecided;
    track(this.#article);
    element.addEventListener("submit", (event) => {
      event.preventDefault();
      if (event.target instanceof HTMLFormElement) this.#send(event.target);
    });
    element.addEventListener("input", () => this.#edited());
    element.addEventListener("panelchange", () => this.#edited());
    element.addEventListener("click", ({ target }) => {
      const button = target instanceof Element && target.closest("button");
      if (button) this.#press(button);
    });
  }

  get isOpen() {
    return this.#article.dataset.status === "open";
  }

  get #article() {
    return one(this.element, ".hold", HTMLElement);
  }

  get #editor() {
    return all(this.element, "form[data-edit]", HTMLFormElement)[0];
  }

  /** Shows what other people have done. */
  refresh = serially(async () => {
    const shown = this.#article;
    const fresh = await this.#fetch();
    const wasOpen = this.isOpen;
    const isStale = this.#isDeciding || shown !== this.#article;
    if (!fresh || isStale || !replace(shown, fresh) || !wasOpen) return;
    const news = this.isOpen
      ? "Someone has just voted. Look again before you decide."
      : "This has just closed.";
    notify(this.#notice, "info", news);
    this.#edited();
    this.settle();
  });

  async #fetch() {
    try {
      return one(await load(this.#source), ".hold", HTMLElement);
    } catch (error) {
      if (error instanceof Refusal && error.status === 404) this.#showErased();
    }
  }

  #showErased() {
    const article = this.#article;
    for (const stale of all(article, ".hold-foot, .badges, .approvers", HTMLElement)) stale.remove();
    article.dataset.status = "erased";
    delete article.dataset.busy;
    notify(this.#notice, "bad", "Its thread is erased.");
  }

  /** Takes no decision for a moment, lest a click that was meant for something else land on what is new. */
  settle() {
    const article = this.#article;
    article.dataset.settling = "";
    setTimeout(() => delete article.dataset.settling, SETTLE_MS);
  }

  /** @param {HTMLFormElement} form */
  async #send(form) {
    const problem = one(form, ".problem", HTMLElement);
    if (this.#isDeciding || "settling" in this.#article.dataset) return;
    let decision;
    try {
      if (form === this.#editor && argumentsOf(form) !== this.#previewed) return;
      decision = decisionOf(form);
    } catch (error) {
      return notify(problem, "bad", explain(error));
    }
    problem.replaceChildren();
    await this.#exclusively(async () => {
      const slow = setTimeout(() => notify(problem, "info", "Waiting for the server to answer…"), SLOW_MS);
      const { tone, text, result } = await decide(this.id, decision);
      clearTimeout(slow);
      problem.replaceChildren();
      if (result === "failed") return notify(problem, tone, text);
      if (result === "recorded") this.#close(form);
      await this.#conclude(tone, text);
      if (result === "superseded") this.settle();
      this.#onDecided({ tone, text, result });
    });
  }

  /** @param {() => Promise<unknown>} work */
  async #exclusively(work) {
    this.#isDeciding = true;
    this.element.ariaBusy = "true";
    await work().finally(() => {
      this.#isDeciding = false;
      this.element.ariaBusy = null;
    });
    // Any change that came meanwhile was passed over.
    this.refresh();
  }

  /**
   * @param {import("./decide.js").Report["tone"]} tone
   * @param {string} text
   */
  async #conclude(tone, text) {
    const fresh = await this.#fetch();
    if (fresh) replace(this.#article, fresh);
    notify(this.#notice, tone, text);
    this.#notice.focus();
    this.#edited();
  }

  /** @param {HTMLButtonElement} button */
  #press(button) {
    const { form, dataset } = button;
    if (form && "close" in dataset) this.#cancel(form);
    if (form && "asJson" in dataset) this.#editAsJson(form);
    if (!dataset.revoke) return;
    this.#exclusively(() =>
      revoke(this.id).then(
        () => this.#conclude("good", "Revoked. The next such call will wait for a decision."),
        (error) => this.#conclude("bad", explain(error)),
      ),
    );
  }

  /** Forgets what was typed, lest it come back as part of a later answer. @param {HTMLFormElement} form */
  #cancel(form) {
    form.reset();
    one(form, ".problem", HTMLElement).replaceChildren();
    if (form === this.#editor) this.#showAsJson(form, false);
    this.#close(form)?.focus();
  }

  /** @param {HTMLFormElement} form */
  #close(form) {
    const opener = all(this.element, `[aria-controls="${form.id}"]`, HTMLElement)[0];
    if (opener) [form.hidden, opener.ariaExpanded] = [true, "false"];
    this.#edited();
    return opener;
  }

  /** @param {HTMLFormElement} form */
  #editAsJson(form) {
    const text = one(form, ".whole textarea", HTMLTextAreaElement);
    try {
      text.value = argumentsOf(form);
    } catch (error) {
      return notify(one(form, ".problem", HTMLElement), "bad", explain(error));
    }
    this.#showAsJson(form, true);
    text.focus();
  }

  /**
   * @param {HTMLFormElement} form
   * @param {boolean} isJson
   */
  #showAsJson(form, isJson) {
    one(form, ".whole", HTMLElement).hidden = !isJson;
    for (const part of all(form, ".fields, [data-as-json]", HTMLElement)) part.hidden = isJson;
  }

  #edited() {
    // While another answer is being written, the plain one is out of reach.
    const drawer = this.element.querySelector(".drawer:not([hidden])");
    const form = this.#editor;
    this.element.querySelector(".plain .primary")?.toggleAttribute("disabled", drawer !== null);
    this.element
      .querySelector("[name=remember]")
      ?.toggleAttribute("disabled", drawer !== null && drawer !== form);
    if (!form || form.hidden) return;
    one(form, "button.primary", HTMLButtonElement).disabled = true;
    this.#preview();
  }

  #preview = serially(async () => {
    const form = this.#editor;
    if (!form) return;
    const preview = one(form, ".preview", HTMLElement);
    this.#previewed = undefined;
    try {
      const edit = argumentsOf(form);
      const changes = one(await load(`/holds/${this.id}/preview`, edit), "div", HTMLElement);
      if (edit !== argumentsOf(form)) return;
      preview.replaceChildren(changes);
      this.#previewed = changes.querySelector(".diff") ? edit : undefined;
    } catch (error) {
      const problem = make("p", "callout");
      notify(problem, "warn", explain(error));
      preview.replaceChildren(problem);
    }
    one(form, "button.primary", HTMLButtonElement).disabled = this.#previewed === undefined;
  });
}
