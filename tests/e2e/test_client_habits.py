"""Habits of clients that show only on the wire, and the way from a miss to a line in config.toml."""

import pytest

CALLS = [
    {"id": f"c{n}", "type": "function", "function": {"name": "read", "arguments": f'{{"n": {n}}}'}} for n in (0, 1)
]
RESULTS = [{"role": "tool", "tool_call_id": call["id"], "content": "x = 1"} for call in CALLS]


def chat(daemon, messages, **headers):
    body = {"messages": messages, "max_tokens": 4, "temperature": 0}
    reply = daemon.http.post("/v1/chat/completions", json=body, headers=headers).raise_for_status().json()
    return reply["choices"][0]["message"], daemon.row(reply["id"])


def prompt_for(daemon, *replies):
    messages = [{"role": "user", "content": "Read."}, *({"role": "assistant", **reply} for reply in replies), *RESULTS]
    return daemon.prompt(chat(daemon, messages, **{"hearth-stability": "exact"})[1]["id"])


@pytest.mark.parametrize(
    "pieces",
    [
        [{"content": "Reading."}, {"tool_calls": CALLS}],
        [{"tool_calls": CALLS}, {"content": "Reading."}],
        [{"content": "Reading.", "tool_calls": CALLS[:1]}, {"tool_calls": CALLS[1:]}],
        [{"content": ""}, {"content": "Reading."}, {"tool_calls": CALLS}],
    ],
)
def test_a_reply_in_pieces_is_one_turn(real, pieces):
    assert prompt_for(real, *pieces) == prompt_for(real, {"content": "Reading.", "tool_calls": CALLS})


def test_two_answers_stay_two_turns(real):
    assert "One.<|im_end|>" in prompt_for(real, {"content": "One."}, {"content": "Two."})


def test_the_lines_that_explain_prints_save_the_next_miss(serve, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("")
    daemon = serve("--config", config)

    def prune(name):
        results = [{**result, "content": f"{name} is a long result. " * 60} for result in RESULTS]
        messages = [{"role": "user", "content": f"Read {name}."}, {"role": "assistant", "tool_calls": CALLS}, *results]
        reply, _ = chat(daemon, messages)
        results[0]["content"] = f'<<"archived" \\ {len(name)}00 characters>>'
        return chat(daemon, [*messages, reply, {"role": "user", "content": "Go on."}])[1]

    assert prune("one")["cause"] == "messages_changed"
    config.write_text(daemon.cli("explain").stdout.split("config.toml")[1].split("\n", 1)[1])
    daemon.restart()
    kept = prune("another")
    assert (kept["cause"], kept["repairs"]) == (None, ["cleared_results"])


def test_a_header_from_the_settings_keeps_conversations_apart(serve, tmp_path):
    (tmp_path / "config.toml").write_text('[clients.acme]\nsession_headers = ["X-Acme-Chat"]\n')
    daemon = serve("--config", tmp_path / "config.toml")
    opening = [{"role": "user", "content": "Hello there."}]
    first, again, other = (chat(daemon, opening, **{"x-acme-chat": name})[1]["session"] for name in "aab")
    assert first == again != other
