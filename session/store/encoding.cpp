#include "session/store/encoding.h"

#include <type_traits>

#include "base/json/reader.h"
#include "base/json/writer.h"
#include "session/store/byte_reader.h"
#include "session/store/texts.h"

namespace hearth::session::encoding {
namespace {

Role decode_role(const json::Field& role) {
  return static_cast<Role>(role.required().integer(0, 3).value_or(0));
}

json::Object encode_tool(const tools::Tool& tool) {
  return json::Object()
      .set("name", tool.name)
      .set("description", tool.description)
      .set("parameters", tool.parameters)
      .set("kind", static_cast<int>(tool.kind))
      .set("group", tool.group)
      .set("deferred", tool.deferred);
}

tools::ToolRef decode_tool(const json::Field& tool) {
  return tools::make_tool({.name = tool["name"].string(),
                           .description = tool["description"].string(),
                           .parameters = tool["parameters"].string(),
                           .kind = static_cast<tools::ToolKind>(tool["kind"].integer(0, 4).value_or(0)),
                           .group = tool["group"].string(),
                           .deferred = tool["deferred"].flag()});
}

// An image's hash is two signed numbers, the low half first.
json::Object encode_part(const ContentPart& part) {
  json::Object object = json::Object().set("text", part.text).set("media_type", part.media_type);
  if (part.image) {
    const auto low = static_cast<std::int64_t>(part.image->low);
    object.set("image", json::Array().add(low).add(static_cast<std::int64_t>(part.image->high)));
  }
  return object;
}

ContentPart decode_part(const json::Field& field) {
  ContentPart part{field["text"].string(), field["media_type"].string()};
  if (const json::Field image = field["image"]; image.present()) {
    const auto half = [&](std::size_t index) {
      return static_cast<std::uint64_t>(image.item(index).required().integer().value_or(0));
    };
    part.image = Hash{half(0), half(1)};
  }
  return part;
}

template <typename Read>
bool decode_with(std::string_view text, const Read& read) {
  const auto document = json::Document::parse(text);
  if (document.ok()) {
    read(document->root());
  }
  return document.ok() && document->status().ok();
}

// These bytes open an entry, and its strings and tokens follow in this order.
struct EntryHeader {
  Hash key;
  std::uint32_t message_bytes = 0;
  std::uint32_t slot_edit_bytes = 0;
  std::uint32_t file_edit_bytes = 0;
  std::uint32_t token_bytes = 0;
  std::uint32_t withdrawn_tokens = 0;
  std::uint16_t kind = 0;
  std::uint16_t open_turn = 0;  // It is one more than the role, or zero if no turn is open.
};
static_assert(sizeof(EntryHeader) == 40 && std::has_unique_object_representations_v<EntryHeader>);

}  // namespace

// Only a message with media has the member "parts". Any other reads as one part that holds its "text".
std::string encode(const Message& message, std::string_view provider_items) {
  const auto calls = json::Array::of(message.calls, [](const ToolCall& call) {
    return json::Object().set("id", call.id).set("name", call.name).set("arguments", call.arguments);
  });
  const auto loads = json::Array::of(message.loads, [](const ToolLoad& load) {
    return json::Object().set("name", load.name).set("tool", load.tool ? json::Text(encode_tool(*load.tool)) : nullptr);
  });
  json::Object object;
  if (message.content.has_media()) {
    object.set("parts", json::Array::of(message.content.parts(), encode_part));
  }
  return object.set("role", static_cast<int>(message.role))
      .set("text", message.content.text())
      .set("reasoning", message.reasoning)
      .set("calls", calls)
      .set("call_id", message.call_id)
      .set("loads", loads)
      .set("unloads", json::Array::of(message.unloads))
      .set("wire", provider_items)
      .str();
}

bool decode(std::string_view text, Message& message, std::string& provider_items) {
  return decode_with(text, [&](const json::Field& root) {
    message.role = decode_role(root["role"]);
    for (const json::Field& part : root["parts"].present() ? root["parts"].items() : std::vector{root}) {
      message.content.append(decode_part(part));
    }
    message.reasoning = root["reasoning"].string();
    for (const json::Field& call : root["calls"].items()) {
      message.calls.push_back({call["id"].string(), call["name"].string(), call["arguments"].string()});
    }
    message.call_id = root["call_id"].string();
    provider_items = root["wire"].string();
    for (const json::Field& load : root["loads"].items()) {
      message.loads.push_back({load["name"].string(), load["tool"].present() ? decode_tool(load["tool"]) : nullptr});
    }
    message.unloads = root["unloads"].strings();
  });
}

std::string encode(const tools::ToolSet& tools) {
  return json::Array::of(tools.all(), [](const tools::ToolRef& tool) { return encode_tool(*tool); }).str();
}

bool decode(std::string_view text, tools::ToolSet& tools) {
  return decode_with(text, [&](const json::Field& root) {
    for (const json::Field& tool : root.items()) {
      tools.add(decode_tool(tool));
    }
  });
}

std::string encode(const std::vector<SlotEdit>& edits) {
  json::Array list;
  for (const SlotEdit& edit : edits) {
    const auto blocks = json::Array::of(edit.blocks, [](const OwnedBlock& block) {
      return json::Object().set("role", static_cast<int>(block.role)).set("text", block.text);
    });
    list.add(json::Object().set("slot", edit.slot).set("blocks", blocks).set("result_cleared", edit.result_pruned));
  }
  return list.str();
}

bool decode(std::string_view text, std::vector<SlotEdit>& edits) {
  return decode_with(text, [&](const json::Field& root) {
    for (const json::Field& edit : root.items()) {
      std::vector<OwnedBlock> blocks;
      for (const json::Field& block : edit["blocks"].items()) {
        blocks.push_back({decode_role(block["role"]), block["text"].string()});
      }
      edits.push_back({.slot = static_cast<std::uint32_t>(edit["slot"].integer(0, UINT32_MAX).value_or(0)),
                       .blocks = std::move(blocks),
                       .result_pruned = edit["result_cleared"].flag()});
    }
  });
}

std::string encode(const std::vector<ListedFile>& files) {
  return json::Array::of(files,
                         [](const ListedFile& file) {
                           return json::Object()
                               .set("list", static_cast<int>(file.list))
                               .set("name", file.name)
                               .set("text", file.text);
                         })
      .str();
}

bool decode(std::string_view text, std::vector<ListedFile>& files) {
  return decode_with(text, [&](const json::Field& root) {
    for (const json::Field& file : root.items()) {
      files.push_back({static_cast<FileList>(file["list"].integer(0, 2).value_or(0)), file["name"].string(),
                       file["text"].string()});
    }
  });
}

std::string encode(const EntryFields& fields, std::size_t token_bytes) {
  const EntryHeader header{
      .key = fields.key,
      .message_bytes = static_cast<std::uint32_t>(fields.message.size()),
      .slot_edit_bytes = static_cast<std::uint32_t>(fields.slot_edits.size()),
      .file_edit_bytes = static_cast<std::uint32_t>(fields.file_edits.size()),
      .token_bytes = static_cast<std::uint32_t>(token_bytes),
      .withdrawn_tokens = fields.withdrawn_tokens,
      .kind = static_cast<std::uint16_t>(fields.kind),
      .open_turn = static_cast<std::uint16_t>(fields.open_turn ? static_cast<int>(*fields.open_turn) + 1 : 0)};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.append(fields.message).append(fields.slot_edits).append(fields.file_edits);
  return bytes;
}

std::string encode(const EntryRecord& record, const Hash& key) {
  return encode({key, record.kind, record.open_turn, record.withdrawn_tokens,
                 encode(record.message, record.provider_items), encode(record.slot_edits), encode(record.file_edits)},
                bytes_of(record.tokens).size());
}

void add_segments(std::string_view fields, std::string_view tokens, std::vector<std::string_view>& segments) {
  const std::vector<std::string_view> of_fields = sql::texts::segments_of_json(fields, sizeof(EntryHeader));
  segments.insert(segments.end(), of_fields.begin(), of_fields.end());
  segments.push_back(tokens);
}

bool decode_next(std::string_view& content, EntryRecord& record, Hash& key) {
  ByteReader reader{content};
  EntryHeader header;
  reader.take(sizeof header).copy(reinterpret_cast<char*>(&header), sizeof header);
  key = header.key;
  record.kind = static_cast<EntryKind>(header.kind);
  record.open_turn = header.open_turn > 0 ? std::optional(static_cast<Role>(header.open_turn - 1)) : std::nullopt;
  record.withdrawn_tokens = header.withdrawn_tokens;
  const bool has_fields = decode(reader.take(header.message_bytes), record.message, record.provider_items) &&
                          decode(reader.take(header.slot_edit_bytes), record.slot_edits) &&
                          decode(reader.take(header.file_edit_bytes), record.file_edits);
  record.tokens = numbers_of<Token>(reader.take(header.token_bytes));
  content = reader.rest;
  return has_fields && reader.is_whole;
}

}  // namespace hearth::session::encoding
