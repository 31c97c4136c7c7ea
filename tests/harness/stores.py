"""Which tests run on which store, and ways to change a store's rows."""

import sqlite3
from contextlib import closing

import pytest

from harness.server import Holdpoint

ON_BOTH_STORES = pytest.mark.parametrize("open_store", ["sqlite", "postgres"], indirect=True)

# These lists hold parts of tests' ids.

# These tests reach into the SQLite file, or choose their own stores.
ABOUT_THE_FILE = [
    "test_audit_tampering.py::test_a",
    "test_audit_tampering.py::test_keys",
    "test_audit_tampering.py::test_retention_does_not_excuse",
    "test_full_disk.py",
    "test_postgres_connection.py",
    "test_restores.py",
    "test_store_commands.py",
    "test_store_in_doubt.py",
    "test_a_copy_from_sqlite",
    "test_a_sign_in_survives_the_rotation",
    "test_a_damaged_thread_hides_no_other",
    "test_a_second_process_on_one_store",
    "test_a_store_from_a_newer_version",
    "test_a_thread_stored_with_its_whole_url",
]

# A test takes twice the CPU on PostgreSQL, so HOLDPOINT_TEST_STORE=both does not repeat these.
# All but the last group test code that is the same on either store.
NOT_REPEATED = [
    # What is said to providers and MCP servers.
    "test_attachments.py",
    "test_call_fragments.py",
    "test_hosted_tools.py",
    "test_ill_formed_text.py",
    "/test_mcp",
    "test_presets.py",
    "/test_provider",
    "test_proxy.py",
    "test_request_options.py",
    # How requests are read and replies are spelled.
    "test_agui_events.py",
    "test_agui_history.py",
    "test_agui_http.py",
    "test_agui_interrupts.py",
    "test_agui_numbers.py",
    "test_agui_stale_tabs.py",
    "test_agui_workflows.py",
    "test_bad_input.py",
    "test_clients.py",
    "gate/test_coding_agents.py",
    "gate/test_gateway_clients.py",
    "gate/test_sdk_",
    "test_custom_items.py",
    "test_decision_shapes.py",
    "test_functions.py",
    "test_openapi.py",
    "test_questions.py",
    "test_replayed_items.py",
    "test_response_object.py",
    "test_retries_of_clients.py",
    "test_substituted_failures.py",
    "test_traces.py",
    "gate/test_gateway_conformance.py",
    "gate/test_gateway_passthrough.py",
    # Sign-in and limits that do not look in the store.
    "gate/test_gate_input.py",
    "test_exposure.py",
    "test_guard.py",
    "/test_limits.py",
    "test_reverse_proxy.py",
    "test_route_policies.py",
    "test_sign_in.py",
    "test_tokens.py",
    "test_websocket_limits.py",
    "test_wrong_keys.py",
    # Rules, budgets and workflows, which the core works out. test_nesting.py has workflows on both stores.
    "test_caps.py",
    "/test_check_",
    "test_conditions.py",
    "test_graphs.py",
    "test_long_conversations.py",
    "test_magentic.py",
    "test_orchestrations.py",
    "/test_rule_",
    "test_rules.py",
    "test_self_approval.py",
    "gate/test_shell_rules.py",
    # Commands, pages and examples, which are clients of routes that other tests repeat.
    "console/",
    "test_agui_browser.py",
    "/test_cli",
    "/test_docs_",
    "gate/test_connect.py",
    "gate/test_gate_docs.py",
    "gate/test_hook.py",
    "test_examples.py",
    # Those of these that depend on the store say so themselves.
    "control/",
    "test_slack.py",
    # Peak memory. It does depend on the store, but these tests take minutes.
    "_memory.py",
]

# To keep CI short, it repeats only these on PostgreSQL. `scripts/test --thorough` repeats the rest too.
REPEATED_IN_CI = [
    "test_audit_calls.py",
    "gate/test_calls_api.py",
    "test_crashes.py",
    "test_deadlines.py",
    "test_filters.py",
    "test_hold_feed.py",
    "/test_holds",
    "test_idempotency.py",
    "test_isolation.py",
    "test_response_list.py",
    "test_retention.py",
    "test_sessions.py",
    "test_thread_search.py",
]

# And only `--thorough` runs these.
RUN_IF_THOROUGH = [
    # They take long.
    "test_console_firefox.py",
    "test_no_page_breaks_a_rule_of_axe[light desk",
    "test_a_renamed_field_fails_the_check",
    "a_429_is_no_attempt[of_forty",
    "test_copied_threads_resume_and_every_stream_arrives",
    "test_each_of_two_builds_is_measured",
    "test_tokens_that_expire_are_refreshed_once_each",
    "test_a_node_with_another_key_says_so",
    "test_a_reviewer_is_told_who_can_renew",
    "test_a_call_outlasts_an_outage_of_the_issuer",
    "test_a_sign_in_survives_the_rotation",
    "test_a_copied_store_keeps_its_sign_ins",
    "test_another_sign_in_scenario_passes",
    "test_a_page_of_large_responses_ends_early",
    "test_a_reader_that_has_stopped_is_dropped",
    "test_a_long_thread_is_listed_whole",
    # They fill the server's memory.
    "_400_mib",
    "test_the_pages_of_a_huge_edit_say_so",
    "test_five_thousand_ordinary_turns_would_fit",
    "test_many_large_re",
    "test_the_lists_of_many_servers_are_bounded",
    "test_a_batch_keeps_as_many_images",
    "test_the_tools_that_requests_bring_do_not_pile_up",
]


def is_among(test_id: str, parts: list[str]) -> bool:
    return any(part in test_id for part in parts)


def change_rows(holdpoint: Holdpoint, statement: str) -> None:
    if holdpoint.database:
        holdpoint.database.sql(statement)
        return
    with closing(sqlite3.connect(holdpoint.store_path, timeout=30)) as store, store:
        store.executescript(statement)


def select(holdpoint: Holdpoint, query: str) -> int:
    """The one number that a query gives."""
    if holdpoint.database:
        return int(holdpoint.database.sql(query))
    with closing(sqlite3.connect(holdpoint.store_path, timeout=30)) as store:
        return store.execute(query).fetchone()[0]


def count_rows(holdpoint: Holdpoint, table: str) -> int:
    query = f"SELECT count(*) FROM {table}"
    if holdpoint.database:
        return int(holdpoint.database.sql(query))
    with closing(sqlite3.connect(holdpoint.store_path, timeout=30)) as store:
        return store.execute(query).fetchone()[0]
