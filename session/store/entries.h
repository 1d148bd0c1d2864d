#pragma once

#include "session/store/database.h"
#include "session/types/records.h"

namespace hearth::session {

// A hash of a conversation's key messages up to one of them, with and without the ids of its calls.
struct Path {
  Hash with_ids;
  Hash without_ids;
};

// The keys by which an entry is found.
struct IndexRow {
  Hash entry;
  std::optional<Path> path;  // Only a key message has one.
  Hash instructions_key;
  std::optional<Hash> fingerprint;  // It finds the entry even after the conversation's beginning was edited.
};

struct KeyedEntry {
  const EntryRecord* record = nullptr;
  Hash key;  // as for `entry_id`
};

// A row holds one entry, which can be found by its id and its keys, and may hold the entries just above it too. Those
// are only read on the way to it, so a branch that is rendered again under a new head takes a few rows and not one for
// each message. They must have the ids that `entry_id` gives, change neither instructions nor tools, and agree with the
// row's entry in `render_id`, `first_request_keys` and `rules`.
struct NewRow {
  std::vector<KeyedEntry> entries;  // The row's own is the last.
  bool changes_instructions = false;
  bool changes_tools = false;
  IndexRow index;
  std::uint32_t paid_tokens = 0;
};

struct PathQuery {
  Path path;
  bool ignores_ids = false;
  std::optional<Hash> instructions_key;  // If it is set, only entries under these instructions are found.
  std::string_view hint;                 // Sessions for which the client gave another id are left out.
  std::uint32_t limit = 1;
};

struct StoredRow {
  std::vector<EntryRecord> entries;  // The row's own is the last.
  std::uint32_t paid_tokens = 0;
};

constexpr std::size_t head_samples_kept = 256;

// The history's entries and their index. A look-up that fails is logged and finds nothing, which only costs time.
class EntryTable {
 public:
  explicit EntryTable(sql::Database& database) : database_(database) {}

  [[nodiscard]] std::optional<StoredRow> find(const Hash& id) const;
  // These two give the newest entry first.
  [[nodiscard]] std::vector<Hash> at(const PathQuery& wanted) const;
  [[nodiscard]] std::vector<Hash> with_fingerprint(const Hash& fingerprint, std::uint32_t limit) const;
  // Tells whether `count` or more of the newest rows with this fingerprint are the session's.
  [[nodiscard]] bool repeats(std::string_view session, const Hash& fingerprint, std::uint32_t count) const;
  // These two give the oldest first, so parents come before their children.
  [[nodiscard]] std::vector<Hash> of_session(std::string_view session) const;
  [[nodiscard]] std::vector<HeadSample> head_samples(std::string_view tenant) const;

  // Names the rules by which the index was last filled as a whole. It is zero if there are none.
  [[nodiscard]] Hash index_rules() const;
  Status set_index_rules(const Hash& digest);
  Status rewrite_index(const std::vector<IndexRow>& rows);

  // These three are steps of the caller's transaction.
  static void raise_paid_tokens(sql::Connection& database, const Hash& id, std::uint32_t tokens);
  static void insert(sql::Connection& database, std::string_view tenant, const NewRow& row);
  static void insert(sql::Connection& database, std::string_view tenant, const HeadSample& sample);

 private:
  sql::Database& database_;
};

}  // namespace hearth::session
