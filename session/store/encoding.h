#pragma once

#include <string>
#include <vector>

#include "session/types/records.h"

// The JSON and the byte arrays inside columns. They are part of the database's format and share its version.
namespace hearth::session::encoding {

[[nodiscard]] std::string encode(const Message& message, std::string_view provider_items);
[[nodiscard]] std::string encode(const tools::ToolSet& tools);
[[nodiscard]] std::string encode(const std::vector<SlotEdit>& edits);
[[nodiscard]] std::string encode(const std::vector<ListedFile>& files);

// False if the text is damaged.
[[nodiscard]] bool decode(std::string_view text, Message& message, std::string& provider_items);
[[nodiscard]] bool decode(std::string_view text, tools::ToolSet& tools);
[[nodiscard]] bool decode(std::string_view text, std::vector<SlotEdit>& edits);
[[nodiscard]] bool decode(std::string_view text, std::vector<ListedFile>& files);

// What an entry holds beside its tokens, wherever in a tree it stands. The three strings are JSON.
struct EntryFields {
  Hash key;  // With the parent's id it gives the entry's; see `entry_id`.
  EntryKind kind = EntryKind::message;
  std::optional<Role> open_turn;
  std::uint32_t withdrawn_tokens = 0;
  std::string message;
  std::string slot_edits;
  std::string file_edits;
};

// An entry is stored as what these give, followed by its tokens.
[[nodiscard]] std::string encode(const EntryFields& fields, std::size_t token_bytes);
[[nodiscard]] std::string encode(const EntryRecord& record, const Hash& key);
// Adds the segments in which `texts::put` is to store an entry. `fields` is what one of those two gave.
void add_segments(std::string_view fields, std::string_view tokens, std::vector<std::string_view>& segments);
// Takes one entry off the front of `content`. False if that is damaged.
[[nodiscard]] bool decode_next(std::string_view& content, EntryRecord& record, Hash& key);

template <typename Number>
[[nodiscard]] std::string_view bytes_of(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

template <typename Number>
[[nodiscard]] std::vector<Number> numbers_of(std::string_view bytes) {
  std::vector<Number> numbers(bytes.size() / sizeof(Number));
  if (!numbers.empty()) {
    bytes.copy(reinterpret_cast<char*>(numbers.data()), numbers.size() * sizeof(Number));
  }
  return numbers;
}

}  // namespace hearth::session::encoding
