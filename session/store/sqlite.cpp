#include "session/store/sqlite.h"

#include <sqlite3.h>

#include <bit>
#include <cstring>
#include <utility>

#include "base/json/reader.h"
#include "base/json/writer.h"
#include "session/store/file_watch.h"
#include "session/store/scrubbing.h"

namespace hearth::session::sql {

static_assert(std::endian::native == std::endian::little, "hashes and tokens are stored as they lie in memory");

constexpr int busy_milliseconds = 5000;

Query::~Query() {
  if (statement_ != nullptr) {
    sqlite3_reset(statement_);
    sqlite3_clear_bindings(statement_);
  }
}

bool Query::next() {
  if (statement_ == nullptr || connection_.error_) {
    return false;
  }
  column_ = 0;
  const int code = sqlite3_step(statement_);
  if (code != SQLITE_ROW && code != SQLITE_DONE) {
    connection_.note_error();
  }
  return code == SQLITE_ROW;
}

void Query::run() {
  while (next()) {
  }
}

void Query::bind_integer(std::int64_t value) {
  sqlite3_bind_int64(statement_, ++parameter_, value);
}

void Query::bind_null() {
  sqlite3_bind_null(statement_, ++parameter_);
}

void Query::bind_one(double value) {
  sqlite3_bind_double(statement_, ++parameter_, value);
}

void Query::bind_one(std::string_view value) {
  sqlite3_bind_text64(statement_, ++parameter_, value.empty() ? "" : value.data(), value.size(), SQLITE_TRANSIENT,
                      SQLITE_UTF8);
}

void Query::bind_one(Blob value) {
  sqlite3_bind_blob64(statement_, ++parameter_, value.bytes.empty() ? "" : value.bytes.data(), value.bytes.size(),
                      SQLITE_TRANSIENT);
}

void Query::bind_one(const Hash& value) {
  sqlite3_bind_blob(statement_, ++parameter_, &value, sizeof value, SQLITE_TRANSIENT);
}

void Query::bind_one(const std::vector<std::string>& values) {
  bind_one(json::Array::of(values).str());
}

std::int64_t Query::read_integer() {
  return sqlite3_column_int64(statement_, column_++);
}

bool Query::skip_null() {
  const bool null = sqlite3_column_type(statement_, column_) == SQLITE_NULL;
  column_ += null ? 1 : 0;
  return null;
}

void Query::read_one(double& value) {
  value = sqlite3_column_double(statement_, column_++);
}

void Query::read_one(std::string& value) {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
  const auto size = static_cast<std::size_t>(sqlite3_column_bytes(statement_, column_++));
  value.assign(bytes == nullptr ? "" : bytes, size);
}

void Query::read_one(Hash& value) {
  std::string bytes;
  read_one(bytes);
  value = {};
  if (bytes.size() == sizeof value) {
    std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof value);
  }
}

void Query::read_one(std::vector<std::string>& values) {
  std::string text;
  read_one(text);
  values.clear();
  if (const auto list = json::Document::parse(text); list.ok()) {
    values = list->root().strings();
  }
}

Result<std::unique_ptr<Connection>> Connection::open(const std::filesystem::path& file, bool writable) {
  auto connection = std::make_unique<Connection>();
  connection->file_ = file.string();
  const int access = writable ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
  if (sqlite3_open_v2(file.c_str(), &connection->database_, access | SQLITE_OPEN_NOMUTEX, scrubbing_vfs()) !=
      SQLITE_OK) {
    connection->note_error();
  }
  sqlite3_busy_timeout(connection->database_, busy_milliseconds);
  HEARTH_TRY(connection->take_status());
  return connection;
}

Connection::~Connection() {
  if (watch_ && watch_->has_vanished() && sqlite3_db_readonly(database_, "main") == 0) {
    static_cast<void>(check_file());
  }
  for (const auto& [text, statement] : statements_) {
    sqlite3_finalize(statement);
  }
  sqlite3_close(database_);
}

Query Connection::query(const std::string& text) {
  sqlite3_stmt*& statement = statements_[text];
  if (statement == nullptr && !error_ &&
      sqlite3_prepare_v3(database_, text.c_str(), -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr) != SQLITE_OK) {
    note_error();
  }
  return {*this, statement};
}

void Connection::run_script(const char* text) {
  if (!error_ && sqlite3_exec(database_, text, nullptr, nullptr, nullptr) != SQLITE_OK) {
    note_error();
  }
}

std::int64_t Connection::read_number(const std::string& text) {
  std::int64_t number = 0;
  query(text).read_first(number);
  return number;
}

void Connection::note_error() {
  const int code = sqlite3_errcode(database_);
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    note_damage(sqlite3_errmsg(database_));
  } else {
    error_ = fail(ErrorCode::io, "{}: {}", file_, sqlite3_errmsg(database_));
  }
}

void Connection::note_damage(std::string_view symptom) {
  // After an error nothing is found, and that is no damage.
  if (error_) {
    return;
  }
  error_ = damage_error(file_, symptom);
  if (watch_) {
    watch_->note_damage(symptom);
  }
}

std::int64_t Connection::last_row_number() const {
  return sqlite3_last_insert_rowid(database_);
}

int Connection::changed_rows() const {
  return sqlite3_changes(database_);
}

Status Connection::check_file() {
  if (!watch_) {
    return {};
  }
  const bool has_vanished = watch_->has_vanished();
  if (!has_vanished && watch_->was_written()) {
    watch_->check_pages(true);
    watch_->note_write();
  }
  // The log's pages go to a vanished file too, wherever that is now. Left in the log, they would be laid over another
  // database that has taken its place, or be lost with a log that was deleted.
  if (has_vanished || log_must_be_emptied_) {
    static_cast<void>(empty_log());
  }
  const std::optional<Error> fault = watch_->fault();
  return fault ? *fault : Status();
}

Status Connection::take_status() {
  const std::optional<Error> error = std::exchange(error_, std::nullopt);
  return error ? *error : Status();
}

Status Connection::end_transaction() {
  if (sqlite3_get_autocommit(database_) == 0) {
    sqlite3_exec(database_, "ROLLBACK", nullptr, nullptr, nullptr);
  }
  Status status = take_status();
  if (!watch_) {
    return status;
  }
  watch_->note_write();
  // The file may have vanished during the transaction.
  return status.ok() ? check_file() : status;
}

Status Connection::empty_log() {
  // Writers wait for this, so it waits only for a short read, and only once.
  constexpr int patience_milliseconds = 250;
  sqlite3_busy_timeout(database_, log_must_be_emptied_ ? 0 : patience_milliseconds);
  const int code = sqlite3_wal_checkpoint_v2(database_, nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
  log_must_be_emptied_ = code != SQLITE_OK;
  if (code != SQLITE_OK && code != SQLITE_BUSY) {
    note_error();
  }
  // Cached pages have not been scrubbed, and would bring erased text back into the log.
  sqlite3_db_release_memory(database_);
  sqlite3_busy_timeout(database_, busy_milliseconds);
  if (watch_) {
    watch_->note_write();
  }
  return take_status();
}

Status check_pages(const std::filesystem::path& file, bool thorough, std::shared_ptr<FileWatch> watch) {
  HEARTH_ASSIGN(const auto connection, Connection::open(file, false));
  connection->report_to(std::move(watch));
  std::string verdict = "ok";
  connection->query(thorough ? "PRAGMA integrity_check(1)" : "PRAGMA quick_check(1)").read_first(verdict);
  if (verdict != "ok") {
    connection->note_damage("SQLite's check of its pages fails");
  }
  return connection->take_status();
}

}  // namespace hearth::session::sql
