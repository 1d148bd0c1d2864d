#include "engine/cpu/kv_memory.h"

#include <algorithm>
#include <array>

#include "engine/cpu/kv_coding.h"
#include "engine/cpu/row_math.h"
#include "engine/decoder/hidden_states.h"

namespace hearth::engine::cpu {
namespace {

// More than any pool has, so a larger state is refused with the budget.
constexpr std::size_t most_state_blocks = 1U << 30U;

// An expert gets only a few of a step's tokens, so reading its weights pays better in a longer step. But a window's
// ring would grow with the step.
std::uint32_t step_tokens_for(const ModelConfig& config) {
  const bool has_windows =
      std::ranges::any_of(config.layer_configs, [](const LayerConfig& layer) { return layer.window != 0; });
  return config.experts.count > 0 && !has_windows ? 512 : 256;
}

std::size_t page_bytes(std::size_t head_dim, KvType type) {
  return with_element(type, [&]<typename Element>(Element) { return Page<Element>{head_dim}.bytes(); });
}

template <typename Element>
void write_lane(Element* row, std::size_t lane, std::uint8_t code) {
  row[lane] = static_cast<Element>(code);
}

void write_lane(NibblePair* row, std::size_t lane, std::uint8_t code) {
  NibblePair& pair = row[lane % nibble_pairs_in_row];
  const auto old = static_cast<std::uint32_t>(pair);
  pair = static_cast<NibblePair>(lane < nibble_pairs_in_row ? (old & 0xf0U) | code : (old & 0xfU) | (code << 4U));
}

template <typename Element>
void write_position(Page<Element> layout, std::byte* page, std::size_t slot, const std::uint8_t* key,
                    const std::uint8_t* value) {
  const auto write = [](std::byte* first, std::size_t lane, std::uint8_t code) {
    write_lane(reinterpret_cast<Element*>(first) + (lane / tile * row_elements<Element>), lane % tile, code);
  };
  std::byte* values = page + layout.values_offset();
  for (std::size_t first = 0; first < layout.head_dim; first += tile) {
#pragma GCC unroll 32
    for (std::size_t lane = 0; lane < tile; ++lane) {
      write(page + (first * layout.row_bytes), layout.key_lane(slot, lane), key[first + lane]);
      write(values + (first * layout.row_bytes), layout.value_lane(slot, lane), value[first + lane]);
    }
  }
}

// The same for 16 bits, a word at a time.
HEARTH_WIDE_LOOPS void write_pairs(std::size_t head_dim, std::byte* page, std::size_t slot, const std::int16_t* key,
                                   const std::int16_t* value) {
  const auto bits = [](std::int16_t level) { return std::uint32_t{static_cast<std::uint16_t>(level)}; };
  auto* keys = reinterpret_cast<std::uint32_t*>(page) + slot;
  auto* values = reinterpret_cast<std::uint32_t*>(page + Page<std::int16_t>{head_dim}.values_offset()) +
                 (slot % tile_pairs * tile);
  const unsigned shift = slot < tile_pairs ? 0 : 16;
  for (std::size_t first = 0; first < head_dim; first += tile, keys += tile_pairs * tile, values += tile_pairs * tile) {
    for (std::size_t pair = 0; pair < tile_pairs; ++pair) {
      keys[pair * tile] = bits(key[first + pair]) | (bits(key[first + tile_pairs + pair]) << 16U);
    }
    for (std::size_t lane = 0; lane < tile; ++lane) {
      values[lane] = (values[lane] & (0xffff0000U >> shift)) | (bits(value[first + lane]) << shift);
    }
  }
}

}  // namespace

KvMemory::KvMemory(const ModelConfig& config, KvType type)
    : type_(type), step_tokens_(step_tokens_for(config)), layers_(config.layers) {
  const DeltaConfig& delta = config.delta;
  std::size_t largest_piece = 0;
  for (std::size_t index = 0; index < layers_.size(); ++index) {
    const LayerConfig shape = config.layer(index);
    Layer& layer = layers_[index];
    if (shape.mixer == Mixer::gated_delta) {
      const std::size_t widest = whole_tiles(std::max(delta.key_dim, delta.value_dim));
      layer.inputs = {.bytes = std::max(delta.taps - 1, 1U) * widest * sizeof(float),
                      .count = (std::size_t{2} * delta.key_heads) + delta.value_heads};
      layer.pieces = {.bytes = whole_tiles(delta.key_dim) * tile * sizeof(float),
                      .count = delta.value_heads * whole_tiles(delta.value_dim) / tile};
    } else if (shape.stores_kv() && shape.window != 0) {
      layer.ring = kvcache::blocks_for(shape.window - 1 + step_tokens_, tile) + 1;
      layer.pieces = {.bytes = page_bytes(shape.head_dim, type), .count = shape.kv_heads * layer.ring};
    } else if (shape.stores_kv()) {
      layer.page_bytes = page_bytes(shape.head_dim, type);
      layer.offset = block_bytes_;
      block_bytes_ += layer.page_bytes * shape.kv_heads;
    }
    if (shape.role == Role::draft) {
      layer.inputs = {.bytes = whole_tiles(config.width) * sizeof(float), .count = HiddenStates::slots};
    }
    largest_piece = std::max({largest_piece, layer.pieces.bytes, layer.inputs.bytes});
  }
  block_bytes_ = std::max(block_bytes_, largest_piece);
  pack_state();
}

void KvMemory::pack_state() {
  std::size_t block = 0;
  std::size_t used_bytes = 0;
  for (Layer& layer : layers_) {
    for (Pieces* pieces : {&layer.pieces, &layer.inputs}) {
      if (pieces->count == 0) {
        continue;
      }
      const std::size_t per_block = block_bytes_ / pieces->bytes;
      pieces->first_block = block;
      pieces->first_place = std::min(per_block, (used_bytes + pieces->bytes - 1) / pieces->bytes);
      const std::size_t last = pieces->first_place + pieces->count - 1;
      block += last / per_block;
      used_bytes = ((last % per_block) + 1) * pieces->bytes;
      state_blocks_ = static_cast<std::uint32_t>(std::min<std::size_t>(block + 1, most_state_blocks));
    }
  }
}

Result<KvMemory> KvMemory::map(const ModelConfig& config, KvType type, std::uint32_t blocks) {
  KvMemory kv(config, type);
  HEARTH_ASSIGN(kv.memory_, Region::map(kv.block_bytes_ * blocks, "the KV cache, whose size --kv-memory sets"));
  return kv;
}

void KvMemory::store(std::byte* page, std::size_t slot, std::size_t head_dim, const float* key,
                     const float* value) const {
  if (type_ == KvType::f16) {
    std::array<std::int16_t, largest_head_dim> key_levels;
    std::array<std::int16_t, largest_head_dim> value_levels;
    encode_pair(key, value, head_dim, key_levels.data(), value_levels.data());
    write_pairs(head_dim, page, slot, key_levels.data(), value_levels.data());
    return;
  }
  std::array<std::uint8_t, largest_head_dim> key_codes{};
  std::array<std::uint8_t, largest_head_dim> value_codes{};
  const float key_scale = encode(type_, key, head_dim, key_codes.data());
  const float value_scale = encode(type_, value, head_dim, value_codes.data());
  with_element(type_, [&]<typename Element>(Element) {
    const Page<Element> layout{head_dim};
    write_position(layout, page, slot, key_codes.data(), value_codes.data());
    auto* scales = reinterpret_cast<float*>(page + layout.scales_offset());
    scales[slot] = key_scale;
    scales[tile + slot] = value_scale;
  });
}

void KvMemory::copy(const kvcache::BlockCopy& copy) const {
  std::ranges::copy(bytes_of(copy.from), bytes_of(copy.to).begin());
}

}  // namespace hearth::engine::cpu
