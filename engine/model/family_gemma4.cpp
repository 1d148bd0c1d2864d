// Gemma 4: sliding and global layers with heads of two widths. Some models add experts, some share late layers' KV.
// The "unified" ones, such as the 12B, have other defaults, and never experts or per-layer inputs.
#include <cmath>
#include <cstdlib>

#include "base/text.h"
#include "engine/model/family.h"
#include "engine/model/rope_config.h"

namespace hearth::engine {
namespace {

constexpr std::uint32_t usual_global_period = 6;

struct GemmaDefaults {
  std::uint32_t window;
  std::uint32_t max_positions;
};

// Each of the last `shared_layers` reads the KV of the last layer of its kind before them.
Status lay_out_gemma(std::uint32_t shared_layers, ModelConfig& config) {
  config.activation = Activation::gelu_tanh;
  config.head_norms = HeadNorms::queries_keys_and_values;
  config.score_scale = ScoreScale::none;
  config.embedding_scale = std::sqrt(static_cast<float>(config.width));
  const std::uint32_t first_shared = config.layers - std::min(shared_layers, config.layers);
  for (std::uint32_t index = 0; index < config.layers; ++index) {
    LayerConfig& layer = config.layer_configs[index];
    layer.feed_forward = config.experts.count > 0 ? FeedForward::mixture : FeedForward::mlp;
    if (index < first_shared) {
      continue;
    }
    for (std::uint32_t earlier = 0; earlier < first_shared; ++earlier) {
      const LayerConfig& source = config.layer_configs[earlier];
      if (source.window == layer.window && source.kv_heads == layer.kv_heads && source.head_dim == layer.head_dim) {
        layer.kv_source = earlier;
      }
    }
    if (!layer.kv_source) {
      return fail(ErrorCode::damaged, "layer {} shares KV, but no layer of its kind has any", index);
    }
  }
  return {};
}

// Newer files give the global layers' sizes as overrides, by the layer's number.
Status apply_overrides(const ConfigFields& overrides, ModelConfig& config) {
  for (const auto& entry : overrides.all().items()) {
    const std::size_t index = std::strtoul(entry.key().c_str(), nullptr, 10);
    HEARTH_ASSIGN(const ConfigFields sizes, overrides.object(entry.key().c_str()));
    const std::size_t known = sizes.all().count("head_dim") + sizes.all().count("num_key_value_heads");
    if (index >= config.layers || known != sizes.all().size()) {
      return fail(ErrorCode::unsupported,
                  "config.json: per_layer_config.{} may only set a layer's head_dim and num_key_value_heads",
                  printable(shorten(entry.key(), 60)));
    }
    LayerConfig& layer = config.layer_configs[index];
    HEARTH_ASSIGN(layer.head_dim, sizes.count("head_dim", layer.head_dim));
    HEARTH_ASSIGN(layer.kv_heads, sizes.count("num_key_value_heads", layer.kv_heads));
  }
  return {};
}

Status read_gemma_layers(const ConfigFields& fields, std::uint32_t usual_window, ModelConfig& config) {
  HEARTH_TRY(list_layers(config));
  HEARTH_ASSIGN(auto is_full, read_full_layers(fields, "sliding_attention", usual_global_period, config.layers));
  is_full.back() = true;
  HEARTH_ASSIGN(const std::uint32_t window, fields.count("sliding_window", usual_window));
  HEARTH_ASSIGN(const bool shares_projection, fields.flag("attention_k_eq_v", false));
  HEARTH_ASSIGN(const std::uint32_t global_head_dim, fields.count("global_head_dim", 512));
  HEARTH_ASSIGN(const std::uint32_t global_kv_heads, fields.count("num_global_key_value_heads", config.kv_heads));
  const bool has_overrides = fields.find("per_layer_config") != nullptr;
  for (std::uint32_t index = 0; index < config.layers; ++index) {
    LayerConfig& layer = config.layer_configs[index];
    layer.window = is_full[index] ? 0 : window;
    layer.values = is_full[index] && shares_projection ? Values::from_keys : Values::projected;
    if (is_full[index] && !has_overrides) {
      layer.head_dim = global_head_dim;
      layer.kv_heads = shares_projection ? global_kv_heads : config.kv_heads;
    }
  }
  HEARTH_ASSIGN(const ConfigFields overrides, fields.object("per_layer_config"));
  return apply_overrides(overrides, config);
}

Status read_gemma_ropes(const ConfigFields& fields, std::uint32_t usual_positions, ModelConfig& config) {
  const nlohmann::json usual = nlohmann::json::parse(R"({"sliding_attention": {"rope_theta": 1e4},
      "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}})");
  HEARTH_ASSIGN(const ConfigFields given, fields.object("rope_parameters"));
  HEARTH_ASSIGN(const auto max_positions, fields.count("max_position_embeddings", usual_positions));
  for (const LayerConfig& layer : config.layer_configs) {
    const char* kind = layer.window != 0 ? "sliding_attention" : "full_attention";
    const nlohmann::json* parameters = given.empty() ? &usual.at(kind) : given.find(kind);
    if (parameters == nullptr) {
      return fail(ErrorCode::damaged, "config.json lacks rope_parameters.{}", kind);
    }
    Rope& rope = layer.window != 0 ? config.window_rope : config.rope;
    if (!rope.frequencies.empty() && 2 * rope.frequencies.size() != layer.head_dim) {
      return fail(ErrorCode::unsupported, "config.json: all layers of {} must have the same head_dim", kind);
    }
    HEARTH_TRY(check_head_dim(layer.head_dim));
    const nlohmann::json restated{{"rope_parameters", *parameters}};
    HEARTH_ASSIGN(rope, parse_rope(ConfigFields(restated), layer.head_dim, max_positions));
  }
  return {};
}

Status read_gemma_options(const ConfigFields& fields, ModelConfig& config) {
  HEARTH_ASSIGN(const std::string bidirectional, fields.text("use_bidirectional_attention", ""));
  if (bidirectional == "all") {
    return fail(ErrorCode::unsupported, "config.json: use_bidirectional_attention \"all\" is not supported");
  }
  HEARTH_TRY(require_activation(fields, "hidden_activation", {"gelu_pytorch_tanh"}));
  HEARTH_ASSIGN(const double cap, fields.positive("final_logit_softcapping", 0));
  config.logit_cap = static_cast<float>(cap);
  config.output_weights = OutputWeights::embeddings;
  return {};
}

Status read_any_gemma4(const ConfigFields& fields, GemmaDefaults usual, ModelConfig& config) {
  HEARTH_TRY(read_gemma_options(fields, config));
  HEARTH_TRY(read_attention(fields, 256, config));
  HEARTH_ASSIGN(config.mlp_width, fields.count("intermediate_size"));
  HEARTH_TRY(read_gemma_layers(fields, usual.window, config));
  HEARTH_TRY(read_gemma_ropes(fields, usual.max_positions, config));
  HEARTH_ASSIGN(const std::uint32_t shared_layers, fields.whole("num_kv_shared_layers", 0));
  HEARTH_TRY(lay_out_gemma(shared_layers, config));
  HEARTH_ASSIGN(const bool widens, fields.flag("use_double_wide_mlp", false));
  for (LayerConfig& layer : config.layer_configs) {
    layer.mlp_width *= widens && layer.kv_source ? 2 : 1;
  }
  return {};
}

Status read_gemma4(const ConfigFields& fields, ModelConfig& config) {
  // Here a null means none, and only a missing key the default.
  constexpr const char* input_key = "hidden_size_per_layer_input";
  HEARTH_ASSIGN(config.layer_input_width, fields.whole(input_key, fields.all().contains(input_key) ? 0 : 256));
  HEARTH_ASSIGN(const bool has_experts, fields.flag("enable_moe_block", false));
  HEARTH_TRY(has_experts ? read_experts(fields, "top_k_experts", config) : Status());
  return read_any_gemma4(fields, {.window = 512, .max_positions = 131072}, config);
}

Status read_gemma4_unified(const ConfigFields& fields, ModelConfig& config) {
  return read_any_gemma4(fields, {.window = 1024, .max_positions = 262144}, config);
}

Status read_gemma_gguf_layers(const GgufFields& fields, std::uint32_t window_head_dim, ModelConfig& config) {
  HEARTH_TRY(list_layers(config));
  HEARTH_ASSIGN(const std::uint32_t window, fields.count("attention.sliding_window"));
  HEARTH_ASSIGN(const auto slides, fields.by_layer("attention.sliding_window_pattern", config.layers));
  HEARTH_ASSIGN(const auto kv_heads, fields.by_layer("attention.head_count_kv", config.layers, config.heads));
  HEARTH_ASSIGN(const auto mlp_widths, fields.by_layer("feed_forward_length", config.layers));
  for (std::uint32_t index = 0; index < config.layers; ++index) {
    config.layer_configs[index] = {.kv_heads = kv_heads[index],
                                   .head_dim = slides[index] != 0 ? window_head_dim : config.head_dim,
                                   .window = slides[index] != 0 ? window : 0,
                                   .mlp_width = mlp_widths[index]};
  }
  return {};
}

Status read_gemma4_gguf(const GgufFields& fields, ModelConfig& config) {
  HEARTH_ASSIGN(config.head_dim, fields.count("attention.key_length"));
  HEARTH_ASSIGN(const std::uint32_t window_head_dim, fields.count("attention.key_length_swa"));
  HEARTH_TRY(fields.require("rope.dimension_count", config.head_dim));
  HEARTH_TRY(fields.require("rope.dimension_count_swa", window_head_dim));
  HEARTH_ASSIGN(config.rope, fields.rope("rope.freq_base", config.head_dim));
  HEARTH_ASSIGN(config.window_rope, fields.rope("rope.freq_base_swa", window_head_dim, false));
  HEARTH_TRY(read_gemma_gguf_layers(fields, window_head_dim, config));
  HEARTH_ASSIGN(config.layer_input_width, fields.whole("embedding_length_per_layer_input", 0));
  HEARTH_ASSIGN(const double cap, fields.metadata.number(fields.prefix + "final_logit_softcapping", 0));
  config.logit_cap = static_cast<float>(cap);
  HEARTH_ASSIGN(const std::uint32_t experts, fields.whole("expert_count", 0));
  HEARTH_TRY(experts > 0 ? read_gguf_experts(fields, config) : Status());
  HEARTH_ASSIGN(const std::uint32_t shared_layers, fields.whole("attention.shared_kv_layers", 0));
  return lay_out_gemma(shared_layers, config);
}

MixtureTensors find_gemma_mixture(TensorFinder& find, const LayerConfig& layer) {
  const ModelConfig& config = find.config();
  MixtureTensors tensors = find.mixture("router.proj", "experts.");
  if (layer.mlp_width > 0) {
    tensors.mlp = find.mlp(layer.mlp_width);
  }
  tensors.norms = ExpertNormTensors{
      .router = find.vector({"router.scale", "ffn_gate_inp.scale"}, {config.width}),
      .input = find.norm({"pre_feedforward_layernorm_2", "pre_ffw_norm_2"}),
      .output = find.norm({"post_feedforward_layernorm_2", "post_ffw_norm_2"}),
      .mlp_output = find.norm({"post_feedforward_layernorm_1", "post_ffw_norm_1"}),
      .scales = find.vector({"router.per_expert_scale", "ffn_down_exps.scale"}, {config.experts.count})};
  return tensors;
}

LayerTensors compose_gemma4(TensorFinder& find, const LayerConfig& layer) {
  const std::uint64_t width = find.config().width;
  const bool is_dense = layer.feed_forward == FeedForward::mlp;
  LayerTensors stages{
      {.norm = find.mixer_norm(),
       .operation = find.attention(layer),
       .update_norm = find.norm({"post_attention_layernorm", "post_attention_norm"})},
      {.norm = find.norm({"pre_feedforward_layernorm", "ffn_norm"}),
       .operation = is_dense ? Stage::Operation(find.mlp(layer.mlp_width)) : find_gemma_mixture(find, layer),
       .update_norm = find.norm({"post_feedforward_layernorm", "post_ffw_norm"})}};
  if (const std::uint64_t inputs = find.config().layer_input_width; inputs > 0) {
    stages.push_back(
        {.operation = LayerInputTensors{.gate = find.matrix({"per_layer_input_gate", "inp_gate"}, inputs, width),
                                        .output = find.matrix({"per_layer_projection", "proj"}, width, inputs)},
         .update_norm = find.norm({"post_per_layer_input_norm", "post_norm"})});
  }
  if (const TensorName scale{"layer_scalar", "layer_output_scale.weight"}; find.has(scale)) {
    stages.back().scale = find.vector(scale, {1});
  }
  return stages;
}

}  // namespace

constexpr Family gemma4_family{"gemma4", "gemma4", read_gemma4, read_gemma4_gguf, compose_gemma4};
constexpr Family gemma4_unified_family{"gemma4_unified", "gemma4", read_gemma4_unified, read_gemma4_gguf,
                                       compose_gemma4};

}  // namespace hearth::engine
