"""Deque's axe, run on the page that a tab shows."""

from playwright.sync_api import Page

from harness.node import CLIENTS, need

_AXE = CLIENTS / "node_modules/axe-core/axe.min.js"
# With `preload`, it would add styles of its own, which the page's policy forbids.
_RUN = """async () => (await axe.run({ preload: false, resultTypes: ["violations"] })).violations.flatMap(
    ({ id, nodes }) => nodes.map((node) => `${id}: ${node.target} ${node.failureSummary}`),
)"""
# Buttons are faint for a second after they have moved, which axe would take for their colour.
_END_SETTLING = "document.querySelectorAll('[data-settling]').forEach((it) => delete it.dataset.settling)"
_OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


def barriers(page: Page) -> list[str]:
    """What breaks one of axe's rules, and whether the page is wider than its window."""
    need(_AXE.exists(), "axe-core: run `scripts/test --install`")
    if not page.evaluate("'axe' in window"):
        page.evaluate(_AXE.read_text())
    page.evaluate(_END_SETTLING)
    found = page.evaluate(_RUN) + ["it scrolls sideways"] * (page.evaluate(_OVERFLOW) > 0)
    return [f"{page.url} {each}" for each in found]
