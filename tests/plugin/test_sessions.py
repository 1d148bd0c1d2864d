import json
import re
import signal
import time

import openapi_spec_validator

from tests.e2e.daemon import call
from tests.models.conftest import eventually
from tests.plugin.contract import ROOT, SPEC, CheckedClient, checked_events
from tests.plugin.traffic import ask

SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}}}
NOTES = {"name": "find_note", "description": "Looks up a team note.", "inputSchema": SCHEMA}


def user(words):
    return [{"role": "user", "content": words}]


def result_for(turn, content):
    return [{"role": "tool", "tool_call_id": turn["message"]["tool_calls"][0]["id"], "content": content}]


def follows(later, earlier):
    return later["cached_tokens"] >= earlier["prompt_tokens"] + earlier["output_tokens"] - 1 and not later["cause"]


def test_the_openapi_file_is_valid_and_has_every_route():
    openapi_spec_validator.validate(json.loads(json.dumps(SPEC)))
    source = "".join(path.read_text() for path in (ROOT / "daemon").rglob("*.cpp"))
    assert set(re.findall(r'"/hearth/v1(/[^"]*)"', source)) == set(SPEC["paths"])


def test_a_plugin_sends_only_what_is_new_across_a_kill(api):
    session = api.create()
    first = api.turn(session, "Remember 7.", "<think>Seven.</think>Noted.")
    second = api.turn(session[:10], "And 8.")
    assert follows(second, first)
    api.daemon.restart(signal.SIGKILL)
    third = api.turn(session, "Which?")
    assert all(words in third["prompt"] for words in ("Be brief.", "Remember 7.", "Seven.", "And 8.", "Which?"))
    shown = api("GET", f"sessions/{session}")
    assert (shown["title"], shown["totals"]["requests"]) == ("Remember 7.", 3)
    assert shown["resident"]["device"] == shown["context_tokens"]
    assert [listed["id"] for listed in api("GET", "sessions")["sessions"]] == [session]
    assert api("GET", "status")["totals"] == shown["totals"]


def test_two_sessions_with_the_same_words_stay_two(api):
    sessions = [api.create(), api.create()]
    assert [api.turn(session, words)["session"] for words in ("Hi", "Go") for session in sessions] == sessions * 2


def test_tools_come_and_go_without_a_miss(api):
    session = api.create(tools=[{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}])
    first = api.turn(session, "Hi")
    changed = api("POST", f"sessions/{session}/tools", {"add": {"tools": [NOTES]}, "remove": ["read"]})
    assert changed["tools"] == ["find_note"]
    second = api.turn(session, "My note?", call("find_note", key="a"))
    assert follows(second, first)
    assert "Looks up a team note." in second["prompt"]
    assert follows(api.turn(session, result_for(second, "Buy milk.")), second)


def test_deferred_tools_are_found_through_a_search_that_the_plugin_never_sees(api):
    session = api.create(
        tools={"tools": [NOTES, {**NOTES, "name": "tides", "description": "Sea."}], "defer_loading": True}
    )
    api.daemon.say(call("search_tools", query="team note"))
    first = api.turn(session, "My note?", call("find_note", key="a"), idempotency_key="k")
    assert [made["function"]["name"] for made in first["message"]["tool_calls"]] == ["find_note"]
    assert "tides" not in first["prompt"]
    again = api("POST", f"sessions/{session}/turns", {"messages": user("My note?"), "idempotency_key": "k"})
    assert again["choices"][0]["message"] == first["message"]
    second = api.turn(session, result_for(first, "Buy milk."))
    assert (second["cause"], second["update_tokens"]) == (None, 0)

    copy = api("POST", "sessions", api("GET", f"sessions/{session}/export"))["id"]
    assert api.turn(copy, "Again")["prompt"] == api.turn(session, "Again")["prompt"]


def test_breakpoints_forks_and_rewinds(api):
    session = api.create()
    first = api.turn(session, "Step one.")
    named = api("POST", f"sessions/{session}/breakpoints", {"name": "start", "ttl": "1h"})
    assert named["breakpoints"][0]["until"] == named["pinned_until"] > time.time() + 3000
    second = api.turn(session, "Step two.")

    for place in ("start", first["id"], 2):
        fork = api("POST", f"sessions/{session}/fork", {"at": place})["id"]
        other = api.turn(fork, "Another way.")
        assert (other["session"], "Step two." in other["prompt"], follows(other, first)) == (fork, False, True)
    assert follows(api.turn(api("POST", f"sessions/{session}/fork")["id"], "More."), second)

    api("POST", f"sessions/{session}/rewind", {"to": "start"})
    assert "Step two." not in api.turn(session, "Step 2b.")["prompt"]
    api("POST", f"sessions/{session}/rewind", {"to": second["id"]})
    assert follows(api.turn(session, "Step three."), second)
    api("POST", f"sessions/{session}/rewind", {"to": "nowhere"}, 404)
    api("POST", f"sessions/{session}/rewind", {"to": 99}, 400)
    assert api("POST", f"sessions/{session}/breakpoints", {"name": "start", "ttl": "none"})["breakpoints"] == []


def test_a_pin_follows_the_session_and_survives_a_restart(api):
    session = api.create(retention="LONG")
    api.turn(session, "Hi")
    last = api.turn(session, "More")
    api.daemon.restart()
    shown = api("GET", f"sessions/{session}")
    assert shown["pinned_until"] > time.time() + 23 * 3600
    assert shown["resident"]["disk"] == shown["context_tokens"]
    assert [lease["tokens"] for lease in api("GET", "status")["leases"] if lease["explicit"]] == [
        shown["context_tokens"]
    ]
    assert follows(api.turn(session, "Back"), last)
    assert api("POST", f"sessions/{session}/pin", {"retention": "none"})["pinned_until"] is None
    api("POST", f"sessions/{session}/pin", {"retention": "soon"}, 400)


def test_a_retried_turn_is_taken_once(api):
    session = api.create()
    route, body = f"sessions/{session}/turns", {"messages": user("Pay once.")}
    api.daemon.say("Paid.")
    first = api("POST", route, body, **{"idempotency-key": "a"})
    api.daemon.restart()
    assert api("POST", route, body, **{"idempotency-key": "a"}) == first
    streamed = api.daemon.http.post(
        f"/hearth/v1/{route}", json={**body, "stream": True}, headers={"idempotency-key": "a"}
    )
    assert '"content":"Paid."' in streamed.text
    api("POST", route, {"messages": user("Other.")}, 409, **{"idempotency-key": "a"})
    assert api.turn(session, "Next")["prompt"].count("Pay once.") == 1


def test_a_second_writer_gets_a_conflict_and_a_cancelled_turn_leaves_no_trace(api):
    session = api.create()
    first = api.turn(session, "Hi")
    api.daemon.say(hang=True)
    body = {"messages": user("Slow."), "stream": True, "idempotency_key": "slow"}
    with api.daemon.http.stream("POST", f"/hearth/v1/sessions/{session}/turns", json=body) as running:
        api("POST", f"sessions/{session}/turns", {"messages": user("Me too.")}, 409)
        api("POST", f"sessions/{session}/tools", {"add": [NOTES]}, 409)
        api("DELETE", f"sessions/{session}", status=409)
        assert api("POST", f"sessions/{session}/cancel") == {"cancelled": True}
        assert "cancelled" in running.read().decode()
    assert api("POST", f"sessions/{session}/cancel") == {"cancelled": False}
    retry = api.turn(session, "Slow.", idempotency_key="slow")
    assert follows(retry, first)
    assert (retry["prompt"].count("Slow."), "Me too." in retry["prompt"]) == (1, False)


def test_compaction_on_request_is_a_hit_and_keeps_the_old_branch(api):
    session = api.create(tools=[NOTES])
    api.turn(session, "A long story. " * 200)
    asked = api.turn(session, "My note?", call("find_note", key="a"))
    api.daemon.say("A story was told.")
    done = api("POST", f"sessions/{session}/compact", {"focus": "Keep the moral."})
    summary = api("GET", f"requests/{done['request']}")
    assert summary["cached_tokens"] >= asked["prompt_tokens"] - 10
    assert "Keep the moral." in api.daemon.prompt(done["request"])
    assert done["tokens_after"] < done["tokens_before"] / 2

    after = api.turn(session, result_for(asked, "Buy milk."))
    assert re.search(r"A story was told\..*find_note.*Buy milk\.", after["prompt"], re.S)
    assert "A long story." not in after["prompt"]
    api("POST", f"sessions/{session}/rewind", {"to": asked["id"]})
    assert follows(api.turn(session, result_for(asked, "Buy milk.")), asked)


def test_compaction_comes_by_itself_only_under_pressure(serve):
    api = CheckedClient(serve("--context", "1024", scripted=True))
    session = api.create()
    api.daemon.say("They talked.", when="Summarise the conversation")
    turns = [api.turn(session, f"Part {number}. " + "word " * 150) for number in range(6)]
    assert ["They talked." in turn["prompt"] for turn in turns] == [False] * 4 + [True] * 2
    assert ["compacted first" in "".join(turn["notes"]) for turn in turns] == [False] * 4 + [True, False]
    assert api("GET", f"sessions/{session}")["totals"]["recomputed_tokens"] == 0
    too_long = api("POST", f"sessions/{session}/turns", {"messages": user("word " * 2000)}, 400)
    assert too_long["error"]["code"] == "context_length_exceeded"


def test_deleting_erases_the_text_and_the_kv_but_not_a_fork_or_the_ledger(api):
    session = api.create(retention="1h")
    first = api.turn(session, "Hi")
    fork = api("POST", f"sessions/{session}/fork")["id"]
    api.turn(fork, "Fork.")
    secret = api.turn(session, "The password is marzipan. " * 20)
    api("DELETE", f"sessions/{session}")

    api("GET", f"sessions/{session}", status=404)
    assert api.daemon.http.get(f"/hearth/v1/requests/{secret['id']}/prompt").status_code == 404
    assert api("GET", f"requests/{secret['id']}/explanation")["divergence"] is None
    assert not any(b"marzipan" in path.read_bytes() for path in api.daemon.state.glob("hearth.db*"))
    assert follows(api.turn(fork, "Still here?"), first)
    again = api.create()
    api.turn(again, "Hi")
    assert api.turn(again, "The password is marzipan. " * 20)["hit_rate"] < 0.5


def test_pruning_spares_pinned_sessions_and_keep_text_prunes_at_start(api):
    pinned, plain = api.create(retention="1h"), api.create()
    api.turn(pinned, "Hi")
    assert api("POST", "prune", {"older_than": "1d"})["sessions"] == []
    assert "Would erase 1 session " in api.daemon.cli("prune", "--older-than", "0s", "--dry-run").stdout
    assert api("POST", "prune", {"older_than": "0s"})["sessions"] == [plain]
    api.create()
    api.daemon.flags = ("--keep-text", "1ms")
    api.daemon.restart()
    eventually(lambda: "sessions erased" in "".join(api.daemon.log))
    assert [listed["id"] for listed in api("GET", "sessions")["sessions"]] == [pinned]


def test_events_tell_of_progress_turns_misses_and_leases(api):
    def next_of(events, kind):
        return next(event for event in events if event["type"] == kind)

    def chat(words, *later):
        return ask(api.daemon, "Be brief.", words, "Yes.", "A long second message. " * 9, *later)

    session = api.create()
    with api.daemon.http.stream("GET", "/hearth/v1/events?warn=1h") as reply:
        events = checked_events(reply)
        assert next(events)["type"] == "ready"
        api.daemon.say(hang=True)
        with api.daemon.http.stream(
            "POST", f"/hearth/v1/sessions/{session}/turns", json={"messages": user("Hi"), "stream": True}
        ):
            assert next_of(events, "progress")["session"] == session
        assert next_of(events, "turn")["outcome"] == "cancelled"
        reply = chat("One")["reply"]
        assert next_of(events, "expiring")["until"] < time.time() + 301
        chat("Two", reply, "Go on.")
        assert next_of(events, "miss")["cause"] == "messages_changed"
    with api.daemon.http.stream("GET", "/hearth/v1/events", headers={"last-event-id": "2"}) as reply:
        assert next_of(checked_events(reply), "turn")["cause"] == "messages_changed"
    assert api("GET", "report?by=cause")["rows"][1]["key"] == "messages_changed"
    assert api("GET", "connection") == {"url": api.daemon.url, "api_key": api.daemon.key}
