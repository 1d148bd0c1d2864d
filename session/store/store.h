#pragma once

#include "session/store/entries.h"
#include "session/store/images.h"
#include "session/store/ledger.h"
#include "session/store/session_settings.h"
#include "session/store/stored_responses.h"

namespace hearth::session {

struct PaidTokens {
  Hash entry;
  std::uint32_t tokens = 0;
};

// What one turn writes, in one transaction.
struct Commit {
  SessionRecord session;  // It may be empty. Its totals are ignored: the row is added to the stored ones.
  // With this, only the session's time of use and its totals change, and a session that was erased stays erased. It is
  // for work that does not hold the session, which a turn may therefore move on at the same time.
  bool only_touches_session = false;
  std::vector<NewRow> entry_rows;
  std::vector<PaidTokens> paid;
  std::optional<HeadSample> head_sample;
  std::optional<LedgerRow> row;
  std::optional<StoredResponse> response;
  ImageFiles image_files;  // Those of the entries' images that may not be stored yet.
};

// The database's tables, and the changes that no table's own class makes. Thread-safe.
class Store {
  sql::Database database_;

 public:
  [[nodiscard]] static Result<std::unique_ptr<Store>> open(const std::filesystem::path& file);

  Status commit(const Commit& commit);
  Status add_idle_work(std::string_view tenant, Time time, IdleReason reason, const IdleWork& work);
  // Erases all that only these sessions hold, and shrinks the file. Their ledger rows stay. Older copies of the pages
  // lie in the database's log until `empty_log`, which waits for the disk.
  Status erase_sessions(std::span<const std::string> ids);
  Status empty_log();

  [[nodiscard]] sql::FileWatch& watch() const { return database_.watch(); }
  // As `sql::Connection::check_file`.
  Status check_file();

  EntryTable entries{database_};
  ImageTable images{database_};
  Ledger ledger{database_};
  SettingsTable settings{database_};
  StoredResponses responses{database_};
};

}  // namespace hearth::session
