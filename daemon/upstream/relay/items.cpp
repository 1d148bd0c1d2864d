#include "daemon/upstream/relay/items.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "base/units.h"
#include "session/types/conversation.h"

namespace hearth::relay {
namespace {

constexpr std::string_view anthropic_breakpoint = "cache_control";
constexpr std::string_view openai_breakpoint = "prompt_cache_breakpoint";

Block text_block(std::string_view text) {
  return {.fields = json::Object().set("type", "text").set("text", text), .takes_breakpoint = !trim(text).empty()};
}

}  // namespace

json::Object Block::write(bool with_breakpoint) const {
  return breakpoint && with_breakpoint ? json::Object(fields).set(breakpoint->key, json::Text::raw(breakpoint->value))
                                       : fields;
}

json::Text Item::write_content(bool with_breakpoints) const {
  if (plain && blocks.size() == 1 && !(with_breakpoints && blocks.front().breakpoint)) {
    return *plain;
  }
  return json::Array::of(blocks, [&](const Block& block) { return block.write(with_breakpoints); });
}

json::Object Item::write(bool with_breakpoints) const {
  if (content_key.empty()) {
    return fields;
  }
  return json::Object(fields).set(content_key, write_content(with_breakpoints)).extend(later_fields);
}

json::Object copy_without(const json::Field& object, std::initializer_list<std::string_view> keys) {
  json::Object copy;
  for (const auto& [key, value] : object.members()) {
    if (std::ranges::find(keys, key) == keys.end()) {
      copy.set(key, json::Text::raw(value.dump()));
    }
  }
  return copy;
}

std::optional<CacheControl> read_cache_control(const json::Field& holder) {
  for (const std::string_view key : {anthropic_breakpoint, openai_breakpoint}) {
    if (const json::Field breakpoint = holder[key]; breakpoint.present()) {
      const Result<Duration> ttl = parse_duration(breakpoint["ttl"].text());
      return CacheControl{std::string(key), breakpoint.dump(), ttl.ok() ? std::optional(*ttl) : std::nullopt};
    }
  }
  return std::nullopt;
}

Block read_block(const json::Field& field) {
  const std::string_view type = field["type"].text();
  Block block{.breakpoint = read_cache_control(field),
              .takes_breakpoint = !type.ends_with("thinking") && !field["defer_loading"].flag() &&
                                  (type != "text" || !trim(field["text"].text()).empty())};
  if (type != "tool_result" || !field["content"].is_array()) {
    block.fields = copy_without(field, {anthropic_breakpoint, openai_breakpoint});
    return block;
  }
  json::Array parts;
  for (const json::Field& inner : field["content"].items()) {
    const Block part = read_block(inner);
    block.breakpoint = block.breakpoint ? block.breakpoint : part.breakpoint;
    parts.add(part.fields);
  }
  for (const auto& [key, value] : field.members()) {
    if (key != anthropic_breakpoint) {
      block.fields.set(key, key == "content" ? json::Text(parts) : json::Text::raw(value.dump()));
    }
  }
  return block;
}

Item read_item(const json::Field& field) {
  Item item{.role = field["role"].string()};
  const std::string_view key = field["content"].present() ? "content" : "output";
  const json::Field content = field[key];
  if (!content.is_string() && !content.is_array()) {
    item.fields = copy_without(field, {});
    return item;
  }
  for (const auto& [name, value] : field.members()) {
    if (name == key) {
      item.content_key = key;
    } else {
      (item.content_key.empty() ? item.fields : item.later_fields).set(name, json::Text::raw(value.dump()));
    }
  }
  if (content.is_string()) {
    item.plain = content.string();
    item.blocks.push_back(text_block(content.text()));
  }
  for (std::size_t index = 0; index < content.size(); ++index) {
    item.blocks.push_back(read_block(content.item(index)));
  }
  // A message that the provider will clear is no part of a prefix, and a breakpoint on it is refused.
  for (Block& block : item.blocks) {
    block.takes_breakpoint = block.takes_breakpoint && !field["clear_at"].present();
  }
  return item;
}

Item text_item(std::string_view role, std::string_view text) {
  return {.role = std::string(role),
          .fields = json::Object().set("role", role),
          .content_key = "content",
          .blocks = {text_block(text)},
          .plain = std::string(text)};
}

std::string write_wire(std::span<const Item> items) {
  return json::Array::of(items, [](const Item& item) { return item.write(false); }).str();
}

Items read_wire(std::string_view wire) {
  Items items;
  if (const auto document = json::Document::parse(wire); document.ok()) {
    for (const json::Field& field : document->root().items()) {
      items.push_back(read_item(field));
    }
  }
  return items;
}

std::optional<CacheControl> last_breakpoint(std::span<const Item> items) {
  std::optional<CacheControl> last;
  for (const Item& item : items) {
    for (const Block& block : item.blocks) {
      last = block.breakpoint ? block.breakpoint : last;
    }
  }
  return last;
}

bool put_breakpoint(std::span<Block> blocks, const CacheControl& breakpoint) {
  const auto last = std::ranges::find_if(blocks.rbegin(), blocks.rend(), &Block::takes_breakpoint);
  if (last != blocks.rend()) {
    last->breakpoint = breakpoint;
  }
  return last != blocks.rend();
}

bool put_breakpoint(std::span<Item> items, const CacheControl& breakpoint) {
  return std::ranges::any_of(std::views::reverse(items),
                             [&](Item& item) { return put_breakpoint(item.blocks, breakpoint); });
}

std::string text_of_part(const json::Field& part) {
  if (part["text"].is_string()) {
    return part["text"].string();
  }
  const Hash digest = hash_text(copy_without(part, {anthropic_breakpoint, openai_breakpoint}).str());
  return fmt::format("[{} {}]", printable(shorten(part["type"].text("content"), 48)), digest.hex());
}

std::string text_of(const json::Field& content) {
  if (!content.is_array()) {
    return content.is_string() || !content.present() ? content.string() : content.dump();
  }
  std::string text;
  for (const json::Field& part : content.items()) {
    session::append_block(text, text_of_part(part));
  }
  return text;
}

std::optional<std::uint32_t> count_in(const json::Field& number) {
  const auto count = number.integer(0, INT32_MAX / 4);
  return count ? std::optional(static_cast<std::uint32_t>(*count)) : std::nullopt;
}

}  // namespace hearth::relay
