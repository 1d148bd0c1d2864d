#include "engine/encoder/word_pieces.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <span>

#include "base/utf8.h"

namespace hearth::engine {
namespace {

constexpr std::size_t longest_word = 100;  // characters

bool is_ideograph(std::int32_t point) {
  constexpr std::array<std::pair<std::int32_t, std::int32_t>, 7> ranges{{{0x4e00, 0x9fff},
                                                                         {0x3400, 0x4dbf},
                                                                         {0x20000, 0x2a6df},
                                                                         {0x2a700, 0x2b81f},
                                                                         {0x2b920, 0x2ceaf},
                                                                         {0xf900, 0xfaff},
                                                                         {0x2f800, 0x2fa1f}}};
  return std::ranges::any_of(ranges, [&](const auto& range) { return point >= range.first && point <= range.second; });
}

bool is_in(std::int32_t point, utf8proc_category_t first, utf8proc_category_t last) {
  return utf8proc_category(point) >= first && utf8proc_category(point) <= last;
}

bool is_punctuation(std::int32_t point) {
  return (point < 0x80 && std::ispunct(point) != 0) || is_in(point, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

bool is_space(std::int32_t point) {
  return point == '\t' || point == '\n' || point == '\r' || is_in(point, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

std::vector<std::int32_t> code_points(const std::string& text, bool decomposed) {
  const auto options = static_cast<utf8proc_option_t>(decomposed ? UTF8PROC_DECOMPOSE : 0);
  // No character of n bytes decomposes into more than 2n.
  std::vector<std::int32_t> points(2 * text.size());
  const utf8proc_ssize_t count = utf8proc_decompose(reinterpret_cast<const std::uint8_t*>(text.data()),
                                                    std::ssize(text), points.data(), std::ssize(points), options);
  points.resize(static_cast<std::size_t>(std::clamp<utf8proc_ssize_t>(count, 0, std::ssize(points))));
  return points;
}

}  // namespace

Result<WordPieces> WordPieces::read(const json::Document& file) {
  if (file["model"]["type"].text("WordPiece") != "WordPiece" || file["normalizer"]["type"].text() != "BertNormalizer") {
    return fail(ErrorCode::unsupported, "its tokenizer is not BERT's WordPiece");
  }
  WordPieces pieces;
  pieces.lowercase_ = file["normalizer"]["lowercase"].flag(true);
  pieces.strip_accents_ = file["normalizer"]["strip_accents"].flag(pieces.lowercase_);
  for (const auto& [piece, id] : file["model"]["vocab"].members()) {
    pieces.vocabulary_.emplace(piece, id.required().integer(0, INT32_MAX).value_or(0));
  }
  HEARTH_TRY(file.status());
  for (const char* special : {"[CLS]", "[SEP]", "[UNK]"}) {
    if (!pieces.vocabulary_.contains(special)) {
      return fail(ErrorCode::unsupported, "its tokenizer has no {}", special);
    }
  }
  return pieces;
}

void WordPieces::split_words(std::string_view text, std::vector<std::string>& words) const {
  for (const std::int32_t point : code_points(to_valid_utf8(text), strip_accents_)) {
    const bool is_accent = strip_accents_ && utf8proc_category(point) == UTF8PROC_CATEGORY_MN;
    if (is_space(point)) {
      words.emplace_back();
    } else if (!is_accent && point != 0xfffd && !is_in(point, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO)) {
      std::array<std::uint8_t, 4> bytes{};
      const utf8proc_ssize_t size = utf8proc_encode_char(lowercase_ ? utf8proc_tolower(point) : point, bytes.data());
      std::string character(bytes.begin(), bytes.begin() + size);
      if (is_punctuation(point) || is_ideograph(point)) {
        words.push_back(std::move(character));
        words.emplace_back();
      } else if (words.back().size() <= longest_word * bytes.size()) {
        // A word that has passed this size is unknown, however it goes on.
        words.back() += character;
      }
    }
  }
}

void WordPieces::encode_word(const std::string& word, Tokens& tokens) const {
  const std::size_t before = tokens.size();
  bool is_known = code_points(word, false).size() <= longest_word;
  for (std::size_t start = 0; is_known && start < word.size();) {
    std::size_t end = word.size();
    for (; end > start; end = character_start(word, end - 1)) {
      const auto piece = vocabulary_.find((start > 0 ? "##" : "") + word.substr(start, end - start));
      if (piece != vocabulary_.end()) {
        tokens.push_back(piece->second);
        break;
      }
    }
    is_known = end > start;
    start = end;
  }
  if (!is_known) {
    tokens.resize(before);
    tokens.push_back(vocabulary_.at("[UNK]"));
  }
}

Tokens WordPieces::encode(std::string_view text, std::size_t most_tokens) const {
  constexpr std::size_t piece_bytes = std::size_t{64} << 10U;
  Tokens tokens{vocabulary_.at("[CLS]")};
  std::vector<std::string> words(1);
  while (!text.empty() && tokens.size() <= most_tokens) {
    split_words(take_characters(text, piece_bytes), words);
    // The last word may go on in the next piece.
    for (const std::string& word : std::span(words).first(words.size() - 1)) {
      encode_word(word, tokens);
    }
    words.erase(words.begin(), words.end() - 1);
  }
  encode_word(words.back(), tokens);
  tokens.push_back(vocabulary_.at("[SEP]"));
  return tokens;
}

}  // namespace hearth::engine
