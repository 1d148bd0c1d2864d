#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace hearth {

// `bytes` with U+FFFD in place of each ill-formed sequence.
[[nodiscard]] std::string to_valid_utf8(std::string_view bytes);
[[nodiscard]] constexpr bool continues_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80;
}
// Counts the bytes that begin a character.
[[nodiscard]] std::size_t count_characters(std::string_view text);
// The nearest position at or before `position` that does not lie inside a character.
[[nodiscard]] std::size_t character_start(std::string_view text, std::size_t position);
// Takes at most `most_bytes` off the front of `text`, and does not cut inside a character.
[[nodiscard]] std::string_view take_characters(std::string_view& text, std::size_t most_bytes);

// Turns bytes that arrive in pieces into whole characters. The output is the same however the input is cut.
class Utf8Stream {
 public:
  [[nodiscard]] std::string feed(std::string_view bytes);
  // U+FFFD if the input ended inside a character.
  [[nodiscard]] std::string finish();

 private:
  std::string unfinished_;
};

}  // namespace hearth
