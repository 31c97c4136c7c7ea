/** Finds, builds and updates parts of the page. */

const UNITS = /** @type {const} */ ([
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
]);
/** Spacing, line ends, and the selectors and joiners of emoji. */
const ORDINARY = [
  /[\n\t ]|(?<!\\)\r\n/u,
  /(?<=\p{ExtPict})(?:\ufe0e|\ufe0f)|(?<=[\d#*])\ufe0f\u20e3/u,
  /(?<=\p{ExtPict}|\p{EMod}|\ufe0f)\u200d\p{ExtPict}/u,
];
const UNSEEN = /[\p{Cc}\p{Cf}\p{Co}\p{Cn}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/u;
const INVISIBLE = new RegExp(`((?!${ORDINARY.map((each) => each.source).join("|")})${UNSEEN.source})`, "u");
const TOAST_MS = 6000;
const SETTLE_MS = 1000;

const relative = new Intl.RelativeTimeFormat("en");
const full = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
let toastTimer = 0;

/**
 * The element that a template is known to have.
 *
 * @template {Element} T
 * @param {ParentNode} root
 * @param {string} selector
 * @param {new () => T} type
 */
export function one(root, selector, type) {
  const found = root.querySelector(selector);
  if (found instanceof type) return found;
  throw new Error(`The page has no ${selector}.`);
}

/**
 * @template {Element} T
 * @param {ParentNode} root
 * @param {string} selector
 * @param {new () => T} type
 */
export function all(root, selector, type) {
  return [...root.querySelectorAll(selector)].flatMap((found) => (found instanceof type ? [found] : []));
}

/**
 * Handles an event on whatever matches, now or after an update.
 *
 * @param {string} type
 * @param {string} selector
 * @param {(element: HTMLElement, event: Event) => unknown} handle
 */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (!(element instanceof HTMLElement)) return;
    if (type === "submit") event.preventDefault();
    handle(element, event);
  });
}

/**
 * Handles a click, but not the second of a double click: the first may have put another button in its place.
 *
 * @param {string} selector
 * @param {(element: HTMLElement) => unknown} handle
 */
export function onPress(selector, handle) {
  on(
    "click",
    selector,
    (element, event) => event instanceof MouseEvent && event.detail < 2 && handle(element),
  );
}

/**
 * Puts the controls in an element out of reach for a moment, lest a click land on what has just come there.
 *
 * @param {HTMLElement} element
 */
export function settle(element) {
  element.dataset.settling = "";
  setTimeout(() => delete element.dataset.settling, SETTLE_MS);
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Text with its invisible characters spelled out, as the server's `exact` filter does it.
 *
 * @param {string} text
 * @param {(before: string, character: string) => boolean} [isHarmless]
 */
export function reveal(text, isHarmless = () => false) {
  const shown = new DocumentFragment();
  const pieces = text.split(INVISIBLE);
  for (const [index, piece] of pieces.entries()) {
    const isPlain = index % 2 === 0 || isHarmless(pieces[index - 1] || pieces[index - 2] || " ", piece);
    const number = piece.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    shown.append(isPlain ? piece : make("mark", "unseen", `⟦U+${number}⟧`));
  }
  return shown;
}

/**
 * Fills a live region.
 *
 * @param {Element} region
 * @param {"good" | "bad" | "warn" | "info" | ""} tone
 * @param {string} text
 */
export function notify(region, tone, text) {
  region.classList.remove("good", "bad", "warn", "info");
  if (tone) region.classList.add(tone);
  region.replaceChildren(reveal(text.charAt(0).toUpperCase() + text.slice(1)));
}

/** @param {string} text */
export function toast(text) {
  const region = one(document, "#toast", HTMLElement);
  notify(region, "info", text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => region.replaceChildren(), TOAST_MS);
}

/**
 * Says why the page cannot reach the server. With nothing to say, it takes that back.
 *
 * @param {...(Node | string)} content
 */
export function showOutage(...content) {
  const shown = document.getElementById("outage");
  const fresh = Object.assign(make("p", "callout warn", ...content), { id: "outage", role: "alert" });
  if (shown?.textContent === fresh.textContent) return;
  shown?.remove();
  if (content.length > 0) one(document, "main", HTMLElement).prepend(fresh);
}

/** Whether leaving the page would lose something that the person has typed or chosen. */
export function hasUnsentWork() {
  const inputs = all(document, "form[method=dialog] input", HTMLInputElement);
  const fields = [...inputs, ...all(document, "textarea", HTMLTextAreaElement)];
  return (
    inputs.some((input) => input.checked !== input.defaultChecked) ||
    fields.some((field) => field.value !== field.defaultValue) ||
    document.querySelector("[data-unsent]") !== null
  );
}

/** @param {ParentNode} root */
export function localiseTimes(root) {
  for (const time of all(root, "time", HTMLTimeElement)) {
    const date = new Date(time.dateTime);
    const style = time.dataset.style;
    time.title = full.format(date);
    const format = style === "clock" && date.toDateString() === new Date().toDateString() ? clock : full;
    time.textContent = style === "relative" ? fromNow(date) : format.format(date);
  }
}

/** @param {Date} date */
function fromNow(date) {
  const ahead = date.getTime() - Date.now();
  const unit = UNITS.find(([, size]) => Math.abs(ahead) >= size * (size > 60_000 ? 2 : 1));
  if (unit) return relative.format(Math.trunc(ahead / unit[1]), unit[0]);
  return ahead > 2000 ? "in under a minute" : "just now";
}
