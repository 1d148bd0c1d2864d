"""Greedy conversations whose replies can be checked against a lone, cold run."""

import contextlib
import random
import signal
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.upstream.talk import function, prose

SMALL = ("--context", "4096", "--threads", "1")
TOOLS = [{"type": "function", "function": function("read")}]


class Agent:
    def __init__(self, seed):
        self.seed = seed
        self.messages = [{"role": "system", "content": prose("rules", 8)}]
        self.acknowledged = []  # request ids

    def body(self, **extra):
        words = prose(f"{self.seed} {len(self.messages)}", random.Random(self.seed).randint(1, 6))
        messages = [*self.messages, {"role": "user", "content": words}]
        return {"messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 4} | extra

    def turn(self, client, **extra):
        """The conversation goes on only if the daemon acknowledges the turn."""
        body = self.body(**extra)
        reply = client.post("/v1/chat/completions", json=body)
        if reply.status_code == 200:
            self.messages = [*body["messages"], reply.json()["choices"][0]["message"]]
            self.acknowledged.append(reply.headers["request-id"])
        return reply

    def fork(self, seed):
        branch = Agent(seed)
        branch.messages = self.messages[:3]
        return branch

    def check_against(self, judge):
        for end in range(2, len(self.messages), 2):
            body = self.body(messages=self.messages[:end], cache_salt=uuid.uuid4().hex)
            reply = judge.http.post("/v1/chat/completions", json=body).json()
            assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
            assert reply["choices"][0]["message"] == self.messages[end]


@contextlib.contextmanager
def killed_at_work(daemon, work, lanes):
    """Each lane works during the block. Then the daemon is killed, which must end the work, and is started again."""
    with ThreadPoolExecutor(len(lanes)) as pool:
        working = [pool.submit(work, lane) for lane in lanes]
        try:
            yield
        finally:
            daemon.stop(signal.SIGKILL)
    for lane in working:
        lane.result()
    daemon.start()


def check_database(file, agents):
    """It is sound, its sums add up, and it has every acknowledged turn with its reply."""
    with contextlib.closing(sqlite3.connect(f"file:{file}?mode=ro", uri=True)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        sums = "SELECT (SELECT total(prompt_tokens) FROM requests) - (SELECT total(prompt_tokens) FROM totals)"
        assert database.execute(sums).fetchone() == (0,)
        stored = database.execute("SELECT requests.id FROM requests JOIN entries ON entries.id = reply_entry")
        assert {id for agent in agents for id in agent.acknowledged} <= {id for (id,) in stored}


def process_figures(daemon):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{daemon.process.pid}/status").read_text().splitlines())
    ticks = Path(f"/proc/{daemon.process.pid}/stat").read_text().split()[13:15]
    return {
        "memory": int(status["VmRSS"].split()[0]) * 1024,
        "descriptors": len(list(Path(f"/proc/{daemon.process.pid}/fd").iterdir())),
        "wal": (daemon.state / "hearth.db-wal").stat().st_size,
        "ticks": sum(map(int, ticks)),
    }
