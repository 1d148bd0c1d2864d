#pragma once

#include <cstdint>
#include <string_view>

#include "session/format/prompt_text.h"

namespace hearth::session {

// A prompt of up to this size is tokenised whole even if it cannot fit, so that its error has the exact count.
constexpr std::size_t always_counted_bytes = std::size_t{2} << 20U;

// Gives `context_overflow` with the exact counts if the prompt is longer than the context.
Status check_prompt_fits(std::size_t prompt_tokens, std::size_t context_tokens);

// Finds out that a prompt is far too long by tokenising only its start, in pieces that take little memory.
//
// Text that is cut into pieces gives a few more tokens than it does whole. So the gauge objects only once it has
// counted twice the context, and leaves all closer cases to the exact count.
class TokenGauge {
 public:
  static constexpr std::size_t piece_bytes = std::size_t{16} << 10U;

  // `known_tokens` come before all that will be added.
  TokenGauge(const engine::Tokenizer& tokenizer, std::uint32_t context_tokens, std::uint64_t known_tokens = 0)
      : tokenizer_(tokenizer), context_tokens_(context_tokens), known_tokens_(known_tokens) {}

  TokenGauge& add(std::string_view text);
  TokenGauge& add(const PromptText& text);
  // This text only makes the error's figure larger. It never decides that a prompt is too long.
  void add_unread(std::size_t bytes) { unread_bytes_ += bytes; }

  [[nodiscard]] bool has_seen_enough() const { return known_tokens_ + tokens_ > 2 * std::uint64_t{context_tokens_}; }
  // Gives `context_overflow` if it has seen enough, with a count that takes the unread text to be like the rest.
  Status verdict() const;

 private:
  const engine::Tokenizer& tokenizer_;
  std::uint32_t context_tokens_;
  std::uint64_t known_tokens_;
  std::uint64_t tokens_ = 0;
  std::uint64_t read_bytes_ = 0;
  std::uint64_t unread_bytes_ = 0;
};

}  // namespace hearth::session
