"""Tiny models with experts, gated delta layers, windows or layers without RoPE, made from a seed when needed."""

import itertools
import json
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from bench import families, gguf_files
from tests.reference.tiny_models import COMMON, VOCABULARY

TOKEN_COUNT = 700
# Both sides of the edges of blocks, chunks and segments, of each window's first step, and of its ring's first turn.
POSITIONS = [0, 1, 3, 4, 31, 32, 39, 40, 41, 99, 100, 255, 256, 295, 296, 299, 300, 352, 511, 512, 555, 556, 699]
LINEAR, SLIDING, FULL = "linear_attention", "sliding_attention", "full_attention"


def model(model_type: str, layers: list[str], **settings: Any) -> dict[str, Any]:
    sizes = {"num_hidden_layers": len(layers), "max_position_embeddings": 1024, "tie_word_embeddings": False}
    kinds = {} if model_type == "qwen3_moe" else {"layer_types": layers}
    return {"model_type": model_type, **COMMON, **sizes, **kinds, **settings}


EXPERTS = {"num_experts": 7, "moe_intermediate_size": 40}
SHARED_EXPERT = EXPERTS | {"num_experts_per_tok": 3, "shared_expert_intermediate_size": 56}
QWEN = {"head_dim": 48, "rope_theta": 1e4}
DELTA = QWEN | {
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 40,
    "linear_value_head_dim": 40,
    "linear_conv_kernel_dim": 4,
}
GEMMA = {
    "head_dim": 24,
    "global_head_dim": 48,
    "sliding_window": 40,
    "final_logit_softcapping": 3.0,
    "hidden_size_per_layer_input": 0,
    "tie_word_embeddings": True,
}
UNIFIED = {key: value for key, value in GEMMA.items() if key != "hidden_size_per_layer_input"}
ONE_PROJECTION = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
# SmolLM3's default ids lie outside a tiny vocabulary.
NO_TOKENS = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"])
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256, "rope_theta": 1e4}

# Those that end in "options" have settings that GGUF cannot express.
MODELS = {
    "qwen3_moe-usual": model("qwen3_moe", [FULL] * 2, **QWEN, **EXPERTS, num_experts_per_tok=3, norm_topk_prob=True),
    "qwen3_moe-options": model("qwen3_moe", [FULL] * 2, **QWEN, **EXPERTS, num_experts_per_tok=2, mlp_only_layers=[0]),
    "qwen3_5-usual": model("qwen3_5_text", [LINEAR, FULL, LINEAR, FULL], **DELTA),
    "qwen3_5-options": model(
        "qwen3_5_text",
        [LINEAR, FULL, LINEAR],
        **DELTA | {"linear_key_head_dim": 16, "linear_conv_kernel_dim": 3},
        rope_parameters=YARN | {"partial_rotary_factor": 0.5},
        tie_word_embeddings=True,
    ),
    "qwen3_5_moe-usual": model("qwen3_5_moe_text", [LINEAR, FULL], **DELTA, **SHARED_EXPERT),
    "qwen3_next-usual": model("qwen3_next", [LINEAR, FULL], **DELTA, **SHARED_EXPERT),
    "qwen3_next-options": model(
        "qwen3_next",
        [LINEAR, FULL, LINEAR],
        **DELTA | {"linear_key_head_dim": 16},
        **SHARED_EXPERT,
        norm_topk_prob=False,
        mlp_only_layers=[1],
    ),
    "gemma4-dense": model("gemma4_text", [SLIDING, FULL, SLIDING, FULL], **GEMMA, **ONE_PROJECTION),
    "gemma4-mixture": model(
        "gemma4_text", [SLIDING, FULL], **GEMMA, **ONE_PROJECTION, **EXPERTS, enable_moe_block=True, top_k_experts=3
    ),
    "gemma4-shared": model(
        "gemma4_text",
        [SLIDING, FULL, SLIDING, FULL],
        **GEMMA | {"hidden_size_per_layer_input": 20, "sliding_window": 300},
        vocab_size_per_layer_input=VOCABULARY,
        num_kv_shared_layers=2,
        use_double_wide_mlp=True,
    ),
    "gemma4_unified-usual": model("gemma4_unified_text", [SLIDING, FULL], **UNIFIED, **ONE_PROJECTION),
    "smollm3-usual": model("smollm3", [FULL] * 5, head_dim=12, rope_theta=1e4, tie_word_embeddings=True, **NO_TOKENS),
    "smollm3-listed": model("smollm3", [FULL] * 3, **QWEN, no_rope_layers=[0, 1, 0], **NO_TOKENS),
    "smollm3-options": model("smollm3", [FULL] * 3, head_dim=12, no_rope_layer_interval=2, **NO_TOKENS),
    "smollm3-yarn-options": model(
        "smollm3", [FULL] * 2, **QWEN, no_rope_layers=[1, 0], rope_parameters=YARN, **NO_TOKENS
    ),
}


def tokens():
    return np.random.RandomState(2).randint(0, VOCABULARY, TOKEN_COUNT).tolist()


def as_sibling(config):
    """Two families have the tensors of a sibling, though Qwen3-Next's files join some of them."""
    return config | {
        "qwen3_next": {"model_type": "qwen3_5_moe"},
        "gemma4_unified": {"model_type": "gemma4", "hidden_size_per_layer_input": 0},
    }.get(families.family_of(config), {})


def random_values(config, name, shape):
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if len(shape) > 1:
        return values * 2 / np.sqrt(shape[-1])
    if "A_log" in name:
        return values * 2 - 2  # some heads remember a few tokens, and others a hundred
    if families.family_of(config) == "gemma4":
        # Its scores are not divided by the root of a head's width, so its head norms have small weights.
        return (values / 2 + 1) * (0.5 if "q_norm" in name or "k_norm" in name else 1)
    is_stored_less_one = families.family_of(config).startswith("qwen3_5") and "linear_attn" not in name
    return values / 2 + (1 if "norm" in name and not is_stored_less_one else 0)


def tensors_of(config):
    config = as_sibling(config)
    shapes = families.tensor_shapes(config)
    return {name: random_values(config, name, shape).astype("<f4") for name, shape in shapes.items()}


def join_by_key_head(config, tensors, joined, parts):
    """Joins the two matrices named `parts` in each delta layer, with the rows of one key head after another."""
    key_heads = config["linear_num_key_heads"]
    keys = key_heads * config["linear_key_head_dim"]
    for name in [name for name in tensors if name.endswith(f".{parts[0]}.weight")]:
        first, second = (tensors.pop(name.replace(parts[0], part)) for part in parts)
        pieces = [*(np.split(first, [keys, 2 * keys]) if "qkv" in name else [first]), second]
        groups = np.concatenate([piece.reshape(key_heads, -1, piece.shape[1]) for piece in pieces], axis=1)
        tensors[name.replace(parts[0], joined)] = groups.reshape(-1, first.shape[1])


def unstack_experts(tensors):
    result = {}
    for name, values in families.split_experts(tensors).items():
        stem, _, matrix = name.rpartition(".")
        is_stack = stem.endswith(".experts")
        result |= {f"{stem}.{n}.{matrix}.weight": one for n, one in enumerate(values)} if is_stack else {name: values}
    return result


def write_model(config: dict[str, Any], folder: Path, other_layout: bool = False, more_tensors: Any = None) -> Any:
    """The other layout has the experts one by one, or the text model inside one that also sees."""
    tensors = tensors_of(config) | (more_tensors or {})
    if config["model_type"] == "qwen3_next":
        join_by_key_head(config, tensors, "in_proj_qkvz", ["in_proj_qkv", "in_proj_z"])
        join_by_key_head(config, tensors, "in_proj_ba", ["in_proj_b", "in_proj_a"])
    if other_layout and config["model_type"] in ("qwen3_moe", "qwen3_next"):
        tensors = unstack_experts(tensors)
    elif other_layout:
        tensors = {name.replace("model.", "model.language_model.", 1): values for name, values in tensors.items()}
        tensors["model.visual.patch_embed.weight"] = np.zeros((2, 2), "<f4")
        config = {"model_type": families.family_of(config), "text_config": config}
    header, offset = {"__metadata__": {"format": "pt"}}, 0
    for name, values in tensors.items():
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": [offset, offset + values.nbytes]}
        offset += values.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    data = b"".join(values.tobytes() for values in tensors.values())
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    return folder


def fuse_qkv(tensors):
    """Does what the converter's --fuse-qkv does to the layers that have all three, with their biases."""
    for name in [name for name in tensors if ".attn_v." in name]:
        parts = [tensors.pop(name.replace("attn_v", f"attn_{part}")) for part in "qkv"]
        fused = np.concatenate([part.data for part in parts])
        tensors[name.replace("attn_v", "attn_qkv")] = gguf_files.Tensor(fused, parts[0].type)
    return tensors


def qwen3_next_gguf_tensors(config, other_layout):
    """Unlike Qwen 3.5's, its value heads keep their order."""
    sibling, tensors = as_sibling(config), tensors_of(config)
    join_by_key_head(config, tensors, "ssm_ba", ["in_proj_b", "in_proj_a"])
    if other_layout:
        join_by_key_head(config, tensors, "ssm_in", ["in_proj_qkv", "in_proj_z"])
    result = {}
    for name, values in tensors.items():
        own_name = name.replace("model.layers", "blk").replace("linear_attn.", "")
        # If all rows count as one head, none changes its place.
        unmoved = sibling | {"linear_num_key_heads": 1, "linear_num_value_heads": 1, "linear_key_head_dim": 0}
        converted = families.gguf_values(unmoved, name, values)
        result[own_name if "ssm_" in name else families.gguf_name(sibling, name)] = converted
    return result


def gguf_architecture(config):
    if config["model_type"] == "qwen3_next":
        return "qwen3next"
    return families.GGUF_ARCHITECTURES[families.family_of(as_sibling(config))]


def write_gguf(config, path, keys=None, other_layout=False, more_tensors=None):
    """The other layout has fused QKV, and for Qwen3-Next the delta layers of its first files."""
    sibling = as_sibling(config)
    architecture = gguf_architecture(config)
    own_keys = {f"{architecture}.{key.partition('.')[2]}": value for key, value in families.gguf_keys(sibling).items()}
    tensors = families.rope_divisors(sibling) | (more_tensors or {})
    if architecture == "qwen3next":
        tensors |= qwen3_next_gguf_tensors(config, other_layout)
    else:
        for name, values in tensors_of(config).items():
            tensors[families.gguf_name(sibling, name)] = families.gguf_values(sibling, name, values)
    shared, layers = config.get("num_kv_shared_layers", 0), config["num_hidden_layers"]
    for layer, part in itertools.product(range(layers - shared, layers) if other_layout else [], "kv"):
        # Checkpoints may keep the unused keys and values of the layers that share KV, and these are fused too.
        tensors[f"blk.{layer}.attn_{part}.weight"] = -tensors[f"blk.{layer - shared}.attn_{part}.weight"]
    if architecture != "gemma4":
        tensors = families.split_experts(tensors)
    encoded = {name: gguf_files.Tensor(np.ascontiguousarray(values)) for name, values in tensors.items()}
    return gguf_files.write(path, architecture, own_keys | (keys or {}), fuse_qkv(encoded) if other_layout else encoded)
