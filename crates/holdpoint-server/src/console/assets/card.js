/** The card on which one hold is decided. */

import { decide, revoke } from "./decide.js";
import { argumentsOf, decisionOf, withReason } from "./fields.js";
import { GrantBuilder } from "./grant.js";
import { explain, load, Refusal } from "./http.js";
import { replace, serially, track } from "./live.js";
import { all, make, notify, one, settle } from "./page.js";

/** How long a decision may be on its way before the card says so. */
const SLOW_MS = 1000;

export class Card {
  #source;
  #notice;
  #onDecided;
  #builder;
  #isDeciding = false;
  /** The edit whose diff is on the page. No other can be approved. @type {string | undefined} */
  #compared;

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
    this.#builder = new GrantBuilder(element, () => this.#enableButtons());
    track(this.#article);
    element.addEventListener("submit", (event) => {
      event.preventDefault();
      if (event.target instanceof HTMLFormElement) this.#send(event.target);
    });
    element.addEventListener("input", () => this.#edited());
    element.addEventListener("panelchange", () => this.#edited());
    element.addEventListener("click", ({ target, detail }) => {
      const button = target instanceof Element && target.closest("button");
      // After a double click on Approve, Revoke can be in its place.
      if (button && detail < 2) this.#press(button);
    });
    // Enter in a field of the builder would give the grant, which may be only half built.
    element.addEventListener("keydown", (event) => {
      const isInBuilder = event.target instanceof Element && event.target.matches(".grant input");
      if (isInBuilder && event.key === "Enter") event.preventDefault();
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
    if (!fresh || isStale || !replace(shown, fresh)) return;
    if (!wasOpen) return this.#leadOn();
    const change =
      shown.dataset.votes === fresh.dataset.votes ? "This has just changed" : "Someone has just voted";
    const news = this.isOpen ? `${change}. Look again before you decide.` : "This has just closed.";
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
    settle(this.#article);
  }

  /** @param {HTMLFormElement} form */
  async #send(form) {
    const problem = one(form, ".problem", HTMLElement);
    if (this.#isDeciding || "settling" in this.#article.dataset) return;
    /** On a phone, the button may be far from its form. @type {(tone: import("./decide.js").Report["tone"], text: string) => void} */
    const fail = (tone, text) => {
      notify(problem, tone, text);
      problem.scrollIntoView({ block: "nearest" });
    };
    let decision;
    try {
      if (form === this.#editor && argumentsOf(form) !== this.#compared) return;
      if (!this.#builder.allows(form)) return;
      decision = withReason(decisionOf(form), form);
    } catch (error) {
      return fail("bad", explain(error));
    }
    problem.replaceChildren();
    await this.#exclusively(async () => {
      const slow = setTimeout(() => notify(problem, "info", "Waiting for the server to answer…"), SLOW_MS);
      const { tone, text, result } = await decide(this.id, decision);
      clearTimeout(slow);
      problem.replaceChildren();
      if (result === "failed") return fail(tone, text);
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
    this.#leadOn();
  }

  /** An approval that is followed by a new hold must not go on looking like the end of the matter. */
  #leadOn() {
    const [later] = all(this.element, "[data-later]", HTMLElement);
    if (!later || !this.#notice.classList.contains("good")) return;
    notify(
      this.#notice,
      "warn",
      "Your decision is recorded, but the call has stopped again and needs another.",
    );
    later.focus();
  }

  /** @param {HTMLButtonElement} button */
  #press(button) {
    const { form, dataset } = button;
    if (form && "close" in dataset) this.#cancel(form);
    if (form && "asJson" in dataset) this.#editAsJson(form);
    if (form && "asForm" in dataset) this.#editAsForm(form);
    if (!dataset.revoke) return;
    this.#exclusively(() =>
      revoke(this.id).then(
        (done) => this.#conclude("good", done),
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

  /** The fields are as they were left. @param {HTMLFormElement} form */
  #editAsForm(form) {
    this.#showAsJson(form, false);
    one(form, "[data-as-json]", HTMLElement).focus();
    this.#edited();
  }

  /**
   * @param {HTMLFormElement} form
   * @param {boolean} isJson
   */
  #showAsJson(form, isJson) {
    for (const part of all(form, ".whole, [data-as-form]", HTMLElement)) part.hidden = !isJson;
    for (const part of all(form, ".fields, [data-as-json]", HTMLElement)) part.hidden = isJson;
  }

  #edited() {
    const isEditing = this.#editor?.hidden === false;
    if (isEditing) this.#compared = undefined;
    this.#builder.update();
    this.#enableButtons();
    if (isEditing) this.#compare();
  }

  #enableButtons() {
    // While another answer is being written, the plain one is out of reach.
    const drawer = this.element.querySelector(".drawer:not([hidden])");
    const isBuilderIdle = drawer !== null && drawer !== this.#editor;
    this.element.querySelector(".plain .grant")?.toggleAttribute("disabled", isBuilderIdle);
    for (const form of all(this.element, "form", HTMLFormElement)) {
      const isShown = this.#builder.allows(form) && (form !== this.#editor || this.#compared !== undefined);
      const isReady = isShown && (drawer === null || drawer === form);
      form.querySelector("button.primary")?.toggleAttribute("disabled", !isReady);
    }
  }

  #compare = serially(async () => {
    const form = this.#editor;
    if (!form) return;
    const shown = one(form, ".edit-changes", HTMLElement);
    this.#compared = undefined;
    this.#enableButtons();
    try {
      const edit = argumentsOf(form);
      const changes = one(await load(`/holds/${this.id}/changes`, edit), "div", HTMLElement);
      if (edit !== argumentsOf(form)) return;
      shown.replaceChildren(changes);
      this.#compared = changes.querySelector(".diff") ? edit : undefined;
    } catch (error) {
      const problem = make("p", "callout");
      notify(problem, "warn", explain(error));
      shown.replaceChildren(problem);
    }
    this.#enableButtons();
  });
}
