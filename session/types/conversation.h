#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "session/clients/client_table.h"
#include "tools/tool_set.h"

namespace hearth::session {

// Stored: append, never renumber.
enum class Role : std::uint8_t { system = 0, user = 1, assistant = 2, tool = 3 };

[[nodiscard]] std::string_view name_of(Role role);

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // meant to be JSON, but may be broken
};

// A tool that a message makes callable. `tool` is null if the request names it without defining it.
struct ToolLoad {
  std::string name;
  tools::ToolRef tool;
};

struct Message {
  Role role = Role::user;
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> calls;
  std::string call_id;  // of the call that a tool result answers
  std::vector<ToolLoad> loads;
  std::vector<std::string> unloads;
  // A breakpoint after this message, and its time to live. It is no part of the content.
  std::optional<Duration> cache_mark;
  // For a hosted API: the JSON array of that API's items that this stands for, without cache marks.
  std::string wire;
};

// What every wire API's request becomes.
struct Conversation {
  std::string instructions;
  tools::ToolSet tools;  // deferred ones too
  std::vector<Message> messages;
  std::string prefill;                // the reply's first words
  std::optional<Duration> head_mark;  // a breakpoint after the instructions and tools
  std::vector<std::string> notes;     // what the model cannot be given; never the client's own words
  std::string instructions_wire;      // as `Message::wire`
  bool is_normalised = false;
};

constexpr std::size_t max_tools = 4096;
constexpr std::size_t max_messages = 100'000;

// Removes the differences that mean nothing. Leading system messages become the instructions, which lose a line
// meant for a vendor; results take the order of their calls; tools that are loaded by name get their definitions.
void normalise(Conversation& conversation, const ClientTable& clients);

// Whether `next` is the rest of the reply `earlier`. Some bridges send a reply's thinking, its text and each of its
// calls as messages of their own. Read as turns, they would teach the model to stop after announcing a call.
[[nodiscard]] bool continues_reply(const Message& earlier, const Message& next);
void join_reply(Message& earlier, Message next);

// Adds a block of content to a message's text, after a blank line.
void append_block(std::string& text, std::string_view block);

// Notes go into a header and the ledger, so only the first few are kept.
void add_note(std::string note, Conversation& conversation);

// The result of a search for tools, however the API words it.
[[nodiscard]] Message search_result(std::string call_id, std::vector<ToolLoad> found);

// The tools that the model has before the first message.
[[nodiscard]] tools::ToolSet initial_tools(const Conversation& conversation);
void apply_tool_changes(const Message& message, tools::ToolSet& tools);

}  // namespace hearth::session
