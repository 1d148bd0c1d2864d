#include "engine/packing/gguf_blocks.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "engine/packing/half.h"
#include "engine/packing/pack_row.h"

namespace hearth::engine {
namespace {

using Bytes = const std::uint8_t*;

constexpr std::uint16_t sign_bit = 0x8000;

std::uint16_t word_at(Bytes bytes) {
  std::uint16_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// GGUF's one way to pack: a run of `Run` bytes holds `Run` values in its lowest `Bits`, the next `Run` in the bits
// above, and so on. This adds those bits to `count` values, at bit `to`.
template <unsigned Bits, std::size_t Run>
void add_bits(Bytes __restrict source, std::size_t count, unsigned to, std::uint8_t* __restrict values) {
  constexpr std::size_t per_byte = 8 / Bits;
  // SSE2 cannot shift bytes, so this takes four at a time.
  using Word = std::conditional_t<Run % 4 == 0, std::uint32_t, std::uint8_t>;
  constexpr auto mask = static_cast<Word>(0x01010101U * ((1U << Bits) - 1));
  // GCC rejects the pragma if UndefinedBehaviorSanitizer has a division to check in the loop's condition.
  const std::size_t runs = count / Run;
#pragma GCC unroll 32
  for (std::size_t run = 0; run < runs; ++run) {
    for (std::size_t index = 0; index < Run; index += sizeof(Word)) {
      Word bits = 0;
      Word sofar = 0;
      std::memcpy(&bits, source + (run / per_byte * Run) + index, sizeof bits);
      std::memcpy(&sofar, values + (run * Run) + index, sizeof sofar);
      sofar |= static_cast<Word>(((bits >> (run % per_byte * Bits)) & mask) << to);
      std::memcpy(values + (run * Run) + index, &sofar, sizeof sofar);
    }
  }
}

// Q4_0, Q4_1, Q5_0, Q5_1 and IQ4_NL: a scale, perhaps a base, perhaps fifth bits, and then the low bits.
void read_small_block(Bytes bytes, bool has_base, bool has_fifth_bits, PanelRow& row) {
  row.scale = word_at(bytes);
  bytes += 2;
  if (has_base) {
    row.base = word_at(bytes);
    bytes += 2;
  }
  if (has_fifth_bits) {
    for (std::size_t group = 0; group < 8; ++group) {
      // The product has a copy of these four bits every seven places, which puts one at the start of each byte.
      const std::uint32_t spread = (((bytes[group / 2] >> (group % 2 * 4)) & 15U) * 0x00204081U & 0x01010101U) << 4U;
      std::memcpy(&row.codes[4 * group], &spread, sizeof spread);
    }
    bytes += 4;
  }
  add_bits<4, 16>(bytes, 32, 0, row.codes.data());
}

void read_mxfp4(Bytes bytes, PanelRow& row) {
  // The scale is 2^(exponent - 128) as a BFloat, where the two smallest are subnormal. 255 stands for NaN.
  const unsigned exponent = bytes[0];
  row.scale = static_cast<std::uint16_t>(exponent < 2 ? 0x20U << exponent : (exponent - 1) << 7U);
  if (exponent == 255) {
    row.scale = 0x7fc0;
  }
  add_bits<4, 16>(bytes + 1, 32, 0, row.codes.data());
}

void set_factors_less_32(const std::array<std::uint8_t, 16>& raised, PanelRow& row) {
  std::ranges::transform(raised, row.factors.begin(), [](int factor) { return static_cast<std::int8_t>(factor - 32); });
}

void read_q2_k(Bytes bytes, PanelRow& row) {
  for (std::size_t span = 0; span < 16; ++span) {
    row.factors[span] = static_cast<std::int8_t>(bytes[span] & 15U);
    row.base_factors[span] = bytes[span] >> 4U;
  }
  add_bits<2, 32>(bytes + 16, 256, 0, row.codes.data());
  row.scale = word_at(bytes + 80);
  row.base = word_at(bytes + 82) ^ sign_bit;  // the K types subtract theirs
}

void read_q3_k(Bytes bytes, PanelRow& row) {
  add_bits<1, 32>(bytes, 256, 2, row.codes.data());
  add_bits<2, 32>(bytes + 32, 256, 0, row.codes.data());
  std::array<std::uint8_t, 16> factors{};
  add_bits<4, 8>(bytes + 96, 16, 0, factors.data());
  add_bits<2, 4>(bytes + 104, 16, 4, factors.data());
  set_factors_less_32(factors, row);
  row.scale = word_at(bytes + 108);
}

// Q4_K and Q5_K. Of eight 6-bit factors of each kind, four have a byte each. The other four have their top bits in
// those same bytes, and share four more bytes with the other kind.
void read_q4_k(Bytes bytes, bool has_fifth_bits, PanelRow& row) {
  row.scale = word_at(bytes);
  row.base = word_at(bytes + 2) ^ sign_bit;
  for (std::size_t span = 0; span < 4; ++span) {
    const unsigned of_scale = bytes[4 + span];
    const unsigned of_base = bytes[8 + span];
    const unsigned shared = bytes[12 + span];
    row.factors[span] = static_cast<std::int8_t>(of_scale & 63U);
    row.base_factors[span] = static_cast<std::uint8_t>(of_base & 63U);
    row.factors[span + 4] = static_cast<std::int8_t>((shared & 15U) | ((of_scale >> 6U) << 4U));
    row.base_factors[span + 4] = static_cast<std::uint8_t>((shared >> 4U) | ((of_base >> 6U) << 4U));
  }
  if (has_fifth_bits) {
    add_bits<1, 32>(bytes + 16, 256, 4, row.codes.data());
  }
  add_bits<4, 32>(bytes + (has_fifth_bits ? 48 : 16), 256, 0, row.codes.data());
}

void read_q6_k(Bytes bytes, PanelRow& row) {
  add_bits<4, 64>(bytes, 256, 0, row.codes.data());
  add_bits<2, 32>(bytes + 128, 256, 4, row.codes.data());
  std::memcpy(row.factors.data(), bytes + 192, 16);
  row.scale = word_at(bytes + 208);
}

void read_iq4_xs(Bytes bytes, PanelRow& row) {
  row.scale = word_at(bytes);
  std::array<std::uint8_t, 16> factors{};
  add_bits<2, 1>(bytes + 2, 8, 4, factors.data());
  add_bits<4, 1>(bytes + 4, 8, 0, factors.data());
  set_factors_less_32(factors, row);
  add_bits<4, 16>(bytes + 8, 256, 0, row.codes.data());
}

void read_plain_block(ElementType type, const std::byte* block, PanelRow& row) {
  const auto* bytes = reinterpret_cast<Bytes>(block);
  std::fill_n(row.codes.begin(), facts_of(type).block_values, 0);
  switch (type) {
    case ElementType::q4_0:
    case ElementType::q4_1:
    case ElementType::iq4_nl:
      read_small_block(bytes, type == ElementType::q4_1, false, row);
      break;
    case ElementType::q5_0:
    case ElementType::q5_1:
      read_small_block(bytes, type == ElementType::q5_1, true, row);
      break;
    case ElementType::q2_k:
      read_q2_k(bytes, row);
      break;
    case ElementType::q3_k:
      read_q3_k(bytes, row);
      break;
    case ElementType::q4_k:
    case ElementType::q5_k:
      read_q4_k(bytes, type == ElementType::q5_k, row);
      break;
    case ElementType::q6_k:
      read_q6_k(bytes, row);
      break;
    case ElementType::iq4_xs:
      read_iq4_xs(bytes, row);
      break;
    default:
      HEARTH_CHECK(type == ElementType::mxfp4);
      read_mxfp4(bytes, row);
  }
}

// Puts one block into a row of a panel. False if its scales are not finite.
template <ElementType Type>
bool pack_block(const std::byte* block, PanelRow& content, std::size_t row, std::byte* panel) {
  constexpr PackedLayout layout = packed_layouts[packed_layout_of(Type)];
  if constexpr (constexpr std::optional<GridType> grid = grid_type_of(Type); grid.has_value()) {
    content.scale = put_grid_row(*grid, block, row, panel);
  } else {
    read_plain_block(Type, block, content);
    pack_row(layout, content, row, panel);
  }
  const float scale = layout.has_bfloat_scales() ? to_float(BFloat{content.scale}) : to_float(Half{content.scale});
  return std::isfinite(scale) && std::isfinite(to_float(Half{content.base}));
}

// A panel is filled before the next is begun, so that the writes stay in the first-level cache.
template <ElementType Type>
[[gnu::flatten]] bool pack_strip_of(const std::byte* stored, std::size_t rows, std::size_t columns, std::byte* strip) {
  constexpr ElementFacts facts = facts_of(Type);
  const std::size_t panels = columns / facts.block_values;
  PanelRow content;
  bool is_finite = true;
  for (std::size_t panel = 0; panel < panels; ++panel, strip += panel_bytes_of(Type)) {
    for (std::size_t row = 0; row < rows; ++row) {
      is_finite &= pack_block<Type>(stored + (((row * panels) + panel) * facts.block_bytes), content, row, strip);
    }
  }
  return is_finite;
}

constexpr auto first_packed_type = static_cast<std::size_t>(ElementType::q4_0);

template <std::size_t... Index>
constexpr auto strip_packers(std::index_sequence<Index...> /*types*/) {
  return std::array{pack_strip_of<static_cast<ElementType>(first_packed_type + Index)>...};
}

}  // namespace

void read_gguf_block(ElementType type, const std::byte* block, PanelRow& row) {
  if (const std::optional<GridType> grid = grid_type_of(type)) {
    std::array<std::byte, layout_of(GridType::iq3_s).bytes()> largest_panel;
    put_grid_row(*grid, block, 0, largest_panel.data());
    read_grid_row(*grid, largest_panel.data(), 0, row);
    return;
  }
  read_plain_block(type, block, row);
}

bool pack_strip(ElementType type, const std::byte* stored, std::size_t rows, std::size_t columns, std::byte* strip) {
  static constexpr auto packers = strip_packers(std::make_index_sequence<element_facts.size() - first_packed_type>());
  return packers.at(static_cast<std::size_t>(type) - first_packed_type)(stored, rows, columns, strip);
}

}  // namespace hearth::engine
