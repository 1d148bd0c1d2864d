"""The daemon is short of descriptors or address space, or is suspended."""

import resource
import signal
import subprocess
import threading
from pathlib import Path

from tests.e2e.daemon import Daemon
from tests.models.conftest import eventually
from tests.skips import skip_optional
from tests.trust.agents import SMALL, Agent, process_figures


def disk_of(daemon):
    return daemon.get("status")["cache"]["tiers"]["disk"]


def take_descriptors_away(daemon):
    """What is open stays open, the client's connection too. Gives a function that ends the shortage."""
    if "libubsan" in Path(f"/proc/{daemon.process.pid}/maps").read_text():
        skip_optional("UndefinedBehaviorSanitizer needs descriptors of its own, and reports sound objects without them")
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    return lambda: resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limits)


def test_the_disk_tier_comes_back_after_a_lack_of_descriptors_and_writes_what_it_missed(serve):
    daemon, agent = serve(*SMALL), Agent(0)
    Agent(1).turn(daemon.http).raise_for_status()
    give_back = take_descriptors_away(daemon)
    agent.turn(daemon.http).raise_for_status()
    eventually(lambda: "Too many open files" in (disk_of(daemon)["fault"] or ""))
    give_back()
    eventually(lambda: not disk_of(daemon)["fault"])
    daemon.restart()
    row = daemon.row(agent.turn(daemon.http).headers["request-id"])
    assert row["recomputed_tokens"] == 0 < row["cached_disk_tokens"]


def test_a_read_waits_for_a_descriptor_and_gives_up_no_file(serve):
    daemon, agent = serve(*SMALL), Agent(0)
    agent.turn(daemon.http).raise_for_status()
    daemon.restart().get("status")
    shortage = threading.Timer(0.5, take_descriptors_away(daemon))
    shortage.start()
    reply = agent.turn(daemon.http)
    shortage.join()
    row = daemon.row(reply.headers["request-id"])
    assert row["recomputed_tokens"] == 0 < row["cached_disk_tokens"]


def test_commands_do_not_wait_for_a_suspended_daemon(serve):
    daemon = serve(*SMALL)
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        commands = [
            subprocess.Popen(
                [daemon.build / "hearth", *words.split(), "--state-dir", daemon.state],
                env=daemon.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            for words in ("status --line", "status", "sessions", "models", "report", "explain", "stop")
        ]
        line, *others = [(command.communicate(timeout=60)[0], command.returncode) for command in commands]
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert line == ("hearth not answering\n", 0)
    assert all("kill -CONT" in said and status == 1 for said, status in others), others
    # The `stop` that gave up has left no request behind.
    assert daemon.cli("status", "--line").stdout == "hearth ready\n"


class Confined(Daemon):
    def command(self):
        return ["sh", "-c", 'ulimit -v 3000000 && exec "$@"', "sh", *super().command()]


def test_the_default_pool_fits_a_limit_on_address_space_and_a_larger_one_is_refused_by_name(
    serve, tiny_model, tmp_path
):
    unconfined = serve(*SMALL)
    if process_figures(unconfined)["memory"] > 150e6:
        skip_optional("a sanitizer reserves more address space than any limit allows")
    daemon = Confined(unconfined.build, tiny_model, tmp_path, *SMALL).start()
    Agent(0).turn(daemon.http).raise_for_status()
    assert daemon.stop() == 0
    daemon.flags += ("--kv-memory", "4GiB")
    refused = subprocess.run(daemon.command(), env=daemon.environment, capture_output=True, text=True, check=False)
    assert refused.returncode != 0
    assert "--kv-memory" in refused.stderr
