/** A hold's page. */

import { Card } from "./card.js";
import { pollWhileBusy, watchHolds } from "./live.js";
import { all, one } from "./page.js";

const element = one(document, ".card", HTMLElement);
const card = new Card(element, location.href);

// On a phone the buttons lie where a link of the last page may have been, and a tap can come twice.
const buttons = element.querySelector(".plain > .actions");
if (buttons && getComputedStyle(buttons).position === "fixed") card.settle();

// Those buttons can be pressed before the end of the call has been on the screen, so they say if it has not.
let seenDownTo = 0;
function noteWhatIsSeen() {
  const bar = element.querySelector(".plain > .actions");
  const end = all(element, ".hold-body > :is(section, figure):not(.approvers)", HTMLElement).at(-1);
  if (!bar || !end) return;
  seenDownTo = Math.max(seenDownTo, scrollY + Math.min(bar.getBoundingClientRect().top, innerHeight));
  element.toggleAttribute("data-unread", scrollY + end.getBoundingClientRect().bottom > seenDownTo + 1);
}
addEventListener("scroll", noteWhatIsSeen);
addEventListener("resize", noteWhatIsSeen);
new ResizeObserver(noteWhatIsSeen).observe(element);

watchHolds(element.dataset.thread, card.refresh);
pollWhileBusy(card.refresh);
