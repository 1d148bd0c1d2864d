#include "base/utf8.h"

#include <algorithm>

namespace hearth {
namespace {

constexpr std::string_view replacement = "\xef\xbf\xbd";

// 0 for a byte that cannot begin a character.
std::size_t sequence_length(unsigned char lead) {
  if (lead < 0x80) {
    return 1;
  }
  if (lead < 0xc2 || lead > 0xf4) {
    return 0;
  }
  if (lead < 0xe0) {
    return 2;
  }
  return lead < 0xf0 ? 3 : 4;
}

// The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
bool continues(std::string_view begun, unsigned char next) {
  unsigned char lowest = 0x80;
  unsigned char highest = 0xbf;
  if (begun.size() == 1) {
    const auto lead = static_cast<unsigned char>(begun[0]);
    lowest = lead == 0xe0 ? 0xa0 : lowest;
    lowest = lead == 0xf0 ? 0x90 : lowest;
    highest = lead == 0xed ? 0x9f : highest;
    highest = lead == 0xf4 ? 0x8f : highest;
  }
  return next >= lowest && next <= highest;
}

}  // namespace

std::string Utf8Stream::feed(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  for (const char character : bytes) {
    const auto byte = static_cast<unsigned char>(character);
    if (!unfinished_.empty() && !continues(unfinished_, byte)) {
      text += finish();
    }
    if (unfinished_.empty() && byte < 0x80) {
      text += character;
    } else if (unfinished_.empty() && sequence_length(byte) == 0) {
      text += replacement;
    } else {
      unfinished_ += character;
      if (unfinished_.size() == sequence_length(static_cast<unsigned char>(unfinished_[0]))) {
        text += unfinished_;
        unfinished_.clear();
      }
    }
  }
  return text;
}

std::string Utf8Stream::finish() {
  const bool cut = !unfinished_.empty();
  unfinished_.clear();
  return cut ? std::string(replacement) : std::string();
}

std::string to_valid_utf8(std::string_view bytes) {
  Utf8Stream stream;
  std::string text = stream.feed(bytes);
  text += stream.finish();
  return text;
}

std::size_t count_characters(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, continues_character));
}

std::size_t character_start(std::string_view text, std::size_t position) {
  while (position > 0 && position < text.size() && continues_character(text[position])) {
    --position;
  }
  return position;
}

std::string_view take_characters(std::string_view& text, std::size_t most_bytes) {
  // Bytes that are not UTF-8 may have no place where a character starts.
  const std::string_view taken = text.substr(0, std::max(character_start(text, most_bytes), most_bytes / 2));
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace hearth
