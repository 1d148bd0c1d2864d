#include "session/store/repair.h"

#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "session/store/columns.h"
#include "session/store/file_watch.h"
#include "session/store/images.h"
#include "session/store/salvage.h"
#include "session/store/texts.h"

namespace hearth::session {
namespace {

// Gives the number of rows that it changed.
std::int64_t change(sql::Connection& database, const std::string& text) {
  database.query(text).run();
  return database.changed_rows();
}

std::vector<sql::texts::Number> find_broken_texts(sql::Connection& database) {
  // The open query keeps the pieces as they are while they are read.
  sql::Query users = database.query("SELECT DISTINCT text FROM text_users WHERE text IS NOT NULL");
  bool has_row = users.next();
  const auto whole = sql::texts::find_whole(database);
  std::vector<sql::texts::Number> broken;
  for (sql::texts::Number text = 0; has_row; has_row = users.next()) {
    users.read(text);
    if (!whole.contains(text)) {
      broken.push_back(text);
    }
  }
  return broken;
}

std::vector<std::int64_t> find_broken_images(sql::Connection& database) {
  std::vector<std::int64_t> broken;
  sql::Query images = database.query("SELECT number, hash, file FROM images");
  for (std::string file; images.next();) {
    std::int64_t number = 0;
    Hash hash;
    images.read(number, hash, file);
    if (hash_text(file) != hash) {
      broken.push_back(number);
    }
  }
  return broken;
}

// A session whose own row is lost is put together from its last row in the ledger.
void restore_sessions(sql::Connection& database) {
  database
      .query(fmt::format("INSERT INTO sessions (id, tenant, title, client, hint, created_at, used_at, model, "
                         "cache_namespace, cache_root, stability, tip, context_tokens, upstream, {}) "
                         "SELECT session, tenant, '', '', '', (SELECT min(started_at) FROM requests AS own WHERE "
                         "own.session = requests.session), max(started_at), model, zeroblob(16), zeroblob(16), "
                         "coalesce(stability, 0), reply_entry, prompt_tokens + output_tokens, upstream{} FROM requests "
                         "WHERE session IN (SELECT session FROM entries EXCEPT SELECT id FROM sessions) "
                         "GROUP BY session",
                         sql::total_columns().names, sql::sums_of_requests()))
      .run();
}

// Keeps the entries that are whole and have all above them, and ends each session at the newest that it has left.
void mend_histories(sql::Connection& database, std::vector<Tally>& lost) {
  restore_sessions(database);
  database.run_script(R"(
DELETE FROM entries WHERE content IN broken OR instructions IN broken OR tools IN broken;
CREATE INDEX entries_by_parent ON entries (parent);
WITH RECURSIVE reachable (id) AS (
  SELECT id FROM entries WHERE parent = zeroblob(16) AND session IN (SELECT id FROM sessions)
  UNION SELECT entries.id FROM entries JOIN reachable ON parent = reachable.id)
DELETE FROM entries WHERE id NOT IN reachable;
DROP INDEX entries_by_parent;)");
  lost.push_back(
      {"session", "sessions", change(database, "DELETE FROM sessions WHERE id NOT IN (SELECT session FROM entries)")});
  lost.push_back({"session's last turns", "sessions' last turns",
                  change(database,
                         "UPDATE sessions SET tip = (SELECT id FROM entries WHERE session = sessions.id "
                         "ORDER BY rowid DESC LIMIT 1) WHERE tip NOT IN (SELECT id FROM entries)")});
}

void mend_images(sql::Connection& database, std::vector<Tally>& lost) {
  for (const std::int64_t number : find_broken_images(database)) {
    database.query("DELETE FROM images WHERE number = ?").bind(number).run();
  }
  std::int64_t count = database.read_number(
      "SELECT count(DISTINCT image) FROM session_images WHERE image NOT IN (SELECT number FROM images)");
  change(database,
         "DELETE FROM session_images WHERE session NOT IN (SELECT id FROM sessions) OR "
         "image NOT IN (SELECT number FROM images)");
  count += change(database, "DELETE FROM images WHERE number NOT IN (SELECT image FROM session_images)");
  lost.push_back({"image", "images", count});
  if (count == 0) {
    return;
  }
  // A later image may get a lost one's number, so no stored response may go on referring to that.
  sql::Query inputs = database.query("SELECT DISTINCT input FROM responses WHERE input NOT IN broken");
  for (sql::texts::Number input = 0; inputs.next();) {
    inputs.read(input);
    if (ImageTable::lacks_one_of(database, sql::texts::get(database, input))) {
      database.query("INSERT OR IGNORE INTO broken VALUES (?)").bind(input).run();
    }
  }
}

// Text is erased with its session, so text whose session is lost could never be erased later, and is deleted now.
void mend_responses_and_settings(sql::Connection& database, std::vector<Tally>& lost) {
  lost.push_back({"stored response", "stored responses",
                  change(database,
                         "DELETE FROM responses WHERE input IN broken OR body IN broken OR "
                         "(session != '' AND session NOT IN (SELECT id FROM sessions))")});
  change(database, "DELETE FROM session_settings WHERE session NOT IN (SELECT id FROM sessions)");
  lost.push_back({"session's own tools or instructions", "sessions' own tools or instructions",
                  change(database,
                         "UPDATE session_settings SET tools = iif(tools IN broken, NULL, tools), instructions = "
                         "iif(instructions IN broken, NULL, instructions) WHERE tools IN broken OR "
                         "instructions IN broken")});
  change(database, "DELETE FROM breakpoints WHERE entry NOT IN (SELECT id FROM entries)");
}

void mend_ledger(sql::Connection& database, std::vector<Tally>& lost) {
  // Rows are numbered without gaps, and `totals` has counted them.
  lost.push_back(
      {"row of the ledger", "rows of the ledger",
       database.read_number("SELECT max(coalesce(max(rowid), 0), (SELECT total(requests) FROM totals)) - count(*) "
                            "FROM requests")});
  change(database, "DELETE FROM totals");
  change(database, fmt::format("INSERT INTO totals (tenant, cause, {}) SELECT tenant, cause{} FROM requests "
                               "GROUP BY tenant, cause",
                               sql::total_columns().names, sql::sums_of_requests()));
}

void mend_sessions_database(sql::Connection& database, RepairReport& report) {
  database.run_script("CREATE TEMPORARY TABLE broken (text INTEGER PRIMARY KEY)");
  for (const sql::texts::Number text : find_broken_texts(database)) {
    database.query("INSERT INTO broken VALUES (?)").bind(text).run();
  }
  mend_histories(database, report.lost);
  mend_images(database, report.lost);
  mend_responses_and_settings(database, report.lost);
  mend_ledger(database, report.lost);
  const std::int64_t pieces = database.read_number("SELECT count(*) FROM pieces");
  sql::texts::count_uses(database);
  // Nothing refers to a stored response or a session's settings, so only the text that they leave shows their loss.
  if (std::ranges::none_of(report.lost, [](const Tally& tally) { return tally.count > 0; })) {
    report.lost.push_back({"piece of text from a stored response, a setting or an earlier branch",
                           "pieces of text from stored responses, settings or earlier branches",
                           pieces - database.read_number("SELECT count(*) FROM pieces")});
  }
  report.saved = {{"session", "sessions", database.read_number("SELECT count(*) FROM sessions")},
                  {"row of the ledger", "rows of the ledger", database.read_number("SELECT count(*) FROM requests")},
                  {"stored response", "stored responses", database.read_number("SELECT count(*) FROM responses")},
                  {"image", "images", database.read_number("SELECT count(*) FROM images")}};
}

void mend_replies_database(sql::Connection& database, RepairReport& report) {
  report.lost = {{"cached reply", "cached replies",
                  change(database, "DELETE FROM vectors WHERE number NOT IN (SELECT number FROM replies)")}};
  database.run_script("DELETE FROM size; INSERT INTO size SELECT coalesce(sum(bytes), 0) FROM replies");
  report.saved = {{"cached reply", "cached replies", database.read_number("SELECT count(*) FROM replies")}};
}

Status write_repaired(const std::filesystem::path& file, const std::filesystem::path& fresh, DatabaseKind kind,
                      RepairReport& report) {
  const bool has_sessions = kind == DatabaseKind::sessions;
  HEARTH_ASSIGN(const auto database,
                sql::salvage(file, fresh, has_sessions ? sql::main_format() : sql::replies_format()));
  HEARTH_TRY(
      database->transact([&] { (has_sessions ? mend_sessions_database : mend_replies_database)(*database, report); }));
  // This puts all of it into the file itself, and onto the disk.
  return database->empty_log();
}

void remove_with_log(const std::string& file) {
  for (const char* suffix : {"", "-wal", "-shm"}) {
    unlink((file + suffix).c_str());
  }
}

// The damaged file is linked as `kept` before it is replaced, so a crash cannot lose it. Its log is moved away first,
// or SQLite would apply that log to the new file.
Status swap_in(const std::string& file, const std::string& fresh, const std::string& kept) {
  if (link(file.c_str(), kept.c_str()) != 0) {
    return file_error("keep the damaged file as", kept);
  }
  if (rename((file + "-wal").c_str(), (kept + "-wal").c_str()) != 0 && errno != ENOENT) {
    return file_error("move", file + "-wal");
  }
  unlink((file + "-shm").c_str());
  return rename(fresh.c_str(), file.c_str()) == 0 ? Status() : file_error("replace", file);
}

}  // namespace

Status examine_database(const std::filesystem::path& file, DatabaseKind kind) {
  HEARTH_TRY(sql::check_pages(file, true));
  HEARTH_ASSIGN(const auto database, sql::Connection::open(file, false));
  // Earlier versions have no hashes to check, and later ones are not this program's to judge.
  const auto version = static_cast<std::size_t>(database->read_number("PRAGMA user_version"));
  if (kind == DatabaseKind::sessions && version == sql::main_format().steps.size()) {
    if (!find_broken_texts(*database).empty()) {
      database->note_damage("a stored text has changed");
    } else if (!find_broken_images(*database).empty()) {
      database->note_damage("a stored image has changed");
    }
  }
  return database->take_status();
}

Result<RepairReport> repair_database(const std::filesystem::path& file, DatabaseKind kind) {
  const std::filesystem::path real = sql::behind_links(file);
  RepairReport report{.kept_file = real.string() + ".damaged"};
  std::error_code ignored;
  for (int number = 2; exists(report.kept_file, ignored); ++number) {
    report.kept_file = fmt::format("{}.damaged{}", real.string(), number);
  }
  const std::string fresh = real.string() + ".unfinished";
  remove_with_log(fresh);
  Status status = write_repaired(real, fresh, kind, report);
  status = status.ok() ? swap_in(real, fresh, report.kept_file) : status;
  remove_with_log(fresh);
  HEARTH_TRY(status);
  std::erase_if(report.lost, [](const Tally& tally) { return tally.count <= 0; });
  return report;
}

}  // namespace hearth::session
