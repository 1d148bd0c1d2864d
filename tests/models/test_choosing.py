"""Which model a request gets, and how the models are shown."""

import json
import shutil
import subprocess

import pytest

from bench.stand_ins import Vllm
from tests.models.conftest import ModelTalk, models_of, states_of
from tests.plugin.contract import CheckedClient
from tests.upstream.providers import Anthropic, OpenAi

HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture
def mixed(serve, stand_in, tiny_model, other_model, tmp_path):
    servers = {"vllm": stand_in(Vllm, tiny_model), "claude": stand_in(Anthropic), "openai": stand_in(OpenAi)}
    config = tmp_path / "config.toml"
    config.write_text(f"""
        [models.main]
        model = "{tiny_model}"
        [models."org/small"]
        model = "{other_model}"
        aliases = ["*haiku*", "mini"]
        context = 4096
        temperature = 0
        [models.remote]
        model = "{tiny_model}"
        upstream = "vllm={servers["vllm"].url}"
        [models.claude]
        upstream = "anthropic={servers["claude"].url}"
        aliases = "claude-*"
        [models.gpt]
        model = "gpt-big-2"
        upstream = "openai={servers["openai"].url}"
    """)
    return serve("--config", config, model=None), servers


def test_each_name_reaches_its_model_on_every_api(mixed):
    daemon, servers = mixed
    for asked, served in [
        ("unknown", "main"),
        ("MINI", "org/small"),
        ("claude-haiku-4", "org/small"),
        ("remote", "remote"),
    ]:
        assert daemon.openai().chat.completions.create(model=asked, messages=HI, max_tokens=1).model == served
        assert daemon.anthropic().messages.create(model=asked, messages=HI, max_tokens=1).model == served
        assert daemon.openai().responses.create(model=asked, input="Hi", max_output_tokens=1).model == served
        assert daemon.anthropic().messages.count_tokens(model=asked, messages=HI).input_tokens > 7
    assert len(servers["vllm"].posts) >= 3
    assert servers["claude"].posts == servers["openai"].posts == []

    daemon.anthropic().messages.create(model="claude-big-1", messages=HI, max_tokens=1)
    assert servers["claude"].posts[-1].body["model"] == "claude-big-1"
    theirs = daemon.http.post("/v1/responses", json={"model": "gpt", "input": "Hi"}).json()
    assert servers["openai"].posts[-1].body["model"] == daemon.rows()[-1]["model"] == "gpt-big-2"
    ours = daemon.openai().responses.create(model="main", input="Hi", max_output_tokens=1)
    assert daemon.openai().responses.retrieve(ours.id).model == "main"
    assert daemon.http.get(f"/v1/responses/{theirs['id']}").is_success
    assert "only Anthropic's API" in ModelTalk(daemon, "claude-big-1").post().text


def test_a_section_gives_sampling_defaults_that_a_request_can_override(mixed):
    daemon, _ = mixed

    def replies(**options):
        create = daemon.openai().chat.completions.create
        return {create(messages=HI, max_tokens=6, **options).choices[0].message.content for _ in range(3)}

    assert len(replies(model="mini")) == 1
    assert len(replies(model="mini", temperature=2)) == len(replies(model="main")) == 3


def test_every_model_is_listed_with_its_context_before_it_is_loaded(mixed):
    daemon, _ = mixed
    listed = {model.id: model.to_dict() for model in daemon.openai().models.list()}
    assert list(listed) == ["main", "org/small", "remote", "claude", "gpt"]
    for key in ("max_model_len", "context_length", "context_window", "max_input_tokens"):
        assert (listed["main"][key], listed["org/small"][key]) == (131072, 4096)
    assert daemon.anthropic().models.retrieve("org/small").max_input_tokens == 4096
    assert daemon.http.get("/v1/models/org/small").json()["id"] == daemon.http.get("/v1/models/mini").json()["id"]
    assert states_of(daemon)["org/small"] == "unloaded"

    for command in ("models", "status", "top"):
        assert all(name in daemon.cli(command).stdout for name in listed)
    metrics = daemon.http.get("/metrics").text
    assert 'hearth_model_loaded{model="main"} 1' in metrics
    assert 'hearth_model_loaded{model="org/small"} 0' in metrics
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)


def test_launch_uses_the_model_that_it_names(mixed, other_model, tmp_path):
    daemon, _ = mixed

    def variables(*flags):
        lines = daemon.cli("launch", "claude", "--print", *flags).stdout.splitlines()
        return dict(line.removeprefix("export ").split("=", 1) for line in lines if line.startswith("export "))

    assert (variables()["ANTHROPIC_MODEL"], variables()["ANTHROPIC_DEFAULT_HAIKU_MODEL"]) == ("main", "org/small")
    assert variables("--model", "mini")["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "4096"
    assert variables("--model", "claude-big-1")["ANTHROPIC_MODEL"] == "claude-big-1"
    added = shutil.copytree(other_model, tmp_path / "added")
    assert variables("--model", added)["ANTHROPIC_MODEL"] == "added"
    assert ModelTalk(daemon, "added").turn()["model"] == "added"
    assert (
        "the daemon has main, org/small" in daemon.cli("launch", "pi", "--print", "--model", "typo", check=False).stderr
    )


def test_a_session_by_id_stays_with_its_model_until_a_turn_names_another(two):
    api = CheckedClient(two(scripted=True))
    session = api.create(model="b")
    assert api.turn(session, "One")["model"] == api.turn(session, "Two", model="unknown")["model"] == "b"
    assert api("POST", "models/unload", {"model": "b"})["state"] == "unloaded"
    assert api("POST", f"sessions/{session}/pin", {})["pinned_until"]
    moved = api.turn(session, "Three", model="a")
    assert (moved["model"], moved["cause"]) == ("a", "model_changed")
    assert [model["state"] for model in api("GET", "models")["models"]] == ["loaded", "loaded"]
    api("POST", "models/load", {"model": "c"}, status=404)


def test_a_key_alone_can_neither_add_nor_unload_nor_stop(two, other_model):
    daemon = two()
    for path, body in [
        ("models/load", {"model": "c", "source": str(other_model)}),
        ("models/unload", {"model": "a"}),
        ("stop", {}),
    ]:
        assert daemon.http.post(f"/hearth/v1/{path}", json=body).status_code == 403
    assert daemon.http.post("/hearth/v1/models/load", json={"model": "b"}).is_success
    assert list(models_of(daemon)) == ["a", "b"]


def test_refusals_are_counted_and_logged_without_their_text(serve):
    daemon = serve("--context", "256")
    secret = "zebra-crossing"
    requests = [
        {"messages": [{"role": "user", "content": f"{secret} " * 400}]},
        {"messages": [{"role": secret}]},
        {"messages": HI, "logit_bias": {secret: 1}},
        {"messages": HI, "tool_choice": {"function": {"name": secret}}},
    ]
    assert {daemon.http.post("/v1/chat/completions", json=body).status_code for body in requests} == {400}
    assert daemon.http.post(f"/v1/{secret}", json={}).status_code == 404
    assert daemon.http.post("/v1/messages", json={}, headers={"authorization": f"Bearer {secret}"}).status_code == 401
    assert daemon.http.head("/api/hello", headers={"authorization": ""}).status_code == 401
    refused = daemon.get("status")["refused"]
    assert refused["by_reason"] == {"context_overflow": 1, "invalid": 3, "not_found": 1, "unauthorized": 1}
    assert "6; the latest was a request (unauthorized)" in daemon.cli("status").stdout
    log = daemon.cli("logs").stdout
    assert "refused /v1/chat/completions (context_overflow): prompt is too long" in log
    assert secret not in log + json.dumps(refused)


def test_stop_logs_and_models_need_no_running_daemon(two, real_model):
    daemon = two(environment={"HF_HUB_CACHE": str(real_model.parents[2])})
    row = ModelTalk(daemon, "b").turn()
    assert daemon.cli("stop").stdout == "hearth has stopped\n"
    assert daemon.process.wait(5) == 0
    assert daemon.cli("stop").stdout == "no daemon is serving\n"
    assert row["id"] in daemon.cli("logs", "-n", "1").stdout
    assert len(daemon.cli("logs", "-n", "2").stdout.splitlines()) == 2
    assert (daemon.state / "hearth.log").stat().st_mode & 0o077 == 0
    listing = json.loads(daemon.cli("models", "--json").stdout)
    assert "HuggingFaceTB/SmolLM2-135M-Instruct" in [model["name"] for model in listing["downloaded"]]

    command = [daemon.build / "hearth", "logs", "-f", "-n", "1", "--state-dir", daemon.state]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=daemon.environment) as follower:
        follower.stdout.readline()
        daemon.start()
        assert any("serving on" in line for line in follower.stdout)
        follower.kill()
