#pragma once

#include <vector>

#include "kvcache/block.h"

namespace hearth::kvcache {

class BlockPool;

// A token sequence as the keys of its blocks, which name it in any tier at an eighth of the size.
// The last block is kept as tokens, since a tier may hold it with more or fewer of them.
struct KeyPath {
  Hash root;
  std::vector<Hash> keys;  // These name all blocks but the last.
  Tokens tail;
  std::uint32_t tokens = 0;

  [[nodiscard]] static KeyPath of(const Hash& root, TokenSpan tokens, std::uint32_t block_tokens);

  // The key that precedes the block at `index`.
  [[nodiscard]] const Hash& before(std::size_t index) const { return index == 0 ? root : keys[index - 1]; }
  [[nodiscard]] const Hash& before_tail() const { return before(keys.size()); }
  [[nodiscard]] std::uint32_t tail_start() const { return tokens - static_cast<std::uint32_t>(tail.size()); }
  // `other` is the path of `other_tokens`.
  [[nodiscard]] bool is_prefix_of(const KeyPath& other, TokenSpan other_tokens) const;
  // Counts the leading tokens that the pool holds. A block before the last counts whole or not at all.
  [[nodiscard]] std::uint32_t tokens_in(const BlockPool& pool) const;
  // Gives those tokens themselves.
  [[nodiscard]] Tokens read_from(const BlockPool& pool) const;
};

}  // namespace hearth::kvcache
