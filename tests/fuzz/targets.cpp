// The choice of target, and those for requests and for the cache's files.
#include "tests/fuzz/targets.h"

#include <algorithm>
#include <fstream>
#include <map>

#include "base/environment.h"
#include "base/files.h"
#include "base/json/skimmer.h"
#include "base/text.h"
#include "base/utf8.h"
#include "daemon/api/cache_fields.h"
#include "daemon/chat_api/chat.h"
#include "daemon/messages_api/messages.h"
#include "daemon/responses_api/responses.h"
#include "daemon/upstream/event_reader.h"
#include "daemon/upstream/relay/drafting.h"
#include "kvcache/tiers/block_file.h"
#include "kvcache/tiers/lease_file.h"
#include "kvcache/tiers/record.h"
#include "session/format/chat_format.h"
#include "session/history/withdrawn_text.h"
#include "session/instructions/text_edits.h"
#include "session/response_cache/agreement.h"
#include "tests/support/temp_folder.h"

namespace hearth::fuzz {
namespace {

const session::ClientTable& known_clients() {
  static const session::ClientTable clients;
  return clients;
}

// The formats read the schemas of tools and the arguments of calls.
void render(const session::Conversation& conversation) {
  for (const char* name : {"gemma4", "qwen3.5", "llama3"}) {
    const auto format = *session::make_chat_format(name);
    session::PromptText text;
    format->write_tools(conversation.tools.all(), true, text);
    for (const session::Message& message : conversation.messages) {
      format->write_assistant(std::nullopt, message, text);
    }
  }
}

void index_keys(session::Conversation conversation) {
  normalise(conversation, known_clients());
  render(conversation);
  const session::IndexedConversation indexed("tenant", conversation, known_clients());
  HEARTH_CHECK(indexed.keys.size() == conversation.messages.size());
}

// Two versions of one text, with a NUL between them, go through all that reads instructions and users' messages.
void fuzz_instructions(std::string_view input) {
  const auto [before, after] = parts_of(input);
  const session::HeadLayout first = session::lay_out_head(before, {}, {}, known_clients());
  const session::HeadSamples samples{std::make_shared<const session::HeadSample>(*first.sample)};
  const session::HeadLayout second = session::lay_out_head(after, {}, samples, known_clients());
  for (const std::string_view line : split(after, '\n')) {
    HEARTH_CHECK(contains(second.stable, trim(line)) || contains(second.varying, trim(line)));
  }
  static_cast<void>(session::find_edits(before, after, "", known_clients()));
  static_cast<void>(session::is_pruned(before, after, known_clients()));
  static_cast<void>(session::hides_something(before, after));
  static_cast<void>(session::read_fenced_files(after, session::FileList::editable));
  index_keys({.instructions = std::string(before), .messages = {{.content = std::string(after)}}});
}

void fuzz_wire(std::string_view input) {
  json::Skimmer skimmer(input);
  for (std::string_view raw = skimmer.raw_string(); !raw.empty();) {
    static_cast<void>(json::take_unescaped(raw, 3));
  }
  const auto document = json::Document::parse(input);
  if (!document.ok()) {
    return;
  }
  HEARTH_CHECK(skimmer.ok());
  const json::Field body = document->root();
  std::array<session::TurnRequest, 3> requests;
  api::chat::read_messages(body["messages"], requests[0].conversation);
  api::chat::read_tools(body["tools"], requests[0].conversation);
  api::chat::read_reply_settings(body, requests[0]);
  api::messages::read_request(body, requests[1]);
  static_cast<void>(api::responses::read_tools(body["tools"], requests[2].conversation));
  api::responses::read_items(body["input"], requests[2].conversation);
  api::responses::read_reply_settings(body, requests[2]);
  static_cast<void>(api::read_retention_request({}, body, known_clients()));
  for (session::TurnRequest& request : requests) {
    index_keys(std::move(request.conversation));
  }
  for (const relay::HostedApi* hosted : {&relay::chat_api(), &relay::messages_api(), &relay::responses_api()}) {
    if (auto reading = relay::read_request(*hosted, *document, known_clients()); reading.ok()) {
      HEARTH_CHECK(json::Document::parse(reading->stored_head).ok());
    }
    session::ProviderReply reply;
    hosted->watch()->read_whole(body, reply);
    hosted->watch()->read_event(body, reply);
  }
}

std::vector<std::string> events_in(std::string_view stream, std::size_t step) {
  upstream::EventReader reader([&]() -> Result<std::string> {
    const std::string_view piece = stream.substr(0, step);
    stream.remove_prefix(piece.size());
    return std::string(piece);
  });
  std::vector<std::string> events;
  while (const std::optional<upstream::Event> event = *reader.next()) {
    events.push_back(event->data);
  }
  return events;
}

// An upstream's stream. The cuts make no difference.
void fuzz_events(std::string_view input) {
  const std::vector<std::string> events = events_in(input, input.size());
  HEARTH_CHECK(events == events_in(input, 3));
  for (const relay::HostedApi* hosted : {&relay::chat_api(), &relay::messages_api(), &relay::responses_api()}) {
    const auto watch = hosted->watch();
    session::ProviderReply reply;
    for (const std::string& event : events) {
      if (const auto document = json::Document::parse(event); document.ok()) {
        watch->read_event(document->root(), reply);
      }
    }
  }
}

void fuzz_questions(std::string_view input) {
  const auto [first, second] = parts_of(input);
  static_cast<void>(session::find_disagreement(to_valid_utf8(first), to_valid_utf8(second), 1));
}

// With a right checksum, which the fuzzer would never find.
std::string sealed(std::string_view content) {
  kvcache::RecordWriter writer;
  for (const char byte : content) {
    writer.put(byte);
  }
  return std::move(writer).seal();
}

// The input is laid over a sound block file, which must then be refused unless it is unchanged.
void fuzz_blocks(std::string_view input) {
  static_cast<void>(kvcache::decode_leases(input));
  // The same bytes stand as the file's first record, torn or whole, so that the reader of lengths sees them too.
  static_cast<void>(kvcache::decode_leases("hearthL3" + std::string(input)));
  const kvcache::BlockFormat format{.block_tokens = 4, .block_bytes = 16};
  const Tokens tokens{5, 6};
  const std::array<std::byte, 16> kv{std::byte{7}};
  const std::filesystem::path file = scratch_file("block", "");
  HEARTH_CHECK(write_block_file(file, format, {.tokens = tokens}, kv).ok());
  const std::string sound = *read_file(file);
  std::string changed = sound;
  changed.resize(std::max(sound.size(), input.size()));
  std::ranges::transform(input, changed, changed.begin(),
                         [](char flips, char byte) { return static_cast<char>(flips ^ byte); });
  scratch_file("block", changed);
  static_cast<void>(read_block_label(file, format));
  std::array<std::byte, 16> read{};
  const bool is_read = read_block_file(file, format, kvcache::block_key({}, tokens), read).ok();
  HEARTH_CHECK(is_read ? read == kv : changed != sound);

  const std::size_t header = format.header_bytes();
  scratch_file("block", sealed(changed.substr(0, header - sizeof(Hash))) + changed.substr(header));
  const auto label = read_block_label(file, format);
  HEARTH_CHECK(!label.ok() || label->tokens.size() <= format.block_tokens);
}

}  // namespace

std::pair<std::string_view, std::string_view> parts_of(std::string_view input) {
  const std::size_t cut = std::min(input.find('\0'), input.size());
  return {input.substr(0, cut), input.substr(std::min(cut + 1, input.size()))};
}

std::filesystem::path scratch_file(const char* name, std::string_view content) {
  static const testing::TempFolder folder;
  std::ofstream(folder.path() / name, std::ios::binary) << content;
  return folder.path() / name;
}

}  // namespace hearth::fuzz

// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace hearth::fuzz;
  static const std::map<std::string, void (*)(std::string_view)> targets{
      {"wire", fuzz_wire},           {"events", fuzz_events},
      {"questions", fuzz_questions}, {"calls", fuzz_calls},
      {"schemas", fuzz_schemas},     {"tokenizer", fuzz_tokenizer},
      {"models", fuzz_models},       {"configs", fuzz_configs},
      {"blocks", fuzz_blocks},       {"instructions", fuzz_instructions},
      {"templates", fuzz_templates}};
  static const auto target = targets.at(hearth::Environment::current().get("HEARTH_TEST_FUZZ").value_or("wire"));
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
