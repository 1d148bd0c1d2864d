"""Starting, waiting, leaving and stopping."""

import contextlib
import json
import shutil
import signal
import sqlite3
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.daemon import Daemon

HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}


def events_of(reply):
    return (json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: {"))


def refusal_of(daemon):
    done = subprocess.run(
        daemon.command(), capture_output=True, text=True, env=daemon.environment, timeout=60, check=False
    )
    assert done.returncode in (1, 2), done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("path", "body", "is_keep_alive"),
    [
        ("/v1/chat/completions", HELLO, lambda event: event["choices"][0]["delta"] == {}),
        ("/v1/messages", HELLO, lambda event: event["type"] == "ping"),
        ("/v1/responses", {"input": "Hello"}, lambda event: event["type"] == "response.in_progress"),
    ],
)
def test_a_waiting_stream_gets_real_events_and_leaving_cancels_it(serve, path, body, is_keep_alive):
    daemon = serve("--keep-alive", "10ms", scripted=True)
    daemon.say(hang=True)
    with daemon.http.stream("POST", path, json={**body, "stream": True}) as reply:
        events = events_of(reply)
        next(events)
        assert all(is_keep_alive(next(events)) for _ in range(3))
        assert [turn["id"] for turn in daemon.get("status")["running"]] == [reply.headers["request-id"]]
    daemon.wait_for_log("cancelled")
    assert daemon.row(reply.headers["request-id"])["outcome"] == "cancelled"


def test_a_client_that_leaves_keeps_what_was_computed(real):
    body = {
        "messages": [{"role": "user", "content": "Remember this line. " * 600}],
        "max_tokens": 500,
        "ignore_eos": True,
    }
    with real.http.stream("POST", "/v1/chat/completions", json={**body, "stream": True}) as reply:
        while real.get("status")["running"][0]["ready_tokens"] < 200:
            pass
    real.wait_for_log(reply.headers["request-id"])
    left = real.row(reply.headers["request-id"])
    assert left["outcome"] == "cancelled"
    retry = real.row(real.http.post("/v1/chat/completions", json={**body, "max_tokens": 1}).json()["id"])
    assert (
        retry["cached_tokens"] >= min(left["cached_tokens"] + left["computed_tokens"], left["prompt_tokens"] - 1) >= 200
    )
    assert (retry["session"], retry["recomputed_tokens"]) == (left["session"], 0)


def test_simultaneous_requests_compute_their_prefix_once(serve):
    daemon = serve()

    def ask(number):
        messages = [
            {"role": "system", "content": "A shared rule. " * 2000},
            {"role": "user", "content": f"Task {number}"},
        ]
        return daemon.row(
            daemon.http.post("/v1/chat/completions", json={"messages": messages, "max_tokens": 2}).json()["id"]
        )

    with ThreadPoolExecutor(6) as pool:
        rows = list(pool.map(ask, range(6)))
    assert sum(row["computed_tokens"] for row in rows) < 1.1 * rows[0]["prompt_tokens"]


def test_sigterm_tells_running_streams_and_leaves_no_socket(scripted):
    scripted.say(hang=True)
    with scripted.http.stream("POST", "/v1/messages", json={**HELLO, "stream": True}) as reply:
        events = events_of(reply)
        next(events)
        assert scripted.stop() == 0
        assert list(events)[-1]["error"]["type"] == "overloaded_error"
    assert not (scripted.state / "hearth.sock").exists()
    assert scripted.start().row(reply.headers["request-id"])["outcome"] == "cancelled"


def test_an_acknowledged_turn_survives_sigkill_and_the_stale_socket_is_replaced(scripted):
    scripted.say("<think>A private plan.</think>Yes.")
    first = scripted.http.post("/v1/chat/completions", json={**HELLO, "max_tokens": 50}).json()
    scripted.restart(signal.SIGKILL)
    assert "A private plan." in scripted.cli("session", scripted.row(first["id"])["session"], "export").stdout
    messages = [*HELLO["messages"], {"role": "assistant", "content": "Yes."}, {"role": "user", "content": "Go"}]
    second = scripted.http_client("socket").post("/v1/chat/completions", json={**HELLO, "messages": messages}).json()
    assert scripted.row(second["id"])["session"] == scripted.row(first["id"])["session"]


def test_a_key_is_made_once_and_state_is_private(serve):
    daemon = serve(key=None)
    key = (daemon.state / "api-key").read_text().strip()
    assert key not in "".join(daemon.log)
    daemon.restart()
    assert daemon.http.get("/health").status_code == 200
    assert daemon.http.get("/hearth/v1/status").status_code == 401
    assert daemon.http.get("/hearth/v1/status", headers={"x-api-key": key + "x"}).status_code == 401
    assert daemon.http.get("/hearth/v1/status", headers={"x-api-key": key}).status_code == 200
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in [daemon.state, *daemon.state.iterdir()])


def test_a_second_daemon_and_a_busy_port_are_refused(serve, build, tiny_model, tmp_path):
    daemon = serve()
    assert f"another hearth (process {daemon.process.pid})" in refusal_of(daemon)
    assert str(daemon.port) in refusal_of(Daemon(build, tiny_model, tmp_path, "--port", str(daemon.port)))
    assert daemon.http_client("socket").get("/health").status_code == 200


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--contxt", "9"], "did you mean --context"),
        (["--kv-memory", "lots"], "kv-memory"),
        (["--response-cache", "exact", "--response-cache-size", "0"], "needs a size"),
        (["--chat-format", "alpaca"], "qwen3"),
        (["--chat-format", "llama3"], "<|eot_id|>"),
    ],
)
def test_a_wrong_setting_is_named(build, tiny_model, tmp_path, flags, words):
    assert words in refusal_of(Daemon(build, tiny_model, tmp_path, *flags))


def test_a_missing_model_is_named_at_the_start(build, serve, tmp_path):
    assert "/no/such/model" in refusal_of(Daemon(build, "/no/such/model", tmp_path))
    daemon = serve("--model", "/no/such/model")
    daemon.stop()
    assert "'/no/such/model' is not a folder" in "".join(daemon.log)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json", "generation_config.json"])
def test_a_cut_model_file_is_named(build, tiny_model, tmp_path, name):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    (model / name).write_bytes((model / name).read_bytes()[:-40])
    assert name in refusal_of(Daemon(build, model, tmp_path))


def test_the_database_is_versioned_and_a_newer_one_is_left_alone(serve):
    daemon = serve()
    daemon.http.post("/v1/chat/completions", json=HELLO).raise_for_status()
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state / "hearth.db")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        assert database.execute("PRAGMA user_version").fetchone() == (5,)
        assert "Hello" not in repr(database.execute("SELECT * FROM requests").fetchall())
        database.execute("PRAGMA user_version = 99")
    assert "format version 99" in refusal_of(daemon)
    (daemon.state / "hearth.db").write_bytes(b"not a database" * 100)
    assert "hearth.db" in refusal_of(daemon)
