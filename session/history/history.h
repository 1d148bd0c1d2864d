#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <stop_token>
#include <unordered_map>

#include "session/history/entry.h"
#include "session/instructions/head_layout.h"
#include "session/store/store.h"

namespace hearth::session {

// How many of these sessions, from the first, one transaction can change without keeping a turn waiting for long.
[[nodiscard]] std::size_t size_of_batch(std::span<const SessionRecord> sessions);

// The sessions' trees: in the store, with the branches used last kept in memory. Thread-safe.
class History {
 public:
  explicit History(Store& store, ClientTable clients = ClientTable());

  [[nodiscard]] const EntryTable& entries() const { return store_.entries; }
  [[nodiscard]] const ImageTable& images() const { return store_.images; }
  [[nodiscard]] const Ledger& ledger() const { return store_.ledger; }
  [[nodiscard]] Result<SessionSettings> settings(std::string_view session) const { return store_.settings.of(session); }
  [[nodiscard]] const ClientTable& clients() const { return clients_; }
  // Names this release's way of reading messages together with the table's. Entries record it.
  [[nodiscard]] const Hash& rules() const { return rules_; }
  // These two index the stored sessions again if they were indexed under other rules, as after an upgrade or a change
  // to the table. The first is quick, and takes only those used last. If the second is interrupted, nothing is lost
  // and the next call starts again.
  Status refresh_latest_index();
  Status refresh_whole_index(const std::stop_token& stop);

  // Null unless the entry and all above it are stored. One without a row is found only while it is in memory.
  [[nodiscard]] EntryRef find(const Hash& id);
  // Whether an entry that is in memory is known to have a row of its own, by which a search can find it.
  [[nodiscard]] bool has_row(const Hash& id);
  // Oldest first.
  [[nodiscard]] HeadSamples head_samples(const std::string& tenant);

  // Stores `commit` together with the entries of `tip`'s branch that are not stored yet, and notes that the first
  // `paid_tokens` of the branch have been computed.
  Status save(Commit commit, const EntryRef& tip, std::uint32_t paid_tokens);

  // Erases the sessions' text, from memory and as `Store::erase_sessions` does.
  Status erase(std::span<const std::string> sessions);

 private:
  struct Remembered {
    std::weak_ptr<const Entry> entry;
    bool has_row = false;
  };

  Status index_again(std::span<const SessionRecord> sessions);
  [[nodiscard]] std::vector<NewRow> rows_to_store(const std::string& tenant, const Entry& tip,
                                                  std::uint32_t paid_tokens);
  [[nodiscard]] EntryRef find_in_memory(const Hash& id);
  // Gives the entry that memory holds under this id, which may be an equal one.
  EntryRef remember(const EntryRef& entry, bool with_row);
  void keep_warm(const EntryRef& tip);

  Store& store_;
  ClientTable clients_;
  Hash rules_;
  std::mutex mutex_;
  std::unordered_map<Hash, Remembered, HashHasher> stored_;
  std::size_t sweep_at_ = 0;
  std::deque<EntryRef> warm_tips_;  // newest last
  std::map<std::string, HeadSamples> head_samples_;
};

}  // namespace hearth::session
