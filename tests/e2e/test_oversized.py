"""Prompts that are far too long are refused from their start, and large requests that fit are served."""

import gzip
import json
import re

import pytest

from tests.e2e.daemon import Daemon
from tests.upstream.talk import function, prose

CONTEXT = 4096
PAGE = prose(0, 100) + ' "é"\n'
HUGE = PAGE * 400
ESTIMATE = re.compile(rf"prompt is too long: (\d+) tokens > {CONTEXT} maximum \(estimated from its start\)")


def user(content):
    return {"role": "user", "content": content}


def reply_with(**fields):
    return [user("Hello"), {"role": "assistant", "content": "Hi.", **fields}, user("Go on.")]


@pytest.fixture(scope="module")
def daemon(build, tiny_model, tmp_path_factory):
    started = Daemon(build, tiny_model, tmp_path_factory.mktemp("oversized"), "--context", str(CONTEXT)).start()
    yield started
    started.stop()


@pytest.fixture(scope="module")
def huge_tokens(daemon):
    def count(text):
        return daemon.http.post("/v1/messages/count_tokens", json={"messages": [user(text)]}).json()["input_tokens"]

    return (count(PAGE * 2) - count(PAGE)) * 400


CALL = {"id": "call_1", "function": {"name": "read", "arguments": json.dumps({"path": HUGE})}}
RESULT = {"type": "tool_result", "tool_use_id": "toolu_1", "content": [{"text": HUGE, "type": "text"}]}
TOO_LONG = {
    "chat": ("/v1/chat/completions", {"messages": [user(HUGE)], "stream": True}),
    "many messages": ("/v1/chat/completions", {"messages": [user(PAGE)] * 400}),
    "system": ("/v1/messages", {"system": HUGE, "messages": [user("Hello")]}),
    "result": ("/v1/messages", {"messages": [user([RESULT])]}),
    "responses": ("/v1/responses", {"input": HUGE}),
    "completion": ("/v1/completions", {"prompt": HUGE}),
    "infill": ("/infill", {"input_prefix": "", "input_suffix": "", "input_extra": [{"text": HUGE}]}),
    "turn": ("/hearth/v1/sessions/ID/turns", {"messages": [user(HUGE)]}),
    "warm-up": ("/hearth/v1/sessions/ID/warm", {"messages": [user(HUGE)]}),
    "append": ("/hearth/v1/sessions/ID/messages", {"messages": [user(HUGE)]}),
    # The rest show only once they are rendered.
    "reply": ("/v1/chat/completions", {"messages": reply_with(content=HUGE)}),
    "arguments": ("/v1/chat/completions", {"messages": reply_with(tool_calls=[CALL])}),
    "prefill": ("/v1/messages", {"messages": reply_with(content=HUGE)[:2]}),
    "tool": (
        "/v1/chat/completions",
        {"messages": [user("Hello")], "tools": [{"function": function("read") | {"description": HUGE}}]},
    ),
    "appended reply": ("/hearth/v1/sessions/ID/messages", {"messages": reply_with(content=HUGE)}),
}


@pytest.mark.parametrize("case", TOO_LONG)
def test_each_route_gives_its_overflow_error_with_a_fair_estimate(daemon, huge_tokens, case):
    route, body = TOO_LONG[case]
    session = daemon.http.post("/hearth/v1/sessions", json={}).json()["id"]
    reply = daemon.http.post(route.replace("ID", session), json={"model": "any", "max_tokens": 1} | body)
    error = reply.json()["error"]
    assert (reply.status_code, error["code"]) == (400, "context_length_exceeded")
    assert 0.7 < int(ESTIMATE.match(error["message"])[1]) / huge_tokens < 1.4
    assert ("/v1/messages" in route) != (f"maximum context length is {CONTEXT} tokens" in error["message"])


def test_a_compressed_prompt_and_one_that_asks_to_be_cut_are_refused_alike(daemon):
    body = gzip.compress(json.dumps({"input": HUGE, "truncation": "auto"}).encode(), 1)
    message = daemon.http.post("/v1/responses", content=body, headers={"content-encoding": "gzip"}).json()["error"]
    assert ESTIMATE.match(message["message"])
    assert "truncation is not supported" in message["message"]


def test_a_prompt_that_is_only_somewhat_too_long_gets_its_exact_count(daemon):
    body = {"messages": [user(PAGE * 20)], "max_tokens": 1}
    tokens = daemon.http.post("/v1/messages/count_tokens", json=body).json()["input_tokens"]
    message = daemon.http.post("/v1/messages", json=body).json()["error"]["message"]
    assert message == f"prompt is too long: {tokens} tokens > {CONTEXT} maximum"


@pytest.mark.parametrize(
    ("route", "field"), [("/v1/messages/count_tokens", "messages"), ("/v1/responses/input_tokens", "input")]
)
def test_a_prompt_of_any_length_can_be_counted(daemon, huge_tokens, route, field):
    def count(text):
        return daemon.http.post(route, json={field: [user(text)]}).raise_for_status().json()["input_tokens"]

    assert count(HUGE) == count(PAGE) + huge_tokens * 399 // 400


CLEARED = {"role": "system", "content": HUGE, "clear_at": "next_user_message"}
FITTING = {
    "an unknown field": ("/v1/chat/completions", {"messages": [user("Hello") | {"text": HUGE}], "input": HUGE}),
    "a part that becomes a placeholder": ("/v1/chat/completions", {"messages": [user([RESULT])]}),
    "a cleared message": ("/v1/messages", {"messages": [user("Hello"), CLEARED, user("Go on.")]}),
    "a suffix that is left out": ("/infill", {"input_prefix": "def", "input_suffix": HUGE}),
}


@pytest.mark.parametrize("case", FITTING)
def test_text_that_is_not_in_the_prompt_does_not_count(daemon, case):
    route, body = FITTING[case]
    daemon.http.post(route, json={"max_tokens": 1} | body).raise_for_status()


@pytest.mark.parametrize("key", ["messages", "m\\u0065ssages"])
def test_of_two_fields_with_one_name_only_the_later_counts(daemon, key):
    body = f'{{"messages": {json.dumps([user(HUGE)])}, "{key}": {json.dumps([user("Hello")])}, "max_tokens": 1}}'
    daemon.http.post("/v1/chat/completions", content=body).raise_for_status()


def test_megabytes_of_long_tokens_are_counted_exactly_if_they_fit(serve):
    wide = serve("--context", "131072")

    def count(lines):
        body = {"messages": [user(("-" * 64 + "\n") * lines)]}
        return wide.http.post("/v1/messages/count_tokens", json=body).raise_for_status().json()["input_tokens"]

    assert count(40_001) == count(1) + 40_000 * (count(2) - count(1)) < 131072
