// SmolLM3 is a Llama in which some layers, usually every fourth, have no RoPE.
#include <algorithm>

#include "engine/model/family.h"
#include "engine/model/rope_config.h"

namespace hearth::engine {
namespace {

constexpr std::uint32_t usual_nope_interval = 4;

void drop_rope_at_intervals(std::uint32_t interval, ModelConfig& config) {
  for (std::uint32_t index = 0; index < config.layers; ++index) {
    config.layer_configs[index].positions = (index + 1) % interval != 0 ? Positions::rope : Positions::none;
  }
}

// Despite its name, no_rope_layers holds 1 for a layer that has RoPE.
Status read_nope_layers(const ConfigFields& fields, ModelConfig& config) {
  const nlohmann::json* listed = fields.find("no_rope_layers");
  if (listed == nullptr) {
    HEARTH_ASSIGN(const std::uint32_t interval, fields.count("no_rope_layer_interval", usual_nope_interval));
    drop_rope_at_intervals(interval, config);
    return {};
  }
  const auto is_bit = [](const nlohmann::json& entry) { return entry == 0 || entry == 1; };
  if (!listed->is_array() || listed->size() < config.layers || !std::ranges::all_of(*listed, is_bit)) {
    return fail(ErrorCode::damaged, "config.json: no_rope_layers must hold 0 or 1 for each of the {} layers",
                config.layers);
  }
  for (std::uint32_t index = 0; index < config.layers; ++index) {
    config.layer_configs[index].positions = (*listed)[index] == 1 ? Positions::rope : Positions::none;
  }
  return {};
}

// Without layer_types, use_sliding_window gives a window to the layers that have no RoPE.
Status refuse_nope_windows(const ConfigFields& fields, std::uint32_t layers) {
  HEARTH_ASSIGN(const std::vector<bool> is_full, read_full_layers(fields, "sliding_attention", 1, layers));
  HEARTH_ASSIGN(const bool enabled, fields.flag("use_sliding_window", false));
  const bool is_implied = enabled && fields.find("sliding_window") != nullptr && fields.find("layer_types") == nullptr;
  if (is_implied || std::ranges::count(is_full, false) > 0) {
    return fail(ErrorCode::unsupported, "config.json: sliding window attention ({}) is not supported in smollm3",
                is_implied ? "use_sliding_window" : "layer_types");
  }
  return {};
}

Status read_smollm3(const ConfigFields& fields, ModelConfig& config) {
  config.output_weights = OutputWeights::embeddings;
  HEARTH_TRY(require_activation(fields, "hidden_act", {"silu", "swish"}));
  HEARTH_TRY(read_attention(fields, config.width / config.heads, config));
  HEARTH_ASSIGN(config.kv_heads, fields.count("num_key_value_heads", 4));
  HEARTH_TRY(read_mlp_biases(fields, config));
  HEARTH_ASSIGN(config.mlp_width, fields.count("intermediate_size"));
  HEARTH_ASSIGN(const auto max_positions, fields.count("max_position_embeddings", 32768));
  HEARTH_ASSIGN(config.rope, parse_rope(fields, config.head_dim, max_positions, std::nullopt, 2e6));
  HEARTH_TRY(list_layers(config));
  HEARTH_TRY(refuse_nope_windows(fields, config.layers));
  return read_nope_layers(fields, config);
}

Status read_smollm3_gguf(const GgufFields& fields, ModelConfig& config) {
  HEARTH_TRY(llama_family.read_gguf(fields, config));
  HEARTH_TRY(list_layers(config));
  // Older converters do not say which layers have RoPE.
  if (!fields.metadata.contains(fields.prefix + "attention.rope_pattern")) {
    drop_rope_at_intervals(usual_nope_interval, config);
    return {};
  }
  HEARTH_ASSIGN(const auto pattern, fields.by_layer("attention.rope_pattern", config.layers));
  for (std::uint32_t index = 0; index < config.layers; ++index) {
    config.layer_configs[index].positions = pattern[index] != 0 ? Positions::rope : Positions::none;
  }
  return {};
}

}  // namespace

constexpr Family smollm3_family{"smollm3", "smollm3", read_smollm3, read_smollm3_gguf, compose_llama};

}  // namespace hearth::engine
