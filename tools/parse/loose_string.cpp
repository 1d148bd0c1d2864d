#include "tools/parse/loose_string.h"

#include <algorithm>
#include <cctype>
#include <optional>

#include "base/json/reader.h"
#include "base/text.h"
#include "tools/reply_syntax.h"

namespace hearth::tools {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

// Whether `text` begins with ",NAME:". Prose has a space after its commas, so there one counts only if `spaced`.
bool begins_with_member(std::string_view text, bool spaced) {
  if (!text.starts_with(',')) {
    return false;
  }
  text = spaced ? trim_start(text.substr(1)) : text.substr(1);
  const auto in_name = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || contains("_-\"'", std::string(1, static_cast<char>(byte)));
  };
  const auto length = static_cast<std::size_t>(std::ranges::find_if_not(text, in_name) - text.begin());
  return length > 0 && text.substr(length).starts_with(':');
}

bool may_follow_value(std::string_view text, std::string_view closers) {
  for (text = trim(text); !closers.empty() && text.starts_with(closers.back()); closers.remove_suffix(1)) {
    text = trim(text.substr(1));
  }
  if (text.empty() || closers.empty()) {
    return text.empty();
  }
  return closers.back() == ']' ? text.starts_with(',') : begins_with_member(text, true);
}

std::optional<LooseString> in_plain_quotes(std::string_view rest, std::string_view closers) {
  if (!rest.starts_with('"') && !rest.starts_with('\'')) {
    return std::nullopt;
  }
  for (std::size_t end = 1; end < rest.size() && !rest.substr(end).starts_with(gemma_quote); ++end) {
    if (rest[end] == '\\') {
      ++end;
    } else if (rest[end] == rest.front() && may_follow_value(rest.substr(end + 1), closers)) {
      const auto as_json = json::Document::parse(rest.substr(0, end + 1));
      return LooseString{as_json.ok() ? as_json->root().string() : std::string(rest.substr(1, end - 1)), end + 1};
    }
  }
  return std::nullopt;
}

std::optional<LooseString> up_to_closing_quote(std::string_view rest, std::string_view closers) {
  const std::size_t quote = rest.find(gemma_quote);
  if (quote == nowhere || !may_follow_value(rest.substr(quote + gemma_quote.size()), closers)) {
    return std::nullopt;
  }
  return LooseString{std::string(rest.substr(0, quote)), quote + gemma_quote.size()};
}

LooseString without_quotes(std::string_view rest, std::string_view closers) {
  std::size_t end = 0;
  for (; end < rest.size(); ++end) {
    const std::string_view after = rest.substr(end);
    const bool at_comma = closers.back() == ']' ? after.starts_with(',') : begins_with_member(after, false);
    if (at_comma || (after.starts_with(closers.back()) && may_follow_value(after, closers))) {
      break;
    }
  }
  return {std::string(trim(rest.substr(0, end))), end};
}

}  // namespace

LooseString read_loose_string(std::string_view rest, std::string_view closers) {
  if (auto quoted = in_plain_quotes(rest, closers)) {
    return *std::move(quoted);
  }
  auto closed = up_to_closing_quote(rest, closers);
  return closed ? *std::move(closed) : without_quotes(rest, closers);
}

}  // namespace hearth::tools
