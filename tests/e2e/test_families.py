"""Models with recurrent and sliding-window state, through the real binary."""

import json
import shutil
import signal
import subprocess

import pytest

from tests.e2e.test_retention import RULES, TURNS, chat, row_of
from tests.reference.tiny_families import DELTA, FULL, GEMMA, LINEAR, SLIDING, model, write_model

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 1, "num_key_value_heads": 1}
SIZES |= {"vocab_size": 49152, "max_position_embeddings": 262144, "tie_word_embeddings": True}
CONFIGS = {
    "qwen3_5": model("qwen3_5_text", [LINEAR, FULL], **DELTA | SIZES | {"linear_num_value_heads": 2}),
    "gemma4": model("gemma4_text", [SLIDING, FULL], **GEMMA | SIZES),
}
START = [{"role": "system", "content": RULES}, *TURNS]


def write_chat_model(family, tokenizer_folder, folder):
    write_model(CONFIGS[family], folder)
    for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
        shutil.copyfile(tokenizer_folder / name, folder / name)
    return folder


@pytest.fixture(scope="module", params=CONFIGS)
def stateful(request, real_model, tmp_path_factory):
    return write_chat_model(request.param, real_model, tmp_path_factory.mktemp(request.param))


def answered(messages, reply, text):
    return [*messages, reply.json()["choices"][0]["message"], {"role": "user", "content": text}]


def test_a_retry_a_next_turn_and_a_restart_compute_only_the_tail(serve, stateful):
    daemon = serve(model=stateful)
    # The prompt and the reply are both longer than the window.
    settings = {"max_tokens": 400, "ignore_eos": True, "temperature": 1, "seed": 1}
    cold, again = chat(daemon, START, **settings), chat(daemon, START, **settings)
    assert again.json()["choices"] == cold.json()["choices"]
    assert row_of(daemon, again)["recomputed_tokens"] == 0
    assert row_of(daemon, again)["new_tokens"] < 8

    daemon.restart()
    row = row_of(daemon, chat(daemon, answered(START, cold, "Go on.")))
    assert row["cached_disk_tokens"] == row["cached_tokens"] == row_of(daemon, cold)["prompt_tokens"] + 399
    assert row["recomputed_tokens"] == 0
    assert chat(daemon, START, **settings).json()["choices"] == cold.json()["choices"]


def test_a_busy_session_writes_no_checkpoint_and_the_ledger_names_the_kill_that_lost_them(serve, stateful):
    daemon = serve(model=stateful)
    messages = answered(START, chat(daemon, START), "Go on.")
    messages = answered(messages, chat(daemon, messages), "Go on again.")
    assert daemon.get("status")["cache"]["tiers"]["disk"]["bytes_written"] == 0
    daemon.restart(signal.SIGKILL)
    row = row_of(daemon, chat(daemon, messages))
    assert (row["cached_tokens"], row["cause"]) == (0, "evicted")
    assert "killed before it had written" in row["reason"]


def test_a_warm_up_leaves_checkpoints_where_the_typing_may_go_on(serve, stateful):
    daemon = serve(model=stateful)
    for number, (draft, most_computed) in enumerate(
        [("Which of these rules is the most imp", 16), ("Tell me a joke, or not", 24)]
    ):
        session = daemon.http.post("/hearth/v1/sessions", json={"system": f"Helper {number}."}).json()["id"]
        for route, words in (("warm", draft), ("turns", "Which of these rules is the most important?")):
            body = {"messages": [{"role": "user", "content": f"{RULES}\n\n{words}"}], "max_tokens": 1}
            reply = daemon.http.post(f"/hearth/v1/sessions/{session}/{route}", json=body).raise_for_status()
        assert row_of(daemon, reply)["computed_tokens"] < most_computed < 100 < row_of(daemon, reply)["cached_tokens"]


def test_sessions_share_the_stable_part_of_their_head(serve, stateful):
    daemon = serve(model=stateful)
    for folder in ("alpha", "beta"):
        head = {"role": "system", "content": f"<env>\nWorking directory: /{folder}\n</env>\n{RULES}"}
        row = row_of(daemon, chat(daemon, [head, {"role": "user", "content": f"Read {folder}."}]))
    assert row["prompt_tokens"] - row["cached_tokens"] < 40


def test_an_edit_between_checkpoints_is_a_named_miss(serve, stateful):
    daemon = serve(model=stateful)
    turns = answered(START, chat(daemon, START), RULES + " Then stop.")
    chat(daemon, turns)
    row = row_of(daemon, chat(daemon, [*turns[:-1], {"role": "user", "content": RULES + " Then test."}]))
    assert row["cause"] == "no_checkpoint"
    assert row["cached_tokens"] > row["prompt_tokens"] / 2


def test_a_session_of_256_000_tokens(serve, stateful):
    daemon = serve("--disk-cache", "0", model=stateful)
    messages = [{"role": "user", "content": "time year people way " * 64000}]
    first = chat(daemon, messages)
    assert row_of(daemon, first)["prompt_tokens"] > 256000
    row = row_of(daemon, chat(daemon, answered(messages, first, "Go on.")))
    assert row["prompt_tokens"] - row["cached_tokens"] < 20
    assert row["recomputed_tokens"] == 0


def run(build, tmp_path, *arguments):
    return subprocess.run([build / "hearth", *arguments], capture_output=True, text=True, env={"HOME": str(tmp_path)})


@pytest.mark.parametrize(
    ("family", "change", "cause"),
    [
        ("qwen3_5", {"layer_types": [SLIDING, FULL]}, '"sliding_attention"'),
        ("qwen3_5", {"linear_num_value_heads": 3}, "no multiple of their key heads"),
        ("qwen3_5", {"num_hidden_layers": 10**9}, "at most 4096"),
        ("qwen3_5", {"model_type": "olmo_hybrid"}, '"olmo_hybrid" is not supported'),
        ("gemma4", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ("gemma4", {"num_kv_shared_layers": 1}, "no layer of its kind"),
        ("gemma4", {"per_layer_config": {"1": {"sliding_window": 8}}}, "per_layer_config.1"),
        (
            "gemma4",
            {"enable_moe_block": True, "num_experts": 2, "top_k_experts": 3, "moe_intermediate_size": 8},
            "3 of 2",
        ),
    ],
)
def test_what_cannot_run_is_refused_by_name(build, tmp_path, family, change, cause):
    (tmp_path / "config.json").write_text(json.dumps(CONFIGS[family] | change))
    assert cause in run(build, tmp_path, "plan", "--model", tmp_path).stderr


def test_plan_knows_the_shapes(build, tmp_path):
    def plan(**config):
        (tmp_path / "config.json").write_text(json.dumps(config | {"vocab_size": 248320, "head_dim": 256}))
        figures = json.loads(run(build, tmp_path, "plan", "--model", tmp_path, "--memory", "64GiB", "--json").stdout)
        return figures["bytes_per_token"] / 2**10, figures["bytes_per_checkpoint"] / 2**20

    sizes = {"hidden_size": 5120, "intermediate_size": 17408, "num_attention_heads": 32}
    hybrid = plan(model_type="qwen3_5", num_hidden_layers=64, num_key_value_heads=4, linear_num_value_heads=48, **sizes)
    assert hybrid == (64, pytest.approx(150, abs=5))
    overrides = {f"{layer:02}": {"head_dim": 512, "num_key_value_heads": 4} for layer in range(5, 60, 6)}
    windows = {"sliding_window": 1024, "num_key_value_heads": 16, "hidden_size_per_layer_input": 0}
    gemma = plan(model_type="gemma4", num_hidden_layers=60, per_layer_config=overrides, **windows, **sizes)
    # The window is 800 MiB, and its ring has room for a step and a page more.
    assert gemma == (80, pytest.approx(800 * (1024 + 256 + 32) / 1024, abs=5))
