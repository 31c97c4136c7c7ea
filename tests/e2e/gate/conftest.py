import pytest

from harness.gate import KEY_SECRETS, KEYS, Gate, gateway


@pytest.fixture
def open_gate(serve, bank):
    """Serves the bank's tools at `/mcp/ops`, with a gateway's options, for the keys of `harness.gate`."""
    return lambda *pieces, **options: Gate(
        serve(gateway(bank.over_http(), **options), *KEYS, *pieces, env=KEY_SECRETS)
    )
