#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/json/reader.h"
#include "base/json/writer.h"

// Pieces of a hosted API's request, opened just far enough to move cache breakpoints and to join messages.
namespace hearth::relay {

struct CacheControl {
  std::string key;  // cache_control or prompt_cache_breakpoint
  std::string value;
  std::optional<Duration> ttl;
};

// A part of a message, or a tool.
struct Block {
  json::Object fields;  // all but the breakpoint
  std::optional<CacheControl> breakpoint;
  bool takes_breakpoint = true;

  [[nodiscard]] json::Object write(bool with_breakpoint = true) const;
};

// A message, or another element of the conversation. Its members are written in the order in which they came: no
// provider promises that its cache ignores their order, and the turn before may have been sent untouched.
struct Item {
  std::string role;
  json::Object fields;        // the members before the content, or all if the content is neither text nor a list
  std::string content_key;    // empty if it is neither
  json::Object later_fields;  // the members after the content
  std::vector<Block> blocks;
  std::optional<std::string> plain;  // the content, if it came as a string. `blocks` then holds it too

  [[nodiscard]] json::Text write_content(bool with_breakpoints = true) const;
  [[nodiscard]] json::Object write(bool with_breakpoints = true) const;
};

using Items = std::vector<Item>;

[[nodiscard]] json::Object copy_without(const json::Field& object, std::initializer_list<std::string_view> keys);
[[nodiscard]] std::optional<CacheControl> read_cache_control(const json::Field& holder);
// A breakpoint on a part inside the block moves to the block.
[[nodiscard]] Block read_block(const json::Field& field);
[[nodiscard]] Item read_item(const json::Field& field);
[[nodiscard]] Item text_item(std::string_view role, std::string_view text);

// To and from an entry's `provider_items`.
[[nodiscard]] std::string write_wire(std::span<const Item> items);
[[nodiscard]] Items read_wire(std::string_view wire);

[[nodiscard]] std::optional<CacheControl> last_breakpoint(std::span<const Item> items);
// Puts it on the last block that can have one. False if there is none.
bool put_breakpoint(std::span<Block> blocks, const CacheControl& breakpoint);
bool put_breakpoint(std::span<Item> items, const CacheControl& breakpoint);

// The text of a string or of a list of parts. A part that is not text is named with a digest, so that a change shows.
[[nodiscard]] std::string text_of(const json::Field& content);
[[nodiscard]] std::string text_of_part(const json::Field& part);
// A count in a usage object; nothing if it is absent or not one.
[[nodiscard]] std::optional<std::uint32_t> count_in(const json::Field& number);

}  // namespace hearth::relay
