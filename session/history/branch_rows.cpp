#include "session/history/branch_rows.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

namespace hearth::session {
namespace {

// The last entries of a branch always get rows: the next request, a retry or a short rewind is found by those.
constexpr std::size_t tail_with_rows = 4;
// Once a session has this many rows for one message, further renderings of that message get no row of their own.
constexpr std::uint32_t rows_for_one_message = 3;

// The keys that an entry passes on to its children.
struct IndexState {
  Path path;
  Hash instructions_key;
  const MessageKeys* last_key = nullptr;
};

void advance_past(const Entry& entry, IndexState& state) {
  if (entry.keys().is_key) {
    state.path = extend_path(state.path, entry.keys());
    state.last_key = &entry.keys();
  }
}

// `state` is that above the entry. The messages of a first request may be examples that many conversations share, so
// only the last of them gets a path and none gets a fingerprint: an example alone never leads to a session.
IndexRow index_row(std::string_view tenant, const Entry& entry, const IndexState& state) {
  IndexRow row{.entry = entry.id, .instructions_key = state.instructions_key};
  if (!entry.keys().is_key) {
    return row;
  }
  if (entry.holds_first_request()) {
    row.path = extend_path(state.path, entry.keys());
  }
  if (state.last_key != nullptr && (entry.has_sampled_reply() || entry.key_count() > entry.first_request_keys)) {
    row.fingerprint = fingerprint(tenant, entry.message, entry.keys(), *state.last_key);
  }
  return row;
}

// Whether the row that holds `next` could hold `entry` too.
bool can_share_row(const Entry& entry, const Entry& next) {
  return entry.is_message() && !entry.sets_instructions() && !entry.sets_tools() && entry.render_id == next.render_id &&
         entry.first_request_keys == next.first_request_keys && entry.rules == next.rules &&
         entry.id == entry_id(entry.parent, entry.keys().exact, entry.kind, entry.tokens);
}

bool must_be_found(const EntryTable& table, const Entry& entry, const IndexRow& keys) {
  return keys.fingerprint ? !table.repeats(entry.session, *keys.fingerprint, rows_for_one_message)
                          : keys.path.has_value();
}

}  // namespace

std::vector<NewRow> rows_of_branch(const EntryTable& table, std::string_view tenant,
                                   std::span<const Entry* const> branch, std::size_t first, std::uint32_t paid_tokens) {
  std::vector<NewRow> rows;
  std::vector<KeyedEntry> waiting;
  IndexState state{root_path(tenant)};
  for (std::size_t i = 0; i < branch.size(); ++i) {
    const Entry& entry = *branch[i];
    if (i == first || (i > first && entry.sets_instructions())) {
      state.instructions_key = hash_text(*entry.instructions);
    }
    if (i >= first) {
      const IndexRow keys = index_row(tenant, entry, state);
      waiting.push_back({&entry, entry.keys().exact});
      if (i + tail_with_rows >= branch.size() || !can_share_row(entry, *branch[i + 1]) ||
          must_be_found(table, entry, keys)) {
        rows.push_back({std::exchange(waiting, {}), entry.sets_instructions(), entry.sets_tools(), keys,
                        std::max(entry.paid_tokens(), std::min(paid_tokens, entry.end()))});
      }
    }
    advance_past(entry, state);
  }
  return rows;
}

std::vector<IndexRow> index_rows_of(std::string_view tenant, std::span<const EntryRef> entries) {
  std::vector<IndexRow> rows;
  std::unordered_map<Hash, IndexState, HashHasher> states;  // Each is that after the entry with this id.
  for (const EntryRef& entry : entries) {
    std::vector<const Entry*> unseen{entry.get()};
    while (unseen.back()->above() != nullptr && !states.contains(unseen.back()->parent)) {
      unseen.push_back(unseen.back()->above());
    }
    IndexState state =
        unseen.back()->above() != nullptr ? states[unseen.back()->parent] : IndexState{root_path(tenant)};
    for (const Entry* next : std::views::reverse(unseen)) {
      state.instructions_key = next->sets_instructions() ? hash_text(*next->instructions) : state.instructions_key;
      if (next == entry.get()) {
        rows.push_back(index_row(tenant, *next, state));
      }
      advance_past(*next, state);
    }
    states.emplace(entry->id, state);
  }
  return rows;
}

}  // namespace hearth::session
