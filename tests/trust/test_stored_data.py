import contextlib
import json
import shutil
import threading
import time
from pathlib import Path

import pytest

from bench.gguf_files import convert
from tests.llama.conftest import program
from tests.trust.agents import SMALL, Agent, check_database
from tests.trust.faults import CLOCK_OFFSET, fault_controls
from tests.trust.make_state import CHAT, GUEST, PORTABLE, PROVIDER_KEY, digest, running
from tests.upstream.conftest import stand_in
from tests.upstream.providers import Anthropic
from tests.upstream.test_llama_server import LlamaServer
from tests.upstream.test_providers import without_marks

__all__ = ["program", "stand_in"]

FORMATS = sorted((Path(__file__).parent / "formats").glob("v*"))
RELEASES = sorted((Path(__file__).parent / "states").iterdir())
YEAR = 365 * 86400


@pytest.mark.parametrize("folder", FORMATS, ids=[folder.name for folder in FORMATS])
def test_what_each_format_stored_still_opens_whole(serve, folder):
    """A folder is never changed. It holds what a release wrote, and in facts.json what that release read back."""
    facts = json.loads((folder / "facts.json").read_text())
    daemon = serve(*SMALL, "--config", folder / "config.toml")
    daemon.stop()
    for file in daemon.state.glob("*.db*"):
        file.unlink()
    for file in folder.glob("*.db"):
        shutil.copyfile(file, daemon.state / file.name)
    daemon.start()
    for path, expected in facts["routes"].items():
        assert_contains(daemon.get(path), expected)
    assert daemon.prompt(facts["request"]) == facts["prompt"]
    assert daemon.http.get(f"/v1/responses/{facts['response']}").is_success
    if "input_items" in facts:
        assert daemon.http.get(f"/v1/responses/{facts['response']}/input_items").json()["data"] == facts["input_items"]

    reply = daemon.http.post("/v1/chat/completions", json=facts["next_request"])
    assert reply.headers["hearth-session"] == facts["session"]
    assert daemon.cli("import", folder / "export.json").stdout.startswith("ses_")


def assert_contains(actual, expected):
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_contains(actual[name], value)
    elif isinstance(expected, list):
        for one, value in zip(actual, expected, strict=True):
            assert_contains(one, value)
    else:
        assert actual == expected


@pytest.fixture(params=RELEASES, ids=[folder.name for folder in RELEASES])
def reopen(request, build, tiny_model, tmp_path_factory):
    """Starts today's daemon on a copy of what make_state.py had a release write, `after` so many seconds."""

    def start(name, *flags, after=60, environment=PORTABLE, prepare=lambda state: None):
        folder = shutil.copytree(request.param / name, tmp_path_factory.mktemp("release") / name)
        # Git does not keep these modes.
        for path in [folder, *folder.rglob("*")]:
            path.chmod(0o700 if path.is_dir() else 0o600)
        prepare(folder / "state")
        facts = json.loads((folder / "facts.json").read_text())
        controls, preload = fault_controls(build, folder)
        controls[CLOCK_OFFSET] = facts["made_at"] + after - time.time()
        model = tiny_model if name == "local" else None
        return daemons.enter_context(running(build, model, folder, *flags, environment=environment | preload)), facts

    with contextlib.ExitStack() as daemons:
        yield start


def go_on(daemon, session):
    """Sends the session's next turn, which must join it. Returns the reply, the prompt and the ledger's row."""
    reply = daemon.http.post(CHAT, json=session["next_request"], headers=session["headers"]).raise_for_status()
    assert reply.headers["hearth-session"] == session["id"]
    row = f"/hearth/v1/requests/{reply.headers['request-id']}"
    prompt = daemon.http.get(f"{row}/prompt", headers=session["headers"]).raise_for_status().text
    return reply.json()["choices"], prompt, daemon.http.get(row, headers=session["headers"]).json()


def assert_reads_as_the_release_did(daemon, facts):
    assert not [line for line in daemon.log if "warning" in line or "error" in line]
    for path, expected in facts["routes"].items():
        assert_contains(daemon.get(path), expected)
    for request, expected in facts["prompt_digests"].items():
        assert digest(daemon.prompt(request)) == expected


def test_the_key_settings_and_records_of_a_release_hold(reopen, request):
    daemon, facts = reopen("local")
    assert_reads_as_the_release_did(daemon, facts)
    assert_contains(daemon.http.get(f"/v1/responses/{facts['response']['id']}").json(), facts["response"])

    stored = request.node.callspec.params["reopen"] / "local/state/api-key"
    assert daemon.http.headers["authorization"] == f"Bearer {stored.read_text().strip()}"
    assert daemon.http.get("/hearth/v1/status", headers={"authorization": "Bearer other"}).status_code == 401
    guests = daemon.http.get("/hearth/v1/sessions", headers=GUEST).json()["sessions"]
    assert [session["id"] for session in guests] == [facts["sessions"]["guest"]["id"]]

    _, _, row = go_on(daemon, facts["sessions"]["pinned"])
    assert_contains(row, {"price_input": 2, "price_cache_read": 0.2, "price_output": 12, "price_per_hour": 0.05})


def test_the_promises_of_a_release_hold(reopen):
    daemon, facts = reopen("local")
    promised = [lease for lease in daemon.get("status")["leases"] if lease["explicit"]]
    assert [lease["session"] for lease in promised] == [facts["sessions"]["pinned"]["id"]]
    assert promised[0]["resident"]["disk"] > 0


def test_a_cached_reply_of_a_release_is_still_a_hit(reopen):
    daemon, facts = reopen("local")
    reply = daemon.http.post(CHAT, json=facts["question"])
    assert reply.headers["hearth-cache"] == "exact"
    assert_contains(reply.json()["choices"][0]["message"], facts["answer"])


@pytest.mark.parametrize(
    ("after", "environment"), [(60, PORTABLE), (10 * YEAR, {})], ids=["at once", "years later on this processor"]
)
def test_the_blocks_of_a_release_are_reused_or_recomputed_but_never_misread(reopen, after, environment):
    daemon, facts = reopen("local", after=after, environment=environment)
    cold, _ = reopen("local", after=after, environment=environment, prepare=lambda state: shutil.rmtree(state / "kv"))
    # Blocks of other weights, kernels or formats would be in a folder of another name.
    are_ours = len([path for path in (daemon.state / "kv").iterdir() if path.is_dir()]) == 1
    replies = []
    for session in facts["sessions"].values():
        reply, prompt, row = go_on(daemon, session)
        cold_reply, cold_prompt, cold_row = go_on(cold, session)
        assert (reply, prompt) == (cold_reply, cold_prompt)
        assert cold_row["cached_tokens"] == 0
        replies.append(reply)
        assert (row["cached_disk_tokens"] > 0, row["recomputed_tokens"] == 0) == (are_ours, are_ours)
    # Both prompts end in the same words, so a reply does depend on the stored blocks.
    assert replies[0] != replies[1]


def test_the_slot_list_of_a_release_is_read(reopen, program, stand_in, tiny_model, tmp_path):
    flags = ["--parallel", "1", "--slot-save-path", tmp_path]
    server = stand_in(LlamaServer, program, convert(tiny_model, tmp_path / "tiny.gguf"), tmp_path, *flags)

    def move_to_this_port(state):
        slots = json.loads((state / "llama-slots.json").read_text())
        slots["files"][0]["server"] = f"llama={server.url}"
        (state / "llama-slots.json").write_text(json.dumps(slots))

    daemon, facts = reopen("local", "--upstream", f"llama={server.url}", prepare=move_to_this_port)
    go_on(daemon, facts["behind_llama"])
    # The slot's own file was llama-server's, and is not kept. Asking for it shows that the list was understood.
    daemon.stop()
    assert "a saved slot could not be restored" in "".join(daemon.log)


@pytest.mark.parametrize("kind", ["plain", "signed"])
def test_a_hosted_session_of_a_release_goes_on_with_its_repair(reopen, stand_in, request, kind):
    """`signed` has thinking whose signature holds only if the provider is sent the same prefix as before."""
    provider = stand_in(Anthropic)
    daemon, facts = reopen("hosted", "--upstream", f"anthropic={provider.url}", environment=PROVIDER_KEY)
    assert_reads_as_the_release_did(daemon, facts)
    session = facts["sessions"][kind]
    reply = daemon.http.post("/v1/messages", json=session["next_request"]).raise_for_status()
    sent, before = without_marks(provider.posts[-1].body), without_marks(session["last_sent"])
    assert reply.headers["hearth-session"] == session["id"]
    assert "2026-03-03" in json.dumps(sent)
    assert sent["messages"][-2:] == session["next_request"]["messages"][-2:]

    if (request.node.callspec.params["reopen"].name, kind) == ("af0c9b2", "plain"):
        # The release repaired this session in a way that is no longer allowed, so the client's own request goes on.
        asked = without_marks(session["next_request"])
        assert [sent[key] for key in ("tools", "system", "messages")] == [
            asked[key] for key in ("tools", "system", "messages")
        ]
        return
    # The first system block is the client's billing line, which differs in every request.
    assert (sent["tools"], sent["system"][1:]) == (before["tools"], before["system"][1:])
    assert sent["messages"][: len(before["messages"])] == before["messages"]


def test_a_backup_taken_while_serving_is_a_whole_state_folder(serve, tmp_path):
    daemon = serve(*SMALL, "--response-cache", "exact")
    before, done = Agent("before"), threading.Event()
    before.turn(daemon.http)

    def work():
        for seed in range(10_000):
            if not done.is_set():
                Agent(seed).turn(daemon.http)

    worker = threading.Thread(target=work)
    worker.start()
    for number in range(3):
        daemon.cli("backup", tmp_path / str(number))
    done.set()
    worker.join()
    for number in range(3):
        check_database(tmp_path / f"{number}/hearth.db", [before])
    copies = sorted((tmp_path / "2").iterdir())
    assert [(file.name, file.stat().st_mode & 0o077) for file in copies] == [("hearth.db", 0), ("responses.db", 0)]
    assert "new or empty" in daemon.cli("backup", tmp_path / "2", check=False).stderr

    daemon.stop()
    daemon.state = tmp_path / "2"
    daemon.start()
    assert before.turn(daemon.http).headers["hearth-session"] == daemon.row(before.acknowledged[0])["session"]


def test_a_newer_response_cache_is_left_untouched(serve):
    daemon = serve(*SMALL, "--response-cache", "exact")
    daemon.stop()
    file = daemon.state / "responses.db"
    content = bytearray(file.read_bytes())
    content[63] = 99  # SQLite's user_version
    file.write_bytes(content)
    daemon.start()
    assert "format version 99" in "".join(daemon.log)
    daemon.stop()
    assert file.read_bytes() == content
