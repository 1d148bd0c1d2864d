#include "session/store/ledger.h"

#include <array>

#include "base/text.h"
#include "session/store/columns.h"
#include "session/store/sqlite.h"

namespace hearth::session {
namespace {

// Ids are ASCII, so every id that begins with ?2 sorts below this. The unary plus keeps SQLite on the id's index.
constexpr std::string_view by_prefix = "+tenant = ?1 AND id >= ?2 AND id < ?2 || char(127) LIMIT 2";

auto reader_of(sql::Query& query) {
  return [&query](std::string_view /*name*/, auto& value) { query.read(value); };
}

// Reads the sessions or the requests that meet the condition.
template <typename Record, typename... Parameters>
Result<std::vector<Record>> select(sql::Connection& database, std::string_view condition,
                                   const Parameters&... parameters) {
  constexpr bool is_session = std::is_same_v<Record, SessionRecord>;
  sql::Query query = database.query(fmt::format("SELECT {} FROM {} WHERE {}",
                                                (is_session ? sql::session_columns() : sql::request_columns()).names,
                                                is_session ? "sessions" : "requests", condition));
  query.bind(parameters...);
  std::vector<Record> records;
  while (query.next()) {
    if constexpr (is_session) {
      sql::for_each_session_column(records.emplace_back(), reader_of(query));
    } else {
      sql::for_each_request_column(records.emplace_back(), reader_of(query));
    }
  }
  return database.checked(std::move(records));
}

template <typename Record>
Result<Record> only_one(Result<std::vector<Record>> found, std::string_view what, std::string_view id) {
  HEARTH_ASSIGN(std::vector<Record> records, std::move(found));
  if (records.empty()) {
    return fail(ErrorCode::not_found, "there is no {} \"{}\"", what, printable(shorten(id, 80)));
  }
  if (records.size() > 1) {
    return fail(ErrorCode::invalid, "more than one {} begins with \"{}\"", what, printable(id));
  }
  return std::move(records.front());
}

// An id is also found without its "ses_" or "req_".
std::string with_prefix(std::string_view prefix, std::string_view id) {
  return id.starts_with(prefix) ? std::string(id) : std::string(prefix).append(id);
}

}  // namespace

Result<SessionRecord> Ledger::session(std::string_view tenant, std::string_view id) const {
  return only_one(select<SessionRecord>(*database_.read(), by_prefix, tenant, with_prefix("ses_", id)), "session", id);
}

Result<LedgerRow> Ledger::request(std::string_view tenant, std::string_view id) const {
  return only_one(select<LedgerRow>(*database_.read(), by_prefix, tenant, with_prefix("req_", id)), "request", id);
}

Result<LedgerRow> Ledger::request_with_upstream_id(std::string_view tenant, std::string_view id) const {
  return only_one(
      select<LedgerRow>(*database_.read(), "+tenant = ? AND upstream_id = ? AND upstream_id != '' LIMIT 1", tenant, id),
      "stored response", id);
}

Result<bool> Ledger::is_upstream_id_of_others(std::string_view tenant, std::string_view id) const {
  const auto reader = database_.read();
  std::optional<bool> is_own;
  reader->query("SELECT max(tenant = ?) FROM requests WHERE upstream_id = ? AND upstream_id != ''")
      .bind(tenant, id)
      .read_first(is_own);
  return reader->checked(!is_own.value_or(true));
}

Result<double> Ledger::dollars_spent_keeping_warm(Time since) const {
  const auto reader = database_.read();
  double dollars = 0;
  reader->query("SELECT total(cost) FROM requests WHERE api = 'keep_warm' AND started_at >= ?")
      .bind(since)
      .read_first(dollars);
  return reader->checked(dollars);
}

std::optional<SessionRecord> Ledger::session_with_hint(std::string_view tenant, std::string_view hint) const {
  const auto found = select<SessionRecord>(
      *database_.read(), "tenant = ? AND hint = ? AND hint != '' ORDER BY used_at DESC LIMIT 1", tenant, hint);
  return found.ok() && !found->empty() ? std::optional(found->front()) : std::nullopt;
}

Result<std::vector<SessionRecord>> Ledger::sessions(std::string_view tenant, std::uint32_t limit) const {
  return select<SessionRecord>(*database_.read(), "tenant = ? ORDER BY used_at DESC, rowid DESC LIMIT ?", tenant,
                               limit);
}

Result<std::vector<LedgerRow>> Ledger::requests(std::string_view tenant, const RequestFilter& filter) const {
  const std::string order =
      fmt::format("{}{} ORDER BY rowid DESC LIMIT ?", filter.misses_only ? " AND cause != 0" : "",
                  filter.cause == Cause::none ? "" : fmt::format(" AND cause = {}", static_cast<int>(filter.cause)));
  const auto reader = database_.read();
  if (filter.session.empty()) {
    return select<LedgerRow>(*reader, "tenant = ?" + order, tenant, filter.limit);
  }
  return select<LedgerRow>(*reader, "+tenant = ? AND session = ?" + order, tenant, filter.session, filter.limit);
}

Result<std::vector<SessionRecord>> Ledger::sessions_unused_since(Time time) const {
  return select<SessionRecord>(*database_.analyse(), "used_at < ?", time);
}

Result<std::vector<SessionRecord>> Ledger::latest_sessions(std::uint32_t limit) const {
  return select<SessionRecord>(*database_.analyse(), "1 ORDER BY used_at DESC LIMIT ?", limit);
}

Result<std::vector<SessionRecord>> Ledger::sessions_on(std::string_view model, Time used_since,
                                                       std::uint32_t limit) const {
  return select<SessionRecord>(*database_.analyse(), "model = ? AND used_at >= ? ORDER BY used_at DESC LIMIT ?", model,
                               used_since, limit);
}

Result<std::vector<SessionRecord>> Ledger::pinned_sessions_on(std::string_view model) const {
  return select<SessionRecord>(
      *database_.analyse(),
      "model = ? AND id IN (SELECT session FROM session_settings WHERE pin IS NOT NULL) ORDER BY used_at DESC", model);
}

Result<IdleWorkByReason> Ledger::idle_work(std::string_view tenant, Time since) const {
  const auto reader = database_.read();
  sql::Query query = reader->query(
      "SELECT reason, sum(runs), sum(computed_tokens), sum(restored_tokens), total(seconds), total(cost) "
      "FROM idle_work WHERE tenant = ? AND hour >= ? GROUP BY reason");
  query.bind(tenant, Time(std::chrono::floor<std::chrono::hours>(since)));
  IdleWorkByReason by_reason;
  for (std::uint32_t reason = 0; query.next();) {
    query.read(reason);
    if (reason < by_reason.size()) {
      IdleWork& work = by_reason.at(reason);
      query.read(work.runs, work.computed_tokens, work.restored_tokens, work.seconds, work.cost);
    }
  }
  return reader->checked(by_reason);
}

Result<NumberedRows> Ledger::requests_after(std::string_view tenant, std::optional<std::int64_t> last) const {
  constexpr std::int64_t most_rows = 1000;
  const auto reader = database_.read();
  NumberedRows found;
  reader->query("SELECT max(rowid) FROM requests").read_first(found.last);
  const std::int64_t from = std::min(last.value_or(found.last), found.last);
  found.last = std::min(found.last, from + most_rows);
  HEARTH_ASSIGN(found.rows, select<LedgerRow>(*reader, "+tenant = ? AND rowid > ? AND rowid <= ? ORDER BY rowid",
                                              tenant, from, found.last));
  return found;
}

Result<std::vector<ReportRow>> Ledger::report(std::string_view tenant, const ReportFilter& filter) const {
  constexpr std::array<std::string_view, 5> keys{"date(started_at / 1000000, 'unixepoch', 'localtime')", "session",
                                                 "model", "cause", "started_at / ?3 * ?3 / 1000000"};
  const auto analyst = database_.analyse();
  sql::Query query = analyst->query(
      fmt::format("SELECT {}{} FROM requests WHERE tenant = ?1 AND started_at >= ?2 GROUP BY 1 ORDER BY 1",
                  keys.at(static_cast<std::size_t>(filter.by)), sql::sums_of_requests()));
  query.bind(tenant, filter.since);
  if (filter.by == Grouping::time) {
    query.bind(filter.step.count());
  }
  std::vector<ReportRow> rows;
  while (query.next()) {
    query.read(rows.emplace_back().key);
    for_each_total(rows.back().totals, reader_of(query));
  }
  return analyst->checked(std::move(rows));
}

Result<Repeats> Ledger::repeats(std::string_view tenant, Time since, Duration ttl, bool reworded) const {
  const auto analyst = database_.analyse();
  // A cached reply would serve until it expires. To approximate that, the time since a question was first asked is cut
  // into spans of `ttl`, and every request in a span but the first counts as a repeat.
  sql::Query query = analyst->query(
      fmt::format("WITH asked AS (SELECT {0}, started_at, total_seconds, cost, response_cache,"
                  " (started_at - min(started_at) OVER (PARTITION BY {0})) / ?3 AS span FROM requests "
                  "WHERE tenant = ?1 AND started_at >= ?2 AND question_key IS NOT NULL AND outcome IN (0, 2)), "
                  "ranked AS (SELECT total_seconds, cost, response_cache < 2 AND "
                  "row_number() OVER (PARTITION BY {0}, span ORDER BY started_at) > 1 AS again FROM asked) "
                  "SELECT count(*), total(again), total(again * total_seconds), total(again * cost) FROM ranked",
                  reworded ? "gist_key" : "question_key"));
  Repeats found;
  query.bind(tenant, since, ttl.count()).read_first(found.eligible, found.calls, found.seconds, found.cost);
  return analyst->checked(found);
}

Result<std::map<Cause, TokenTotals>> Ledger::totals(std::string_view tenant) const {
  const auto reader = database_.read();
  sql::Query query =
      reader->query(fmt::format("SELECT cause, {} FROM totals WHERE tenant = ?", sql::total_columns().names));
  query.bind(tenant);
  std::map<Cause, TokenTotals> by_cause;
  for (Cause cause{}; query.next();) {
    query.read(cause);
    for_each_total(by_cause[cause], reader_of(query));
  }
  return reader->checked(std::move(by_cause));
}

}  // namespace hearth::session
