"""Measures what fifty short turns on a hybrid model write to the disk tier, and what a turn writes among many leases.

The hybrid has random weights, and the state and the KV of eight layers of Qwen3.6-35B-A3B.

Usage: python -m bench.disk_writes MODEL_FOLDER [--hearth PROGRAM] [--leases N]
"""

import argparse
import contextlib
import random
import shutil
import tempfile
import time
from pathlib import Path

from bench.retention import Messages, ask, prose
from bench.servers import Hearth, Setup
from tests.e2e.tiny_model import write_tiny_model
from tests.reference.tiny_families import DELTA, FULL, LINEAR, model, write_model

TURNS = 50
SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "vocab_size": 49152,
    "max_position_embeddings": 32768,
    "tie_word_embeddings": True,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
}


def write_hybrid(tokenizer_folder: Path, folder: Path) -> Path:
    write_model(model("qwen3_5_text", [LINEAR, LINEAR, LINEAR, FULL] * 2, **DELTA | SHAPE), folder)
    for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
        shutil.copyfile(tokenizer_folder / name, folder / name)
    return folder


def block_files(setup: Setup) -> dict[Path, int]:
    return {path: path.stat().st_size for path in setup.scratch.rglob("*.kv")}


def take_turn(hearth: Hearth, messages: Messages, generator: random.Random) -> int:
    """Adds about 65 tokens to the conversation, and gives the number of prompt tokens that were computed."""
    messages.append({"role": "user", "content": prose(generator, 47)})
    reply, _ = ask(hearth, messages, 8)
    messages.append(reply["choices"][0]["message"])
    return int(reply["usage"]["prompt_tokens"] - reply["usage"]["prompt_tokens_details"]["cached_tokens"])


def measure_checkpoints(program: Path, setup: Setup) -> None:
    generator = random.Random(1)
    messages = [{"role": "system", "content": prose(generator, 500)}]
    with contextlib.ExitStack() as stack:
        hearth = Hearth(stack, program, setup, "--disk-cache=8GiB")
        for _ in range(TURNS):
            take_turn(hearth, messages, generator)
        time.sleep(2)
        during = hearth.status()["cache"]["tiers"]["disk"]["bytes_written"]
        before = block_files(setup)
    at_stop = sum(size for path, size in block_files(setup).items() if path not in before)
    with contextlib.ExitStack() as stack:
        computed = take_turn(Hearth(stack, program, setup, "--disk-cache=8GiB"), messages, generator)
    print(
        f"{TURNS} turns write {during / 1e6:,.0f} MB and the stop {at_stop / 1e6:,.0f} MB; "
        f"the turn after a restart computes {computed} tokens"
    )


def measure_leases(program: Path, setup: Setup, leases: int) -> None:
    generator = random.Random(2)
    with contextlib.ExitStack() as stack:
        hearth = Hearth(stack, program, setup, "--cache-retention=long")
        for number in range(leases):
            ask(hearth, [{"role": "user", "content": f"{number}?"}, {"role": "assistant", "content": "No."}] * 2)
        time.sleep(1)
        (file,) = setup.scratch.rglob("leases")
        messages: Messages = []
        written, turns = 0, 10
        for _ in range(turns):
            # While the file is open, one that replaces it cannot get the same inode.
            with file.open("rb"):
                before = file.stat()
                take_turn(hearth, messages, generator)
                time.sleep(1.1)
                after = file.stat()
            written += after.st_size - (before.st_size if after.st_ino == before.st_ino else 0)
        print(
            f"among {leases:,} leases in {after.st_size / 1e6:.1f} MB, a turn writes {written // turns:,} bytes of them"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a model whose tokenizer is used")
    parser.add_argument("--hearth", type=Path, default=Path("build/hearth"))
    parser.add_argument("--leases", type=int, default=10_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        measure_checkpoints(arguments.hearth, Setup(write_hybrid(arguments.model, scratch / "model"), 1, 8192, scratch))
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        setup = Setup(write_tiny_model(arguments.model, scratch / "model"), 1, 4096, scratch)
        measure_leases(arguments.hearth, setup, arguments.leases)


if __name__ == "__main__":
    main()
