#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/cuda/operations.h"
#include "engine/decoder/key_balance.h"

namespace hearth::engine::cuda {
namespace {

class Attention final : public GpuOperation {
 public:
  Status load(Loading& loading, const AttentionTensors& tensors, std::size_t index) {
    WeightLoader& loader = loading.loader;
    const ModelConfig& config = loading.config;
    const LayerConfig layer = config.layer(index);
    heads_ = heads_of(config, layer);
    columns_ = head_columns(config, layer);
    rope_ = config.rope_of(layer);
    epsilon_ = config.norm_epsilon;
    score_scale_ = std::numbers::log2e_v<float> /
                   (config.score_scale == ScoreScale::by_head_width ? std::sqrt(static_cast<float>(heads_.dim)) : 1);
    kv_layer_ = layer.kv_source.value_or(index);
    stores_kv_ = layer.stores_kv();
    norms_values_ = config.head_norms == HeadNorms::queries_keys_and_values;

    std::vector<LinearTensors> parts{tensors.query, tensors.key, tensors.value};
    std::erase_if(parts, [](const LinearTensors& part) { return part.weight.rows == 0; });
    HEARTH_ASSIGN(projection_, loader.linear(parts));
    HEARTH_ASSIGN(query_norm_, loader.vector(tensors.query_norm));
    HEARTH_ASSIGN(key_norm_, loader.vector(tensors.key_norm));
    HEARTH_ASSIGN(output_, loader.linear({tensors.output}));
    loading.linears.insert(loading.linears.end(), {&projection_, &output_});
    if (layer.positions == Positions::rope) {
      HEARTH_ASSIGN(frequencies_, loader.floats(rope_.frequencies));
    }
    if (stores_kv_) {
      HEARTH_ASSIGN(loading.adjustments[index].query_gains, loader.floats(std::vector<float>(key_width(), 1)));
      HEARTH_ASSIGN(loading.adjustments[index].key_shifts, loader.floats(std::vector<float>(key_width(), 0)));
    }
    adjustments_ = loading.adjustments[kv_layer_];
    return {};
  }

  void run(const Pass& pass) const override {
    pass.products.apply(projection_, pass.work.normed, pass.work.projected, pass.shape.tokens);
    write_kv(pass);
    const auto plan =
        std::ranges::find(pass.shape.attention, pass.pool.pages(kv_layer_).window, &AttentionShape::window);
    HEARTH_CHECK(plan != pass.shape.attention.end());
    AttentionParts parts = pass.work.parts;
    parts.of_tokens = (pass.table + plan->parts_at).as<const TokenParts>();
    for (const AttentionRound& round : plan->rounds) {
      attend(pass, round, (pass.table + plan->tasks_at).as<const AttentionTask>() + round.first_task, parts);
      merge(pass, round, parts);
    }
    pass.products.apply(output_, {.values = pass.work.inner.values}, pass.work.update, pass.shape.tokens);
  }

  void run_last_to_cache(const Pass& pass) const override {
    if (pass.wants_logits()) {
      run(pass);
      return;
    }
    pass.products.apply(projection_, pass.work.normed, pass.work.projected, pass.shape.tokens);
    write_kv(pass);
  }

  // Fits a key balance, and reads its gains and shifts off what it does to a head of ones and one of zeros.
  Status calibrate(const Pass& pass) const override {
    run(pass);
    if (!stores_kv_) {
      return {};
    }
    const Heads& heads = heads_;
    const std::size_t stride = (heads.query + heads.kv) * heads.dim;
    const std::uint32_t tokens = pass.shape.tokens;
    std::vector<float> rotated(tokens * stride);
    pass.stream.download(rotated, pass.rotated);
    HEARTH_TRY(pass.stream.finish());
    KeyBalance balance(rope_, heads.query, heads.kv, heads.dim);
    balance.fit({rotated.data(), stride}, {&rotated[heads.query * heads.dim], stride}, tokens);

    std::vector<float> gains(key_width(), 1);
    std::vector<float> shifts(key_width(), 0);
    for (std::uint32_t head = 0; head < heads.kv; ++head) {
      balance.adjust_query(head, &gains[head * heads.dim]);
      balance.adjust_key(head, &shifts[head * heads.dim]);
    }
    pass.stream.upload(adjustments_.query_gains, gains);
    pass.stream.upload(adjustments_.key_shifts, shifts);
    return pass.stream.finish();
  }

 private:
  [[nodiscard]] std::size_t key_width() const { return heads_.kv * heads_.dim; }

  void write_kv(const Pass& pass) const {
    const Heads& heads = heads_;
    pass.stream.launch({.x = heads.query + (stores_kv_ ? heads.kv : 0),
                        .y = pass.shape.tokens,
                        .shared_bytes = heads.padded_dim() * (sizeof(float) + sizeof(Half))},
                       WriteKv{.heads = heads,
                               .pages = pass.pool.pages(kv_layer_),
                               .places = pass.places(),
                               .columns = columns_,
                               .projected = pass.work.projected,
                               .queries = pass.work.queries,
                               .query_norm = query_norm_,
                               .key_norm = key_norm_,
                               .frequencies = frequencies_,
                               .turned_pairs = static_cast<std::uint32_t>(rope_.frequencies.size()),
                               .norms_values = norms_values_,
                               .query_gains = adjustments_.query_gains,
                               .key_shifts = adjustments_.key_shifts,
                               .epsilon = epsilon_,
                               .magnitude = rope_.magnitude,
                               .rotated = pass.rotated});
  }

  // Tiles pay once a KV head has more query rows than one warp takes.
  void attend(const Pass& pass, const AttentionRound& round, Address<const AttentionTask> tasks,
              const AttentionParts& parts) const {
    const AttentionJob job{.heads = heads_,
                           .pages = pass.pool.pages(kv_layer_),
                           .tasks = tasks,
                           .places = pass.places(),
                           .queries = pass.work.queries,
                           .parts = parts,
                           .score_scale = score_scale_};
    const std::uint32_t row_tiles = divide_up(round.task_tokens * heads_.group(), AttentionJob::tile_rows);
    const bool fits = AttendTiled{job}.shared_bytes(AttentionJob::most_warps) <= AttendTiled::most_shared_bytes;
    const bool is_tiled = pass.settings.tiles_attention && row_tiles > 1 && fits;
    const std::uint32_t block_tiles = std::min(row_tiles, AttentionJob::most_warps / job.slices());
    const std::uint32_t warps = block_tiles * job.slices();
    const auto launch = [&](auto kernel, std::size_t shared_bytes) {
      kernel.row_blocks = divide_up(row_tiles, block_tiles);
      pass.stream.launch({.x = round.tasks * kernel.row_blocks,
                          .y = heads_.kv,
                          .threads = warps * warp_size,
                          .shared_bytes = shared_bytes},
                         kernel, static_cast<std::uint32_t>(pass.pool.type()));
    };
    if (is_tiled) {
      launch(AttendTiled{job}, AttendTiled{job}.shared_bytes(warps));
    } else {
      launch(Attend{job}, 0);
    }
  }

  void merge(const Pass& pass, const AttentionRound& round, const AttentionParts& parts) const {
    const std::size_t head_bytes = heads_.dim * sizeof(float);
    pass.stream.launch(
        {.x = heads_.query,
         .y = round.tokens,
         .threads = round.merge_warps * warp_size,
         .shared_bytes = head_bytes + (round.merge_warps * (head_bytes + sizeof(Softmax)))},
        Merge{.heads = heads_,
              .first_token = round.first_token,
              .parts = parts,
              .output = pass.work.inner.values,
              .type = pass.pool.type(),
              .gates = columns_.query_stride > heads_.dim ? pass.work.projected + heads_.dim : Address<float>(),
              .columns = columns_});
  }

  Heads heads_;
  HeadColumns columns_;
  Rope rope_;
  float epsilon_ = 0;
  float score_scale_ = 0;
  std::size_t kv_layer_ = 0;
  bool stores_kv_ = true;
  bool norms_values_ = false;
  Linear projection_;
  Linear output_;
  Address<const float> query_norm_;
  Address<const float> key_norm_;
  Address<float> frequencies_;
  KeyAdjustments adjustments_;
};

}  // namespace

HeadColumns head_columns(const ModelConfig& config, const LayerConfig& layer) {
  const std::uint32_t kv_width = layer.stores_kv() ? layer.kv_heads * layer.head_dim : 0;
  HeadColumns columns{.query_stride = layer.head_dim * (config.attention_gate == AttentionGate::none ? 1 : 2)};
  columns.keys = config.heads * columns.query_stride;
  columns.values = columns.keys + (layer.values == Values::from_keys ? 0 : kv_width);
  columns.stride = columns.values + kv_width;
  return columns;
}

GpuOperations::Loaded GpuOperations::stage(const AttentionTensors& tensors, std::size_t layer) {
  return make<Attention>(tensors, layer);
}

}  // namespace hearth::engine::cuda
