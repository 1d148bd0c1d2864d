"""Inline completion and embeddings, as editors ask for them."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tokenizers import AddedToken, Tokenizer, processors

from bench import gguf_files
from tests.e2e.conftest import folder_named_by
from tests.e2e.test_families import CONFIGS
from tests.e2e.tiny_model import write_tiny_model
from tests.llama.helpers import eventually
from tests.reference.tiny_families import write_gguf

CODE = "".join(f"def add_{number}(a):\n    return a + {number}\n\n" for number in range(60))
MARKERS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]


@pytest.fixture(scope="module")
def coder(real_model, tmp_path_factory):
    """Has Qwen's tokens for filling in the middle, which are not special, and begins each text with a token."""
    tokenizer = Tokenizer.from_file(str(real_model / "tokenizer.json"))
    tokenizer.add_tokens([AddedToken(marker, normalized=False) for marker in MARKERS])
    tokenizer.post_processor = processors.TemplateProcessing("<filename> $A", special_tokens=[("<filename>", 6)])
    assert tokenizer.token_to_id("<filename>") == 6
    folder = write_tiny_model(real_model, tmp_path_factory.mktemp("coder"), vocabulary=tokenizer.get_vocab_size())
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def complete(daemon, path="/v1/completions", **body):
    return daemon.http.post(path, json={"temperature": 0, **body}).raise_for_status()


@pytest.mark.filterwarnings("ignore:deprecated")
def test_the_real_model_continues_code_and_streams_the_same(real):
    request = {"model": "any", "prompt": "def add(a, b):\n    return", "temperature": 0, "stop": ["\n"], "logprobs": 2}
    whole = real.openai().completions.create(**request)
    (choice,) = whole.choices
    assert (choice.text, choice.finish_reason) == (" a + b", "stop")
    assert (choice.logprobs.tokens, choice.logprobs.text_offset) == ([" a", " +", " b"], [0, 2, 4])
    assert choice.logprobs.top_logprobs[0][" a"] == choice.logprobs.token_logprobs[0] > math.log(0.3)

    reply = complete(real, **request, stream=True, stream_options={"include_usage": True})
    *chunks, usage = (json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: {"))
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == choice.text
    assert usage["usage"]["prompt_tokens_details"]["cached_tokens"] == whole.usage.prompt_tokens - 1
    assert reply.text.endswith("data: [DONE]\n\n")


def test_the_prompt_has_the_tokens_that_the_model_was_trained_on(serve, coder):
    daemon, tokenizer = serve(model=coder), Tokenizer.from_file(str(coder / "tokenizer.json"))

    def is_read_as(text, path, **body):
        # The reference's tokens are all cached if, and only if, they are those that hearth computed.
        ids, salt = tokenizer.encode(text).ids, json.dumps([path, body])
        first = complete(daemon, path, **body, max_tokens=0, cache_salt=salt)
        usage = complete(daemon, prompt=ids, max_tokens=0, cache_salt=salt).json()["usage"]
        row = daemon.row(first.headers["request-id"])
        return row["prompt_tokens"] == usage["prompt_tokens_details"]["cached_tokens"] == len(ids)

    filled = "<|fim_prefix|>x = <|fim_suffix|>\nprint(x)<|fim_middle|>"
    assert is_read_as(filled, "/v1/completions", prompt="x = ", suffix="\nprint(x)")
    assert is_read_as(filled, "/v1/completions", prompt=[filled])
    assert is_read_as(filled, "/completion", prompt="<filename>" + filled)
    assert is_read_as(
        f"<|repo_name|>project\n<|file_sep|>a.py\nA = 1\n<|file_sep|>b.py\n{filled}4",
        "/infill",
        input_prefix="x = ",
        input_suffix="\nprint(x)",
        input_extra=[{"filename": "a.py", "text": "A = 1\n"}],
        filename="b.py",
        prompt="4",
    )
    # A file that spells a marker is text like any other.
    spelled = "<|fim_prefix|><|fim_suffix|><|fim_suffix|><|fim_middle|>"
    assert not is_read_as(spelled, "/v1/completions", prompt="<|fim_suffix|>", suffix="")


def test_a_model_that_cannot_fill_in_the_middle_says_so(real):
    reply = complete(real, prompt="def add(a, b):\n    return", suffix="\n\nprint(add(1, 2))", max_tokens=3)
    assert reply.json()["choices"][0]["text"] == " a + b"
    assert "the suffix was left out" in reply.headers["hearth-notes"]


@pytest.mark.parametrize("kind", ["dense", "hybrid"])
def test_typing_reuses_the_file_and_makes_no_session(serve, coder, real_model, tmp_path, kind):
    keys = gguf_files.tokenizer_keys(real_model) | {"qwen35.full_attention_interval": 2}
    daemon = serve(model=coder if kind == "dense" else write_gguf(CONFIGS["qwen3_5"], tmp_path / "hybrid.gguf", keys))
    for typed in ["def sub", "def subtra", "def subtract(a):\n    ret", "def subtract(a):\n    return a"]:
        complete(daemon, "/infill", input_prefix=CODE + typed, input_suffix="\n", n_predict=2)
    first, *later = daemon.rows()
    assert first["computed_tokens"] > 800
    assert all(row["computed_tokens"] < 24 for row in later), later
    assert {(row["api"], row["session"] or "") for row in daemon.rows()} == {("completions", "")}
    assert daemon.get("sessions")["sessions"] == []
    assert CODE + "def sub" in daemon.prompt(first["id"])
    assert first["id"] in daemon.cli("explain", first["id"]).stdout


def test_a_completion_does_not_wait_for_a_long_prompt(serve):
    daemon = serve("--threads", "1")
    long = {"messages": [{"role": "user", "content": CODE * 120}], "max_tokens": 1, "stream": True}
    with daemon.http.stream("POST", "/v1/chat/completions", json=long):
        eventually(lambda: daemon.get("status")["running"])
        complete(daemon, prompt=CODE, max_tokens=8)
        assert [row["api"] for row in daemon.rows()] == ["completions"]


def test_llama_servers_limits_and_fields(scripted):
    def infill(said, **body):
        scripted.say(*said)
        return complete(scripted, "/infill", input_prefix="if a:\n    ", input_suffix="", **body)

    block = ["b()\n", "\n  ", "  c()\n", "  ", "d()\n"]
    assert infill(block).json()["content"] == "".join(block)
    assert infill(block, n_indent=4).json()["content"] == "b()\n\n    c()\n"
    stopped = infill(block, stop=["c("]).json()
    assert (stopped["content"], stopped["stop_type"], stopped["stopping_word"]) == ("b()\n\n    ", "word", "c(")
    picked = infill(block, n_predict=1, response_fields=["content", "timings/predicted_n", "no/such"], samplers=["xtc"])
    assert picked.json() == {"content": "b", "timings/predicted_n": 1}
    assert picked.headers["hearth-notes"] == "the field samplers was ignored"
    events = [json.loads(line[6:]) for line in infill(["é", "<|endoftext|>", "x"], stream=True).text.split("\n\n")[:-1]]
    assert [(event["content"], event["stop"]) for event in events] == [("é", False), ("", True)]


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/v1/completions", {}, "prompt: is required"),
        ("/v1/completions", {"prompt": ""}, "prompt: is empty"),
        ("/v1/completions", {"prompt": ["a", "b"]}, "only one prompt"),
        ("/v1/completions", {"prompt": [1, 99999999]}, "99999999 is not a token id"),
        ("/v1/completions", {"prompt": [1, 2], "suffix": "a"}, "prompt: expected a string"),
        ("/v1/completions", {"prompt": "a", "echo": True}, "echo: "),
        ("/v1/completions", {"prompt": "a", "best_of": 2}, "best_of: "),
        ("/v1/completions", {"prompt": "a " * 9000}, "prompt is too long"),
        ("/infill", {"input_prefix": "a"}, "input_suffix: is required"),
        ("/v1/embeddings", {"input": []}, "input: expected 1 to"),
        ("/v1/embeddings", {"input": [[1, 2]]}, "input[0]: token ids"),
        ("/v1/embeddings", {"input": "a", "encoding_format": "hex"}, "encoding_format: "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_named(real, path, body, words):
    reply = real.http.post(path, json=body)
    assert (reply.status_code, words in reply.json()["error"]["message"]) == (400, True), reply.text


def test_embeddings(serve):
    embedder = folder_named_by("HEARTH_TEST_EMBEDDER")
    daemon = serve("--embedding-model", embedder)
    texts = ["Open the file and read it.", "Read a file's contents.", "Bananas are yellow.", "word " * 400]

    def embed(text):
        return daemon.openai().embeddings.create(model=str(embedder), input=text, encoding_format="float")

    with ThreadPoolExecutor(2) as threads:
        listed, single = threads.map(embed, [texts, texts[1]])
    vectors = np.array([item.embedding for item in listed.data])
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert vectors[0] @ vectors[1] > 0.6 > 0.2 > vectors[0] @ vectors[2]
    assert single.data[0].embedding == listed.data[1].embedding

    # Left to itself, the SDK asks for base64.
    other = daemon.openai().with_options(_extra_kwargs={"_strict_response_validation": False}).embeddings
    packed = other.with_raw_response.create(model="text-embedding-3-small", input=texts[0])
    assert np.allclose(packed.parse().data[0].embedding, vectors[0])
    assert "not the one that was named" in packed.headers["hearth-notes"]
    # A long text is read in pieces, and only until it is too long. A word may lie across two of them.
    assert embed(" " * 65_530 + texts[0]).data[0].embedding == listed.data[0].embedding
    refusal = daemon.http.post("/v1/embeddings", json={"input": "word " * 1_000_000}).json()["error"]["message"]
    assert 512 < int(refusal.split()[4]) < 20_000
    for body, words in [({"input": ["a", "word " * 600]}, "input[1]: "), ({"input": "a", "dimensions": 8}, "has 384")]:
        reply = daemon.http.post("/v1/embeddings", json=body)
        assert (reply.status_code, words in reply.text) == (400, True)


def test_a_missing_embedding_model_is_named_and_chats_go_on(serve, tmp_path):
    daemon = serve("--embedding-model", tmp_path / "absent")
    assert "absent" in daemon.http.post("/v1/embeddings", json={"input": "a"}).json()["error"]["message"]
    complete(daemon, prompt="a")
