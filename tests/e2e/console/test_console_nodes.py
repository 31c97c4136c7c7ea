"""The page of nodes, and its button."""

from harness import config
from harness.identity import key


def test_the_button_reloads_and_the_page_says_what_came_of_it(serve_people, console, bank):
    holdpoint = serve_people([ann := key("ann", ["admin"])])
    tab = console(ann)
    tab.follow("Nodes")

    holdpoint.config_path.write_text("<b>oops")
    tab.press("Reload the configuration")
    tab.expect_text("Its last reload changed nothing", "config.toml:1: invalid TOML")

    holdpoint.configure(config.agent(bank.over_http()), ann, {"limits": {"runs": 5}})
    tab.press("Reload the configuration")
    tab.expect_text("These settings need a restart: limits.runs")
    (entry,) = ann.on(holdpoint).http.get("/api/v1/audit", params={"action": "reload_config"}).json()["data"]
    assert (entry["principal"], entry["via"]) == ("ann", "console")
