#include "engine/bench/needs.h"

#include <algorithm>
#include <cmath>

#include "engine/cuda/contract/kv_page.h"
#include "engine/decoder/operation.h"

namespace hearth::engine::bench {
namespace {

double weights_in(const Tensor& matrix) {
  return static_cast<double>(matrix.rows) * matrix.columns;
}

double bytes_in(const Tensor& matrix, const EngineOptions& options) {
  ElementType type = matrix.type;
  if (is_float(type) && mode_of(matrix, options.weights) == WeightMode::q8) {
    type = ElementType::q8_0;
  } else if (is_float(type) && options.device != DeviceChoice::cpu) {
    type = ElementType::f16;
  }
  return weights_in(matrix) * facts_of(type).block_bytes / facts_of(type).block_values;
}

void add_stage(const ModelConfig& config, Stage stage, const EngineOptions& options, double tokens, StepNeeds& needs) {
  if (auto* mixture = std::get_if<MixtureTensors>(&stage.operation)) {
    const ExpertConfig& experts = config.experts;
    const double share_used = 1 - std::pow(1 - (static_cast<double>(experts.used) / experts.count), tokens);
    const MlpTensors& expert = mixture->experts.front();
    for (const Tensor* matrix : {&expert.gate.weight, &expert.up.weight, &expert.down.weight}) {
      const double bytes = bytes_in(*matrix, options) * experts.count * share_used;
      needs.weight_bytes += bytes;
      needs.expert_bytes += bytes;
      needs.operations += 2 * weights_in(*matrix) * experts.used * tokens;
    }
    mixture->experts.clear();
  }
  const Model alone{.layers = {{std::move(stage)}}};
  for (const Tensor* matrix : matrices_of(alone)) {
    needs.weight_bytes += bytes_in(*matrix, options);
    needs.operations += 2 * weights_in(*matrix) * tokens;
  }
}

void add_mixer(const ModelConfig& config, const LayerConfig& layer, KvType type, std::uint32_t tokens,
               std::uint32_t depth, StepNeeds& needs) {
  if (layer.mixer == Mixer::gated_delta) {
    const double cells = static_cast<double>(config.delta.value_heads) * config.delta.key_dim * config.delta.value_dim;
    needs.cache_bytes += cells * sizeof(float);
    // Each cell of the state takes one operation to decay, two to update, and two for each of two products.
    needs.operations += 7 * cells * tokens;
    return;
  }
  const std::uint32_t reach = layer.window == 0 ? depth + tokens : layer.window;
  const double key_bytes = (layer.head_dim * cuda::bits_of(type) / 8.0) + (type == KvType::f16 ? 0 : sizeof(float));
  needs.cache_bytes += 2 * key_bytes * layer.kv_heads * std::min(depth + tokens, reach + tokens - 1);
  for (std::uint32_t token = 0; token < tokens; ++token) {
    needs.operations += 4.0 * config.heads * layer.head_dim * std::min(depth + token + 1, reach);
  }
}

}  // namespace

StepNeeds needs_of(const Model& model, const EngineOptions& options, std::uint32_t tokens, std::uint32_t depth) {
  const ModelConfig& config = model.config;
  const Tensor& output = model.output ? *model.output : model.embedding;
  StepNeeds needs{.weight_bytes = bytes_in(output, options), .operations = 2 * weights_in(output)};
  std::size_t last_to_cache = 0;
  for (std::size_t index = 0; index < config.layers; ++index) {
    last_to_cache = config.layer(index).kv_source ? last_to_cache : index;
  }
  std::uint32_t rows = tokens;
  for (std::size_t index = 0; index < config.layers; ++index) {
    add_mixer(config, config.layer(index), options.kv_type, rows, depth, needs);
    // A layer's first stage is its mixer.
    for (const Stage& stage : model.layers[index]) {
      add_stage(config, stage, options, rows, needs);
      rows = options.device == DeviceChoice::cpu && index == last_to_cache ? 1 : rows;
    }
  }
  return needs;
}

}  // namespace hearth::engine::bench
