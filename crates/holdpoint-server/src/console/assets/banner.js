/** The banner of freezes and lapsed sign-ins. It is polled, since a browser has only six connections for each server. */

import { address, load } from "./http.js";
import { serially } from "./live.js";
import { one, settle } from "./page.js";

const POLL_MS = 2000;
const TIMEOUT_MS = 10_000;

/** A failure is passed over: no page should leave for the sign-in merely because of this. */
export const refreshBanner = serially(() => update().catch(() => {}));

export function watchFreezes() {
  const check = () => !document.hidden && refreshBanner();
  setInterval(check, POLL_MS);
  document.addEventListener("visibilitychange", check);
}

async function update() {
  const banner = one(document, "#freeze-banner", HTMLElement);
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const changed = address(`/freezes/banner?unless=${banner.dataset.tag}`);
  if ((await fetch(changed, { method: "HEAD", redirect: "manual", signal })).status !== 200) return;
  const fresh = one(await load("/freezes/banner"), "#freeze-banner", HTMLElement);
  banner.dataset.tag = fresh.dataset.tag;
  banner.replaceChildren(...fresh.children);
  // Every button has just moved.
  settle(one(document, "main", HTMLElement));
  document.dispatchEvent(new Event("freezechange"));
}
