import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.e2e.daemon import Daemon
from tests.plugin.traffic import ask


def test_chat_shows_each_hit_rate_and_status_agrees(scripted):
    scripted.say("Hello \x1b[2Jthere.")
    scripted.say("Goodbye.")
    shown = scripted.cli("chat", stdin="Hi\n\nBye\n").stdout
    assert "Hello \\x1b[2Jthere." in shown
    rates = [float(rate) for rate in re.findall(r"hit rate ([\d.]+)%", shown)]
    assert rates[0] == 0
    assert rates[1] > 70

    status = json.loads(scripted.cli("status", "--json").stdout)
    totals = status["totals"]
    assert (status["device"], totals["requests"], totals["recomputed_tokens"]) == ("cpu", 2, 0)
    assert totals["prompt_tokens"] == totals["cached_tokens"] + totals["new_tokens"]
    assert re.search(rf"{rates[1]}% .* hit\n.* cold\n", scripted.cli("status").stdout)
    assert ask(scripted, "Be brief.", "Something else. " * 50)["cached_tokens"] > 0
    assert scripted.cli("status").stdout.count(" cold\n") == 2


def test_explain_and_session_show_a_miss_and_a_repair(serve):
    daemon = serve("--price-input", "1000")
    story = "\n".join(f"Line {number} of the story." for number in range(200))
    system = "Be brief, and answer in plain words.\nColour: {}"
    first = ask(daemon, system.format("red"), "Read \x1b[31mthis.", "Yes.", story)
    past = ["Read \x1b[31mthis.", "Yes.", story, first["reply"]]
    repaired = ask(daemon, system.format("blue"), *past, story)
    missed = ask(daemon, system.format("blue"), *past, story.replace("Line 50 ", "Line \x1b]fifty "))
    ask(daemon, "Be kind.", "Another matter.")

    explained = daemon.cli("explain").stdout
    assert missed["id"] in explained
    assert "messages_changed: user message 3" in explained
    assert "- Line 50 of the story.\n  + Line \\x1b]fifty of the story." in explained
    assert re.search(rf"Lost +{missed['recomputed_tokens']:,} tokens, \S+, \$1\.", explained)
    assert re.search(rf"Place +user message 3, from token {missed['missed_at']:,}\n", explained)
    assert explained.lower().count(" token ") == 1
    assert "new message keeps the cache" in explained
    assert "+ Colour: blue" in daemon.cli("explain", repaired["id"][:12]).stdout

    listed = daemon.cli("sessions").stdout
    assert len(listed.splitlines()) == 3
    assert "Read \\x1b[31mthis." in listed
    shown = daemon.cli("session", first["session"][4:12]).stdout
    assert f"repaired instructions, saving {repaired['saved_tokens']:,}" in shown
    assert "user message 3 is not what the session held" in shown
    session = json.loads(daemon.cli("session", first["session"], "--json").stdout)
    assert [miss["id"] for miss in session["misses"]] == [missed["id"]]
    assert session["totals"]["cost"] == first["cost"] + repaired["cost"] + missed["cost"]
    assert "more than one session" in daemon.cli("session", "ses_", check=False).stderr

    daemon.stop()
    assert "- Line 50 of the story." in daemon.cli("explain", "--model", daemon.model).stdout
    without_tokenizer = daemon.cli("explain")
    assert "messages_changed: user message 3" in without_tokenizer.stdout
    assert "needs the tokenizer of tiny" in without_tokenizer.stderr


def test_commands_act_for_the_chosen_tenant(serve, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('[tenants.ci]\nkey = "ci-key"\n')
    daemon = serve("--response-cache", "exact", scripted=True, environment={"HEARTH_CONFIG": str(config)})

    def shown(*arguments):
        return json.loads(daemon.cli(*arguments, "--json").stdout)

    def titles(*flags):
        return {session["title"] for session in shown("sessions", *flags)["sessions"]}

    daemon.say("Yes.")
    daemon.say("No.")
    for words, flags in [("Mine", []), ("Theirs", ["--tenant", "ci"])] * 2:
        daemon.cli("chat", *flags, stdin=words)
    assert (titles(), titles("--tenant", "ci")) == ({"Mine"}, {"Theirs"})
    assert daemon.cli("dashboard", "--print", "--tenant", "ci").stdout.endswith("#key=ci-key\n")
    counts = [shown("cache", "stats", *flags) for flags in ([], ["--tenant", "ci"])]
    assert [(each["entries"], each["avoided_calls"]) for each in counts] == [(2, 2), (1, 1)]
    assert "no section [tenants.cj]" in daemon.cli("sessions", "--tenant", "cj", check=False).stderr

    # With a key that the daemon does not know, the socket would act for the default tenant.
    config.write_text('[tenants.ci]\nkey = "changed"\n')
    refused = daemon.cli("prune", "--older-than", "0s", "--tenant", "ci", check=False)
    assert "does not know the tenant ci" in refused.stderr
    daemon.stop()
    assert (titles(), titles("--tenant", "ci")) == ({"Mine"}, {"Theirs"})


def test_no_word_is_dropped_and_no_output_is_lost_in_silence(scripted):
    session = ask(scripted, "Hello")["session"]

    def refusal(command, *words, **options):
        line = [scripted.build / "hearth", command, "--state-dir", scripted.state, *words]
        done = subprocess.run(line, stderr=subprocess.PIPE, text=True, env=scripted.environment, check=False, **options)
        assert done.returncode in (1, 2)
        return done.stderr

    assert "nowhere" in refusal("session", session, "fork", "--", "nowhere")
    assert "standard output" in refusal("session", session, "export", "saved.json")
    assert "one session at a time" in refusal("session", session, "delete", "ses_other")
    assert "needs a unit" in refusal("prune", "--older-than", "7")
    assert "needs a unit" in refusal("cache", "invalidate", "--older-than", "7")
    assert [each["id"] for each in scripted.get("sessions")["sessions"]] == [session]
    with Path("/dev/full").open("w") as full:
        assert "No space left" in refusal("session", session, "export", stdout=full)
        # This is longer than the output's buffer.
        for _ in range(5):
            ask(scripted, "Again")
        assert "No space left" in refusal("status", "--json", stdout=full)


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("HEARTH_LISTEN", "localhost", "not an IP address"),
        ("HEARTH_CHAT_FORMAT", "alpaca", "no chat format"),
        ("HEARTH_RESPONSE_CACHE_EXCLUDE", "(", "parenthesis"),
        ("HEARTH_UPSTREAM_CA", "/no/such.pem", "/no/such.pem"),
    ],
)
def test_a_wrong_setting_gives_status_2_and_doctor_finds_it(build, tmp_path, name, value, named):
    daemon = Daemon(build, None, tmp_path, environment={name: value, "HEARTH_CUDA_MODULE": "/no/such.so"})
    done = daemon.cli("serve", "--model", "/no/such/model", "--port", "0", check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert named in done.stderr
    assert named in daemon.cli("doctor", check=False).stdout


def test_without_a_daemon_a_command_says_how_to_start_one(scripted):
    scripted.stop()
    done = scripted.cli("chat", check=False)
    assert done.returncode == 1
    assert "hearth serve" in done.stderr
    assert "did you mean status" in scripted.cli("stats", check=False).stderr
