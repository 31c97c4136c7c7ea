/** The inbox: live, and usable from the keyboard. */

import { newId, run } from "./agui.js";
import { review } from "./batch.js";
import { explain } from "./http.js";
import { refreshPage, serially, track, watchHolds } from "./live.js";
import { all, on, one, toast } from "./page.js";

const rows = () => all(document, "#holds .row", HTMLElement);
const boxes = () => all(document, "#holds .row input:enabled", HTMLInputElement);
const selection = () => boxes().flatMap((box) => (box.checked ? [box.value] : []));
const currentIndex = () => rows().findIndex((row) => row.contains(document.activeElement));

const refresh = serially(async () => {
  const [known, index] = [new Set(rows().map((row) => row.dataset.hold)), currentIndex()];
  // The indicator already tells of a server that is away.
  if (!(await refreshPage().catch(() => false))) return;
  if (index >= 0 && currentIndex() < 0) focusRow(index);
  showSelection();
  const added = rows().filter((row) => !known.has(row.dataset.hold));
  for (const row of added) row.classList.add("new");
  if (added.length > 0) one(document, "#news", HTMLElement).textContent = `${added.length} new in the list.`;
});

/** @param {number} index */
function focusRow(index) {
  const links = all(document, "#holds .row-link", HTMLElement);
  links[Math.max(0, Math.min(index, links.length - 1))]?.focus();
}

function showSelection() {
  const [every] = all(document, "#pick-all", HTMLInputElement);
  if (!every) return;
  const count = selection().length;
  every.checked = count > 0 && count === boxes().length;
  every.indeterminate = count > 0 && !every.checked;
  one(document, "#count", HTMLElement).hidden = count > 0;
  one(document, "#bulk", HTMLElement).hidden = count === 0;
  one(document, "#selected", HTMLElement).textContent = count > 0 ? `${count} selected` : "";
}

/** Acts on the selection, or else on the row in focus. @param {string} action */
function reviewChosen(action) {
  const current = rows()[currentIndex()]?.dataset.hold;
  const holds = selection().length > 0 ? selection() : current ? [current] : [];
  if (holds.length > 0) review(action, holds);
}

/** @type {Record<string, () => unknown>} */
const KEYS = {
  j: () => focusRow(currentIndex() + 1),
  k: () => focusRow(currentIndex() - 1),
  x: () => rows()[currentIndex()]?.querySelector("input")?.click(),
  a: () => reviewChosen("approve"),
  d: () => reviewChosen("deny"),
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.closest("form, dialog");
  const act = KEYS[event.key.toLowerCase()];
  if (!act || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  act();
});

on("change", "#holds input", (box) => {
  if (box instanceof HTMLInputElement && box.id === "pick-all") {
    for (const each of boxes()) each.checked = box.checked;
  }
  showSelection();
});

on("click", "[data-batch]", (button) => reviewChosen(button.dataset.batch ?? ""));

on("submit", "#first-run", async (form) => {
  const message = { id: newId(), role: "user", content: one(form, "input", HTMLInputElement).value };
  const button = one(form, "button", HTMLButtonElement);
  button.disabled = true;
  try {
    await run(form.dataset.agent ?? "", newId(), [message], () => {});
    await refresh();
    focusRow(0);
    toast("The agent has stopped for you. Open its hold to decide.");
  } catch (error) {
    button.disabled = false;
    toast(explain(error));
  }
});

// The row that had the focus has most likely just been decided.
one(document, "#batch", HTMLElement).addEventListener("close", async () => {
  await refresh();
  if (currentIndex() < 0) focusRow(0);
});

track(one(document, "#holds", HTMLElement));
addEventListener("pageshow", showSelection);
watchHolds(undefined, refresh);
