#include "engine/model/gguf_model.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/model/family.h"
#include "engine/model/gguf_config.h"
#include "engine/model/gguf_tensors.h"
#include "engine/model/suppressed_tokens.h"
#include "engine/model/tensor_source.h"

namespace hearth::engine {
namespace {

class GgufSource final : public TensorSource {
 public:
  explicit GgufSource(GgufTensors& tensors) : tensors_(tensors) {}

  [[nodiscard]] bool is_gguf() const override { return true; }
  [[nodiscard]] bool contains(const std::string& name) const override { return tensors_.contains(name); }
  Result<Tensor> take(const std::string& name, const Shape& shape) override {
    return tensors_.take_matrix(name, rows_in(shape), shape.back());
  }

 private:
  GgufTensors& tensors_;
};

// Those that a converter may keep, though they have no part in the next token.
void drop_idle_tensors(GgufTensors& tensors, const ModelConfig& config, std::uint32_t draft_layers) {
  if (config.has_draft_layer()) {
    --draft_layers;
    // The layer shares the model's embedding and output, so copies of them are of no use.
    tensors.drop(fmt::format("blk.{}.nextn.embed_tokens.", config.layers - 1));
    tensors.drop(fmt::format("blk.{}.nextn.shared_head_head.", config.layers - 1));
  }
  for (std::uint32_t index = 0; index < std::min(draft_layers, most_layers); ++index) {
    tensors.drop(fmt::format("blk.{}.", config.layers + index));
  }
  for (std::size_t index = 0; index < config.layer_configs.size(); ++index) {
    if (config.layer_configs[index].kv_source) {
      tensors.drop(fmt::format("blk.{}.attn_k", index));
      tensors.drop(fmt::format("blk.{}.attn_v", index));
    }
  }
}

// Llama 3's and Gemma's scalings come as a divisor for each frequency.
Status apply_rope_divisors(GgufTensors& tensors, Rope& rope) {
  const std::string name = "rope_freqs.weight";
  if (!tensors.contains(name)) {
    return {};
  }
  std::vector<float> divisors(rope.frequencies.size());
  HEARTH_ASSIGN(const Tensor tensor, tensors.take_matrix(name, 1, divisors.size()));
  if (tensor.type != ElementType::f32) {
    return fail(ErrorCode::unsupported, "the tensor \"{}\" must be F32", name);
  }
  HEARTH_TRY(tensor.read_rows(0, std::as_writable_bytes(std::span(divisors))));
  for (std::size_t pair = 0; pair < divisors.size(); ++pair) {
    if (!std::isnormal(divisors[pair]) || divisors[pair] < 0) {
      return fail(ErrorCode::damaged, "the tensor \"{}\" holds {}, but must be positive", name, divisors[pair]);
    }
    rope.frequencies[pair] /= divisors[pair];
  }
  return {};
}

Result<Model> take_tensors(GgufTensors& tensors, ModelConfig config) {
  // The metadata does not say these things.
  config.vocabulary_size = tensors.rows_of("token_embd.weight");
  config.output_weights = tensors.contains("output.weight") ? OutputWeights::own : OutputWeights::embeddings;
  // Only a model that gives its values a norm takes them from its keys.
  const bool may_lack_values = config.head_norms == HeadNorms::queries_keys_and_values;
  for (std::size_t index = 0; index < config.layer_configs.size() && may_lack_values; ++index) {
    const bool has_values = tensors.contains(fmt::format("blk.{}.attn_v.weight", index)) ||
                            tensors.contains(fmt::format("blk.{}.attn_qkv.weight", index));
    config.layer_configs[index].values = has_values ? Values::projected : Values::from_keys;
  }
  HEARTH_TRY(apply_rope_divisors(tensors, config.rope));

  GgufSource source(tensors);
  HEARTH_ASSIGN(Model model, assemble_model(std::move(config), source));
  HEARTH_TRY(tensors.check_all_taken());
  return model;
}

Status check_vocabulary(const gguf::Metadata& metadata, std::uint32_t rows) {
  if (const auto tokens = metadata.texts("tokenizer.ggml.tokens"); tokens && tokens->size() > rows) {
    return fail(ErrorCode::damaged, "its tokenizer has {} tokens, but its embedding only {}", tokens->size(), rows);
  }
  return {};
}

}  // namespace

Result<Model> open_gguf_model(const std::filesystem::path& path, DraftLayer draft_layer) {
  HEARTH_ASSIGN(const gguf::Header header, gguf::read_header(path));
  HEARTH_ASSIGN(GgufConfig parsed, gguf::in_file(path, parse_gguf_config(header.metadata)));
  HEARTH_ASSIGN(GgufTensors tensors, GgufTensors::open(path, header));
  if (draft_layer == DraftLayer::load_if_present && parsed.draft_layers > 0 &&
      tensors.contains(fmt::format("blk.{}.nextn.eh_proj.weight", parsed.config.layers))) {
    HEARTH_TRY(add_draft_layer(parsed.config));
  }
  drop_idle_tensors(tensors, parsed.config, parsed.draft_layers);
  HEARTH_ASSIGN(Model model, gguf::in_file(path, take_tensors(tensors, parsed.config)));
  HEARTH_TRY(gguf::in_file(path, check_vocabulary(header.metadata, model.config.vocabulary_size)));
  HEARTH_ASSIGN(model.suppressed_tokens,
                gguf::in_file(path, read_suppressed_tokens(header.metadata, model.config.vocabulary_size)));
  return model;
}

}  // namespace hearth::engine
