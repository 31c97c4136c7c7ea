"""A scripted model with a context window, which also writes summaries."""

import json

from harness.model import Model, ModelRequest, Step
from harness.replies import Reply, says


def page(name: str) -> str:
    """A text of about 500 tokens."""
    return name + " word" * 400


def is_for_a_summary(request: ModelRequest) -> bool:
    return "".join(request.texts("system")).startswith("You summarise")


def recap(request: ModelRequest) -> str:
    return "".join(text for text in request.texts("assistant") if text.startswith("Recap of"))


class Window:
    """Refuses a request of over `size` bytes as OpenAI does. Its summaries are `summary N`.

    Neither takes a step of the model's script.
    """

    def __init__(self, model: Model, size: int = 1 << 30) -> None:
        self.refused: list[ModelRequest] = []
        self.summaries: list[ModelRequest] = []
        self.summary: Step | None = None
        self._size = size
        model.intercept = self._intercept

    def _intercept(self, request: ModelRequest) -> Step | None:
        if len(json.dumps(request.body)) > self._size:
            self.refused.append(request)
            error = {"code": "context_length_exceeded", "message": "Your input is too large."}
            return Reply([json.dumps({"error": error}).encode()], 400)
        if is_for_a_summary(request):
            self.summaries.append(request)
            return self.summary or says(f"summary {len(self.summaries)}")
        return None
