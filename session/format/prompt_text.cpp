#include "session/format/prompt_text.h"

#include <utility>

#include "base/text.h"
#include "session/format/image_runs.h"
#include "session/types/content.h"

namespace hearth::session {

PromptText& PromptText::add(std::string_view text, bool is_markup) {
  if (!pieces_.empty() && pieces_.back().is_markup == is_markup && !pieces_.back().image) {
    pieces_.back().text += text;
  } else if (!text.empty()) {
    pieces_.push_back({std::string(text), is_markup});
  }
  return *this;
}

PromptText& PromptText::markup(std::string_view text) {
  return add(text, true);
}

PromptText& PromptText::text(std::string_view text) {
  return add(text, false);
}

PromptText& PromptText::image(const Hash& id) {
  pieces_.push_back({.text = image_label(id), .image = id});
  return *this;
}

std::vector<Hash> PromptText::images() const {
  std::vector<Hash> ids;
  for (const Piece& piece : pieces_) {
    if (piece.image) {
      ids.push_back(*piece.image);
    }
  }
  return ids;
}

PromptText& PromptText::append(const PromptText& other) {
  refusal_ = refusal_ ? refusal_ : other.refusal_;
  for (const Piece& piece : other.pieces_) {
    piece.image ? image(*piece.image) : add(piece.text, piece.is_markup);
  }
  return *this;
}

PromptText& PromptText::paragraph() {
  return empty() ? *this : text("\n\n");
}

PromptText PromptText::trimmed() const {
  PromptText copy = *this;
  if (!copy.empty()) {
    std::string& first = copy.pieces_.front().text;
    first.erase(0, first.find_first_not_of(whitespace));
    std::string& last = copy.pieces_.back().text;
    last.erase(last.find_last_not_of(whitespace) + 1);
  }
  return PromptText().append(copy);
}

std::string PromptText::str() const {
  std::string joined;
  for (const Piece& piece : pieces_) {
    joined += piece.text;
  }
  return joined;
}

std::size_t PromptText::size() const {
  std::size_t bytes = 0;
  for (const Piece& piece : pieces_) {
    bytes += piece.text.size();
  }
  return bytes;
}

Tokens PromptText::encode(const engine::Tokenizer& tokenizer) const {
  Tokens tokens;
  // Text between two added tokens is tokenised in one go, wherever its parts came from.
  std::string run;
  for (const Piece& piece : pieces_) {
    if (piece.image) {
      tokenizer.encode_text(std::exchange(run, ""), tokens);
      append_image_run(*piece.image, tokens);
      continue;
    }
    if (!piece.is_markup) {
      run += piece.text;
      continue;
    }
    Tokens marked;
    tokenizer.encode_markup(piece.text, marked);
    for (const Token token : marked) {
      const std::string_view spelling = tokenizer.bytes(token);
      if (tokenizer.find_added_token(spelling) == token) {
        tokenizer.encode_text(run, tokens);
        run.clear();
        tokens.push_back(token);
      } else {
        run += spelling;
      }
    }
  }
  tokenizer.encode_text(run, tokens);
  return tokens;
}

}  // namespace hearth::session
