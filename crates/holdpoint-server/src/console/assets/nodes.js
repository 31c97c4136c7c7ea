/** The button that reloads the configuration. */

import { explain, load, post } from "./http.js";
import { localiseTimes, on, one, toast } from "./page.js";

on("click", "#reload", async (button) => {
  button.toggleAttribute("disabled", true);
  const outcome = await reload().catch(explain);
  await load("/nodes").then(show, () => {});
  button.toggleAttribute("disabled", false);
  toast(outcome);
});

async function reload() {
  // It may wait longer than other requests, for a node that has died.
  const response = await post("/api/v1/reload", "{}", true);
  /** @type {import("holdpoint-api").Reload} */
  const { is_complete } = await response.json();
  return is_complete ? "The configuration was reloaded." : "Not every node has the new configuration.";
}

/** @param {Document} page */
function show(page) {
  const list = one(page, "#nodes", HTMLElement);
  localiseTimes(list);
  one(document, "#nodes", HTMLElement).replaceWith(list);
  document.getElementById("nodes-differ")?.remove();
  const warning = page.getElementById("nodes-differ");
  if (warning) one(document, "main", HTMLElement).prepend(warning);
}
