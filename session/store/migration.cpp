#include "session/store/migration.h"

#include "base/log.h"
#include "session/store/encoding.h"
#include "session/store/sqlite.h"
#include "session/store/texts.h"

namespace hearth::session::sql {
namespace {

// Logs a line for each tenth of the rows.
class RowProgress {
 public:
  explicit RowProgress(Connection& database)
      : total_(
            database.read_number("SELECT (SELECT count(*) FROM entry_index) + (SELECT count(*) FROM old_responses) + "
                                 "(SELECT count(*) FROM old_session_settings)")) {}

  void advance() {
    ++done_;
    if (total_ > 0 && done_ * 10 / total_ != (done_ - 1) * 10 / total_) {
      log::info("upgrading the database: {}%, {} of {} rows", done_ * 100 / total_, done_, total_);
    }
  }

 private:
  std::int64_t total_;
  std::int64_t done_ = 0;
};

// Look-ups give the newest row first, so the order of the index is kept.
void move_entries(Connection& database, RowProgress& progress) {
  Query old = database.query(
      "SELECT entry_index.rowid, coalesce(tenant, ''), kind, open_turn, withdrawn_tokens, message, amendments, "
      "file_edits, tokens, instructions, tools FROM entry_index CROSS JOIN old_entries USING (id) "
      "LEFT JOIN sessions ON sessions.id = entry_index.session ORDER BY entry_index.rowid");
  for (; old.next(); progress.advance()) {
    std::int64_t row = 0;
    std::string tenant;
    encoding::EntryFields fields;
    std::string tokens;
    std::optional<std::string> instructions;
    std::optional<std::string> tool_list;
    old.read(row, tenant, fields.kind, fields.open_turn, fields.withdrawn_tokens, fields.message, fields.slot_edits);
    old.read(fields.file_edits, tokens, instructions, tool_list);
    const std::string front = encoding::encode(fields, tokens.size());
    std::vector<std::string_view> segments;
    encoding::add_segments(front, tokens, segments);
    database
        .query(
            "INSERT INTO entries SELECT id, parent, old_entries.session, ?, ?, ?, dialect, first_request_keys, rules, "
            "paid_tokens, path, path_without_ids, instructions_key, fingerprint "
            "FROM entry_index CROSS JOIN old_entries USING (id) WHERE entry_index.rowid = ?")
        .bind(texts::put(database, tenant, segments))
        .bind(texts::put_if_set(database, tenant, instructions))
        .bind(texts::put_if_set(database, tenant, tool_list), row)
        .run();
  }
}

void move_responses(Connection& database, RowProgress& progress) {
  Query old = database.query("SELECT rowid, tenant, input, body FROM old_responses");
  for (; old.next(); progress.advance()) {
    std::int64_t row = 0;
    std::string tenant;
    std::string input;
    std::string body;
    old.read(row, tenant, input, body);
    database
        .query("INSERT INTO responses SELECT id, tenant, session, previous_id, ?, ? FROM old_responses WHERE rowid = ?")
        .bind(texts::put(database, tenant, texts::segments_of_json(input)))
        .bind(texts::put(database, tenant, texts::segments_of_json(body)), row)
        .run();
  }
}

void move_settings(Connection& database, RowProgress& progress) {
  Query old = database.query(
      "SELECT session, tenant, tools, pin, instructions FROM old_session_settings JOIN sessions ON id = session");
  for (; old.next(); progress.advance()) {
    std::string session;
    std::string tenant;
    std::optional<std::string> tool_list;
    std::optional<std::int64_t> pin;
    std::optional<std::string> instructions;
    old.read(session, tenant, tool_list, pin, instructions);
    database.query("INSERT INTO session_settings VALUES (?, ?, ?, ?)")
        .bind(session, texts::put_if_set(database, tenant, tool_list), pin)
        .bind(texts::put_if_set(database, tenant, instructions))
        .run();
  }
}

}  // namespace

void move_texts_into_pieces(Connection& database) {
  RowProgress progress(database);
  move_entries(database, progress);
  move_responses(database, progress);
  move_settings(database, progress);
  // Zeroing the old tables would write the whole file again. The VACUUM that follows leaves nothing of them.
  database.run_script(
      "PRAGMA secure_delete = OFF; DROP TABLE old_entries; DROP TABLE entry_index; DROP TABLE old_responses; "
      "DROP TABLE old_session_settings; PRAGMA secure_delete = ON");
}

}  // namespace hearth::session::sql
