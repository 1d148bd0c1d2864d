#include "session/instructions/wording.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace hearth::session {

std::string as_words(std::string_view text) {
  std::string words = " ";
  for (const char letter : to_lower_ascii(text)) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0) {
      words += letter;
    } else if (words.back() != ' ') {
      words += ' ';
    }
  }
  return words.back() == ' ' ? words : words + ' ';
}

bool says_any(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) { return contains(text, phrase); });
}

}  // namespace hearth::session
