"""A conversation that outgrows a real server's window. Ollama would drop its start without a word."""

import httpx2
import pytest

from harness import config
from harness.app import refused

pytestmark = pytest.mark.timeout(900)

WINDOW = 1024
SETTINGS = {"temperature": 0, "max_output_tokens": 8, "timeout": 400}


def ledger(number):
    """About 250 tokens, since this model has one for each digit."""
    return f"Page {number} of the ledger: " + " ".join(str(1000 * number + row) for row in range(50))


@pytest.mark.parametrize("preset", ["ollama"], scope="session")
@pytest.mark.parametrize("has_preset", [True, False], ids=["preset", "bare"])
def test_ollama_reads_all_of_every_request(serve, preset, model, model_port, has_preset):
    ollama = httpx2.Client(base_url=f"http://127.0.0.1:{model_port}", trust_env=False, timeout=400)
    small = {"model": "small", "from": "smollm2", "parameters": {"num_ctx": WINDOW}, "stream": False}
    ollama.post("/api/create", json=small).raise_for_status()
    create = serve(config.provider(preset=preset) if has_preset else {}).client.responses.create

    response = None
    for number in range(1, 6):
        chain = {"previous_response_id": response.id} if response else {}
        response = create(model="local/small", input=ledger(number), **SETTINGS, **chain)

    requests = model.requests
    assert any(request["messages"][0]["content"].startswith("You summarise") for request in requests)
    assert any(message["content"].startswith("Recap of") for message in requests[-1]["messages"])
    # The same model with four times the window says how many tokens each request really has.
    for request in requests:
        whole = request | {"model": "smollm2", "stream": False, "stream_options": None, "max_tokens": 1}
        tokens = ollama.post("/v1/chat/completions", json=whole).json()["usage"]["prompt_tokens"]
        print("A request had", tokens, "tokens.")
        assert tokens < WINDOW

    with refused(400, "OLLAMA_CONTEXT_LENGTH", code="context_length_exceeded"):
        create(model="local/small", input=ledger(1) * 5, **SETTINGS)
    assert len(model.requests) == len(requests)


@pytest.mark.parametrize("preset", ["llamacpp"], scope="session")
def test_llama_cpp_counts_tokens_and_its_window_is_found(serve, preset, model):
    responses = serve(config.provider(preset=preset, api="anthropic")).client.responses
    count = responses.input_tokens.count(model="local/smollm2", input=ledger(1)).input_tokens
    assert count == responses.create(model="local/smollm2", input=ledger(1), **SETTINGS).usage.input_tokens

    history = [{"role": "user", "content": text} for text in (ledger(1) * 40, "Hello.")]
    sent = len(model.requests)
    responses.create(model="local/smollm2", input=history, truncation="auto", **SETTINGS)
    assert len(model.requests) == sent + 1
