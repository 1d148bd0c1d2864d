#include "session/history/owned_text.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "session/instructions/structure.h"

namespace hearth::session {
namespace {

void add_typed(std::string& typed, std::string_view piece) {
  piece = trim(piece);
  if (!piece.empty()) {
    typed += typed.empty() ? "" : "\n";
    typed += piece;
  }
}

// The last paragraphs of `text`, short of its first, that repeat the last lines of `instructions`.
std::string_view repeated_instructions(std::string_view text, std::string_view instructions) {
  constexpr std::size_t shortest = 16;
  instructions = trim(instructions);
  const auto common = static_cast<std::size_t>(
      std::ranges::mismatch(text.rbegin(), text.rend(), instructions.rbegin(), instructions.rend()).in1 -
      text.rbegin());
  for (std::size_t size = common; size >= shortest; --size) {
    const std::string_view own_words = text.substr(0, text.size() - size);
    const bool begins_line = size == instructions.size() || instructions[instructions.size() - size - 1] == '\n';
    if (own_words.ends_with("\n\n") && begins_line) {
      return text.substr(own_words.size());
    }
  }
  return {};
}

// The user's words, if the block only wraps them.
std::string_view wrapped_words(std::string_view block, const ClientTable& clients) {
  std::string_view words = inside_tags(block);
  if (!clients.matches(Habit::wrapper_openings, first_line(words))) {
    return {};
  }
  words = trim(words.substr(first_line(words).size()));
  const std::size_t last_break = words.rfind('\n');
  const bool has_closing =
      last_break != std::string_view::npos && clients.matches(Habit::wrapper_closings, words.substr(last_break));
  return has_closing ? words.substr(0, last_break) : words;
}

// Whether the text leaves a code fence open.
bool opens_fence(std::string_view text) {
  bool is_open = false;
  for (std::size_t at = text.find("```"); at != std::string_view::npos; at = text.find("```", text.find('\n', at))) {
    is_open = is_open != (at == 0 || text[at - 1] == '\n');
  }
  return is_open;
}

}  // namespace

std::string_view inside_tags(std::string_view block) {
  const std::size_t begin = block.find('>');
  const std::size_t end = block.rfind("</");
  if (opening_tag(block).empty() || end == std::string_view::npos || begin >= end) {
    return block;
  }
  return trim(block.substr(begin + 1, end - begin - 1));
}

UserText split_user_text(std::string_view text, std::string_view instructions, const ClientTable& clients) {
  text = trim(text);
  const std::string_view reminder = repeated_instructions(text, instructions);
  text = trim(text.substr(0, text.size() - reminder.size()));

  // Each tag that turns out not to open a block costs a pass over the text.
  int failures_left = 16;
  UserText parts;
  std::size_t typed_from = 0;
  for (std::size_t at = text.find('<'); at != std::string_view::npos && failures_left > 0;
       at = text.find('<', at + 1)) {
    const std::string_view name = opening_tag(text.substr(at));
    if (!clients.matches(Habit::owned_tags, name) && !clients.matches(Habit::environment_tags, name)) {
      continue;
    }
    const std::string closing = fmt::format("</{}>", name);
    const std::size_t close = text.find(closing, at);
    const std::size_t end = close == std::string_view::npos ? close : close + closing.size();
    const std::string_view before = text.substr(typed_from, at - typed_from);
    const bool stands_apart = trim(before).empty() || before.ends_with('\n') || end == text.size();
    if (end == std::string_view::npos || !stands_apart || opens_fence(before)) {
      --failures_left;
      continue;
    }
    add_typed(parts.typed, before);
    const std::string_view block = text.substr(at, end - at);
    if (const std::string_view words = wrapped_words(block, clients); !words.empty()) {
      add_typed(parts.typed, words);
    } else {
      parts.blocks.push_back(block);
    }
    typed_from = end;
    at = end - 1;
  }
  add_typed(parts.typed, text.substr(typed_from));
  if (!reminder.empty()) {
    parts.blocks.push_back(reminder);
  }
  return parts;
}

}  // namespace hearth::session
