#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "engine/model/rope.h"

namespace hearth::engine {

constexpr std::uint32_t largest_head_dim = 1024;
constexpr std::uint32_t most_layers = 4096;

// What carries information between tokens.
enum class Mixer : std::uint8_t { attention, gated_delta };
// What works on each token alone. A mixture is a set of experts, of which a router picks a few for each token.
enum class FeedForward : std::uint8_t { mlp, mixture };
enum class Activation : std::uint8_t { silu, gelu_tanh };
// Without RoPE (a "NoPE" layer), queries and keys are not turned, and only the causal mask tells of their order.
enum class Positions : std::uint8_t { rope, none };
// Values have a projection of their own, or are the keys' projection, taken before its norm and rotation.
enum class Values : std::uint8_t { projected, from_keys };
// Which attention heads get an RMS norm. That of the values has no weights.
enum class HeadNorms : std::uint8_t { none, queries_and_keys, queries_keys_and_values };
// With a gate, each query head is followed by as many values, whose sigmoids weight the head's output.
enum class AttentionGate : std::uint8_t { none, sigmoid };
// Attention's scores are divided by the root of the head's width, or are taken as they are.
enum class ScoreScale : std::uint8_t { by_head_width, none };
// The logits come from a matrix of their own, or from the embeddings ("tied" weights).
enum class OutputWeights : std::uint8_t { own, embeddings };
// In a gated delta layer, neighbouring value heads share a key head, or the value heads take the key heads in turn.
enum class HeadOrder : std::uint8_t { grouped, alternating };
// The experts over which the router's softmax runs, so that their shares add up to 1.
enum class ExpertSoftmax : std::uint8_t { over_used, over_all };
// A draft layer (for multi-token prediction, or MTP) follows the model's own layers, and has no part in its logits.
enum class Role : std::uint8_t { model, draft };

// All that may differ from layer to layer.
struct LayerConfig {
  Mixer mixer = Mixer::attention;
  std::uint32_t kv_heads = 0;
  std::uint32_t head_dim = 0;
  // If not 0, a token sees only so many keys, its own among them, and they are turned by `window_rope`.
  std::uint32_t window = 0;
  Positions positions = Positions::rope;
  // An earlier layer of the same shape. This one reads its keys and values, and has none of its own.
  std::optional<std::uint32_t> kv_source;
  Values values = Values::projected;
  // A mixture may have an MLP beside its experts, which every token uses. Without one, the width is 0.
  std::uint32_t mlp_width = 0;
  FeedForward feed_forward = FeedForward::mlp;
  Role role = Role::model;

  [[nodiscard]] bool stores_kv() const { return mixer == Mixer::attention && !kv_source; }
};

// A gated delta layer keeps a [key_dim, value_dim] matrix for each value head, and the last inputs of a convolution.
struct DeltaConfig {
  std::uint32_t key_heads = 0;
  std::uint32_t value_heads = 0;
  std::uint32_t key_dim = 0;
  std::uint32_t value_dim = 0;
  std::uint32_t taps = 0;
  HeadOrder head_order = HeadOrder::grouped;

  // Queries, keys and values, in that order.
  [[nodiscard]] std::uint64_t channels() const {
    return (std::uint64_t{2} * key_heads * key_dim) + (std::uint64_t{value_heads} * value_dim);
  }
  [[nodiscard]] std::uint32_t key_head_of(std::uint32_t value_head) const {
    return head_order == HeadOrder::alternating ? value_head % key_heads : value_head / (value_heads / key_heads);
  }
};

struct ExpertConfig {
  std::uint32_t count = 0;
  std::uint32_t used = 0;  // by each token
  std::uint32_t width = 0;
  ExpertSoftmax softmax = ExpertSoftmax::over_used;
};

// What a family's files hold. Only the search for tensors reads this, and no device does.
struct Storage {
  // GGUF's metadata does not list biases, so these two count only for safetensors.
  enum class AttentionBiases : std::uint8_t { none, qkv, qkv_and_output };
  enum class MlpBiases : std::uint8_t { none, all };
  enum class NormWeights : std::uint8_t { plain, less_one };
  // GGUF has the two elements of each RoPE pair side by side for Llama and its relatives.
  enum class RopePairs : std::uint8_t { half_a_head_apart, side_by_side };

  AttentionBiases attention_biases = AttentionBiases::none;
  MlpBiases mlp_biases = MlpBiases::none;
  NormWeights norm_weights = NormWeights::plain;
  RopePairs rope_pairs = RopePairs::half_a_head_apart;
};

// A model's sizes, and the choices within its operations. The order of the operations is in `Model`.
struct ModelConfig {
  std::string architecture = "llama";  // the family's `model_type`
  std::uint32_t layers = 0;            // with the draft layer, if that is loaded
  std::uint32_t width = 0;
  std::uint32_t mlp_width = 0;
  std::uint32_t heads = 0;
  std::uint32_t kv_heads = 0;
  std::uint32_t head_dim = 0;
  std::uint32_t vocabulary_size = 0;
  float norm_epsilon = 0;
  OutputWeights output_weights = OutputWeights::own;
  Storage storage;
  HeadNorms head_norms = HeadNorms::none;
  Rope rope;

  // The rest is unused by a plain decoder, whose layers all have full attention and an MLP of the sizes above.
  std::vector<LayerConfig> layer_configs;
  Rope window_rope;
  DeltaConfig delta;
  ExpertConfig experts;
  Activation activation = Activation::silu;
  AttentionGate attention_gate = AttentionGate::none;
  ScoreScale score_scale = ScoreScale::by_head_width;
  float embedding_scale = 1;
  float logit_cap = 0;  // if not 0, logits become cap * tanh(logit / cap)
  // If not 0, each layer ends by mixing in an embedding of its own, of this width.
  std::uint32_t layer_input_width = 0;

  [[nodiscard]] bool is_plain() const { return layer_configs.empty(); }
  [[nodiscard]] bool has_draft_layer() const { return !is_plain() && layer_configs.back().role == Role::draft; }
  [[nodiscard]] LayerConfig plain_layer() const {
    return {.kv_heads = kv_heads, .head_dim = head_dim, .mlp_width = mlp_width};
  }
  [[nodiscard]] LayerConfig layer(std::size_t index) const { return is_plain() ? plain_layer() : layer_configs[index]; }
  [[nodiscard]] const Rope& rope_of(const LayerConfig& of) const {
    static const Rope turns_nothing;
    if (of.positions == Positions::none) {
      return turns_nothing;
    }
    return of.window != 0 ? window_rope : rope;
  }
};

// Reads the text of a config.json. What hearth cannot run exactly as `transformers` does is refused by name.
[[nodiscard]] Result<ModelConfig> parse_config(std::string_view text);

}  // namespace hearth::engine
