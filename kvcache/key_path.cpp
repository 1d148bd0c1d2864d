#include "kvcache/key_path.h"

#include <algorithm>

#include "kvcache/block_pool.h"

namespace hearth::kvcache {

KeyPath KeyPath::of(const Hash& root, TokenSpan tokens, std::uint32_t block_tokens) {
  KeyPath path{.root = root, .tokens = static_cast<std::uint32_t>(tokens.size())};
  path.keys.reserve(tokens.size() / block_tokens);
  for (; tokens.size() > block_tokens; tokens = tokens.subspan(block_tokens)) {
    path.keys.push_back(block_key(path.before_tail(), tokens.first(block_tokens)));
  }
  path.tail.assign(tokens.begin(), tokens.end());
  return path;
}

bool KeyPath::is_prefix_of(const KeyPath& other, TokenSpan other_tokens) const {
  return tokens <= other.tokens && other.before(keys.size()) == before_tail() &&
         std::ranges::equal(tail, other_tokens.subspan(tail_start(), tail.size()));
}

std::uint32_t KeyPath::tokens_in(const BlockPool& pool) const {
  const PrefixIndex& index = pool.index();
  // A pool never holds a block without those before it.
  const auto first_absent =
      std::ranges::partition_point(keys, [&](const Hash& key) { return index.find(key) != no_block; });
  if (first_absent != keys.end()) {
    return static_cast<std::uint32_t>((first_absent - keys.begin()) * (tail_start() / keys.size()));
  }
  const BlockId parent = keys.empty() ? no_block : index.find(keys.back());
  return tail_start() + index.closest({.root = root, .parent = parent}, tail).tokens;
}

Tokens KeyPath::read_from(const BlockPool& pool) const {
  const std::uint32_t count = tokens_in(pool);
  Tokens held;
  for (std::size_t index = 0; held.size() < count; ++index) {
    const Tokens& block = index < keys.size() ? pool[pool.index().find(keys[index])].tokens : tail;
    held.insert(held.end(), block.begin(), block.end());
  }
  held.resize(count);
  return held;
}

}  // namespace hearth::kvcache
