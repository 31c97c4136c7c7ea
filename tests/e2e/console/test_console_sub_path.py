"""The console behind a reverse proxy that gives it only one path of its host."""

import pytest
from playwright.sync_api import expect

from harness import config
from harness.identity import key, secrets
from harness.nginx import behind_nginx
from harness.replies import calls, pay, says

ROOT = key("root", ["admin"])
SUB_PATH = "/tools/holdpoint"
FORM_TARGETS = "[...document.forms].map((form) => new URL(form.getAttribute('action') ?? '', location).href)"


def under(origin):
    return {"server": {"public_url": f"{origin}{SUB_PATH}/"}}


def test_nothing_of_the_console_leaves_its_sub_path(console, serve, model, bank, tmp_path):
    holdpoint = serve(config.agent(bank.over_http()), ROOT, under("http://127.0.0.1"), env=secrets(ROOT))
    model.script(calls(pay("ann")), says("Done."))
    tab, asked = console(), []
    tab.page.on("request", lambda request: asked.append(request.url))

    with behind_nginx(f"{holdpoint.url}/", tmp_path, "proxy_buffering off;", f"{SUB_PATH}/") as proxy:
        base = str(proxy.base_url.join(f"{SUB_PATH}/"))
        tab.page.goto(f"{base}chat")
        tab.fill("API key", ROOT.secret)
        tab.press("Sign in")
        tab.say("Pay Ann.")
        expect(tab.card).to_contain_text('"ann"')
        tab.follow("Inbox")
        tab.wait_until_live()
        tab.follow("bank/pay")
        tab.press("Approve")
        expect(tab.card).to_contain_text("paid ann")
        for name in [
            "Thread and timeline",
            "Threads",
            "Chat",
            "Controls",
            "Audit",
            "Rules",
            "Usage",
            "Nodes",
        ]:
            tab.page.get_by_role("link", name=name, exact=True).first.click()
            expect(tab.button("Sign out")).to_be_visible()
            asked += tab.page.evaluate("[...document.links].map((link) => link.href)")
            asked += tab.page.evaluate(FORM_TARGETS)
        assert [cookie["path"] for cookie in tab.page.context.cookies()] == [SUB_PATH]
        tab.press("Sign out")
        expect(tab.page).to_have_url(f"{base}sign-in")

    assert [url for url in asked if not url.startswith(base)] == []
    assert tab.page.context.cookies() == []


@pytest.mark.parametrize("path", ["/sign-in", f"{SUB_PATH}/sign-in"])
def test_a_proxy_may_take_the_sub_path_off_or_leave_it_on(serve, path):
    http = serve(ROOT, under("https://tools.example"), env=secrets(ROOT)).http

    assert f'action="{SUB_PATH}/auth/key"' in http.get(path).text
    entered = http.post(path.replace("sign-in", "auth/key"), data={"key": ROOT.secret, "next": "/audit"})
    assert entered.headers["location"] == f"{SUB_PATH}/audit"
    assert entered.headers["set-cookie"].startswith("__Secure-holdpoint_session=")
    assert http.get(f"{SUB_PATH}x/sign-in", headers=ROOT.headers).status_code == 404
