#include "base/json/skimmer.h"

#include <algorithm>

#include "base/text.h"
#include "base/utf8.h"

namespace hearth::json {

void Skimmer::give_up() {
  ok_ = false;
  rest_.remove_prefix(rest_.size());
}

char Skimmer::peek() {
  while (!rest_.empty() && is_whitespace(rest_.front())) {
    rest_.remove_prefix(1);
  }
  return rest_.empty() ? '\0' : rest_.front();
}

bool Skimmer::take(char wanted) {
  const bool is_next = peek() == wanted;
  rest_.remove_prefix(is_next ? 1 : 0);
  return is_next;
}

void Skimmer::expect(char wanted) {
  if (!take(wanted)) {
    give_up();
  }
}

bool Skimmer::enter(char opening, char closing) {
  expect(opening);
  if (take(closing)) {
    return false;
  }
  if (++depth_ > max_depth) {
    give_up();
  }
  return ok_;
}

bool Skimmer::go_on(char closing) {
  if (take(',')) {
    return true;
  }
  expect(closing);
  --depth_;
  return false;
}

void Skimmer::skip_string() {
  if (const std::size_t end = closing_quote(rest_, 0); end != std::string_view::npos) {
    rest_.remove_prefix(end + 1);
  } else {
    give_up();
  }
}

std::string_view Skimmer::skip() {
  const char first = peek();
  const std::string_view start = rest_;
  if (first == '"') {
    skip_string();
  } else if (first == '[') {
    items([this] { skip(); });
  } else if (first == '{') {
    members([this](std::string_view /*key*/) { skip(); });
  } else {
    const auto ends_value = [](char next) { return next == ',' || next == ']' || next == '}' || is_whitespace(next); };
    rest_.remove_prefix(static_cast<std::size_t>(std::ranges::find_if(rest_, ends_value) - rest_.begin()));
  }
  return start.substr(0, start.size() - rest_.size());
}

std::string_view Skimmer::raw_string() {
  const std::string_view value = skip();
  return ok_ && value.starts_with('"') ? value.substr(1, value.size() - 2) : std::string_view();
}

std::size_t closing_quote(std::string_view text, std::size_t opening) {
  std::size_t end = text.find('"', opening + 1);
  // A quote ends the string unless an odd number of backslashes stands before it.
  while (end != std::string_view::npos && (end - text.find_last_not_of('\\', end - 1)) % 2 == 0) {
    end = text.find('"', end + 1);
  }
  return end;
}

Result<std::string> take_unescaped(std::string_view& raw, std::size_t bytes) {
  constexpr std::size_t unit_bytes = 6;  // As in \u00e9.
  std::size_t end = 0;
  bool ends_in_half_a_pair = false;
  while (end < raw.size() && (end < bytes || ends_in_half_a_pair || character_start(raw, end) != end)) {
    const std::string_view next = raw.substr(end, unit_bytes);
    const bool is_unit = next.size() == unit_bytes && next.starts_with("\\u");
    ends_in_half_a_pair = !ends_in_half_a_pair && is_unit && (next[2] == 'd' || next[2] == 'D') &&
                          std::string_view("89abAB").find(next[3]) != std::string_view::npos;
    const std::size_t short_step = next.front() == '\\' ? 2 : 1;
    end += is_unit ? unit_bytes : short_step;
  }
  const std::string_view piece = raw.substr(0, end);
  raw.remove_prefix(piece.size());
  if (piece.find('\\') == std::string_view::npos) {
    return std::string(piece);
  }
  HEARTH_ASSIGN(const Document parsed, Document::parse('"' + std::string(piece) + '"'));
  return parsed.root().string();
}

}  // namespace hearth::json
