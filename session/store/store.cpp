#include "session/store/store.h"

#include "session/store/columns.h"
#include "session/store/sqlite.h"
#include "session/store/texts.h"

namespace hearth::session {
namespace {

TokenTotals totals_of(const LedgerRow& row) {
  return {.requests = 1,
          .prompt_tokens = row.prompt_tokens,
          .cached_tokens = row.cached_tokens,
          .new_tokens = row.new_tokens,
          .recomputed_tokens = row.recomputed_tokens,
          .unreported_tokens = row.unreported_tokens,
          .output_tokens = row.output_tokens,
          .saved_tokens = row.saved_tokens,
          .misses = row.cause == Cause::none ? 0 : 1,
          .cost = row.cost,
          .lost_cost = row.lost_cost,
          .lost_seconds = row.lost_seconds,
          .avoided_calls = row.response_cache >= CacheAnswer::exact ? 1 : 0,
          .avoided_tokens = row.avoided_tokens,
          .avoided_seconds = row.avoided_seconds,
          .avoided_cost = row.avoided_cost,
          .embedding_seconds = row.embedding_seconds,
          .embedding_cost = row.embedding_cost};
}

auto binder(sql::Query& query) {
  return [&query](std::string_view /*name*/, const auto& value) { query.bind(value); };
}

void write_session(sql::Connection& database, const SessionRecord& session) {
  static const std::string text = fmt::format(
      "INSERT INTO sessions ({}) VALUES ({}) ON CONFLICT (id) DO UPDATE SET hint = excluded.hint, "
      "used_at = excluded.used_at, model = excluded.model, cache_root = excluded.cache_root, "
      "cache_namespace = excluded.cache_namespace, title = excluded.title, upstream = excluded.upstream, "
      "stability = excluded.stability, tip = excluded.tip, context_tokens = excluded.context_tokens, {}",
      sql::session_columns().names, sql::session_columns().placeholders, sql::total_columns().sums);
  sql::Query query = database.query(text);
  sql::for_each_session_column(session, binder(query));
  query.run();
}

void touch_session(sql::Connection& database, const SessionRecord& session) {
  // The first column is the id.
  static const std::string text = fmt::format(
      "INSERT INTO sessions ({}) SELECT {} WHERE EXISTS (SELECT 1 FROM sessions WHERE id = ?1) "
      "ON CONFLICT (id) DO UPDATE SET used_at = max(used_at, excluded.used_at), {}",
      sql::session_columns().names, sql::session_columns().placeholders, sql::total_columns().sums);
  sql::Query query = database.query(text);
  sql::for_each_session_column(session, binder(query));
  query.run();
}

void write_row(sql::Connection& database, const LedgerRow& row) {
  static const std::string row_text = fmt::format("INSERT INTO requests ({}) VALUES ({})", sql::request_columns().names,
                                                  sql::request_columns().placeholders);
  static const std::string totals_text =
      fmt::format("INSERT INTO totals (tenant, cause, {}) VALUES (?, ?, {}) ON CONFLICT DO UPDATE SET {}",
                  sql::total_columns().names, sql::total_columns().placeholders, sql::total_columns().sums);
  sql::Query insert = database.query(row_text);
  sql::for_each_request_column(row, binder(insert));
  insert.run();

  sql::Query add = database.query(totals_text);
  add.bind(row.tenant, row.cause);
  const TokenTotals totals = totals_of(row);
  for_each_total(totals, binder(add));
  add.run();
}

void erase_session(sql::Connection& database, std::string_view id) {
  sql::Query used = database.query("SELECT text FROM text_users WHERE session = ? AND text IS NOT NULL");
  used.bind(id);
  for (sql::texts::Number text = 0; used.next();) {
    used.read(text);
    sql::texts::release(database, text);
  }
  for (const char* table : {"entries", "responses", "session_settings", "breakpoints"}) {
    database.query(fmt::format("DELETE FROM {} WHERE session = ?", table)).bind(id).run();
  }
  ImageTable::release(database, id);
  database.query("DELETE FROM sessions WHERE id = ?").bind(id).run();
}

}  // namespace

Result<std::unique_ptr<Store>> Store::open(const std::filesystem::path& file) {
  auto store = std::make_unique<Store>();
  HEARTH_TRY(store->database_.open(file));
  return store;
}

Status Store::commit(const Commit& commit) {
  SessionRecord session = commit.session;
  session.totals = commit.row ? totals_of(*commit.row) : TokenTotals();
  const auto writer = database_.write();
  return writer->transact([&] {
    if (commit.only_touches_session) {
      touch_session(*writer, session);
    } else if (!session.id.empty()) {
      write_session(*writer, session);
    }
    for (const NewRow& row : commit.entry_rows) {
      EntryTable::insert(*writer, session.tenant, row);
      for (const KeyedEntry& entry : row.entries) {
        ImageTable::insert(*writer, session.tenant, session.id, entry.record->message.content, commit.image_files);
      }
    }
    for (const PaidTokens& paid : commit.paid) {
      EntryTable::raise_paid_tokens(*writer, paid.entry, paid.tokens);
    }
    if (commit.head_sample) {
      EntryTable::insert(*writer, session.tenant, *commit.head_sample);
    }
    if (commit.row) {
      write_row(*writer, *commit.row);
    }
    if (commit.response) {
      StoredResponses::insert(*writer, commit.row ? commit.row->session : session.id, *commit.response);
    }
  });
}

Status Store::add_idle_work(std::string_view tenant, Time time, IdleReason reason, const IdleWork& work) {
  return database_.write()->run(
      "INSERT INTO idle_work VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET runs = runs + ?4, "
      "computed_tokens = computed_tokens + ?5, restored_tokens = restored_tokens + ?6, seconds = seconds + ?7, "
      "cost = cost + ?8",
      tenant, Time(std::chrono::floor<std::chrono::hours>(time)), reason, work.runs, work.computed_tokens,
      work.restored_tokens, work.seconds, work.cost);
}

Status Store::erase_sessions(std::span<const std::string> ids) {
  const auto writer = database_.write();
  HEARTH_TRY(writer->transact([&] {
    for (const std::string& id : ids) {
      erase_session(*writer, id);
    }
  }));
  responses.note_erasure();
  return {};
}

Status Store::empty_log() {
  return database_.write()->empty_log();
}

Status Store::check_file() {
  return database_.write()->check_file();
}

}  // namespace hearth::session
