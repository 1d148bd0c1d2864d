#include "tools/constraint/token_trie.h"

#include <algorithm>

#include "base/utf8.h"

namespace hearth::tools {
namespace {

constexpr std::uint16_t not_plain = UINT16_MAX;

// For each position in `bytes`, how many characters of plain text lie from there to the end; or `not_plain`.
void measure_plain_ends(std::string_view bytes, std::vector<std::uint16_t>& lengths) {
  lengths.assign(bytes.size(), not_plain);
  std::uint16_t length = 0;
  for (std::size_t end = bytes.size(), start = end; start-- > 0 && length < not_plain;) {
    if (continues_character(bytes[start])) {
      continue;
    }
    const std::string_view character = bytes.substr(start, end - start);
    const auto lead = static_cast<unsigned char>(character.front());
    const bool plain = lead < 0x80 ? character.size() == 1 && lead >= ' ' && lead != '"' && lead != '\\' && lead != '<'
                                   : to_valid_utf8(character) == character;
    if (!plain) {
      return;
    }
    lengths[start] = ++length;
    end = start;
  }
}

}  // namespace

TokenTrie::TokenTrie(std::shared_ptr<const engine::Tokenizer> tokenizer) : tokenizer_(std::move(tokenizer)) {
  std::vector<std::pair<std::string_view, Token>> entries;
  for (Token token = 0; std::cmp_less(token, tokenizer_->size()); ++token) {
    if (tokenizer_->is_special(token)) {
      special_tokens_.push_back(token);
    } else if (const std::string_view bytes = tokenizer_->bytes(token); !bytes.empty()) {
      entries.emplace_back(bytes, token);
    }
  }
  std::ranges::sort(entries);

  nodes_.emplace_back();
  std::vector<std::size_t> path;  // the nodes of the previous token's bytes
  std::vector<std::uint16_t> plain_lengths;
  std::string_view previous;
  for (const auto& [bytes, token] : entries) {
    path.resize(static_cast<std::size_t>(std::ranges::mismatch(bytes, previous).in1 - bytes.begin()));
    for (const char byte : bytes.substr(path.size())) {
      path.push_back(nodes_.size());
      nodes_.push_back(
          {.first_token = static_cast<std::uint32_t>(sorted_tokens_.size()), .byte = static_cast<unsigned char>(byte)});
    }
    measure_plain_ends(bytes, plain_lengths);
    for (std::size_t depth = 0; depth < path.size(); ++depth) {
      Node& node = nodes_[path[depth]];
      node.subtree_end = static_cast<std::uint32_t>(nodes_.size());
      node.plain_length = std::max(node.plain_length, plain_lengths[depth]);
    }
    sorted_tokens_.push_back(token);
    previous = bytes;
  }
  nodes_.front().subtree_end = static_cast<std::uint32_t>(nodes_.size());
  nodes_.push_back({.first_token = static_cast<std::uint32_t>(sorted_tokens_.size())});
}

void TokenTrie::mark_accepted(const grammar::States& states, std::span<std::uint8_t> flags) const {
  Walk walk{.flags = flags, .states_at_depth = {states}};
  visit_children(0, 0, walk);
}

void TokenTrie::visit_children(std::uint32_t parent, std::size_t depth, Walk& walk) const {
  if (walk.states_at_depth.size() == depth + 1) {
    walk.states_at_depth.emplace_back();
  }
  const grammar::States& states = walk.states_at_depth[depth];
  grammar::States& next = walk.states_at_depth[depth + 1];
  const std::uint32_t plain_room = std::min<std::uint32_t>(grammar::traits_of(states).plain_room, not_plain - 1);
  for (std::uint32_t child = parent + 1; child < nodes_[parent].subtree_end; child = nodes_[child].subtree_end) {
    const Node& node = nodes_[child];
    // Inside a string this takes nearly all of the vocabulary without asking the grammar.
    if (node.plain_length <= plain_room) {
      mark_tokens(child, node.subtree_end, walk);
      continue;
    }
    grammar::advance(states, node.byte, next);
    if (next.empty()) {
      continue;
    }
    mark_tokens(child, child + 1, walk);
    if (node.subtree_end > child + 1) {
      visit_children(child, depth + 1, walk);
    }
  }
}

void TokenTrie::mark_tokens(std::uint32_t first_node, std::uint32_t end_node, Walk& walk) const {
  const std::uint32_t first = nodes_[first_node].first_token;
  const std::span<std::uint8_t> flags = walk.flags;
  for (const Token token : TokenSpan(sorted_tokens_).subspan(first, nodes_[end_node].first_token - first)) {
    flags[token] = 1;
  }
}

}  // namespace hearth::tools
