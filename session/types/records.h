#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/token.h"
#include "session/types/conversation.h"
#include "session/types/ledger_row.h"

// What the store keeps. Enums here are stored: append, never renumber.
namespace hearth::session {

enum class EntryKind : std::uint8_t {
  head = 0,     // It holds the instructions and the tools.
  message = 1,  // It was rendered from what a client sent.
  reply = 2,    // The model sampled it.
  update = 3,   // hearth wrote it to repair what lies before it.
};

// Text among the messages that the client owns and may rewrite: a system message, or a block of a user message.
struct OwnedBlock {
  Role role = Role::user;
  std::string text;

  bool operator==(const OwnedBlock&) const = default;
};

// An update's record of what the client now has at one place in the conversation. Slot N is the place before and
// inside key message N.
struct SlotEdit {
  std::uint32_t slot = 0;
  std::vector<OwnedBlock> blocks;
  bool result_pruned = false;
};

enum class FileList : std::uint8_t { editable = 0, read_only = 1, repository_map = 2 };

// A file, or the summary of one, that a client shows the model in a message of its own making.
struct ListedFile {
  FileList list = FileList::editable;
  std::string name;  // It is empty for the words that introduce the list.
  std::string text;  // It includes the name and the fence. In an update, empty text means that the file is gone.

  bool operator==(const ListedFile&) const = default;
};

// One node of a session's tree.
struct EntryRecord {
  Hash id;      // It is a hash of the parent and the content, so that equal entries are one entry.
  Hash parent;  // A head has none.
  std::string session;
  EntryKind kind = EntryKind::message;
  Message message;  // What the client sent or was sent. An update has its text here, and a head its preamble.
  Tokens tokens;    // What the model read.
  Hash render_id;   // It names the tokenizer and the chat format that made the tokens.
  std::string provider_items;  // What a hosted API was sent for this entry. Only that API's executor can read it.
  // The turn that the tokens leave open. The next entry closes it.
  std::optional<Role> open_turn;
  // These two are in force from here on. In the store they are null unless they differ from the parent's.
  std::shared_ptr<const std::string> instructions;
  std::shared_ptr<const tools::ToolSet> tools;
  std::vector<SlotEdit> slot_edits;
  std::vector<ListedFile> file_edits;
  std::uint32_t withdrawn_tokens = 0;  // An update makes so many earlier tokens obsolete.
  // How many key messages the conversation's first request had. Those may be examples that others send too.
  std::uint32_t first_request_keys = UINT32_MAX;
  Hash rules;  // The rules by which hearth wrote the entry. It is zero in entries from format version 1.
};

// The id of a message or a reply that loads no tools. `key` is a hash of its message. The store works ids out with
// this, so it is a part of the database's format.
[[nodiscard]] Hash entry_id(const Hash& parent, const Hash& key, EntryKind kind, const Tokens& tokens);

struct TokenTotals {
  std::int64_t requests = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t new_tokens = 0;
  std::int64_t recomputed_tokens = 0;
  std::int64_t unreported_tokens = 0;
  std::int64_t output_tokens = 0;
  std::int64_t saved_tokens = 0;
  std::int64_t misses = 0;
  double cost = 0;
  double lost_cost = 0;
  double lost_seconds = 0;
  // The rest is what the response cache saved and cost.
  std::int64_t avoided_calls = 0;
  std::int64_t avoided_tokens = 0;
  double avoided_seconds = 0;
  double avoided_cost = 0;
  double embedding_seconds = 0;
  double embedding_cost = 0;
};

struct SessionRecord {
  std::string id;
  std::string tenant;
  std::string title;
  std::string client;
  std::string hint;  // The client's own id for the conversation.
  Time created_at;
  Time used_at;
  // The members from here on describe the latest request.
  std::string model;
  Hash cache_namespace;
  Hash cache_root;
  Stability stability = Stability::append;
  Hash tip;
  std::uint32_t context_tokens = 0;
  std::string upstream;
  TokenTotals totals;
};

// What the head layout remembers of one head. It holds hashes and no text.
struct HeadSample {
  Hash shared_part;                  // A digest of the stable instructions and the tools.
  std::vector<std::uint64_t> lines;  // Sorted.
  std::vector<std::uint64_t> units;  // The sections and blocks that could move, sorted.
  std::vector<std::uint64_t> tools;  // Their names, in the head's order.
};

// A reply of the Responses API, kept for `previous_response_id`.
struct StoredResponse {
  std::string id;
  std::string tenant;
  std::string previous_id;
  std::string input;  // This request's own items, as JSON.
  std::string body;   // The response, as JSON.
};

// Calls `visit(name, member)` for each member. The names are columns in the store and fields of the routes.
template <typename Totals, typename Visit>
void for_each_total(Totals& totals, const Visit& visit) {
  visit("requests", totals.requests);
  visit("prompt_tokens", totals.prompt_tokens);
  visit("cached_tokens", totals.cached_tokens);
  visit("new_tokens", totals.new_tokens);
  visit("recomputed_tokens", totals.recomputed_tokens);
  visit("unreported_tokens", totals.unreported_tokens);
  visit("output_tokens", totals.output_tokens);
  visit("saved_tokens", totals.saved_tokens);
  visit("misses", totals.misses);
  visit("cost", totals.cost);
  visit("lost_cost", totals.lost_cost);
  visit("lost_seconds", totals.lost_seconds);
  visit("avoided_calls", totals.avoided_calls);
  visit("avoided_tokens", totals.avoided_tokens);
  visit("avoided_seconds", totals.avoided_seconds);
  visit("avoided_cost", totals.avoided_cost);
  visit("embedding_seconds", totals.embedding_seconds);
  visit("embedding_cost", totals.embedding_cost);
}

TokenTotals& operator+=(TokenTotals& sum, const TokenTotals& part);

}  // namespace hearth::session
