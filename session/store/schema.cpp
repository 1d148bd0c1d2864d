#include "session/store/schema.h"

#include <fcntl.h>
#include <sys/file.h>

#include <array>

#include "base/files.h"
#include "base/log.h"
#include "session/store/database.h"
#include "session/store/file_watch.h"
#include "session/store/migration.h"
#include "session/store/scrubbing.h"

namespace hearth::session::sql {
namespace {

constexpr std::int64_t main_application_id = 0x48525448;  // "HRTH"

// Times are microseconds since 1970, hashes 16 bytes, lists JSON. Enums are numbered in session/types.
// The column `dialect` holds an entry's render id.
constexpr const char* version_1 = R"(
CREATE TABLE sessions (
  id TEXT PRIMARY KEY, tenant TEXT NOT NULL, title TEXT NOT NULL, client TEXT NOT NULL, hint TEXT NOT NULL,
  created_at INTEGER NOT NULL, used_at INTEGER NOT NULL, model TEXT NOT NULL, cache_namespace BLOB NOT NULL,
  cache_root BLOB NOT NULL, stability INTEGER NOT NULL, tip BLOB NOT NULL, context_tokens INTEGER NOT NULL,
  upstream TEXT NOT NULL,
  requests INTEGER, prompt_tokens INTEGER, cached_tokens INTEGER, new_tokens INTEGER, recomputed_tokens INTEGER,
  output_tokens INTEGER, saved_tokens INTEGER, misses INTEGER, cost REAL, lost_cost REAL, lost_seconds REAL,
  unreported_tokens INTEGER, avoided_calls INTEGER, avoided_tokens INTEGER, avoided_seconds REAL, avoided_cost REAL,
  embedding_seconds REAL, embedding_cost REAL);
CREATE INDEX sessions_by_use ON sessions (tenant, used_at);
CREATE INDEX sessions_by_hint ON sessions (tenant, hint, used_at) WHERE hint != '';

-- What the session routes set. `tools` holds the deferred ones too, and `pin` is a duration.
CREATE TABLE session_settings (session TEXT PRIMARY KEY, tools TEXT, pin INTEGER);
CREATE TABLE breakpoints (
  session TEXT NOT NULL, name TEXT NOT NULL, entry BLOB NOT NULL, PRIMARY KEY (session, name));

CREATE TABLE entries (
  id BLOB PRIMARY KEY, parent BLOB NOT NULL, session TEXT NOT NULL, kind INTEGER NOT NULL,
  message TEXT NOT NULL, tokens BLOB NOT NULL, dialect BLOB NOT NULL, open_turn INTEGER,
  instructions TEXT, tools TEXT, amendments TEXT NOT NULL,
  withdrawn_tokens INTEGER NOT NULL, repaired_from INTEGER NOT NULL);

-- What changes about an entry, or finds it, is kept apart from its bulk.
CREATE TABLE entry_index (
  id BLOB PRIMARY KEY, session TEXT NOT NULL, paid_tokens INTEGER NOT NULL,
  path BLOB, instructions_key BLOB NOT NULL, fingerprint BLOB);
CREATE INDEX entries_by_path ON entry_index (path) WHERE path IS NOT NULL;
CREATE INDEX entries_by_path_and_head ON entry_index (path, instructions_key) WHERE path IS NOT NULL;
CREATE INDEX entries_by_fingerprint ON entry_index (fingerprint) WHERE fingerprint IS NOT NULL;
CREATE INDEX entries_by_session ON entry_index (session);

CREATE TABLE head_samples (tenant TEXT NOT NULL, lines BLOB NOT NULL);

CREATE TABLE requests (
  id TEXT PRIMARY KEY, session TEXT NOT NULL, tenant TEXT NOT NULL, api TEXT NOT NULL, model TEXT NOT NULL,
  started_at INTEGER NOT NULL, outcome INTEGER NOT NULL,
  prompt_tokens INTEGER, cached_tokens INTEGER, new_tokens INTEGER, recomputed_tokens INTEGER,
  cached_device_tokens INTEGER, cached_host_tokens INTEGER, cached_disk_tokens INTEGER,
  computed_tokens INTEGER, written_tokens INTEGER, long_written_tokens INTEGER,
  preempted_tokens INTEGER, output_tokens INTEGER, reasoning_tokens INTEGER,
  cause INTEGER NOT NULL, reason TEXT NOT NULL, missed_at INTEGER, promised_tokens INTEGER, lease_refusal TEXT NOT NULL,
  repairs TEXT NOT NULL, update_tokens INTEGER, saved_tokens INTEGER, notes TEXT NOT NULL,
  first_token_seconds REAL, prefill_seconds REAL, decode_seconds REAL, total_seconds REAL,
  lost_seconds REAL, saved_seconds REAL,
  price_input REAL, price_cache_read REAL, price_cache_write REAL, price_long_cache_write REAL,
  price_output REAL, price_per_hour REAL,
  unreported_tokens INTEGER, upstream TEXT NOT NULL, upstream_id TEXT NOT NULL, echo_digest BLOB NOT NULL,
  question_key BLOB, gist_key BLOB, response_cache INTEGER NOT NULL,
  avoided_tokens INTEGER, avoided_seconds REAL, avoided_cost REAL,
  embedding_seconds REAL, embedding_cost REAL,
  cost REAL, lost_cost REAL, saved_cost REAL, reply_entry BLOB NOT NULL, previous_entry BLOB NOT NULL);
CREATE INDEX requests_by_session ON requests (session);
CREATE INDEX requests_by_tenant ON requests (tenant);
CREATE INDEX requests_by_time ON requests (tenant, started_at);
CREATE INDEX requests_that_missed ON requests (tenant) WHERE cause != 0;
CREATE INDEX requests_by_upstream_id ON requests (upstream_id) WHERE upstream_id != '';
CREATE INDEX requests_that_kept_warm ON requests (started_at) WHERE api = 'keep_warm';
CREATE INDEX requests_that_could_repeat ON requests (tenant, started_at) WHERE question_key IS NOT NULL;

-- The sums of `requests` by cause, so that status costs the same however long the ledger is.
CREATE TABLE totals (
  tenant TEXT NOT NULL, cause INTEGER NOT NULL,
  requests INTEGER, prompt_tokens INTEGER, cached_tokens INTEGER, new_tokens INTEGER, recomputed_tokens INTEGER,
  output_tokens INTEGER, saved_tokens INTEGER, misses INTEGER, cost REAL, lost_cost REAL, lost_seconds REAL,
  unreported_tokens INTEGER, avoided_calls INTEGER, avoided_tokens INTEGER, avoided_seconds REAL, avoided_cost REAL,
  embedding_seconds REAL, embedding_cost REAL,
  PRIMARY KEY (tenant, cause));

CREATE TABLE responses (
  id TEXT PRIMARY KEY, tenant TEXT NOT NULL, session TEXT NOT NULL, previous_id TEXT NOT NULL,
  input TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX responses_by_session ON responses (session);
)";

// `index_rules` names the rules by which `entry_index` was filled. It begins empty, so that the daemon fills the index
// again. Head samples are only what the layout has learned, and it learns them anew. `repaired_from` is unused.
constexpr const char* version_2 = R"(
ALTER TABLE entries ADD COLUMN file_edits TEXT NOT NULL DEFAULT '[]';
ALTER TABLE entries ADD COLUMN first_request_keys INTEGER NOT NULL DEFAULT 4294967295;
ALTER TABLE entries ADD COLUMN rules BLOB NOT NULL DEFAULT x'00000000000000000000000000000000';
ALTER TABLE entry_index ADD COLUMN path_without_ids BLOB;
CREATE INDEX entries_by_path_without_ids ON entry_index (path_without_ids) WHERE path_without_ids IS NOT NULL;
CREATE TABLE index_rules (digest BLOB NOT NULL);

DROP TABLE head_samples;
CREATE TABLE head_samples (
  tenant TEXT NOT NULL, shared_part BLOB NOT NULL, lines BLOB NOT NULL, units BLOB NOT NULL, tools BLOB NOT NULL);

ALTER TABLE requests ADD COLUMN stability INTEGER;
)";

// `hash` is that of the file. Tenants share no row, so one cannot tell by a request's time what another has sent.
constexpr const char* version_3 = R"(
CREATE TABLE images (
  number INTEGER PRIMARY KEY, tenant TEXT NOT NULL, hash BLOB NOT NULL, file BLOB NOT NULL, UNIQUE (tenant, hash));
CREATE TABLE session_images (session TEXT NOT NULL, image INTEGER NOT NULL, PRIMARY KEY (session, image));
CREATE INDEX sessions_by_image ON session_images (image);

ALTER TABLE requests ADD COLUMN planned_tokens INTEGER;
)";

// `idle_work` has one row for each hour and reason. `instructions` are those that the session's route has set, if any.
constexpr const char* version_4 = R"(
CREATE TABLE idle_work (
  tenant TEXT NOT NULL, hour INTEGER NOT NULL, reason INTEGER NOT NULL, runs INTEGER NOT NULL,
  computed_tokens INTEGER NOT NULL, restored_tokens INTEGER NOT NULL, seconds REAL NOT NULL, cost REAL NOT NULL,
  PRIMARY KEY (tenant, hour, reason));

ALTER TABLE session_settings ADD COLUMN instructions TEXT;
)";

// Texts and tokens lie in `pieces`, as texts.h describes, and the columns that `text_users` lists hold their numbers.
// Uses are counted apart from the bytes, so that counting never moves text from page to page.
// The `content` of a row of `entries` holds all entries after `parent` up to `id`; see entries.h and encoding.h.
constexpr const char* version_5 = R"(
CREATE TABLE pieces (
  number INTEGER PRIMARY KEY, tenant TEXT NOT NULL, key BLOB NOT NULL, is_list INTEGER NOT NULL, bytes BLOB NOT NULL);
CREATE TABLE piece_uses (
  tenant TEXT NOT NULL, key BLOB NOT NULL, piece INTEGER NOT NULL, uses INTEGER NOT NULL,
  PRIMARY KEY (tenant, key)) WITHOUT ROWID;

ALTER TABLE entries RENAME TO old_entries;
DROP INDEX entries_by_path;
DROP INDEX entries_by_path_without_ids;
DROP INDEX entries_by_path_and_head;
DROP INDEX entries_by_fingerprint;
DROP INDEX entries_by_session;
CREATE TABLE entries (
  id BLOB PRIMARY KEY, parent BLOB NOT NULL, session TEXT NOT NULL, content INTEGER NOT NULL,
  instructions INTEGER, tools INTEGER, render_id BLOB NOT NULL, first_request_keys INTEGER NOT NULL,
  rules BLOB NOT NULL, paid_tokens INTEGER NOT NULL,
  path BLOB, path_without_ids BLOB, instructions_key BLOB NOT NULL, fingerprint BLOB);
CREATE INDEX entries_by_path ON entries (path) WHERE path IS NOT NULL;
CREATE INDEX entries_by_path_without_ids ON entries (path_without_ids) WHERE path_without_ids IS NOT NULL;
CREATE INDEX entries_by_path_and_head ON entries (path, instructions_key) WHERE path IS NOT NULL;
CREATE INDEX entries_by_fingerprint ON entries (fingerprint) WHERE fingerprint IS NOT NULL;
CREATE INDEX entries_by_session ON entries (session);

ALTER TABLE responses RENAME TO old_responses;
DROP INDEX responses_by_session;
CREATE TABLE responses (
  id TEXT PRIMARY KEY, tenant TEXT NOT NULL, session TEXT NOT NULL, previous_id TEXT NOT NULL,
  input INTEGER NOT NULL, body INTEGER NOT NULL);
CREATE INDEX responses_by_session ON responses (session);

ALTER TABLE session_settings RENAME TO old_session_settings;
CREATE TABLE session_settings (session TEXT PRIMARY KEY, tools INTEGER, pin INTEGER, instructions INTEGER);

CREATE VIEW text_users (session, text) AS
  SELECT session, content FROM entries UNION ALL SELECT session, instructions FROM entries UNION ALL
  SELECT session, tools FROM entries UNION ALL SELECT session, input FROM responses UNION ALL
  SELECT session, body FROM responses UNION ALL SELECT session, tools FROM session_settings UNION ALL
  SELECT session, instructions FROM session_settings;
)";

// A released step is never edited: add one.
constexpr std::array main_steps{Step{version_1}, Step{version_2}, Step{version_3}, Step{version_4},
                                Step{version_5, move_texts_into_pieces}};

Status migrate(Connection& connection, const Format& format) {
  return connection.transact([&] {
    // On a file system that cannot lock a folder, another process may have migrated it meanwhile.
    const auto version = static_cast<std::size_t>(connection.read_number("PRAGMA user_version"));
    for (std::size_t index = version; index < format.steps.size(); ++index) {
      format.steps[index].apply_to(connection);
      connection.run_script(
          fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", format.application_id, index + 1)
              .c_str());
    }
  });
}

// With `auto_vacuum`, each commit cuts the pages that it has freed off the file. An older file has to be rebuilt for
// that, which is one transaction too. If it is interrupted, the next start does it.
Status make_shrinkable(Connection& connection) {
  if (connection.read_number("PRAGMA auto_vacuum") != 0) {
    return connection.take_status();
  }
  connection.run_script("PRAGMA auto_vacuum = FULL; VACUUM");
  HEARTH_TRY(connection.take_status());
  return connection.empty_log();
}

Status prepare_schema(Connection& connection, const std::filesystem::path& file, const Format& format) {
  const std::span<const Step> steps = format.steps;
  const bool empty = connection.read_number("SELECT count(*) FROM sqlite_schema") == 0;
  const std::int64_t owner = connection.read_number("PRAGMA application_id");
  const auto version = static_cast<std::size_t>(connection.read_number("PRAGMA user_version"));
  HEARTH_TRY(connection.take_status());
  if (!empty && owner != format.application_id) {
    return fail(ErrorCode::damaged, "{} is not a hearth database", file.string());
  }
  if (version > steps.size()) {
    return fail(ErrorCode::unsupported, "{} has format version {}, and this hearth reads up to {}: upgrade hearth",
                file.string(), version, steps.size());
  }
  // Without this, SQLite on macOS leaves its writes in the drive's cache. Elsewhere it changes nothing.
  connection.run_script("PRAGMA fullfsync = ON");
  connection.run_script(fmt::format("PRAGMA max_page_count = {}", most_pages).c_str());
  if (empty) {
    connection.run_script("PRAGMA auto_vacuum = FULL");
  }
  // In WAL mode a commit survives the death of the process without waiting for the disk.
  connection.run_script("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON");
  HEARTH_TRY(connection.take_status());
  const bool is_upgrade = !empty && version < steps.size();
  if (is_upgrade) {
    log::info("upgrading {} from format version {} to {}; stopping meanwhile loses nothing", file.string(), version,
              steps.size());
  }
  Status status = version < steps.size() ? migrate(connection, format) : Status();
  if (status.ok() && is_upgrade) {
    log::info("upgrading the database: giving back the space that is free now");
  }
  status = status.ok() ? make_shrinkable(connection) : status;
  if (!status.ok() && !empty && status.error().code == ErrorCode::io) {
    return fail(ErrorCode::io, "{}; nothing is lost, and the next start upgrades the database", status.error().message);
  }
  return status;
}

}  // namespace

void Step::apply_to(Connection& connection) const {
  connection.run_script(script);
  if (then != nullptr) {
    then(connection);
  }
}

Format main_format() {
  return {main_application_id, main_steps};
}

Result<std::unique_ptr<Connection>> open_versioned(const std::filesystem::path& file, const Format& format) {
  // The file will hold conversations, and SQLite would let everyone read it. One that exists is not opened here:
  // closing it again would drop the locks that this process has on it.
  if (!FileDescriptor(::open(file.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)).valid() && errno != EEXIST) {
    return file_error("open", file);
  }
  // An upgrade may take far longer than SQLite waits for a lock, so a second hearth waits for it here.
  const FileDescriptor folder(::open(behind_links(file).parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  flock(folder.get(), LOCK_EX);
  HEARTH_ASSIGN(auto connection, Connection::open(file, true));
  HEARTH_TRY(prepare_schema(*connection, file, format));
  // The first read in WAL mode makes the log, which the watch must find.
  static_cast<void>(connection->read_number("PRAGMA user_version"));
  HEARTH_TRY(connection->take_status());
  connection->report_to(std::make_shared<FileWatch>(file));
  return connection;
}

Status Database::open(const std::filesystem::path& file) {
  HEARTH_ASSIGN(writer_.connection, open_versioned(file, main_format()));
  HEARTH_ASSIGN(reader_.connection, Connection::open(file, false));
  HEARTH_ASSIGN(analyst_.connection, Connection::open(file, false));
  watch_ = writer_.connection->watch();
  reader_.connection->report_to(watch_);
  analyst_.connection->report_to(watch_);
  return {};
}

}  // namespace hearth::session::sql
