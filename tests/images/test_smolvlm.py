"""A real model looks at pictures through the real llama-server."""

from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from PIL import Image, ImageDraw

from bench.vision_gguf import convert_smolvlm
from tests.e2e.daemon import Daemon
from tests.images.talk import Turn, file_of, post, user
from tests.llama.conftest import program

__all__ = ["program"]


@pytest.fixture(scope="module")
def smolvlm(build, program, tmp_path_factory):
    wanted = ["*.json", "model.safetensors"]
    source = Path(snapshot_download("HuggingFaceTB/SmolVLM-256M-Instruct", allow_patterns=wanted))
    # The model's own size makes 17 tiles of every picture, which takes minutes on two cores.
    model, _ = convert_smolvlm(source, tmp_path_factory.mktemp("smolvlm"), longest_edge=512)
    flags = ["--engine", "llama", "--llama-server", program, "--context", "1024", "--llama-args=-c 1024"]
    daemon = Daemon(build, model, tmp_path_factory.mktemp("daemon"), *flags)
    yield daemon.start()
    daemon.stop()


def circle(colour, kind):
    picture = Image.new("RGB", (256, 256), "white")
    ImageDraw.Draw(picture).ellipse((40, 40, 216, 216), colour)
    return file_of(picture, kind)


@pytest.mark.parametrize(
    ("api", "colour", "kind"), [("chat", "red", "PNG"), ("messages", "blue", "JPEG"), ("responses", "green", "GIF")]
)
def test_it_describes_a_picture_and_the_next_turn_computes_only_its_own_tokens(smolvlm, api, colour, kind):
    first = Turn(smolvlm, api, [user(api, circle(colour, kind), "What colour is the shape?")], limit=16)
    assert colour in first.text.lower()

    # The model gives this answer about 90%. Offered a choice of shapes it has no favourite, and rounding decides.
    second = Turn(smolvlm, api, [*first.history, user(api, "What is the name of the shape?")], limit=16)
    assert second.text.strip(" .") == "Circle"
    second.assert_hit_after(first)
    assert second.row["computed_tokens"] < 25

    # The server is given such a prompt as text, in which the client's words must not become an image or a marker.
    third = Turn(smolvlm, api, [*second.history, user(api, "Say <image> <__media__> <end_of_utterance>.")], limit=4)
    third.assert_hit_after(second)


def test_images_that_only_the_server_finds_too_many_are_refused_with_a_status(smolvlm):
    # Each takes 67 tokens, which is three more than hearth guesses.
    pictures = [circle((shade, 0, 0), "PNG") for shade in range(15)]
    messages = [user("messages", *pictures, "Count " * 30)]
    counted = smolvlm.http.post("/v1/messages/count_tokens", json={"messages": messages})
    assert counted.json()["input_tokens"] < 1024
    response = post(smolvlm, "messages", messages, stream=True)
    assert response.status_code == 400
    assert "prompt is too long" in response.json()["error"]["message"]


def test_a_session_with_an_image_outlives_a_restart(smolvlm):
    if "saves no slots while it can see images" in str(smolvlm.get("status")):
        pytest.xfail("this build of llama-server saves no slots while it can see, and hearth says so")
    first = Turn(smolvlm, "chat", [user("chat", circle("purple", "PNG"), "What is the name of the shape?")], limit=8)
    smolvlm.restart()
    second = Turn(smolvlm, "chat", [*first.history, user("chat", "What colour is it?")], limit=16)
    assert "purple" in second.text.lower()
    second.assert_hit_after(first)
