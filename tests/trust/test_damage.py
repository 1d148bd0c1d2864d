"""A database that is damaged, deleted or replaced, and one whose upgrade is interrupted."""

import contextlib
import errno
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from pathlib import Path

import pytest

from tests.e2e.daemon import Daemon
from tests.models.conftest import eventually
from tests.trust.agents import SMALL, Agent, check_database
from tests.trust.conftest import LONG
from tests.trust.faults import ERROR, FIRST_FAILING, LAST_FAILING, WRITES, fault_controls
from tests.upstream.conftest import free_port
from tests.upstream.providers import Anthropic

PAGE = 4096
REMEDY = "hearth doctor --repair"
RELEASED = Path(__file__).parent / "states/af0c9b2/hosted/state/hearth.db"


def select(file, query):
    with contextlib.closing(sqlite3.connect(file)) as database:
        return database.execute(query).fetchall()


def contents(file):
    """All rows, as SQLite reads them."""
    tables = select(file, "SELECT name FROM sqlite_schema WHERE type = 'table'")
    return {name: sorted(select(file, f"SELECT * FROM {name}"), key=repr) for (name,) in tables}


def root_page(file, table):
    return select(file, f"SELECT rootpage FROM sqlite_schema WHERE name = '{table}'")[0][0]


def overwrite(file, offset, content):
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(content)


def zero_page(file, number):
    overwrite(file, (number - 1) * PAGE, bytes(PAGE))


def doctor(daemon, *flags, topic="database"):
    findings = json.loads(daemon.cli("doctor", "--json", *flags, check=False).stdout)["findings"]
    return " ".join(f"{one['verdict']}: {one['text']}" for one in findings if one["topic"] == topic)


@pytest.fixture
def used(serve):
    """A stopped daemon with a few sessions, and their agents. Its commands know its port."""
    daemon = serve(*SMALL, "--response-cache", "exact", environment={"HEARTH_PORT": str(free_port())})
    agents = [Agent(seed) for seed in range(6)]
    for agent in agents:
        for _ in range(4):
            agent.turn(daemon.http).raise_for_status()
    daemon.http.post("/v1/responses", json={"input": "Hello", "max_output_tokens": 16}).raise_for_status()
    daemon.stop()
    return daemon, agents


@pytest.mark.parametrize("table", ["totals", "requests_by_time"])
@pytest.mark.parametrize("when", ["while serving", "while stopped"])
def test_a_zeroed_page_is_reported_and_repaired(used, table, when):
    daemon, agents = used
    file = daemon.state / "hearth.db"
    page = root_page(file, table)
    if when == "while serving":
        daemon.start()
        assert daemon.http.get("/health").status_code == 200
    zero_page(file, page)
    if when == "while stopped":
        daemon.start()
        eventually(lambda: REMEDY in "".join(daemon.log))
    health, turn = daemon.http.get("/health"), agents[0].turn(daemon.http)
    assert (health.status_code, turn.status_code) == (503, 500)
    assert all(REMEDY in text for text in (health.text, turn.text, daemon.cli("status").stdout, doctor(daemon)))
    assert "hearth stop" in doctor(daemon, "--repair", topic="repair")

    daemon.stop()
    damaged = file.read_bytes()
    assert REMEDY in doctor(daemon)
    report = doctor(daemon, "--repair", topic="repair")
    assert "Saved: 7 sessions, 25 rows of the ledger, 1 stored response, 0 images. Known to be lost: nothing" in report
    assert (daemon.state / "hearth.db.damaged").read_bytes() == damaged
    assert file.stat().st_mode & 0o077 == 0
    assert "nothing was changed" in doctor(daemon, "--repair", topic="repair")
    daemon.start()
    for agent in agents:
        assert agent.turn(daemon.http).headers["hearth-session"] == daemon.row(agent.acknowledged[0])["session"]
    check_database(file, agents)


@pytest.mark.parametrize("source", ["today's", "the first release's"])
def test_a_repair_without_the_first_page_gives_every_row_back(used, source):
    daemon, _ = used
    file = daemon.state / "hearth.db"
    if source != "today's":
        shutil.copyfile(RELEASED, file)
    damaged = bytes(PAGE) + file.read_bytes()[PAGE:]
    daemon.cli("sessions")
    expected = contents(file)
    file.write_bytes(damaged)
    assert REMEDY in subprocess.run(daemon.command(), capture_output=True, text=True, check=False).stderr
    assert "lost: nothing" in doctor(daemon, "--repair", topic="repair")
    repaired = contents(file)
    # The sums are worked out again, in another order.
    assert [row[:10] for row in repaired.pop("totals")] == [row[:10] for row in expected.pop("totals")]
    assert repaired == expected


@pytest.mark.parametrize("place", ["in the folder", "behind a link"])
def test_a_repair_takes_the_turns_that_a_kill_left_in_the_log(used, tmp_path, place):
    daemon, agents = used
    file = daemon.state / "hearth.db"
    if place == "behind a link":
        file.symlink_to(file.rename(tmp_path / "elsewhere.db"))
    daemon.start()
    agents[0].turn(daemon.http).raise_for_status()
    daemon.stop(signal.SIGKILL)
    # The second page maps the pages after it, and the eighth is in use in any case.
    for page in (2, 8):
        zero_page(file, page)
    assert "26 rows of the ledger" in doctor(daemon, "--repair", topic="repair")
    assert file.is_symlink() == (place == "behind a link")
    check_database(file, agents)


def test_whichever_page_is_lost_the_rest_is_served(used):
    daemon, agents = used
    file = daemon.state / "hearth.db"
    sound = file.read_bytes()
    for page in [
        root_page(file, "sessions"),
        root_page(file, "responses"),
        *range(len(sound) // PAGE, 2, -1 if LONG else -7),
    ]:
        file.write_bytes(sound)
        zero_page(file, page)
        report = doctor(daemon, "--repair", topic="repair")
        assert "is repaired" in report, page
        assert doctor(daemon).startswith("ok")
        daemon.start()
        sessions = [session["id"] for session in daemon.get("sessions")["sessions"]]
        whole = [len(daemon.get(f"sessions/{id}/export")["messages"]) for id in sessions] == [2] + [8] * 6
        is_complete = whole and len(daemon.rows()) == 25 and "1 stored response, 0 images" in report
        assert is_complete == ("lost: nothing" in report), report
        assert agents[0].fork(page).turn(daemon.http).status_code == 200
        daemon.http.post("/hearth/v1/prune", json={"older_than": "0s"}).raise_for_status()
        daemon.stop()
        assert select(file, "SELECT count(*) FROM pieces") == [(0,)]


def test_a_changed_byte_is_never_read_as_the_sessions_text(used):
    daemon, agents = used
    file = daemon.state / "hearth.db"
    (session,), *_ = select(file, f"SELECT session FROM requests WHERE id = '{agents[0].acknowledged[0]}'")
    words = agents[0].messages[-2]["content"].split("\n")[0].encode()
    overwrite(file, file.read_bytes().index(words), b"#")
    daemon.start()
    assert daemon.http.get(f"/hearth/v1/sessions/{session}/export").status_code == 500
    assert "a stored text has changed" in daemon.http.get("/health").text
    daemon.stop()
    assert "lost: 1 session's last turns." in doctor(daemon, "--repair", topic="repair")
    daemon.start()
    assert len(daemon.get(f"sessions/{session}/export")["messages"]) == 6
    assert agents[0].turn(daemon.http).headers["hearth-session"] == session


@pytest.mark.parametrize("what", ["folder", "database", "log", "replaced"])
def test_no_turn_is_acknowledged_once_the_database_has_vanished(used, tmp_path, what):
    daemon, agents = used
    file = daemon.state / "hearth.db"
    shutil.copyfile(file, tmp_path / "backup")
    backed_up = contents(file)
    daemon.flags += ("--port", daemon.environment["HEARTH_PORT"])
    daemon.start()
    agents[0].turn(daemon.http).raise_for_status()
    if what == "folder":
        shutil.rmtree(daemon.state)
    elif what == "replaced":
        shutil.move(tmp_path / "backup", daemon.state / "new").replace(file)
    else:
        (file if what == "database" else daemon.state / "hearth.db-wal").unlink()
    turn, health = agents[0].turn(daemon.http), daemon.http.get("/health")
    assert (turn.status_code, health.status_code) == (500, 503)
    assert daemon.http.post("/hearth/v1/sessions", json={"system": "Be brief."}).status_code == 500
    status = daemon.cli("status", check=False)
    for text in (turn.text, health.text, status.stdout + status.stderr, doctor(daemon)):
        assert f"stop hearth (process {daemon.process.pid}) and start it again" in text
    daemon.stop(signal.SIGKILL)
    if what == "replaced":
        assert contents(file) == backed_up
    if what == "log":
        check_database(file, agents)
    agents[0].turn(daemon.start().http).raise_for_status()


@pytest.mark.parametrize("stream", [False, True])
def test_a_hosted_turn_fails_if_the_database_vanishes_under_it(build, tmp_path, stream):
    class Vanishing(Anthropic):
        def answer(self, request):
            (daemon.state / "hearth.db").unlink()
            return super().answer(request)

    provider = Vanishing()
    daemon = Daemon(build, None, tmp_path, f"--upstream=anthropic={provider.url}").start()
    try:
        body = {"model": "claude", "max_tokens": 9, "stream": stream, "messages": [{"role": "user", "content": "Hi"}]}
        replies = [daemon.http.post("/v1/messages", json=body).text for _ in range(2)]
        assert all("deleted or replaced" in reply and "message_stop" not in reply for reply in replies)
        assert len(provider.posts) == 1
    finally:
        daemon.stop(signal.SIGKILL)
        provider.stop()


def test_a_cached_reply_is_not_given_as_a_stored_response_unless_it_is_stored(serve):
    daemon = serve(*SMALL, "--response-cache", "exact", scripted=True)
    daemon.say("Paris.")
    answers = [daemon.http.post("/v1/responses", json={"input": "Where?"}) for _ in range(2)]
    assert [answer.headers["hearth-cache"] for answer in answers] == ["miss", "exact"]
    (daemon.state / "hearth.db").unlink()
    refused = daemon.http.post("/v1/responses", json={"input": "Where?"})
    assert refused.status_code == 500
    assert "start it again" in refused.text


def test_a_daemon_that_has_yet_to_check_a_touched_database_is_not_taken_for_suspended(serve):
    daemon = serve(*SMALL)
    file = daemon.state / "hearth.db"
    writing = threading.Thread(target=daemon.http.post, args=["/hearth/v1/sessions"], kwargs={"json": {}})
    # The check waits behind a write that waits for this lock, and so takes as long as that of a large file.
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("BEGIN IMMEDIATE")
        writing.start()
        time.sleep(0.3)
        os.utime(file)
        listed = daemon.cli("sessions", check=False)
    writing.join()
    assert (listed.returncode, listed.stderr) == (0, "")
    assert daemon.http.get("/health").status_code == 200


def test_erased_text_leaves_the_log_once_a_reader_is_gone_even_if_nothing_more_is_written(serve):
    daemon = serve(*SMALL)
    file = daemon.state / "hearth.db"
    session = daemon.http.post("/hearth/v1/sessions", json={"system": "The word is quagga."}).json()["id"]
    with contextlib.closing(sqlite3.connect(file)) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM pieces").fetchall()
        daemon.http.delete(f"/hearth/v1/sessions/{session}").raise_for_status()
    eventually(lambda: not any(b"quagga" in one.read_bytes() for one in daemon.state.glob("hearth.db*")))


def test_a_damaged_response_cache_is_reported_and_costs_no_turn(serve):
    daemon = serve(*SMALL, "--response-cache", "exact", scripted=True, environment={"HEARTH_PORT": str(free_port())})

    def ask(question):
        daemon.say("Paris.")
        body = {"messages": [{"role": "user", "content": question}]}
        return daemon.http.post("/v1/chat/completions", json=body).raise_for_status().headers["hearth-cache"]

    assert ask("Where?") == "miss"
    daemon.stop()
    file = daemon.state / "responses.db"
    page = root_page(file, "replies_by_use")
    daemon.start()
    zero_page(file, page)
    health = daemon.http.get("/health")
    assert health.status_code == 200
    for text in (health.json()["warning"], daemon.cli("status").stdout, doctor(daemon)):
        assert "responses.db is damaged" in text
    assert ask("And where else?") == "miss"
    daemon.stop()
    assert "Saved: 1 cached reply." in doctor(daemon, "--repair", topic="repair")
    daemon.start()
    assert ask("Where?") == "exact"
    shutil.copyfile(daemon.state / "responses.db.damaged", daemon.state / "responses.db.damaged2")
    daemon.http.post("/hearth/v1/prune", json={"older_than": "0s"}).raise_for_status()
    assert not list(daemon.state.glob("responses.db.damaged*"))


@pytest.fixture
def upgrade(build, tmp_path):
    """Gives what starts a command that upgrades a copy of the first release's database, and that copy."""

    def start(**environment):
        command = [build / "hearth", "sessions", "--state-dir", tmp_path]
        environment |= {"HOME": str(tmp_path)}
        return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    shutil.copyfile(RELEASED, tmp_path / "hearth.db")
    return start, tmp_path / "hearth.db"


def test_an_upgrade_on_a_full_disk_loses_nothing(upgrade, build, tmp_path):
    start, file = upgrade
    controls, preload = fault_controls(build, tmp_path)
    before = contents(file)
    assert "100%" in start(**preload).communicate()[1]
    after, writes, refusals = contents(file), int(controls[WRITES]), 0
    for place in range(1, writes, 1 if LONG else writes // 12):
        shutil.copyfile(RELEASED, file)
        controls[ERROR], controls[FIRST_FAILING], controls[LAST_FAILING] = (
            errno.ENOSPC,
            controls[WRITES] + place,
            1 << 60,
        )
        refusals += "disk is full; nothing is lost" in start(**preload).communicate()[1]
        assert contents(file) in (before, after)
        start().communicate()
        assert contents(file) == after
        assert select(file, "SELECT * FROM pragma_auto_vacuum, pragma_freelist_count") == [(1, 0)]
    assert refusals > 3


def add_many_responses(file):
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        rows = [(f"resp_{n}", os.urandom(2000).hex()) for n in range(3000)]
        database.executemany("INSERT INTO responses VALUES (?, 'default', '', '', '[]', ?)", rows)


def test_a_second_hearth_waits_for_a_long_upgrade(upgrade):
    start, file = upgrade
    add_many_responses(file)
    with start() as first:
        assert any("upgrading the database: 10%" in line for line in first.stderr)
        first.send_signal(signal.SIGSTOP)
        second = start()
        # SQLite alone gives up after five seconds.
        with contextlib.suppress(subprocess.TimeoutExpired):
            second.wait(6 if LONG else 0.5)
        first.send_signal(signal.SIGCONT)
        first.communicate()
    assert (second.communicate()[1], second.returncode, first.returncode) == ("", 0, 0)


def test_an_upgrade_that_is_killed_loses_nothing(upgrade):
    start, file = upgrade
    add_many_responses(file)
    before = contents(file)
    with start() as process:
        assert any("upgrading the database: 50%" in line for line in process.stderr)
        process.kill()
    assert contents(file) == before
    assert "100%" in start().communicate()[1]
    assert select(file, "SELECT count(*) FROM responses") == [(len(before["responses"]),)]
    assert select(file, "PRAGMA integrity_check") == [("ok",)]
