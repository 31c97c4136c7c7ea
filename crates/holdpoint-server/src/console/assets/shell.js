/** What every page does. */

import { watchFreezes } from "./banner.js";
import { address, explain, post } from "./http.js";
import { all, localiseTimes, on, toast } from "./page.js";

localiseTimes(document);
setInterval(() => localiseTimes(document), 15_000);
watchFreezes();

on("click", "#sign-out", () =>
  post("/auth/sign-out").then(
    () => location.assign(address("/sign-in")),
    (error) => toast(explain(error)),
  ),
);

// The first press may have put something else under the pointer, or in focus.
on("click", "form button:not([type])", (_, event) => {
  if (event instanceof MouseEvent && event.detail > 1) event.preventDefault();
});
on("keydown", "button, input", (_, event) => {
  if (event instanceof KeyboardEvent && event.repeat && event.key === "Enter") event.preventDefault();
});

// Of the buttons in one group, only one has its panel open. A double click counts once.
on("click", "button[aria-controls]", (pressed, event) => {
  if (event instanceof MouseEvent && event.detail > 1) return;
  const opens = pressed.ariaExpanded !== "true";
  for (const button of all(pressed.parentElement ?? pressed, "[aria-controls]", HTMLElement)) {
    const panel = document.getElementById(button.getAttribute("aria-controls") ?? "");
    if (!panel) continue;
    panel.hidden = !(opens && button === pressed);
    button.ariaExpanded = String(!panel.hidden);
    // Never a button, which a second press of Enter would confirm unread.
    const fields = all(panel, "input, select, textarea", HTMLElement);
    (fields.find((field) => field.checkVisibility()) ?? panel).focus();
  }
  pressed.dispatchEvent(new Event("panelchange", { bubbles: true }));
});
