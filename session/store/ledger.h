#pragma once

#include <map>

#include "session/store/database.h"
#include "session/types/idle_work.h"
#include "session/types/ledger_row.h"
#include "session/types/records.h"

namespace hearth::session {

struct RequestFilter {
  std::string session;  // If it is empty, all sessions' requests are found.
  bool misses_only = false;
  std::uint32_t limit = 50;
  Cause cause = Cause::none;  // If it is set, only misses with this cause are found.
};

enum class Grouping : std::uint8_t { day, session, model, cause, time };

struct ReportFilter {
  Grouping by = Grouping::day;
  Time since;
  Duration step{};  // When grouping by time, each group is this long.
};

struct ReportRow {
  std::string key;  // A local date, an id, a name, a cause's number, or the Unix second at which the group begins.
  TokenTotals totals;
};

// Calls that were made although an earlier one had asked the same.
struct Repeats {
  std::int64_t eligible = 0;  // The response cache could have taken so many requests in all.
  std::int64_t calls = 0;
  double seconds = 0;
  double cost = 0;
};

// Ledger rows are numbered in the order of their commits.
struct NumberedRows {
  std::vector<LedgerRow> rows;
  std::int64_t last = 0;
};

// Answers questions about past requests and their sessions. It cannot change anything. Thread-safe.
class Ledger {
 public:
  explicit Ledger(sql::Database& database) : database_(database) {}

  // For these two, an id may be shortened to a prefix that only one has.
  [[nodiscard]] Result<SessionRecord> session(std::string_view tenant, std::string_view id) const;
  [[nodiscard]] Result<LedgerRow> request(std::string_view tenant, std::string_view id) const;
  [[nodiscard]] std::optional<SessionRecord> session_with_hint(std::string_view tenant, std::string_view hint) const;
  [[nodiscard]] Result<LedgerRow> request_with_upstream_id(std::string_view tenant, std::string_view id) const;
  // Tells whether a provider's reply was given to other tenants, and never to this one.
  [[nodiscard]] Result<bool> is_upstream_id_of_others(std::string_view tenant, std::string_view id) const;

  // These two give the newest first.
  [[nodiscard]] Result<std::vector<SessionRecord>> sessions(std::string_view tenant, std::uint32_t limit) const;
  [[nodiscard]] Result<std::vector<LedgerRow>> requests(std::string_view tenant, const RequestFilter& filter) const;
  // Gives the rows after the one numbered `last`, oldest first. With no number, it only tells where the ledger ends.
  [[nodiscard]] Result<NumberedRows> requests_after(std::string_view tenant, std::optional<std::int64_t> last) const;

  [[nodiscard]] Result<std::map<Cause, TokenTotals>> totals(std::string_view tenant) const;
  [[nodiscard]] Result<std::vector<ReportRow>> report(std::string_view tenant, const ReportFilter& filter) const;
  // It is kept by the hour, so all of the hour that holds `since` counts.
  [[nodiscard]] Result<IdleWorkByReason> idle_work(std::string_view tenant, Time since = {}) const;
  // Counts equal questions within `ttl` of each other. With `reworded`, plain rewordings count as equal.
  [[nodiscard]] Result<Repeats> repeats(std::string_view tenant, Time since, Duration ttl, bool reworded) const;

  // The rest look at all tenants. The first three give the newest first.
  [[nodiscard]] Result<std::vector<SessionRecord>> latest_sessions(std::uint32_t limit) const;
  [[nodiscard]] Result<std::vector<SessionRecord>> sessions_on(std::string_view model, Time used_since,
                                                               std::uint32_t limit) const;
  [[nodiscard]] Result<std::vector<SessionRecord>> pinned_sessions_on(std::string_view model) const;
  [[nodiscard]] Result<std::vector<SessionRecord>> sessions_unused_since(Time time) const;
  [[nodiscard]] Result<double> dollars_spent_keeping_warm(Time since) const;

 private:
  sql::Database& database_;
};

}  // namespace hearth::session
