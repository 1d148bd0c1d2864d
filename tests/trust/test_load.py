import contextlib
import itertools
import json
import os
import random
import resource
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.trust.agents import SMALL, Agent, check_database, process_figures
from tests.trust.conftest import LONG
from tests.upstream.talk import prose


def leave_early(daemon, agent):
    body = agent.body(stream=True, max_tokens=2000, ignore_eos=True)
    with daemon.http.stream("POST", "/v1/chat/completions", json=body) as stream:
        assert stream.status_code == 200


def live(daemon, seed, turns):
    """One session with cancels and a fork."""
    draw, agent = random.Random(seed), Agent(seed)
    for _ in range(turns):
        if draw.random() < 0.3:
            leave_early(daemon, agent)
        agent.turn(daemon.http).raise_for_status()
    branch = agent.fork(f"{seed} fork")
    branch.turn(daemon.http).raise_for_status()
    return agent, branch


def test_64_sessions_under_memory_pressure_answer_as_each_would_alone(serve, judge):
    daemon = serve("--context", "4096", "--threads", "2", "--kv-memory", "1100KiB", "--host-cache", "1100KiB")
    with ThreadPoolExecutor(64) as pool:
        agents = [
            agent for pair in pool.map(lambda seed: live(daemon, seed, 8 if LONG else 2), range(64)) for agent in pair
        ]
    assert daemon.get("status")["cache"]["evicted_tokens"] > 0
    check_database(daemon.state / "hearth.db", agents)
    for agent in agents:
        agent.check_against(judge)


def test_idle_stalled_and_deaf_clients_hold_nobody_up(serve):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, hard))
    daemon = serve(*SMALL)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    head = b"POST /v1/chat/completions HTTP/1.1\r\nx-api-key: test-key\r\ncontent-length: %d\r\n\r\n"
    body = json.dumps(Agent(0).body(stream=True, max_tokens=1000, ignore_eos=True)).encode()
    with contextlib.ExitStack() as stack:
        for sent in [b""] * 1000 + [head[:20], head % 999 + b"{", head % len(body) + body] * 4:
            stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port))).sendall(sent)
        Agent(1).turn(daemon.http).raise_for_status()
        assert process_figures(daemon)["descriptors"] > 1000


def test_a_full_queue_says_when_to_come_back(serve):
    daemon = serve(*SMALL, "--max-requests", "2", scripted=True)
    with contextlib.ExitStack() as stack:
        for seed in range(2):
            daemon.say(hang=True)
            stack.enter_context(daemon.http.stream("POST", "/v1/chat/completions", json=Agent(seed).body(stream=True)))
        refused = Agent(2).turn(daemon.http)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert len(daemon.get("status")["running"]) == 2
    for _ in range(2):
        daemon.wait_for_log("cancelled")
    Agent(2).turn(daemon.http).raise_for_status()


def test_a_soak_leaves_memory_descriptors_and_the_log_flat(serve):
    # AddressSanitizer would hold on to freed memory.
    environment = {"ASAN_OPTIONS": "quarantine_size_mb=0"}
    daemon = serve(*SMALL, "--kv-memory", "2MiB", "--disk-cache", "16MiB", environment=environment)
    seconds = float(os.environ.get("HEARTH_TEST_SOAK_SECONDS", 1200 if LONG else 0))
    seeds, samples, started = itertools.count(), [], time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        while len(samples) < 8 or time.monotonic() - started < seconds:
            list(pool.map(lambda seed: live(daemon, seed, 4), itertools.islice(seeds, 4)))
            samples.append(process_figures(daemon))
            time.sleep(seconds / 1200)
    quarter = len(samples) // 4
    second, last = (
        {name: statistics.median(sample[name] for sample in part) for name in ("memory", "descriptors", "wal")}
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    print(f"{daemon.get('status')['totals']['requests']} requests; second quarter {second}, last {last}")
    assert last["memory"] - second["memory"] < 8e6
    assert last["descriptors"] - second["descriptors"] <= 4
    assert max(sample["wal"] for sample in samples) < 16e6


@pytest.mark.timing
def test_ten_times_the_sessions_and_ledger_make_a_turn_no_dearer(serve):
    daemon = serve(*SMALL, "--kv-memory", "2MiB", "--disk-cache", "16MiB")
    figures, seeds = [], itertools.count()
    for sessions in (300, 2700):
        for seed in itertools.islice(seeds, sessions):
            Agent(seed).turn(daemon.http, max_tokens=1).raise_for_status()
        before = process_figures(daemon)
        for seed in itertools.islice(seeds, 50):
            live(daemon, seed, 3)
            daemon.get("status")
        after = process_figures(daemon)
        figures.append((after["ticks"] - before["ticks"], after["memory"]))
    (time_before, memory_before), (time_after, memory_after) = figures
    print(f"at ten times the size: time {time_after / time_before:.2f}x, memory {memory_after / memory_before:.2f}x")
    assert time_after < 2 * time_before
    assert memory_after < 2 * memory_before


def test_each_limit_is_refused_by_name_under_a_memory_cap(serve):
    daemon = serve(*SMALL, "--kv-memory", "2MiB")
    if process_figures(daemon)["memory"] < 150e6:  # a sanitizer reserves more than any cap
        resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    user = {"role": "user", "content": "x"}
    tools = [{"function": {"name": f"t{number}"}} for number in range(4097)]
    for options, words in [
        ({"content": b" " * ((64 << 20) + 1)}, "64 MiB"),
        ({"headers": {"padding": "x" * 65536}}, "64 KiB"),
        ({"content": b"[" * (60 << 20)}, "128"),
        ({"json": {"messages": [user], "tools": tools}}, "4096"),
        ({"json": {"messages": [user] * 100_001}}, "100000"),
        ({"content": b'{"messages": [' + b"{}," * (20 << 20) + b"{}]}"}, "limit"),
        ({"json": {"messages": [{"role": "user", "content": prose(0, 1000) * 50}]}}, "too long"),
    ]:
        reply = daemon.http.post("/v1/chat/completions", **options)
        assert reply.status_code in (400, 413, 431)
        assert words in reply.json()["error"]["message"]
    Agent(0).turn(daemon.http).raise_for_status()


def test_ten_huge_prompts_at_once_are_refused_under_a_memory_cap_while_a_session_goes_on(serve):
    daemon = serve(*SMALL, "--kv-memory", "2MiB")
    size = 30_000_000 if LONG else 3_000_000
    if process_figures(daemon)["memory"] < 150e6:  # a sanitizer reserves more than any cap
        resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (10**9, 10**9))
    page = prose(0, 5)
    for texts in (["a" * size], [page * (size // len(page))], [page] * (size // len(page))):
        body = json.dumps({"messages": [{"role": "user", "content": text} for text in texts]}).encode()
        with ThreadPoolExecutor(10) as pool:
            replies = [pool.submit(daemon.http.post, "/v1/chat/completions", content=body) for _ in range(10)]
            live(daemon, len(texts[0]), 2)
        assert {reply.result().json()["error"]["code"] for reply in replies} == {"context_length_exceeded"}


def test_ordinary_oddities_are_served(serve):
    daemon = serve(*SMALL)
    nulls = dict.fromkeys(["stop", "top_p", "stream", "stream_options", "tool_choice", "seed", "response_format", "n"])
    body = json.dumps(Agent(0).body(**nulls)).encode()
    for content in (b"\xef\xbb\xbf" + body, body.replace(b"read ", b"\\ud83d ", 1), iter([body[:9], body[9:]])):
        daemon.http.post("/v1/chat/completions", content=content).raise_for_status()
    with socket.create_connection(("127.0.0.1", daemon.port)) as client, client.makefile("rb") as replies:
        client.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nx-api-key: test-key\r\nexpect: 100-continue\r\n")
        client.sendall(b"content-length: %d\r\n\r\n" % len(body))
        assert [replies.readline(), replies.readline()] == [b"HTTP/1.1 100 Continue\r\n", b"\r\n"]
        client.sendall(body)
        assert replies.readline().startswith(b"HTTP/1.1 200")
