#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hearth {

constexpr std::string_view whitespace = " \t\r\n";

[[nodiscard]] constexpr bool is_whitespace(unsigned char byte) {
  return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

[[nodiscard]] std::string_view trim(std::string_view text);
[[nodiscard]] std::string_view trim_start(std::string_view text);
[[nodiscard]] inline std::string_view trim_end(std::string_view text) {
  return text.substr(0, text.find_last_not_of(whitespace) + 1);
}
// Windows editors begin a file of UTF-8 with a byte order mark, which is no part of its text.
[[nodiscard]] constexpr std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  return text.starts_with(mark) ? text.substr(mark.size()) : text;
}
[[nodiscard]] std::string to_lower_ascii(std::string_view text);
// The pieces between separators, empty ones included. They point into `text`.
[[nodiscard]] std::vector<std::string_view> split(std::string_view text, char separator);
[[nodiscard]] std::string join(std::span<const std::string> pieces, std::string_view separator);

[[nodiscard]] inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

[[nodiscard]] inline std::string_view first_line(std::string_view text) {
  return text.substr(0, text.find('\n'));
}

// Safe for a terminal: valid UTF-8, with each control character but those in `keep` written as \x1b.
[[nodiscard]] std::string printable(std::string_view text, std::string_view keep = "");
// At most `max_bytes` of `text`, cut between characters, with "..." after a cut.
[[nodiscard]] std::string shorten(std::string_view text, std::size_t max_bytes);

}  // namespace hearth
