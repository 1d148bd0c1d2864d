#include "engine/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/cpu/row_math.h"

namespace hearth::engine::cpu {
namespace {

static_assert(largest_head_dim <= widest_head);

// Rows that pass over a segment while it is in the cache.
constexpr std::size_t bundle_rows = 96;
// With fewer bundles than this for each thread, threads share out the segments instead.
constexpr std::size_t bundles_per_thread = 4;
// Bounds the memory for that: 16 MiB.
constexpr std::size_t largest_shared_floats = std::size_t{4} << 20U;

HEARTH_WIDE_LOOPS void copy_scaled(const float* values, float scale, std::size_t size, float* target) {
  std::transform(values, values + size, target, [=](float value) { return value * scale; });
}

HEARTH_WIDE_LOOPS void blend(float* values, float weight, const float* added, float added_weight, std::size_t size) {
  for (std::size_t index = 0; index < size; ++index) {
    values[index] = (values[index] * weight) + (added[index] * added_weight);
  }
}

}  // namespace

Attention::Attention(const ModelConfig& config, const LayerConfig& shape, const KvMemory& kv, const Kernels& kernels,
                     ThreadPool& pool)
    : kv_(kv),
      kernels_(kernels),
      pool_(pool),
      kv_heads_(shape.kv_heads),
      group_(config.heads / shape.kv_heads),
      head_dim_(shape.head_dim),
      window_(shape.window),
      score_scale_(config.score_scale == ScoreScale::by_head_width ? 1 / std::sqrt(static_cast<float>(head_dim_)) : 1),
      bundle_tokens_(std::max<std::size_t>(1, bundle_rows / group_)),
      shared_(0, head_dim_) {
  const std::size_t rows = bundle_tokens_ * group_;
  const std::size_t room_bytes = kv.type() == KvType::f16 ? 0 : segment_pages * Page<std::int16_t>{head_dim_}.bytes();
  scratch_.assign(pool.threads(), {.queries = FloatRows(rows, head_dim_),
                                   .visible = std::vector<std::uint32_t>(rows),
                                   .passed = std::vector<std::uint32_t>(rows),
                                   .segment = Partials(rows, head_dim_),
                                   .total = Partials(rows, head_dim_),
                                   .room = FloatRows(1, room_bytes / sizeof(float))});
}

void Attention::prepare(std::span<const Slice> slices) {
  bundles_.clear();
  pieces_.clear();
  std::size_t first_token = 0;
  std::size_t partials = 0;
  for (const Slice& slice : slices) {
    for (std::size_t token = 0; token < slice.tokens.size(); token += bundle_tokens_) {
      for (std::size_t kv_head = 0; kv_head < kv_heads_; ++kv_head) {
        const Bundle bundle{.blocks = slice.blocks,
                            .state = slice.state,
                            .kv_head = kv_head,
                            .first_token = first_token + token,
                            .position = slice.position + token,
                            .tokens = std::min(bundle_tokens_, slice.tokens.size() - token),
                            .first_segment = first_key_of(slice.position + token) / segment_keys,
                            .first_partial = partials};
        partials += (bundle.end_segment() - bundle.first_segment) * bundle.tokens * group_;
        bundles_.push_back(bundle);
      }
    }
    first_token += slice.tokens.size();
  }

  const bool too_few = pool_.threads() > 1 && bundles_.size() < bundles_per_thread * pool_.threads();
  if (!too_few || partials * whole_tiles(head_dim_) > largest_shared_floats) {
    return;
  }
  if (partials > shared_.softmax.size()) {
    shared_ = Partials(partials + (partials / 2), head_dim_);
  }
  for (std::size_t bundle = 0; bundle < bundles_.size(); ++bundle) {
    for (std::size_t segment = bundles_[bundle].first_segment; segment < bundles_[bundle].end_segment(); ++segment) {
      pieces_.push_back({.bundle = bundle, .segment = segment});
    }
  }
}

void Attention::run(std::size_t layer, Rows<const float> queries, Rows<float> output) {
  if (pieces_.empty()) {
    pool_.run_in_stretches(bundles_.size(), [&](std::size_t index, std::uint32_t thread) {
      const Bundle& bundle = bundles_[index];
      Scratch& scratch = scratch_[thread];
      gather_queries(bundle, queries, scratch);
      for (std::size_t segment = bundle.first_segment; segment < bundle.end_segment(); ++segment) {
        attend(bundle, layer, segment, scratch, scratch.segment, 0);
        merge(bundle, segment, scratch.segment, 0, scratch.total);
      }
      finish(bundle, scratch.total, output);
    });
    return;
  }

  const auto offset_of = [&](const Bundle& bundle, std::size_t segment) {
    return bundle.first_partial + ((segment - bundle.first_segment) * bundle.tokens * group_);
  };
  pool_.run_in_stretches(pieces_.size(), [&](std::size_t index, std::uint32_t thread) {
    const auto [bundle, segment] = pieces_[index];
    gather_queries(bundles_[bundle], queries, scratch_[thread]);
    attend(bundles_[bundle], layer, segment, scratch_[thread], shared_, offset_of(bundles_[bundle], segment));
  });
  pool_.run(bundles_.size(), [&](std::size_t index, std::uint32_t thread) {
    const Bundle& bundle = bundles_[index];
    for (std::size_t segment = bundle.first_segment; segment < bundle.end_segment(); ++segment) {
      merge(bundle, segment, shared_, offset_of(bundle, segment), scratch_[thread].total);
    }
    finish(bundle, scratch_[thread].total, output);
  });
}

std::size_t Attention::first_key_of(std::size_t position) const {
  return window_ == 0 || position < window_ ? 0 : position + 1 - window_;
}

std::size_t Attention::end_row_in(const Bundle& bundle, std::size_t segment) const {
  const std::size_t first_beyond = ((segment + 1) * segment_keys) + window_ - 1;
  return (window_ == 0 ? bundle.tokens : std::min(bundle.tokens, first_beyond - bundle.position)) * group_;
}

std::size_t Attention::first_row_in(const Bundle& bundle, std::size_t segment) const {
  return (std::max(segment * segment_keys, bundle.position) - bundle.position) * group_;
}

void Attention::gather_queries(const Bundle& bundle, Rows<const float> queries, Scratch& scratch) const {
  for (std::size_t row = 0; row < bundle.tokens * group_; ++row) {
    const std::size_t head = (bundle.kv_head * group_) + (row % group_);
    const float* query = queries[bundle.first_token + (row / group_)] + (head * head_dim_);
    copy_scaled(query, score_scale_, head_dim_, scratch.queries[row]);
  }
}

void Attention::attend(const Bundle& bundle, std::size_t layer, std::size_t segment, Scratch& scratch,
                       Partials& results, std::size_t offset) const {
  std::array<const std::byte*, segment_pages + 1> pages{};
  const std::size_t last_block = (bundle.position + bundle.tokens - 1) / tile;
  for (std::size_t page = 0; page < pages.size(); ++page) {
    const std::size_t block = std::min((segment * segment_pages) + page, last_block);
    pages[page] = kv_.page(bundle.blocks, bundle.state, layer, bundle.kv_head, block);
  }
  const std::size_t first_row = first_row_in(bundle, segment);
  const std::size_t end_row = end_row_in(bundle, segment);
  const std::size_t start = segment * segment_keys;
  for (std::size_t token = first_row / group_; token < end_row / group_; ++token) {
    const std::size_t keys = std::min(segment_keys, bundle.position + token + 1 - start);
    const std::size_t passed = std::max(first_key_of(bundle.position + token), start) - start;
    std::fill_n(&scratch.passed[token * group_], group_, static_cast<std::uint32_t>(passed));
    std::fill_n(&scratch.visible[token * group_], group_, static_cast<std::uint32_t>(keys));
  }
  kernels_.attend({.type = kv_.type(),
                   .rows = end_row - first_row,
                   .head_dim = head_dim_,
                   .queries = scratch.queries.rows().from(first_row),
                   .visible = &scratch.visible[first_row],
                   .passed = &scratch.passed[first_row],
                   .pages = pages.data(),
                   .values = results.values.rows().from(offset + first_row),
                   .softmax = &results.softmax[offset + first_row],
                   .room = reinterpret_cast<std::byte*>(scratch.room[0])});
}

void Attention::merge(const Bundle& bundle, std::size_t segment, Partials& results, std::size_t offset,
                      Partials& total) const {
  const std::size_t end_row = end_row_in(bundle, segment);
  // The rows from this one on saw nothing of the segment before.
  const std::size_t first_fresh = segment == bundle.first_segment ? 0 : end_row_in(bundle, segment - 1);
  for (std::size_t row = first_row_in(bundle, segment); row < end_row; ++row) {
    const Softmax added = results.softmax[offset + row];
    const float* added_values = results.values[offset + row];
    Softmax& sofar = total.softmax[row];
    float* values = total.values[row];
    if (row >= first_fresh) {
      sofar = added;
      std::copy_n(added_values, head_dim_, values);
      continue;
    }
    // The side with the lower peak shrinks to the scale of the other.
    const float shrink = std::exp(-std::abs(added.peak - sofar.peak));
    const bool peak_rises = added.peak > sofar.peak;
    const float old_weight = peak_rises ? shrink : 1;
    const float added_weight = peak_rises ? 1 : shrink;
    sofar = {.peak = std::max(sofar.peak, added.peak), .sum = (sofar.sum * old_weight) + (added.sum * added_weight)};
    blend(values, old_weight, added_values, added_weight, head_dim_);
  }
}

void Attention::finish(const Bundle& bundle, Partials& total, Rows<float> output) const {
  for (std::size_t row = 0; row < bundle.tokens * group_; ++row) {
    const std::size_t head = (bundle.kv_head * group_) + (row % group_);
    float* target = output[bundle.first_token + (row / group_)] + (head * head_dim_);
    copy_scaled(total.values[row], 1 / total.softmax[row].sum, head_dim_, target);
  }
}

}  // namespace hearth::engine::cpu
