"""What a user attaches reaches the model, or the user is told that it did not."""

import base64
import json

import pytest

from harness import config
from harness.app import refused
from harness.items import function, function_calls, user
from harness.replies import Reply, call, fails, says

PDF, PNG, ZIP = "JVBERi0xLjQK", "iVBORw0KGgo=", "UEsDBAAA"
AZURE = "The response was filtered. To learn more about our policies please read our documentation."


def file(name, media_type, data):
    return {"type": "input_file", "filename": name, "file_data": f"data:{media_type};base64,{data}"}


INVOICE = file("invoice.pdf", "application/pdf", PDF)
ARCHIVE = file("books.zip", "application/zip", ZIP)
PHOTO = {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"}


def sends(*parts):
    return [{"role": "user", "content": list(parts)}]


def carried(model, data):
    """Whether each request so far had this content."""
    return [data in json.dumps(request.body) for request in model.requests]


@pytest.fixture
def app(serve_agent):
    return serve_agent()


@pytest.mark.parametrize("code", ["content_filter", None])
def test_no_words_of_a_refusal_cost_the_user_an_attachment(app, model, code):
    earlier = app.send(sends(PHOTO))
    for words in [AZURE, "Invalid file: not a PDF", "Too many images", "invalid message format"]:
        model.script(Reply([json.dumps({"error": {"code": code, "message": words}}).encode()], 400))
        with refused(400, words):
            app.send([*sends(INVOICE), user("Summarise it.")], after=earlier)

    assert (carried(model, PNG), carried(model, PDF)) == ([True] * 5, [False] + [True] * 4)


def rejects(code):
    return Reply([json.dumps({"error": {"code": code, "message": "No."}}).encode()], 400)


def in_a_conversation(app):
    return app.using(conversation=app.holdpoint.client.conversations.create().id)


@pytest.mark.parametrize("code", [None, "invalid_prompt"])
def test_no_run_of_unrelated_rejections_costs_an_attachment(app, model, code):
    app = in_a_conversation(app)
    model.script(rejects(code), rejects(code))
    for said in (sends(INVOICE, PHOTO), "Try again."):
        with refused(400, "No."):
            app.send(said)

    app.send("Look at the invoice.")

    assert carried(model, PDF) == carried(model, PNG) == [True] * 3


def test_an_image_that_was_refused_by_name_is_left_out_alone_until_it_is_sent_again(app, model):
    app, broken = in_a_conversation(app), {"type": "input_image", "image_url": "https://x.test/a.png?k=1"}
    app.send(sends(PHOTO))
    model.script(rejects("invalid_image"))
    with refused(400, "the image at https://x.test/a.png is refused", code="invalid_image"):
        app.send(sends(INVOICE, broken))

    app.send("Never mind.")
    app.holdpoint.restart()
    app.send("Thanks.")
    app.send(sends(broken))

    assert carried(model, "a.png") == [False, True, False, False, True]
    assert (carried(model, PNG), carried(model, PDF)) == ([True] * 5, [False] + [True] * 4)


def test_an_error_that_may_mean_either_of_two_images_costs_neither(app, model):
    app = in_a_conversation(app)
    model.script(rejects("invalid_image"))
    with refused(400, "any of several images"):
        app.send(sends(PHOTO, {"type": "input_image", "image_url": "https://x.test/a.png"}))

    app.send("Try again.")

    assert carried(model, PNG) == carried(model, "a.png") == [True] * 2


def test_a_file_is_left_out_only_after_an_error_has_named_it(serve_agent, model):
    app = in_a_conversation(serve_agent())
    app.send(sends(INVOICE))
    model.script(rejects(None))
    with refused(400, "No."):
        app.send("And?")
    serve_agent(config.provider(preset="ollama"))

    for said in ("Try again.", sends(INVOICE)):
        with refused(400, "invoice.pdf", code="unsupported_file"):
            app.send(said)
    app.send("Never mind.")

    assert carried(model, PDF) == [True, True, False]
    assert '[the file "invoice.pdf", which cannot be shown here]' in model.requests[-1].texts("user")


def test_a_refused_file_takes_no_other_attachment_with_it(app, model):
    app = in_a_conversation(app)
    with refused(400, "books.zip", code="unsupported_file"):
        app.send(sends(ARCHIVE, INVOICE, PHOTO))

    app.send("Never mind.")

    assert [carried(model, data) for data in (ZIP, PDF, PNG)] == [[False], [True], [True]]


def test_an_attachment_that_was_not_the_cause_of_a_rejection_stays(app, model):
    app = in_a_conversation(app)
    model.script(fails(400, "Unsupported temperature."), says("Read."), fails(400, "Bad file."))
    with refused(400):
        app.send(sends(INVOICE), temperature=2)
    app.send("Try again.")

    with refused(400, "Bad file."):
        app.send("And now?")

    assert carried(model, PDF) == [True] * 3


@pytest.mark.parametrize(
    ("options", "part"), [({}, ARCHIVE), ({"preset": "ollama"}, INVOICE)], ids=["api", "preset"]
)
def test_a_file_that_the_provider_cannot_take_is_refused_by_name(serve_agent, model, options, part):
    app = serve_agent(config.provider(**options))

    with refused(400, part["filename"], code="unsupported_file") as refusal:
        app.send(sends(part))
    assert model.requests == []

    response = app.send("Never mind.", previous_response_id=refusal.error["response_id"])
    assert app.send("Thanks.", after=response).output_text == "Done."


def test_a_text_file_is_read_in_its_charset_and_never_garbled(app, model):
    data = base64.b64encode("José,€5".encode("cp1252")).decode()

    app.send(sends(file("due.csv", "text/csv;charset=windows-1252", data)))
    with refused(400, "due.csv", code="unsupported_file"):
        app.send(sends(file("due.csv", "text/csv", data)))

    assert [request.texts("user") for request in model.requests] == [
        ['<file name="due.csv">\nJosé,€5\n</file>']
    ]


def test_the_operator_can_have_attachments_only_mentioned(serve_agent, model):
    serve_agent(config.provider(mention_only=["images", "files"])).send(sends(PHOTO, INVOICE, ARCHIVE))

    assert model.requests[0].messages[0]["content"].count("cannot be shown here") == 3


def test_the_image_that_a_clients_function_returns_follows_its_result(app, model):
    app = app.using(tools=[function("screenshot")])
    paused = app.provoke(call("screenshot"))
    output = {"type": "function_call_output", "call_id": function_calls(paused)[0].call_id, "output": [PHOTO]}
    model.script(fails(400, "This image is too large."))

    with refused(400, "too large"):
        app.send([output], after=paused)

    assert (model.requests[1].roles, carried(model, PNG)) == (
        ["user", "assistant", "tool", "user"],
        [False, True],
    )


@pytest.mark.parametrize("role", ["developer", "assistant"])
def test_an_image_in_a_message_that_can_only_be_text_is_refused(app, model, role):
    with refused(400, param="input[0].content[0]"):
        app.send([{"role": role, "content": [PHOTO]}, user("Look.")])
    assert model.requests == []


def document(media_type, data, **fields):
    return {"type": "document", "source": {"type": "data", "value": data, "mimeType": media_type}, **fields}


def test_a_chats_documents_reach_the_model_and_outlast_a_reload(tab, model):
    table = document("text/csv", base64.b64encode(b"ann,5").decode(), metadata={"filename": "due.csv"})
    parts = [document("application/pdf", PDF), table]

    tab.say(parts)

    sent = model.requests[0].messages[-1]["content"]
    assert sent[0]["file"] == {"filename": "document.pdf", "file_data": INVOICE["file_data"]}
    assert sent[1]["text"] == '<file name="due.csv">\nann,5\n</file>'
    assert tab.reloaded().messages[0]["content"] == parts


def test_a_chat_is_told_of_a_document_that_cannot_be_sent_and_goes_on(tab, model):
    run = tab.say([document("application/zip", ZIP, metadata={"filename": "books.zip"})], fails=True)

    assert ("books.zip" in run.all("RUN_ERROR")[0]["message"], model.requests) == (True, [])
    assert tab.say("Never mind.").ending == "success"


def test_a_chat_is_told_once_of_a_part_that_no_model_is_shown(tab):
    audio = {"type": "audio", "source": {"type": "data", "value": "UklGRg==", "mimeType": "audio/wav"}}

    (notice,) = tab.say([audio]).all("CUSTOM")

    assert (notice["name"], notice["value"]["messageId"]) == ("holdpoint.part_skipped", tab.messages[0]["id"])
    assert tab.say("Hello.").all("CUSTOM") == []
