/** The audit page, where an administrator can erase one thread's entries. */

import { explain, load, post } from "./http.js";
import { make, on, one, toast } from "./page.js";

const QUESTION =
  "Erase this thread for good? It is deleted, and its entries lose their arguments and answers. " +
  "Who decided what, and when, is kept.";

on("click", "[data-erase]", (button) => {
  if (!confirm(QUESTION)) return;
  post(`/api/v1/threads/${button.dataset.erase}/erase`).then(
    () => location.reload(),
    (error) => toast(explain(error)),
  );
});

// The link comes from the page for the filters as they are typed now. Unlike a download, that also notices an
// expired sign-in.
on("click", "a[download]", (link, event) => {
  if (!(link instanceof HTMLAnchorElement)) return;
  event.preventDefault();
  const fields = new FormData(one(document, "form.filters", HTMLFormElement));
  const filters = new URLSearchParams([...fields].map(([name, value]) => [name, String(value)]));
  const { download } = link;
  load(`/audit?${filters}`).then(
    (page) => {
      const { href } = one(page, `a[download="${download}"]`, HTMLAnchorElement);
      Object.assign(make("a", ""), { href, download }).click();
    },
    (error) => toast(explain(error)),
  );
});
