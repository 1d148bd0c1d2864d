"""What months of use do to the database. bench/growth.py has the same traffic at full size."""

import contextlib
import sqlite3

import pytest

from bench.growth import FUNCTIONS, HEAD, KINDS, Conversation, Talker, Traffic, words
from tests.models.conftest import eventually
from tests.upstream.conftest import stand_in
from tests.upstream.providers import OpenAi

__all__ = ["stand_in"]


@pytest.fixture
def talking(serve, stand_in, tiny_model):
    server = stand_in(Talker, tiny_model, context=1 << 17)
    return lambda *flags: serve("--upstream", f"vllm={server.url}", "--context", str(1 << 17), *flags)


def poster(daemon, **more):
    def post(path, body, headers):
        return daemon.http.post(path, json=body, headers=headers | more).raise_for_status().json()

    return post


def ask(daemon, query):
    with contextlib.closing(sqlite3.connect(f"file:{daemon.state}/hearth.db?mode=ro", uri=True)) as database:
        return database.execute(query).fetchone()[0]


def size(daemon):
    return ask(daemon, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")


@pytest.mark.parametrize("kind", KINDS)
def test_a_turn_costs_the_same_room_however_long_the_session(talking, kind):
    daemon = talking()
    conversation = Conversation(poster(daemon), KINDS[kind], typed_bytes=400)
    sizes, prompts = [], []
    for _ in range(3):
        for _ in range(20):
            conversation.turn()
        sizes.append(size(daemon))
        prompts.append(daemon.prompt(conversation.ids[-1]))
    assert sizes[2] - sizes[1] < 20 * 13_000
    daemon.restart()
    assert [daemon.prompt(id) for id in conversation.ids[19::20]] == prompts


def test_a_hosted_session_that_is_rendered_again_at_each_turn_grows_evenly(serve, stand_in):
    daemon = serve("--upstream", f"openai={stand_in(OpenAi).url}", model=None, environment={"OPENAI_API_KEY": "key"})
    conversation, sizes = Conversation(poster(daemon), KINDS["a clock under exact"], typed_bytes=400), []
    for _ in range(60):
        conversation.turn()
        sizes.append(size(daemon))
    assert sizes[59] - sizes[39] < 20 * 13_000


@pytest.mark.parametrize("way", ["chat", "plugin", "hosted"])
def test_sessions_share_their_head_until_the_last_is_erased(talking, serve, stand_in, way):
    hosted = ("--upstream", f"openai={stand_in(OpenAi).url}")
    daemon = serve(*hosted, model=None, environment={"OPENAI_API_KEY": "key"}) if way == "hosted" else talking()
    empty, post = size(daemon), poster(daemon)

    def begin(seed):
        if way == "plugin":
            tools = [{"type": "function", "function": one} for one in FUNCTIONS]
            session = post("/hearth/v1/sessions", {"system": HEAD, "tools": tools}, {})["id"]
            post(f"/hearth/v1/sessions/{session}/system", {"system": HEAD + "!"}, {})
        else:
            Conversation(post, Traffic(), seed, 100).turn()

    def is_on_disk(text):
        return any(text.encode() in file.read_bytes() for file in daemon.state.glob("hearth.db*"))

    begin("first")
    one = size(daemon)
    for seed in range(40):
        begin(seed)
    assert size(daemon) - one < 40 * 8000
    full = size(daemon)

    last, *others = [session["id"] for session in daemon.get("sessions")["sessions"]]
    for session in others:
        daemon.http.delete(f"/hearth/v1/sessions/{session}").raise_for_status()
    assert not is_on_disk(words((0, 0), 100).split("\n")[0])
    daemon.restart()
    assert HEAD in daemon.get(f"sessions/{last}/export")["system"]
    lines = HEAD.split("\n")
    assert any(map(is_on_disk, lines))
    assert post("/hearth/v1/prune", {"older_than": "0s"}, {})["sessions"] == [last]
    assert not any(map(is_on_disk, lines))
    assert ask(daemon, "SELECT (SELECT count(*) FROM pieces) + (SELECT count(*) FROM piece_uses)") == 0
    assert empty <= (daemon.state / "hearth.db").stat().st_size == size(daemon) < full


def test_tenants_share_no_piece(talking, tmp_path):
    (tmp_path / "config.toml").write_text('[tenants.guest]\nkey = "a-long-enough-guest-key"\n')
    daemon = talking("--config", tmp_path / "config.toml")
    Conversation(poster(daemon), Traffic("responses")).turn()
    Conversation(poster(daemon, authorization="Bearer a-long-enough-guest-key"), Traffic("responses")).turn()
    for tenant in ("default", "guest"):
        assert ask(daemon, f"SELECT sum(length(bytes)) FROM pieces WHERE tenant = '{tenant}'") > 2 * len(HEAD)


def test_a_chain_that_is_held_in_memory_still_ends_where_a_response_is_deleted(talking):
    daemon = talking()
    conversation = Conversation(poster(daemon), Traffic("chain"), typed_bytes=50)
    for _ in range(4):
        conversation.turn()
    prompt = daemon.prompt(conversation.ids[-1])
    assert all(message["content"] in prompt for message in conversation.messages[:-1])

    def go_on(id):
        return daemon.http.post("/v1/responses", json={"input": "More.", "previous_response_id": id})

    fork = go_on(conversation.ids[0]).json()
    assert conversation.messages[2]["content"] not in daemon.prompt(fork["id"])
    daemon.http.delete(f"/v1/responses/{conversation.ids[1]}").raise_for_status()
    assert [go_on(id).status_code for id in conversation.ids] == [200, 404, 404, 404]
    poster(daemon)("/hearth/v1/prune", {"older_than": "0s"}, {})
    assert go_on(conversation.ids[0]).status_code == 404


def test_old_sessions_are_indexed_and_pruned_after_the_daemon_is_ready(talking):
    daemon = talking()
    oldest = Conversation(poster(daemon), Traffic(), "oldest", 100)
    oldest.turn()
    for _ in range(300):
        poster(daemon)("/hearth/v1/sessions", {"system": "Be brief."}, {})
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state / "hearth.db")) as database, database:
        database.execute("DELETE FROM index_rules")
        database.execute("UPDATE entries SET path = NULL, path_without_ids = NULL, fingerprint = NULL")
    daemon.start()
    eventually(lambda: "sessions are indexed" in "".join(daemon.log))
    oldest.turn()
    assert len({daemon.row(id)["session"] for id in oldest.ids}) == 1

    daemon.flags += ("--keep-text", "1ms")
    daemon.restart()
    eventually(lambda: "unused: 301" in "".join(daemon.log))
    assert daemon.get("sessions")["sessions"] == []


def test_forks_rewinds_and_breakpoints_at_entries_without_rows_outlive_a_restart(talking):
    daemon = talking()
    conversation = Conversation(poster(daemon), KINDS["a clock under exact"], typed_bytes=100)
    for _ in range(12):
        conversation.turn()
    (session,) = [one["id"] for one in daemon.get("sessions")["sessions"]]

    def ask_for(action, body):
        return poster(daemon)(f"/hearth/v1/sessions/{session}/{action}", body, {})

    def messages_after_a_restart(id):
        return daemon.restart().get(f"sessions/{id}/export")["messages"]

    whole = messages_after_a_restart(session)
    fork = ask_for("fork", {"at": 5})["id"]
    ask_for("rewind", {"to": 9})
    ask_for("breakpoints", {"name": "ninth"})
    ask_for("rewind", {"to": 3})
    assert messages_after_a_restart(session) == whole[:3]
    ask_for("rewind", {"to": "ninth"})
    assert messages_after_a_restart(session) == whole[:9]
    daemon.http.delete(f"/hearth/v1/sessions/{session}").raise_for_status()
    assert messages_after_a_restart(fork) == whole[:5]
