"""Sends ten prompts of 30 MB at once to a daemon under a memory cap of 1 GB, and times a small request beside them.

The daemon runs a tiny model with the given model's tokenizer, so the small request's time is mostly hearth's own.

Usage: python -m bench.oversized MODEL_FOLDER [--hearth PROGRAM] [--context TOKENS] [--route PATH]
"""

import argparse
import contextlib
import http.client
import json
import multiprocessing
import random
import resource
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.retention import prose
from bench.servers import API_KEY, Hearth, Setup
from tests.e2e.tiny_model import write_tiny_model

BODY_BYTES = 30_000_000
AT_ONCE = 10
MEMORY_CAP = 1_000_000_000
LONGEST_SECONDS = 2


def prompts() -> dict[str, list[str]]:
    """Gives the texts of each prompt's messages."""
    generator = random.Random(1)
    page = "".join(f'{prose(generator, 12)}, "{prose(generator, 2)}".\n' for _ in range(1000))
    return {
        "one word": ["a" * BODY_BYTES],
        "prose": [page * (BODY_BYTES // len(json.dumps(page)))],
        "messages of 300 bytes": [prose(generator, 55) for _ in range(1000)] * (BODY_BYTES // 320_000),
        "messages of 5 bytes": ["Hello"] * (BODY_BYTES // 40),
    }


def body_for(route: str, texts: list[str]) -> dict[str, Any]:
    messages = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]
    fields: dict[str, dict[str, Any]] = {
        "/v1/responses": {"input": messages, "max_output_tokens": 1},
        "/v1/completions": {"prompt": "".join(texts)},
    }
    return fields.get(route, {"messages": messages}) | {"model": "any", "max_tokens": 1}


def post(port: int, route: str, body: bytes) -> tuple[int, float]:
    """Gives the status, which is 0 if the connection broke, and the seconds from the first byte sent."""
    start = time.perf_counter()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        try:
            connection.request("POST", route, body, {"Authorization": f"Bearer {API_KEY}"})
            reply = connection.getresponse()
            reply.read()
        except OSError:
            return 0, time.perf_counter() - start
    return reply.status, time.perf_counter() - start


def post_at_once(port: int, route: str, body: bytes) -> list[tuple[int, float]]:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(lambda _: post(port, route, body), range(AT_ONCE)))


def describe(times: list[float]) -> str:
    median, mean, longest = (1e3 * summary(times) for summary in (statistics.median, statistics.mean, max))
    return f"{median:.1f} ms (mean {mean:.1f}, longest {longest:.0f})"


def measure(program: Path, setup: Setup, route: str, name: str, texts: list[str]) -> bool:
    large = json.dumps(body_for(route, texts)).encode()
    small = json.dumps(body_for(route, ["What is the time?"])).encode()
    with contextlib.ExitStack() as stack:
        process = Hearth(stack, program, setup, "--kv-memory=64MiB").process
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))

        def post_small() -> tuple[int, float]:
            time.sleep(0.01)
            return post(process.port, route, small)

        usual = [post_small()[1] for _ in range(50)]
        # The large prompts come from another process, so that the small request does not wait for Python's lock.
        results, sending = multiprocessing.Pipe(duplex=False)
        sender = multiprocessing.get_context("fork").Process(
            target=lambda: sending.send(post_at_once(process.port, route, large))
        )
        sender.start()
        beside = [post_small()]
        while sender.is_alive() and not results.poll():
            beside.append(post_small())
        sending.close()
        sent = results.recv()
        sender.join()
        statuses = sorted({status for status, _ in sent})
        slowest = max(seconds for _, seconds in sent)
        print(
            f"{name}: status {statuses} within {slowest:.2f} s, peak memory {process.peak_memory() / 1e6:.0f} MB; "
            f"a small request takes {describe([seconds for _, seconds in beside])}, and alone {describe(usual)}"
        )
    return statuses == [400] and slowest < LONGEST_SECONDS and all(status == 200 for status, _ in beside)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--hearth", type=Path, default=Path("build/hearth"))
    parser.add_argument("--context", type=int, default=131072)
    routes = ["/v1/chat/completions", "/v1/messages", "/v1/responses", "/v1/completions"]
    parser.add_argument("--route", choices=routes, default=routes[0])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        model = write_tiny_model(arguments.model, scratch / "model", context=arguments.context)
        setup = Setup(model, 1, arguments.context, scratch)
        met = [measure(arguments.hearth, setup, arguments.route, name, texts) for name, texts in prompts().items()]
    raise SystemExit(0 if all(met) else "a target was missed")


if __name__ == "__main__":
    main()
