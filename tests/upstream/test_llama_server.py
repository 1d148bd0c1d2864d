"""hearth in front of the real llama-server."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import httpx2
import pytest

from bench.gguf_files import convert
from bench.stand_ins import Answer, TokenServer, event
from tests.upstream.conftest import free_port
from tests.upstream.talk import Talk

# A random model may write bytes that are no text, at which llama-server fails the request.
PLAIN = {"logit_bias": {"81": 50}, "temperature": 0}


class LlamaServer:
    def __init__(self, program, model, folder, *flags):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [program, "-m", model, "--port", str(self.port), "-c", "8192", "--no-warmup", *flags]
        self.environment = {"HOME": str(folder)}
        self.start()

    def start(self):
        quiet = subprocess.DEVNULL
        self.process = subprocess.Popen(self.command, env=self.environment, stdout=quiet, stderr=quiet)
        while self.process.poll() is None:
            try:
                if httpx2.get(f"{self.url}/health", trust_env=False).status_code == 200:
                    return
            except httpx2.TransportError:
                pass
            time.sleep(0.05)
        raise AssertionError("llama-server did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def program():
    found = os.environ.get("HEARTH_TEST_LLAMA_SERVER") or shutil.which("llama-server")
    if not found or not Path(found).exists():
        pytest.skip("there is no llama-server; scripts/test installs one if it finds micromamba or conda")
    return found


def test_a_real_model_answers_and_keeps_its_cache_through_a_repair(program, real_model, serve, stand_in, tmp_path):
    server = stand_in(LlamaServer, program, convert(real_model, tmp_path / "smol.gguf"), tmp_path)
    daemon = serve("--upstream", f"llama={server.url}", model=None)
    # With less after the date, reading it all again would be cheaper than an update.
    system = "Date: Monday\n" + "Be brief, and answer each question about geography in one short sentence.\n" * 8
    messages = [{"role": "system", "content": system}]
    messages.append({"role": "user", "content": "What is the capital of France?"})
    chat = daemon.openai().chat.completions
    first = chat.create(model="any", messages=messages, temperature=0, max_tokens=20)
    assert "Paris" in first.choices[0].message.content
    assert first.choices[0].finish_reason == "stop"

    messages[0]["content"] = system.replace("Monday", "Tuesday")
    messages += [
        {"role": "assistant", "content": first.choices[0].message.content},
        {"role": "user", "content": "Spain?"},
    ]
    second = chat.create(model="any", messages=messages, temperature=0, max_tokens=4)
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.total_tokens - 1
    assert daemon.row(second.id)["repairs"] == ["instructions"]


def test_a_saved_slot_survives_another_session_and_restarts(program, tiny_model, serve, stand_in, tmp_path):
    slots = tmp_path / "slots"
    slots.mkdir()
    flags = ["--parallel", "1", "--cache-ram", "0", "--slot-save-path", slots]
    server = stand_in(LlamaServer, program, convert(tiny_model, tmp_path / "tiny.gguf"), tmp_path, *flags)
    daemon = serve("--upstream", f"llama={server.url}", model=tiny_model)
    talk = Talk(daemon)
    first = talk.turn(max_tokens=3, **PLAIN)

    Talk(daemon, 1, "another agent").turn(max_tokens=1, **PLAIN)
    displaced = talk.turn(max_tokens=3, **PLAIN)
    assert displaced["cached_disk_tokens"] >= first["prompt_tokens"]

    server.stop()
    server.start()
    daemon.restart()
    assert talk.turn(max_tokens=3, **PLAIN)["cached_disk_tokens"] >= first["prompt_tokens"]
    talk.turn(max_tokens=1, **PLAIN, response_format={"type": "json_object"})
    # The one token may also be the first of "<think>".
    assert talk.reply["choices"][0]["message"]["content"].strip()[:1] in ("{", "<", "")


def test_the_ids_of_split_characters_are_recovered(tiny_model, serve, stand_in):
    server = stand_in(SplittingServer, tiny_model)
    daemon = serve("--upstream", f"llama={server.url}")
    talk = Talk(daemon)
    row = talk.turn()
    assert talk.reply["choices"][0]["message"]["content"] == SplittingServer.text
    sampled = server.encode(SplittingServer.text)
    talk.turn()
    assert server.posts[-1].body["prompt"][row["prompt_tokens"] :][: len(sampled)] == sampled


class SplittingServer(TokenServer):
    """As llama-server does, it streams no id for a token that ends inside a character."""

    text = "a𓀀 b鑫🧿"

    def answer(self, request):
        if request.path == "/props":
            return Answer({"default_generation_settings": {"n_ctx": 8192}})
        if request.path == "/tokenize":
            return Answer({"tokens": self.encode(request.body["content"])})
        if request.path != "/completion":
            return super().answer(request)
        tokens, events, shown = self.encode(self.text), [], ""
        for count, token in enumerate(tokens, 1):
            if "\ufffd" not in (text := self.tokenizer.decode(tokens[:count])):
                events.append(
                    {"stop": False, "content": text[len(shown) :], "tokens": [token], "tokens_predicted": count}
                )
                shown = text
        assert len(events) < len(tokens)
        return Answer(events=map(event, [*events, {"stop": True, "stop_type": "eos"}]))
