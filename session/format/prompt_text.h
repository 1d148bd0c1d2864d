#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/tokenizer/tokenizer.h"

namespace hearth::session {

// Part of a prompt before it is tokenised. It keeps a format's markup apart from a client's text, so that only the
// former can become special tokens.
class PromptText {
 public:
  struct Piece {
    std::string text;
    bool is_markup = false;
    std::optional<Hash> image;  // If it is set, the text is only the image's label.
  };

  PromptText& markup(std::string_view text);
  PromptText& text(std::string_view text);
  PromptText& image(const Hash& id);
  PromptText& append(const PromptText& other);
  // A blank line, unless there is nothing yet.
  PromptText& paragraph();
  // Records that a format could not write its part, so that no prompt is made of this text.
  void refuse(Error error) { refusal_ = refusal_.value_or(std::move(error)); }

  [[nodiscard]] const std::optional<Error>& refusal() const { return refusal_; }
  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }
  [[nodiscard]] std::vector<Hash> images() const;
  // Without white space at either end.
  [[nodiscard]] PromptText trimmed() const;
  [[nodiscard]] bool empty() const { return pieces_.empty(); }
  [[nodiscard]] std::string str() const;
  [[nodiscard]] std::size_t size() const;
  // For harmless text, the same tokens as the tokenizer gives for `str()` whole.
  [[nodiscard]] Tokens encode(const engine::Tokenizer& tokenizer) const;

 private:
  PromptText& add(std::string_view text, bool is_markup);

  std::vector<Piece> pieces_;
  std::optional<Error> refusal_;
};

}  // namespace hearth::session
