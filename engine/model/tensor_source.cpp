#include "engine/model/tensor_source.h"

#include <algorithm>
#include <utility>

#include "engine/model/family.h"

namespace hearth::engine {
namespace {

DraftTensors find_draft(TensorFinder& find, const Tensor& model_norm) {
  const std::uint64_t width = find.config().width;
  find.look_in({"mtp.", fmt::format("blk.{}.nextn.", find.config().layers - 1)});
  const TensorName final_norm{"norm", "shared_head_norm"};
  return {.embedding_norm = find.norm({"pre_fc_norm_embedding", "enorm"}),
          .hidden_norm = find.norm({"pre_fc_norm_hidden", "hnorm"}),
          .projection = find.matrix({"fc", "eh_proj"}, width, 2 * width),
          .final_norm = find.has(final_norm + ".weight") ? find.norm(final_norm) : model_norm};
}

// Sizes are checked only against the weights that have them, and devices make room by them. Those of an operation that
// no layer uses could therefore be anything.
void drop_unused_sizes(ModelConfig& config) {
  const std::vector<LayerConfig>& layers = config.layer_configs;
  if (std::ranges::find(layers, FeedForward::mixture, &LayerConfig::feed_forward) == layers.end()) {
    config.experts = {};
  }
  if (std::ranges::find(layers, Mixer::gated_delta, &LayerConfig::mixer) == layers.end()) {
    config.delta = {};
  }
}

}  // namespace

std::uint64_t rows_in(const Shape& shape) {
  std::uint64_t rows = 1;
  for (std::size_t index = 0; index + 1 < shape.size(); ++index) {
    rows *= shape[index];
  }
  return rows;
}

Result<Model> assemble_model(ModelConfig config, TensorSource& source) {
  HEARTH_ASSIGN(const Family* family, find_family(&Family::model_type, config.architecture));
  const std::uint64_t vocabulary = config.vocabulary_size;
  TensorFinder find(config, source);
  Model model{.embedding = find.matrix({"embed_tokens", "token_embd"}, vocabulary, config.width)};
  for (std::uint32_t index = 0; index < config.layers && find.outcome(); ++index) {
    const LayerConfig layer = config.layer(index);
    find.look_in({layer.role == Role::draft ? "mtp.layers.0." : fmt::format("layers.{}.", index),
                  fmt::format("blk.{}.", index)});
    model.layers.push_back(family->compose(find, layer));
  }
  find.look_in({});
  model.final_norm = find.norm({"norm", "output_norm"});
  if (config.output_weights == OutputWeights::own) {
    model.output = find.matrix({"lm_head", "output"}, vocabulary, config.width);
  }
  if (const std::uint64_t all_inputs = std::uint64_t{config.layers} * config.layer_input_width; all_inputs > 0) {
    model.layer_embedding = LayerEmbeddingTensors{
        .embedding = find.matrix({"embed_tokens_per_layer", "per_layer_token_embd"}, vocabulary, all_inputs),
        .projection = find.matrix({"per_layer_model_projection", "per_layer_model_proj"}, all_inputs, config.width),
        .norm = find.norm({"per_layer_projection_norm", "per_layer_proj_norm"}, config.layer_input_width)};
  }
  if (config.has_draft_layer()) {
    model.draft = find_draft(find, model.final_norm);
  }
  HEARTH_TRY(find.outcome());
  drop_unused_sizes(config);
  model.config = std::move(config);
  return model;
}

}  // namespace hearth::engine
