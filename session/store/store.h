#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "session/types/ledger_row.h"
#include "session/types/records.h"

namespace hearth::session {

namespace sql {
class Connection;
class Query;
}  // namespace sql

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

struct NewEntry {
  const EntryRecord* record = nullptr;
  bool changes_instructions = false;
  bool changes_tools = false;
  IndexRow index;
};

struct PathQuery {
  Path path;
  bool ignores_ids = false;
  std::optional<Hash> instructions_key;  // If it is set, only entries under these instructions are found.
  std::string_view hint;                 // Sessions for which the client gave another id are left out.
  std::uint32_t limit = 1;
};

struct PaidTokens {
  Hash entry;
  std::uint32_t tokens = 0;
};

// What one turn writes, in one transaction.
struct Commit {
  SessionRecord session;  // its totals are not read: the row is added to the stored ones. It may be empty
  std::vector<NewEntry> entries;
  std::vector<PaidTokens> paid;
  std::optional<HeadSample> head_sample;
  std::optional<LedgerRow> row;
  std::optional<StoredResponse> response;
};

struct StoredEntry {
  EntryRecord record;
  std::uint32_t paid_tokens = 0;
};

struct RequestFilter {
  std::string session;  // empty for all
  bool misses_only = false;
  std::uint32_t limit = 50;
  Cause cause = Cause::none;  // If it is set, only misses with this cause are found.
};

// What the session routes have set.
struct SessionSettings {
  std::optional<tools::ToolSet> tools;  // as declared, deferred ones too
  std::optional<Duration> pin;
  std::map<std::string, Hash> breakpoints;
};

enum class Grouping : std::uint8_t { day, session, model, cause, time };

struct ReportFilter {
  Grouping by = Grouping::day;
  Time since;
  Duration step{};  // the length of a group, by time
};

struct ReportRow {
  std::string key;  // a local date, an id, a name, a cause's number, or the Unix second at which the group begins
  TokenTotals totals;
};

// Calls that were made although an earlier one had asked the same.
struct Repeats {
  std::int64_t eligible = 0;  // all that the response cache could take
  std::int64_t calls = 0;
  double seconds = 0;
  double cost = 0;
};

// Ledger rows are numbered in the order of their commits.
struct NumberedRows {
  std::vector<LedgerRow> rows;
  std::int64_t last = 0;
};

constexpr std::size_t head_samples_kept = 256;

// The SQLite database. Thread-safe, and a read never waits for a write.
// A look-up in the history that fails is logged and finds nothing, which costs a recompute and no more.
class Store {
 public:
  [[nodiscard]] static Result<std::unique_ptr<Store>> open(const std::filesystem::path& file);
  Store(std::unique_ptr<sql::Connection> writer, std::unique_ptr<sql::Connection> reader,
        std::unique_ptr<sql::Connection> analyst);
  ~Store();
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  Status commit(const Commit& commit);

  [[nodiscard]] std::optional<StoredEntry> entry(const Hash& id) const;
  // Newest first.
  [[nodiscard]] std::vector<Hash> entries_at(const PathQuery& wanted) const;
  [[nodiscard]] std::vector<Hash> entries_with_fingerprint(const Hash& fingerprint, std::uint32_t limit) const;
  // Parents come before their children.
  [[nodiscard]] std::vector<Hash> entries_of(std::string_view session) const;
  // The rules by which the index was last filled as a whole, or zero.
  [[nodiscard]] Hash index_rules() const;
  Status set_index_rules(const Hash& digest);
  Status rewrite_index(const std::vector<IndexRow>& rows);
  // Oldest first.
  [[nodiscard]] std::vector<HeadSample> head_samples(std::string_view tenant) const;
  [[nodiscard]] std::optional<SessionRecord> session_with_hint(std::string_view tenant, std::string_view hint) const;

  // An id may be shortened to a prefix that only one has.
  [[nodiscard]] Result<SessionRecord> session(std::string_view tenant, std::string_view id) const;
  [[nodiscard]] Result<LedgerRow> request(std::string_view tenant, std::string_view id) const;
  [[nodiscard]] Result<LedgerRow> request_with_upstream_id(std::string_view tenant, std::string_view id) const;
  // Whether a provider's reply was given to other tenants, and never to this one.
  [[nodiscard]] Result<bool> is_upstream_id_of_others(std::string_view tenant, std::string_view id) const;
  // In dollars, by all tenants.
  [[nodiscard]] Result<double> spent_keeping_warm(Time since) const;
  // Newest first.
  [[nodiscard]] Result<std::vector<SessionRecord>> sessions(std::string_view tenant, std::uint32_t limit) const;
  [[nodiscard]] Result<std::vector<LedgerRow>> requests(std::string_view tenant, const RequestFilter& filter) const;
  [[nodiscard]] Result<std::map<Cause, TokenTotals>> totals(std::string_view tenant) const;

  [[nodiscard]] Result<StoredResponse> response(std::string_view tenant, std::string_view id) const;
  Status delete_response(std::string_view tenant, std::string_view id);

  // Those committed after the row numbered `last`, oldest first. With no number, none: only where the ledger ends.
  [[nodiscard]] Result<NumberedRows> requests_after(std::string_view tenant, std::optional<std::int64_t> last) const;
  // Reads many rows, on a connection of its own.
  [[nodiscard]] Result<std::vector<ReportRow>> report(std::string_view tenant, const ReportFilter& filter) const;

  // Within `ttl` of each other; with `reworded`, in plainly equivalent words too.
  [[nodiscard]] Result<Repeats> repeats(std::string_view tenant, Time since, Duration ttl, bool reworded) const;

  [[nodiscard]] Result<SessionSettings> settings(std::string_view session) const;
  Status set_tools(std::string_view session, const tools::ToolSet& tools);
  Status set_pin(std::string_view session, std::optional<Duration> pin);
  Status set_breakpoint(std::string_view session, std::string_view name, const std::optional<Hash>& entry);
  // Of all tenants.
  [[nodiscard]] Result<std::vector<SessionRecord>> sessions_unused_since(Time time) const;
  // Erases all that holds the session's text, from the file too. Its ledger rows stay.
  Status erase_session(std::string_view id);

 private:
  void log_read_error() const;
  [[nodiscard]] std::vector<Hash> read_hashes(sql::Query& query) const;

  std::mutex write_mutex_;
  std::unique_ptr<sql::Connection> writer_;
  mutable std::mutex read_mutex_;
  std::unique_ptr<sql::Connection> reader_;
  mutable std::mutex analysis_mutex_;
  std::unique_ptr<sql::Connection> analyst_;
};

}  // namespace hearth::session
