"""Measures how the database grows under each kind of traffic, and what starting and pruning cost once it is large.

Usage: python -m bench.growth MODEL_FOLDER [turns] [sessions] [pruning] [chain]   (only the model's tokenizer is used)

The model is a stand-in for vLLM that answers at once, so the times are hearth's own and the stand-in's.
"""

import argparse
import contextlib
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.servers import Hearth, Setup
from bench.stand_ins import Answer, Request, Vllm

CONTEXT = 1 << 20
TURNS, TYPED_BYTES, HEAD_BYTES, TOOLS = 200, 1200, 12_000, 16
SESSIONS, OLD_SESSIONS, CHAIN = 10_000, 4000, 1000
MOST_BYTES, MOST_GROWTH, MOST_FOR_SESSIONS = 3e6, 12, 100e6
VOCABULARY = (
    "the a of to in and is that for it with as on this by not are from or be file test value read write change line "
    "error cache token model build order price user index result config path name first last small large before after"
)

# It posts a body to a path with headers, and gives the JSON of the answer.
Post = Callable[[str, dict[str, Any], dict[str, str]], Any]


@dataclass(frozen=True)
class Traffic:
    api: str = "chat"  # or "responses", which sends everything again, or "chain", with previous_response_id
    has_clock: bool = False
    is_exact: bool = False
    window: int = 0  # If it is set, only so many of the last exchanges are sent.
    kept: int = 0  # So many of the first exchanges stay before the window.


KINDS = {
    "steady": Traffic(),
    "a clock in the system prompt": Traffic(has_clock=True),
    "a sliding window": Traffic(window=20),
    "a sliding window after the first exchange": Traffic(window=20, kept=1),
    "a clock under exact": Traffic(has_clock=True, is_exact=True),
    "Responses, chained": Traffic("chain"),
    "Responses, all sent again": Traffic("responses"),
    "Responses, with a clock under exact": Traffic("responses", has_clock=True, is_exact=True),
}


def words(seed: object, size: int) -> str:
    draw, known = random.Random(str(seed)), VOCABULARY.split()
    return "\n".join(" ".join(draw.choices(known, k=14)) for _ in range(size // 40 + 1))[:size].strip()


HEAD = words("head", HEAD_BYTES)
FUNCTIONS = [
    {"name": f"tool_{n}", "description": words(n, 500), "parameters": {"type": "object", "properties": {}}}
    for n in range(TOOLS)
]


class Talker(Vllm):
    """Says something new each time, and keeps no requests."""

    said = 0

    def answer(self, request: Request) -> Answer:
        self.requests.clear()
        if request.path == "/v1/completions" and not isinstance(request.body["prompt"], str):
            self.said += 1
            self.texts.append(words(f"reply {self.said}", 100))
        return super().answer(request)


class Conversation:
    def __init__(self, post: Post, traffic: Traffic, seed: object = 0, typed_bytes: int = TYPED_BYTES) -> None:
        self.post, self.traffic, self.seed, self.typed_bytes = post, traffic, seed, typed_bytes
        self.messages: list[dict[str, Any]] = []
        self.ids: list[str] = []

    def turn(self) -> float:
        """Gives the seconds that it took."""
        traffic, number = self.traffic, len(self.ids)
        clock = f"The time is {9 + number // 60:02}:{number % 60:02}.\n" if traffic.has_clock else ""
        system = f"You are a coding agent.\n{clock}{HEAD}"
        sent = self.messages
        if traffic.window and number > traffic.window + traffic.kept:
            sent = sent[: 2 * traffic.kept] + sent[-2 * traffic.window :]
        typed = {"role": "user", "content": words((self.seed, number), self.typed_bytes)}
        headers = {"hearth-stability": "exact"} if traffic.is_exact else {}
        start = time.perf_counter()
        if traffic.api == "chat":
            tools: list[dict[str, Any]] = [{"type": "function", "function": one} for one in FUNCTIONS]
            messages = [{"role": "system", "content": system}, *sent, typed]
            reply = self.post("/v1/chat/completions", {"model": "any", "messages": messages, "tools": tools}, headers)
            text = reply["choices"][0]["message"]["content"]
        else:
            tools = [{"type": "function", **one} for one in FUNCTIONS]
            body = {"model": "any", "instructions": system, "tools": tools, "input": [*sent, typed]}
            if traffic.api == "chain" and self.ids:
                body |= {"input": [typed], "previous_response_id": self.ids[-1]}
            reply = self.post("/v1/responses", body, headers)
            text = reply["output"][0]["content"][0]["text"]
        self.messages += [typed, {"role": "assistant", "content": text}]
        self.ids.append(reply["id"])
        return time.perf_counter() - start


class Bench:
    """One state folder, which daemons serve from one after another."""

    def __init__(self, stack: contextlib.ExitStack, program: Path, model: Path) -> None:
        self.program = program
        self.setup = Setup(model, 1, CONTEXT, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        self.server = Talker(model, context=CONTEXT)
        stack.callback(self.server.stop)

    @contextlib.contextmanager
    def serving(self, *flags: str) -> Iterator[Hearth]:
        with contextlib.ExitStack() as stack:
            yield Hearth(stack, self.program, self.setup, f"--upstream=vllm={self.server.url}", *flags)

    def size(self) -> int:
        """No daemon may be serving, so that the log is empty."""
        return sum(file.stat().st_size for file in self.setup.scratch.glob("hearth/hearth.db*"))

    def seconds_until_ready(self, *flags: str) -> float:
        start = time.perf_counter()
        with self.serving(*flags):
            return time.perf_counter() - start


def measure_turns(program: Path, model: Path) -> bool:
    met = True
    for name, traffic in KINDS.items():
        sizes, times = [], []
        for turns in (TURNS // 10, TURNS):
            with contextlib.ExitStack() as stack:
                bench = Bench(stack, program, model)
                with bench.serving() as hearth:
                    conversation = Conversation(hearth.process.call, traffic)
                    times = [conversation.turn() for _ in range(turns)]
                sizes.append(bench.size())
        print(
            f"{name}: {sizes[0] / 1e6:.2f} MB after {TURNS // 10} turns, {sizes[1] / 1e6:.2f} MB after {TURNS}; "
            f"the median turn took {statistics.median(times) * 1e3:.1f} ms",
            flush=True,
        )
        met = met and sizes[1] <= min(MOST_BYTES, MOST_GROWTH * sizes[0])
    return met


def add_sessions(hearth: Hearth, seeds: range) -> None:
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda seed: Conversation(hearth.process.call, Traffic(), seed, 200).turn(), seeds))


def bytes_written(hearth: Hearth) -> int:
    counters = dict(line.split(": ") for line in Path(f"/proc/{hearth.process.pid}/io").read_text().splitlines())
    return int(counters["wchar"])


def measure_sessions(program: Path, model: Path) -> bool:
    with contextlib.ExitStack() as stack:
        bench = Bench(stack, program, model)
        with bench.serving() as hearth:
            add_sessions(hearth, range(SESSIONS))
        print(f"{SESSIONS:,} sessions with one head: {bench.size() / 1e6:.1f} MB", flush=True)
        return bench.size() < MOST_FOR_SESSIONS


def measure_pruning(program: Path, model: Path) -> bool:
    with contextlib.ExitStack() as stack:
        bench = Bench(stack, program, model)
        database = bench.setup.scratch / "hearth/hearth.db"
        empty = bench.seconds_until_ready()
        with bench.serving() as hearth:
            add_sessions(hearth, range(OLD_SESSIONS))
        old_until, full = time.monotonic(), database.read_bytes()
        due = bench.seconds_until_ready("--keep-text=1ms")
        print(f"ready after {due:.2f} s with {OLD_SESSIONS:,} sessions due for --keep-text, {empty:.2f} s with none")
        database.write_bytes(full)
        with bench.serving() as hearth, ThreadPoolExecutor(1) as pool:
            conversation = Conversation(hearth.process.call, Traffic(window=1), "meanwhile", 200)
            usual = [conversation.turn() for _ in range(50)]
            before, start = bytes_written(hearth), time.perf_counter()
            age = {"older_than": f"{round((time.monotonic() - old_until) * 1000)}ms"}
            pruning = pool.submit(hearth.process.call, "/hearth/v1/prune", age)
            meanwhile = [conversation.turn()]
            while not pruning.done():
                meanwhile.append(conversation.turn())
            print(
                f"pruning {len(pruning.result()['sessions']):,} sessions took {time.perf_counter() - start:.1f} s; "
                f"with {len(meanwhile)} turns meanwhile, {(bytes_written(hearth) - before) / 1e6:.0f} MB were written\n"
                f"the median turn took {statistics.median(meanwhile) * 1e3:.0f} ms, the slowest "
                f"{max(meanwhile) * 1e3:.0f} ms, and the median before {statistics.median(usual) * 1e3:.0f} ms"
            )
        print(f"the file went from {len(full) / 1e6:.1f} to {bench.size() / 1e6:.1f} MB", flush=True)
        return bench.size() < len(full)


def measure_chain(program: Path, model: Path) -> bool:
    """The daemon's processor time leaves out the stand-in's, which grows with the prompt."""
    with contextlib.ExitStack() as stack, Bench(stack, program, model).serving() as hearth:

        def processor_seconds() -> float:
            tasks = Path(f"/proc/{hearth.process.pid}/stat").read_text().split()
            return (int(tasks[13]) + int(tasks[14])) / 100

        conversation = Conversation(hearth.process.call, Traffic("chain"), typed_bytes=60)
        for hundred in range(CHAIN // 100):
            before = processor_seconds()
            for _ in range(100):
                conversation.turn()
            if hundred in (0, CHAIN // 100 - 1):
                spent = (processor_seconds() - before) * 10
                print(f"turns {hundred * 100 + 1} to {hundred * 100 + 100} of a chain: {spent:.1f} ms of hearth's each")
    return True


def main() -> int:
    parts = {"turns": measure_turns, "sessions": measure_sessions, "pruning": measure_pruning, "chain": measure_chain}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; else all")
    parser.add_argument("--hearth", type=Path, default=Path("build/hearth"))
    arguments = parser.parse_args()
    met = [parts[name](arguments.hearth, arguments.model) for name in arguments.parts or parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
