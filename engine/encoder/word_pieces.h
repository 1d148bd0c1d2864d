#pragma once

#include <string>
#include <unordered_map>

#include "base/json/reader.h"
#include "base/token.h"

namespace hearth::engine {

// BERT's tokenizer. Text that spells a special token stays text.
class WordPieces {
 public:
  // Reads a tokenizer.json.
  [[nodiscard]] static Result<WordPieces> read(const json::Document& file);

  // Gives the tokens between [CLS] and [SEP]. Once they are more than `most_tokens`, it may leave out the rest.
  [[nodiscard]] Tokens encode(std::string_view text, std::size_t most_tokens) const;

 private:
  // The text goes on from the last of `words`.
  void split_words(std::string_view text, std::vector<std::string>& words) const;
  void encode_word(const std::string& word, Tokens& tokens) const;

  std::unordered_map<std::string, Token> vocabulary_;
  bool lowercase_ = true;
  bool strip_accents_ = true;
};

}  // namespace hearth::engine
