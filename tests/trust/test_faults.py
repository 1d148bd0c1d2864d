"""Injects a fault, and then shows that nothing was lost."""

import contextlib
import errno
import itertools
import random
import signal
import time

import httpx2
import pytest

from tests.trust.agents import SMALL, Agent, check_database, killed_at_work
from tests.trust.conftest import LONG
from tests.trust.faults import CLOCK_OFFSET, ERROR, FIRST_FAILING, LAST_FAILING, WRITES, fault_controls


@pytest.fixture
def faulty(build, serve, tmp_path):
    controls, environment = fault_controls(build, tmp_path)
    return serve(*SMALL, environment=environment), controls


def test_kills_under_load(serve, judge):
    daemon = serve(*SMALL, "--kv-memory", "2MiB", "--disk-cache", "16MiB")
    draw, seeds = random.Random(1), itertools.count()
    lanes = [[Agent(next(seeds))] for _ in range(4)]

    def work(lane):
        with contextlib.suppress(httpx2.TransportError):
            while True:
                assert lane[-1].turn(daemon.http).status_code == 200
                if len(lane[-1].acknowledged) == 12:
                    lane.append(Agent(next(seeds)))

    kills = 200 if LONG else 6
    for _ in range(kills):
        with killed_at_work(daemon, work, lanes):
            time.sleep(draw.uniform(0, 0.2))
    agents = [agent for lane in lanes for agent in lane]
    check_database(daemon.state / "hearth.db", agents)
    for agent in agents:
        agent.turn(daemon.http).raise_for_status()
        agent.check_against(judge)
    from_disk = sum(daemon.row(id)["cached_disk_tokens"] > 0 for agent in agents for id in agent.acknowledged)
    print(f"{kills} kills: {sum(len(agent.acknowledged) for agent in agents)} turns, {from_disk} with a hit from disk")
    assert from_disk > 0


def test_a_failure_at_each_write(faulty, judge):
    daemon, controls = faulty
    controls[ERROR] = errno.EIO
    agents, refused = [], 0
    for place in itertools.count(1, 1 if LONG else 11):
        agents.append(agent := Agent(place))
        controls[FIRST_FAILING] = controls[LAST_FAILING] = controls[WRITES] + place
        reply = agent.turn(daemon.http)
        refused += reply.status_code != 200
        assert reply.status_code == 200 or "could not be recorded" in reply.text
        # Stopping writes the rest: the disk tier's blocks and leases, and the database's log.
        assert daemon.stop() == 0
        was_reached = controls[WRITES] >= controls[FIRST_FAILING]
        controls[LAST_FAILING] = 0
        daemon.start()
        agent.turn(daemon.http).raise_for_status()
        agent.check_against(judge)
        if not was_reached:
            break
    check_database(daemon.state / "hearth.db", agents)
    print(f"a turn and a stop make about {place} writes; a failure at {refused} of them refused the turn")
    assert refused > 0


def test_a_full_disk_refuses_turns_until_there_is_room(faulty, judge):
    daemon, controls = faulty
    agent = Agent(0)
    agent.turn(daemon.http).raise_for_status()
    controls[ERROR], controls[LAST_FAILING] = errno.ENOSPC, 1 << 60
    for _ in range(3):
        assert "disk is full" in agent.turn(daemon.http).json()["error"]["message"]
    assert daemon.get("status")["totals"]["requests"] == 1
    controls[LAST_FAILING] = 0
    agent.turn(daemon.http).raise_for_status()
    daemon.restart(signal.SIGKILL)
    check_database(daemon.state / "hearth.db", [agent])
    agent.check_against(judge)


@pytest.mark.parametrize("jump", [86400 * 400, -86400 * 400, 60])
def test_a_suspend_in_mid_request_and_a_clock_that_jumps(faulty, judge, jump):
    daemon, controls = faulty
    agent = Agent(0)
    agent.turn(daemon.http)
    body = agent.body(stream=True, max_tokens=300, ignore_eos=True)
    with daemon.http.stream("POST", "/v1/chat/completions", json=body) as stream:
        daemon.process.send_signal(signal.SIGSTOP)
        controls[CLOCK_OFFSET] = jump
        daemon.process.send_signal(signal.SIGCONT)
        assert stream.read().endswith(b"data: [DONE]\n\n")
    # No request is charged for the jump.
    row = daemon.row(stream.headers["request-id"])
    assert all(0 <= row[f"{part}_seconds"] < 50 for part in ("first_token", "prefill", "decode", "total")), row
    agent.turn(daemon.http)
    daemon.restart()
    agent.turn(daemon.http)
    assert [daemon.row(id)["recomputed_tokens"] for id in agent.acknowledged] == [0, 0, 0]
    assert abs(daemon.row(agent.acknowledged[-1])["started_at"] - time.time() - jump) < 50
    agent.check_against(judge)
