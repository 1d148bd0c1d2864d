"""Load and kills while models swap, with a managed llama-server, and with prompts from the template interpreter."""

import contextlib
import itertools
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.e2e.test_families import write_chat_model
from tests.llama.conftest import dense, hybrid, llama, program
from tests.llama.helpers import PLAIN, eventually, processes, server_of
from tests.templates.conftest import model_for, weights
from tests.trust.agents import SMALL, Agent, check_database, killed_at_work
from tests.trust.conftest import LONG

__all__ = ["dense", "hybrid", "llama", "model_for", "program", "weights"]


class AgentWith(Agent):
    """Each of its requests has these fields."""

    def __init__(self, seed, **fields):
        super().__init__(seed)
        self.fields = fields

    def body(self, **extra):
        return super().body(**self.fields | extra)


def work_through_kills(daemon, fields_of_lanes, kills, kill=None):
    """Each lane takes turns, in one session after another, until the daemon is killed. Gives the lanes' agents."""
    draw, seeds = random.Random(1), itertools.count()
    lanes = [[AgentWith(next(seeds), **fields)] for fields in fields_of_lanes]

    def work(lane):
        with contextlib.suppress(httpx2.TransportError):
            while True:
                reply = lane[-1].turn(daemon.http)
                assert reply.status_code == 200 or (kill and "llama-server" in reply.text), reply.text
                if len(lane[-1].acknowledged) == 6:
                    lane.append(AgentWith(next(seeds), **lane[-1].fields))

    def turns():
        return sum(len(agent.acknowledged) for lane in lanes for agent in lane)

    for _ in range(kills):
        with killed_at_work(daemon, work, lanes):
            # Under a sanitizer, a pause alone would end before any turn does.
            eventually(lambda enough=turns() + len(lanes): turns() >= enough)  # noqa: B008
            if kill:
                kill()
            time.sleep(draw.uniform(0, 0.3))
    agents = [agent for lane in lanes for agent in lane]
    check_database(daemon.state / "hearth.db", agents)
    print(f"{kills} kills: {turns()} turns")
    return agents


def go_on_together(daemon, agents):
    """Gives each agent's row for one more turn."""
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda agent: agent.turn(daemon.http).raise_for_status(), agents))
    return [daemon.row(reply.headers["request-id"]) for reply in replies]


def check_that_a_stop_loses_nothing(daemon, agents):
    go_on_together(daemon, agents)
    daemon.restart()
    rows = go_on_together(daemon, agents)
    assert [row["reason"] for row in rows if row["recomputed_tokens"] > 0] == []
    assert any(row["cached_disk_tokens"] > 0 for row in rows)


def test_kills_while_a_dense_and_a_hybrid_model_swap(serve, real_model, tiny_model, tmp_path):
    stateful = write_chat_model("qwen3_5", real_model, tmp_path / "hybrid")
    flags = (*SMALL, "--model", f"hybrid={stateful}")
    daemon = serve(*flags, "--max-loaded", "1", "--kv-memory", "4MiB", model=f"dense={tiny_model}")
    agents = work_through_kills(daemon, [{"model": "dense"}, {"model": "hybrid"}] * 2, 25 if LONG else 2)
    check_that_a_stop_loses_nothing(daemon, agents)
    rows = [daemon.row(id) for agent in agents for id in agent.acknowledged]
    assert "damaged" not in {row["cause"] for row in rows}
    assert {row["model"] for row in rows if row["cached_disk_tokens"] > 0} == {"dense", "hybrid"}
    judge = serve(*flags, "--disk-cache", "0", "--max-loaded", "2", model=f"dense={tiny_model}")
    for agent in agents:
        agent.check_against(judge)


@pytest.mark.parametrize("kind", ["dense", "hybrid"] if LONG else ["dense"])
def test_kills_of_a_managed_llama_server_and_of_the_daemon(llama, request, kind):
    daemon = llama("--llama-args=-np 2", model=request.getfixturevalue(kind))
    draw, servers = random.Random(2), set()

    def kill_the_server_at_times():
        servers.add(server := eventually(lambda: server_of(daemon)))
        if len(servers) == 1 or draw.random() < 0.5:
            os.kill(server, signal.SIGKILL)

    agents = work_through_kills(daemon, [PLAIN] * 3, 15 if LONG else 2, kill_the_server_at_times)
    eventually(lambda: not servers & {pid for pid, _, _ in processes()})
    check_that_a_stop_loses_nothing(daemon, agents)


def test_sessions_outlive_swaps_between_the_two_engines(serve, program, dense, tiny_model, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(f'[models.own]\nmodel = "{tiny_model}"\n[models.managed]\nmodel = "{dense}"\nengine = "llama"\n')
    daemon = serve(*SMALL, "--config", config, "--llama-server", program, "--max-loaded", "1", model=None)
    agents = [AgentWith(seed, model=name, **PLAIN) for seed, name in enumerate(["own", "managed"] * 2)]
    rows = [row for _ in range(15 if LONG else 3) for row in go_on_together(daemon, agents)]
    assert [row["reason"] for row in rows if row["recomputed_tokens"] > 0] == []
    assert {row["model"] for row in rows if row["cached_disk_tokens"] > 0} == {"own", "managed"}


@pytest.mark.parametrize("template", ["qwen3_6_v2", "gptoss", "glm4_7"] if LONG else ["qwen3_6_v2"])
def test_kills_under_load_with_the_template_interpreter(serve, model_for, template):
    flags, model = ("--context", "8192", "--threads", "1", "--chat-format", "template"), model_for(template)
    daemon = serve(*flags, model=model)
    # A model that writes one letter gives replies that every template renders as they were sampled.
    agents = work_through_kills(daemon, [PLAIN] * 4, 8 if LONG else 2)
    check_that_a_stop_loses_nothing(daemon, agents)
    judge = serve(*flags, "--disk-cache", "0", model=model)
    for agent in agents:
        # The prompts that many threads rendered at once are those that one thread renders alone.
        alone = AgentWith(agent.seed, **PLAIN)
        for id in agent.acknowledged:
            assert judge.prompt(alone.turn(judge.http).headers["request-id"]) == daemon.prompt(id)
