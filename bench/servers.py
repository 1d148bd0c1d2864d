"""Starts hearth, Ollama and llama.cpp, and times one prompt on any of them."""

import contextlib
import importlib
import json
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

API_KEY = "benchmark"
OLLAMA_MODEL = "benchmark"
START_SECONDS = 120


@dataclass(frozen=True)
class Setup:
    model: Path
    threads: int
    context: int
    scratch: Path


@dataclass(frozen=True)
class Prompt:
    text: str
    known_tokens: int = 0  # at its start, which the server has read before


@dataclass(frozen=True)
class Timing:
    new_tokens: int
    reply_tokens: int
    prefill: float  # tokens a second
    decode: float


@dataclass(frozen=True)
class Process:
    pid: int
    port: int

    def call(self, path: str, body: dict[str, Any] | None = None, headers: dict[str, str] | None = None) -> Any:
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"Bearer {API_KEY}", "Content-Type": "application/json", **(headers or {})},
        )
        without_proxies = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxies.open(request, timeout=3600) as response:
            return json.load(response)

    def peak_memory(self) -> int:
        fields = dict(line.split(":", 1) for line in Path(f"/proc/{self.pid}/status").read_text().splitlines())
        return int(fields["VmHWM"].split()[0]) * 1024


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def environment(setup: Setup, **variables: str) -> dict[str, str]:
    return {"HOME": str(setup.scratch), "PATH": os.defpath, **variables}


@contextlib.contextmanager
def serve(command: list[str], variables: dict[str, str], port: int, ready_path: str) -> Iterator[Process]:
    log_path = Path(variables["HOME"]) / f"{port}.log"
    with log_path.open("wb") as log, subprocess.Popen(command, env=variables, stdout=log, stderr=log) as child:
        try:
            process = Process(child.pid, port)
            deadline = time.monotonic() + START_SECONDS
            while True:
                with contextlib.suppress(OSError):
                    process.call(ready_path)
                    break
                if child.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{command[0]} did not start:\n{log_path.read_text()}")
                time.sleep(0.01)
            yield process
        finally:
            child.terminate()


class Hearth:
    """Timed by the client, so HTTP and tokenising count against it."""

    def __init__(
        self, stack: contextlib.ExitStack, program: Path, setup: Setup, *more_flags: str, kernels: str = ""
    ) -> None:
        self.name = f"hearth, {kernels}" if kernels else "hearth"
        port = free_port()
        flags = {
            "model": setup.model,
            "port": port,
            "state-dir": setup.scratch / f"hearth{kernels}",
            "api-key": API_KEY,
            "threads": setup.threads,
            "context": setup.context,
        }
        command = [str(program), "serve", *(f"--{name}={value}" for name, value in flags.items()), *more_flags]
        variables = environment(setup, HEARTH_KERNELS=kernels or os.environ.get("HEARTH_KERNELS", ""))
        self.process = stack.enter_context(serve(command, variables, port, "/health"))

    def complete(self, prompt: str, reply_tokens: int, ignore_eos: bool = True) -> tuple[Any, float]:
        body = {
            "model": "any",
            "messages": [{"role": "user", "content": prompt}],
            "max_tokens": reply_tokens,
            "temperature": 0,
            "ignore_eos": ignore_eos,
        }
        start = time.perf_counter()
        reply = self.process.call("/v1/chat/completions", body)
        return reply, time.perf_counter() - start

    def time(self, prompt: Prompt, reply_tokens: int) -> Timing:
        first, prefill_seconds = self.complete(prompt.text, 1)
        # The prompt is cached now. What a reply of one token takes, such as a hybrid's way back to its last checkpoint,
        # is no part of decoding.
        _, start_seconds = self.complete(prompt.text, 1)
        second, seconds = self.complete(prompt.text, reply_tokens)
        computed = first["usage"]["prompt_tokens"] - first["usage"]["prompt_tokens_details"]["cached_tokens"]
        replied = second["usage"]["completion_tokens"]
        return Timing(computed, replied, computed / prefill_seconds, (replied - 1) / (seconds - start_seconds))

    def status(self) -> Any:
        return self.process.call("/hearth/v1/status")

    def used_kv_bytes(self) -> int:
        cache = self.status()["cache"]
        return int((cache["active_tokens"] + cache["idle_tokens"]) * cache["bytes_per_token"])


class Ollama:
    """Timed by its own counters, which leave out HTTP and tokenising."""

    def __init__(self, stack: contextlib.ExitStack, program: Path, setup: Setup, flash_attention: bool) -> None:
        self.name = f"Ollama, flash attention {'on' if flash_attention else 'off'}"
        self.setup = setup
        port = free_port()
        variables = environment(
            setup,
            OLLAMA_HOST=f"127.0.0.1:{port}",
            OLLAMA_FLASH_ATTENTION=str(int(flash_attention)),
            OLLAMA_KEEP_ALIVE="-1",
            OLLAMA_NO_CLOUD="1",
            OLLAMA_NUM_PARALLEL="1",
        )
        self.process = stack.enter_context(serve([str(program), "serve"], variables, port, "/api/version"))
        if not self.process.call("/api/tags")["models"]:
            self.import_model(program, variables)

    def import_model(self, program: Path, variables: dict[str, str]) -> None:
        folder = self.setup.scratch
        (folder / "Modelfile").write_text(f"FROM {self.setup.model.resolve()}\n")
        command = [str(program), "create", OLLAMA_MODEL]
        outcome = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=False)
        if outcome.returncode != 0:
            raise SystemExit(f"Ollama could not import the model:\n{outcome.stderr[-1000:]}")

    def time(self, prompt: Prompt, reply_tokens: int) -> Timing:
        options = {
            "num_thread": self.setup.threads,
            "num_ctx": self.setup.context,
            "num_gpu": 0,
            "num_predict": reply_tokens,
            "temperature": 0,
            "repeat_penalty": 1,
        }
        body = {"model": OLLAMA_MODEL, "prompt": prompt.text, "raw": True, "stream": False, "options": options}
        reply = self.process.call("/api/generate", body)
        # Its count includes what it had cached.
        computed, replied = reply["prompt_eval_count"] - prompt.known_tokens, reply["eval_count"]
        # The reply's first token comes from the prefill, and is not in the time of the others.
        decode = (replied - 1) / reply["eval_duration"] * 1e9
        return Timing(computed, replied, computed / reply["prompt_eval_duration"] * 1e9, decode)


class LlamaCpp:
    """The library, in this process. Only its forward passes are timed, with no server, tokenising or sampling."""

    def __init__(self, stack: contextlib.ExitStack, setup: Setup, flash_attention: bool) -> None:
        self.name = f"llama.cpp, flash attention {'on' if flash_attention else 'off'}"
        self.model = importlib.import_module("llama_cpp").Llama(
            str(setup.model),
            n_ctx=setup.context,
            n_threads=setup.threads,
            n_threads_batch=setup.threads,
            flash_attn=flash_attention,
            verbose=False,
        )
        stack.callback(self.model.close)

    def time(self, prompt: Prompt, reply_tokens: int) -> Timing:
        tokens = self.model.tokenize(prompt.text.encode(), add_bos=False)[prompt.known_tokens :]
        self.model.n_tokens = prompt.known_tokens
        start = time.perf_counter()
        self.model.eval(tokens)
        prefilled = time.perf_counter()
        for _ in range(reply_tokens):
            self.model.eval(tokens[-1:])
        decoded = time.perf_counter()
        return Timing(
            len(tokens), reply_tokens, len(tokens) / (prefilled - start), reply_tokens / (decoded - prefilled)
        )


Server = Hearth | Ollama | LlamaCpp
