import csv
import io
import json
import os
import re
import signal
import socket
import struct
import subprocess

import pytest

from tests.e2e.daemon import Daemon
from tests.plugin.contract import ROOT
from tests.plugin.traffic import make_history


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_reports_add_up_give_advice_and_work_without_a_daemon(serve):
    daemon = serve("--price-input", "100")
    miss = make_history(daemon)
    totals = daemon.get("status")["totals"]
    daemon.stop(signal.SIGKILL)

    for grouping in ("day", "session", "model", "cause"):
        report = json.loads(daemon.cli("report", "--by", grouping, "--json").stdout)
        assert report["totals"] == pytest.approx(totals)
        assert sum(row["prompt_tokens"] for row in report["rows"]) == totals["prompt_tokens"]
    shown = daemon.cli("report").stdout
    assert re.search(rf"{miss['recomputed_tokens']:,} tokens.*`system_changed` miss\. Stability `append`", shown)
    (row,) = csv.DictReader(io.StringIO(daemon.cli("report", "--by", "session", "--csv").stdout))
    assert (row["session"], row["title"][:7], int(row["misses"])) == (miss["session"], "'=1+1,\"", 1)

    for arguments in (["sessions"], ["sessions", "--json"], ["session", miss["session"]], ["explain"]):
        assert not re.search("[\x1b\x9b]", daemon.cli(*arguments).stdout)
    assert daemon.cli("status", "--line").stdout == "hearth off\n"
    assert "hearth serve" in daemon.cli("session", miss["session"], "pin", check=False).stderr
    assert "expected day" in daemon.cli("report", "--by", "week", check=False).stderr


def test_a_session_is_pinned_forked_exported_imported_and_deleted(scripted, tmp_path):
    session = make_history(scripted)["session"]
    assert re.fullmatch(
        r"hearth [\d.]+% hit \(system_changed\) \| [\d,]+ tokens \| warm \S+\n", scripted.cli("status", "--line").stdout
    )
    assert re.search(r"pinned (8h|7h59m)", scripted.cli("session", session[:9], "pin", "8h").stdout)
    fork = scripted.cli("session", session, "fork", "2").stdout.strip()
    exported = scripted.cli("session", fork, "export").stdout
    assert [message["role"] for message in json.loads(exported)["messages"]] == ["user", "assistant"]

    saved = tmp_path / "session.json"
    saved.write_bytes(b"\xef\xbb\xbf" + exported.replace("\n", "\r\n").encode())
    imported = scripted.cli("import", saved).stdout.strip()
    assert scripted.cli("session", imported, "export").stdout == exported
    saved.write_text(exported.replace('"version": 1,', '"version": 1'))
    assert "line 4" in scripted.cli("import", saved, check=False).stderr
    saved.write_text(exported.replace('"version": 1', '"version": 2'))
    assert "newer hearth" in scripted.cli("import", saved, check=False).stderr

    scripted.cli("session", fork, "delete")
    assert len(scripted.get("sessions")["sessions"]) == 2
    assert "did you mean export" in scripted.cli("session", session, "exprot", check=False).stderr


def test_doctor_names_what_is_wrong(serve, tmp_path):
    daemon = serve("--context", "4096", "--disk-cache", "0")
    verdicts = {
        found["topic"]: found["verdict"] for found in json.loads(daemon.cli("doctor", "--json").stdout)["findings"]
    }
    assert (verdicts["daemon"], verdicts["context"], verdicts["disk tier"]) == ("ok", "warning", "warning")
    (tmp_path / "config.toml").write_text("port = 1\nthredas = 2\n")
    done = daemon.cli("doctor", "--config", tmp_path / "config.toml", check=False)
    assert done.returncode == 1
    assert "config.toml:2" in done.stdout


def test_doctor_looks_at_upstreams_in_place_of_the_engine(serve):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = serve("--upstream", f"llama={address}").cli("doctor", "--json", check=False)
        verdicts = {found["topic"]: found["verdict"] for found in json.loads(done.stdout)["findings"]}
        assert (verdicts["upstream"], verdicts.get("disk tier"), done.returncode) == ("problem", None, 1)
        hosted = serve("--upstream", f"openai={address}", model=None)
        assert "must be told a model" in hosted.cli("chat", stdin="Hi", check=False).stderr


@pytest.mark.parametrize("client", ["claude", "codex", "pi", "opencode", "qwen", "aider", "crush"])
def test_launch_hands_over_the_address_the_key_and_the_context(scripted, tmp_path, client):
    stand_in = tmp_path / client
    stand_in.write_text(
        '#!/bin/sh\necho "arguments: $*"; env\n'
        'cat "$2" "$QWEN_CODE_SYSTEM_SETTINGS_PATH" "$CRUSH_GLOBAL_DATA/crush.json" 2>/dev/null; true\n'
    )
    stand_in.chmod(0o755)
    environment = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:{os.defpath}"}
    launch = [scripted.build / "hearth", "launch", client, "--state-dir", scripted.state]
    seen = run(*launch, "--", "--own", "it's", env=environment)
    assert all(part in seen for part in (scripted.url, scripted.key, "131072", "--own it's"))
    assert scripted.key not in seen.splitlines()[0]
    assert list(tmp_path.iterdir()) == [stand_in]
    printed = run(*launch, "--print", "--", "--own", "it's", env=environment)
    by_hand = run("sh", "-c", printed, env=environment)
    assert set(by_hand.splitlines()) >= set(seen.splitlines())


def test_launch_makes_sure_that_the_agent_talks_to_hearth(serve, tmp_path):
    daemon = serve("--context", "4096")
    (tmp_path / "opencode").write_text("#!/bin/sh\necho opencode v2.0.1\n")
    (tmp_path / "opencode").chmod(0o755)
    (tmp_path / "crush.json").write_text('{"models": {"large": {"provider": "other"}}}')
    environment = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:{os.defpath}", "HTTP_PROXY": "http://proxy.invalid"}

    def launch(*arguments):
        command = [daemon.build / "hearth", "launch", "--state-dir", daemon.state, "--print", *arguments]
        return subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, check=False)

    shown = launch("opencode", "--", "run", "Hi")
    assert shown.stdout.endswith("opencode run Hi --standalone\n")
    assert "export NO_PROXY='localhost,127.0.0.1'" in shown.stdout
    assert "the context has 4096 tokens, and opencode needs" in shown.stderr
    assert "qwen --model " in launch("qwen").stdout
    assert "crush.json chooses its models" in launch("crush").stderr
    # A file of the agent's name in the project is not the agent, and is not asked for its version.
    environment["PATH"] = os.defpath
    assert launch("opencode", "--", "run", "Hi").stdout.endswith("opencode run Hi\n")
    assert "would not talk to hearth" in launch("claude", "--", "--settings", "own.json").stderr


def test_launch_starts_a_daemon_if_there_is_none(build, tiny_model, tmp_path):
    daemon = Daemon(build, tiny_model, tmp_path)
    failed = daemon.cli("launch", "claude", "--print", "--model", "/no/such/model", "--port", "0", check=False)
    assert "/no/such/model" in failed.stderr
    printed = daemon.cli("launch", "claude", "--print", "--model", tiny_model, "--port", "0", "--context", "4k").stdout
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(daemon.state / "hearth.sock"))
        pid, _, _ = struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    try:
        assert "keeps its own --context" in daemon.cli("launch", "codex", "--print", "--context", "8k").stderr
    finally:
        os.kill(pid, signal.SIGTERM)
    assert "CLAUDE_CODE_MAX_CONTEXT_TOKENS=4096" in printed


def test_completions_and_the_man_page_know_the_commands(build):
    script = run(build / "hearth", "completions", "bash")

    def complete(*words):
        ask = f"COMP_WORDS=(hearth {' '.join(words)}); COMP_CWORD={len(words)}; _hearth; echo ${{COMPREPLY[@]}}"
        return run("bash", "-c", f"{script}\n{ask}").split()

    assert complete("sess") == ["sessions", "session"]
    assert complete("serve", "--stability", "e") == ["exact"]
    assert complete("launch", "c") == ["claude", "codex", "crush"]
    assert r"\-\-cache\-retention" in run(build / "hearth", "man")


def test_metrics_pass_promtool_and_the_alerts_tell_load_from_decay(scripted, program):
    miss = make_history(scripted)
    metrics = scripted.http.get("/metrics").text
    assert f'hearth_recomputed_tokens_total{{cause="system_changed"}} {miss["recomputed_tokens"]}\n' in metrics
    assert scripted.http_client().get("/metrics").status_code == 401
    run(program("promtool"), "check", "metrics", input=metrics)
    alerts = (ROOT / "examples/prometheus/alerts.yml").read_text()
    assert all(f"# TYPE {name} " in metrics for name in re.findall(r"hearth_\w+", alerts))
    run(program("promtool"), "test", "rules", ROOT / "tests/plugin/alerts_test.yml")


def test_the_package_serves_a_turn_outside_the_checkout(build, tiny_model, tmp_path, program):
    program("dpkg-shlibdeps")
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path / "out")
    (package,) = (tmp_path / "out").glob("*.deb")
    assert "libsqlite3" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert "ExecStart=/usr/bin/hearth serve" in (tmp_path / "root/usr/share/systemd/user/hearth.service").read_text()
    daemon = Daemon(tmp_path / "root/usr/bin", tiny_model, tmp_path).start()
    try:
        assert "hit rate" in daemon.cli("chat", "--max-tokens", "2", stdin="Hi\n").stdout
        assert "<title>hearth</title>" in daemon.http.get("/").text
    finally:
        daemon.stop()

    run("cmake", "--install", build, "--prefix", tmp_path / "local")
    assert f"{tmp_path}/local/bin/hearth serve" in (tmp_path / "local/share/systemd/user/hearth.service").read_text()
    assert (tmp_path / "local/share/man/man1/hearth.1").exists()
