#include "session/format/token_gauge.h"

#include <algorithm>

#include "base/utf8.h"

namespace hearth::session {

Status check_prompt_fits(std::size_t prompt_tokens, std::size_t context_tokens) {
  if (prompt_tokens > context_tokens) {
    return fail(ErrorCode::context_overflow, "prompt is too long: {} tokens > {} maximum", prompt_tokens,
                context_tokens);
  }
  return {};
}

TokenGauge& TokenGauge::add(std::string_view text) {
  Tokens tokens;
  while (!text.empty() && !has_seen_enough()) {
    const std::string_view piece = take_characters(text, piece_bytes);
    tokens.clear();
    // Read as markup, a special token's spelling counts as one token, which is the least that it can be.
    tokenizer_.encode_markup(piece, tokens);
    tokens_ += tokens.size();
    read_bytes_ += piece.size();
  }
  add_unread(text.size());
  return *this;
}

TokenGauge& TokenGauge::add(const PromptText& text) {
  for (const PromptText::Piece& piece : text.pieces()) {
    add(piece.image ? std::string_view() : piece.text);
  }
  return *this;
}

Status TokenGauge::verdict() const {
  if (!has_seen_enough()) {
    return {};
  }
  const std::uint64_t unread_tokens = unread_bytes_ * tokens_ / std::max<std::uint64_t>(read_bytes_, 1);
  return fail(ErrorCode::context_overflow, "prompt is too long: {} tokens > {} maximum (estimated from its start)",
              known_tokens_ + tokens_ + unread_tokens, context_tokens_);
}

}  // namespace hearth::session
