#include "session/store/columns.h"
#include "session/store/encoding.h"
#include "session/store/sqlite.h"
#include "session/store/store.h"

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

// Binds the index's keys in the order path, path_without_ids, instructions_key, fingerprint, id.
sql::Query& bind_index_row(sql::Query& query, const IndexRow& row) {
  return query.bind(row.path ? std::optional(row.path->with_ids) : std::nullopt,
                    row.path ? std::optional(row.path->without_ids) : std::nullopt, row.instructions_key,
                    row.fingerprint, row.entry);
}

void write_entry(sql::Connection& database, const NewEntry& entry) {
  const EntryRecord& record = *entry.record;
  const auto instructions = entry.changes_instructions ? std::optional(*record.instructions) : std::nullopt;
  const auto tools = entry.changes_tools ? std::optional(encoding::encode(*record.tools)) : std::nullopt;
  database.query("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?)")
      .bind(record.id, record.parent, record.session, record.kind, encoding::encode(record.message))
      .bind(sql::Blob{encoding::bytes_of(record.tokens)}, record.dialect, record.open_turn, instructions, tools)
      .bind(encoding::encode(record.slot_edits), record.withdrawn_tokens, encoding::encode(record.file_edits))
      .bind(record.first_request_keys, record.rules)
      .run();
  sql::Query index = database.query(
      "INSERT OR IGNORE INTO entry_index (path, path_without_ids, instructions_key, fingerprint, id, session, "
      "paid_tokens) VALUES (?, ?, ?, ?, ?, ?, 0)");
  bind_index_row(index, entry.index).bind(record.session).run();
}

void write_head_sample(sql::Connection& database, std::string_view tenant, const HeadSample& sample) {
  database.query("INSERT INTO head_samples VALUES (?, ?, ?, ?, ?)")
      .bind(tenant, sample.shared_part, sql::Blob{encoding::bytes_of(sample.lines)})
      .bind(sql::Blob{encoding::bytes_of(sample.units)}, sql::Blob{encoding::bytes_of(sample.tools)})
      .run();
  database
      .query(
          "DELETE FROM head_samples WHERE rowid IN "
          "(SELECT rowid FROM head_samples WHERE tenant = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)")
      .bind(tenant, head_samples_kept)
      .run();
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

}  // namespace

Status Store::commit(const Commit& commit) {
  SessionRecord session = commit.session;
  session.totals = commit.row ? totals_of(*commit.row) : TokenTotals();
  const std::scoped_lock lock(write_mutex_);
  return writer_->transact([&] {
    if (!session.id.empty()) {
      write_session(*writer_, session);
    }
    for (const NewEntry& entry : commit.entries) {
      write_entry(*writer_, entry);
    }
    for (const PaidTokens& paid : commit.paid) {
      writer_->query("UPDATE entry_index SET paid_tokens = max(paid_tokens, ?) WHERE id = ?")
          .bind(paid.tokens, paid.entry)
          .run();
    }
    if (commit.head_sample) {
      write_head_sample(*writer_, session.tenant, *commit.head_sample);
    }
    if (commit.row) {
      write_row(*writer_, *commit.row);
    }
    if (const auto& response = commit.response) {
      writer_->query("INSERT INTO responses VALUES (?, ?, ?, ?, ?, ?)")
          .bind(response->id, response->tenant, commit.row ? commit.row->session : session.id, response->previous_id,
                response->input, response->body)
          .run();
    }
  });
}

Status Store::rewrite_index(const std::vector<IndexRow>& rows) {
  const std::scoped_lock lock(write_mutex_);
  return writer_->transact([&] {
    for (const IndexRow& row : rows) {
      sql::Query query = writer_->query(
          "UPDATE entry_index SET path = ?, path_without_ids = ?, instructions_key = ?, fingerprint = ? WHERE id = ?");
      bind_index_row(query, row).run();
    }
  });
}

Status Store::set_index_rules(const Hash& digest) {
  const std::scoped_lock lock(write_mutex_);
  writer_->query("INSERT OR REPLACE INTO index_rules (rowid, digest) VALUES (1, ?)").bind(digest).run();
  return writer_->take_status();
}

Status Store::delete_response(std::string_view tenant, std::string_view id) {
  HEARTH_TRY(response(tenant, id));
  const std::scoped_lock lock(write_mutex_);
  writer_->query("DELETE FROM responses WHERE tenant = ? AND id = ?").bind(tenant, id).run();
  return writer_->take_status();
}

}  // namespace hearth::session
