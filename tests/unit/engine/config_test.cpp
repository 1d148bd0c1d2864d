#include "engine/model/config.h"

#include <doctest/doctest.h>

#include "base/text.h"
#include "engine/model/model.h"

namespace hearth::engine {
namespace {

Result<ModelConfig> config_of(std::string_view model_type, std::string_view rest) {
  return parse_config(fmt::format(R"({{"model_type": "{}", "hidden_size": 32, "intermediate_size": 32,
      "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 70 {}}})",
                                  model_type, rest));
}

TEST_CASE("gemma4: per-layer inputs are on by default, and off for a null as for a zero") {
  CHECK(config_of("gemma4", "")->layer_input_width == 256);
  CHECK(config_of("gemma4", R"(, "hidden_size_per_layer_input": 0)")->layer_input_width == 0);
  CHECK(config_of("gemma4", R"(, "hidden_size_per_layer_input": null)")->layer_input_width == 0);
}

TEST_CASE("gemma4_unified has defaults of its own, and no per-layer inputs") {
  const ModelConfig config = *config_of("gemma4_unified", "");
  CHECK(config.layer_input_width == 0);
  CHECK(config.layer(0).window == 1024);
  CHECK(config.rope.trained_tokens == 262144);
}

TEST_CASE("qwen3_5: another gate on the delta layers' output is refused by name") {
  CHECK(config_of("qwen3_5", R"(, "output_gate_type": "swish")").ok());
  CHECK(contains(config_of("qwen3_5", R"(, "output_gate_type": "sigmoid")").error().message, "output_gate_type"));
}

TEST_CASE("smollm3: windows and a list of layers that does not fit are refused by name") {
  const auto refusal = [](std::string_view rest) { return config_of("smollm3", rest).error().message; };
  CHECK(contains(refusal(R"(, "no_rope_layers": [1])"), "no_rope_layers must hold 0 or 1 for each of the 2 layers"));
  CHECK(contains(refusal(R"(, "no_rope_layers": [1, "no"])"), "no_rope_layers"));
  CHECK(contains(refusal(R"(, "use_sliding_window": true, "sliding_window": 8)"), "use_sliding_window"));
  CHECK(contains(refusal(R"(, "layer_types": ["full_attention", "sliding_attention"])"), "layer_types"));
}

TEST_CASE("a model keeps the sizes of an operation only if a layer uses it") {
  const auto loaded = [](std::string_view model_type, std::string_view rest) {
    return imagine_model(*config_of(model_type, rest))->config;
  };
  const auto experts_width = [&](std::string_view dense_layers) {
    constexpr std::string_view experts = R"(, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64)";
    return loaded("qwen3_moe", fmt::format(R"({}, "mlp_only_layers": {})", experts, dense_layers)).experts.width;
  };
  CHECK(experts_width("[0]") == 64);
  CHECK(experts_width("[0, 1]") == 0);
  CHECK(loaded("qwen3_5", R"(, "layer_types": ["linear_attention", "full_attention"])").delta.key_dim == 128);
  CHECK(loaded("qwen3_5", R"(, "layer_types": ["full_attention", "full_attention"])").delta.key_dim == 0);
}

}  // namespace
}  // namespace hearth::engine
