#include "session/history/history.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "base/log.h"
#include "session/history/branch_rows.h"

namespace hearth::session {
namespace {

// About 20 MB of text and tokens.
constexpr std::uint64_t warm_tokens = 2'000'000;
constexpr std::size_t warm_branches = 256;

// Raise this when a release changes how messages are keyed or what an update may leave in the context.
constexpr std::string_view rules_version = "2";

}  // namespace

std::size_t size_of_batch(std::span<const SessionRecord> sessions) {
  constexpr std::int64_t most_weight = 256;
  std::size_t count = 0;
  for (std::int64_t weight = 0; count < sessions.size() && weight < most_weight; ++count) {
    weight += sessions[count].totals.requests + 1;
  }
  return count;
}

History::History(Store& store, ClientTable clients)
    : store_(store), clients_(std::move(clients)), rules_(chain(clients_.key_digest(), rules_version)) {}

Status History::index_again(std::span<const SessionRecord> sessions) {
  std::vector<IndexRow> rows;
  for (const SessionRecord& session : sessions) {
    std::vector<EntryRef> entries;
    for (const Hash& id : store_.entries.of_session(session.id)) {
      if (EntryRef entry = find(id)) {
        entries.push_back(std::move(entry));
      }
    }
    std::ranges::copy(index_rows_of(session.tenant, entries), std::back_inserter(rows));
  }
  return store_.entries.rewrite_index(rows);
}

Status History::refresh_latest_index() {
  constexpr std::uint32_t most_sessions = 32;
  if (store_.entries.index_rules() == rules_) {
    return {};
  }
  HEARTH_ASSIGN(const std::vector<SessionRecord> sessions, store_.ledger.latest_sessions(most_sessions + 1));
  // Until the last session is done, the index fits no rules at all.
  HEARTH_TRY(store_.entries.set_index_rules(Hash()));
  const std::size_t count = std::min<std::size_t>(size_of_batch(sessions), most_sessions);
  HEARTH_TRY(index_again(std::span(sessions).first(count)));
  return count == sessions.size() ? store_.entries.set_index_rules(rules_) : Status();
}

Status History::refresh_whole_index(const std::stop_token& stop) {
  if (store_.entries.index_rules() == rules_) {
    return {};
  }
  HEARTH_ASSIGN(const std::vector<SessionRecord> sessions, store_.ledger.latest_sessions(UINT32_MAX));
  log::info("indexing {} stored sessions again, because what hearth knows about clients has changed", sessions.size());
  for (std::span rest(sessions); !rest.empty(); rest = rest.subspan(size_of_batch(rest))) {
    if (stop.stop_requested()) {
      return {};
    }
    HEARTH_TRY(index_again(rest.first(size_of_batch(rest))));
  }
  log::info("the stored sessions are indexed");
  return store_.entries.set_index_rules(rules_);
}

EntryRef History::find_in_memory(const Hash& id) {
  const std::scoped_lock lock(mutex_);
  const auto found = stored_.find(id);
  return found == stored_.end() ? nullptr : found->second.entry.lock();
}

bool History::has_row(const Hash& id) {
  const std::scoped_lock lock(mutex_);
  const auto found = stored_.find(id);
  return found != stored_.end() && found->second.has_row && !found->second.entry.expired();
}

EntryRef History::remember(const EntryRef& entry, bool with_row) {
  const std::scoped_lock lock(mutex_);
  if (stored_.size() >= sweep_at_) {
    std::erase_if(stored_, [](const auto& slot) { return slot.second.entry.expired(); });
    sweep_at_ = (2 * stored_.size()) + 1024;
  }
  Remembered& slot = stored_[entry->id];
  slot.has_row = slot.has_row || with_row;
  if (EntryRef known = slot.entry.lock()) {
    return known;
  }
  slot.entry = entry;
  return entry;
}

EntryRef History::find(const Hash& id) {
  std::vector<StoredRow> missing;
  EntryRef entry;
  for (Hash wanted = id; wanted != Hash(); wanted = missing.back().entries.front().parent) {
    entry = find_in_memory(wanted);
    if (entry) {
      break;
    }
    std::optional<StoredRow> stored = store_.entries.find(wanted);
    if (!stored) {
      return nullptr;
    }
    missing.push_back(std::move(*stored));
  }
  for (; !missing.empty(); missing.pop_back()) {
    StoredRow& row = missing.back();
    for (EntryRecord& record : row.entries) {
      const bool is_rows_own = &record == &row.entries.back();
      entry = remember(std::make_shared<const Entry>(std::move(record), entry, clients_), is_rows_own);
      entry->note_paid(row.paid_tokens);
    }
  }
  return entry;
}

HeadSamples History::head_samples(const std::string& tenant) {
  const std::scoped_lock lock(mutex_);
  const auto [samples, is_new] = head_samples_.try_emplace(tenant);
  if (is_new) {
    for (HeadSample& sample : store_.entries.head_samples(tenant)) {
      samples->second.push_back(std::make_shared<const HeadSample>(std::move(sample)));
    }
  }
  return samples->second;
}

void History::keep_warm(const EntryRef& tip) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(warm_tips_, [&](const EntryRef& warm) { return warm->session == tip->session; });
  warm_tips_.push_back(tip);
  std::uint64_t tokens = 0;
  for (const EntryRef& warm : warm_tips_) {
    tokens += warm->end();
  }
  while (warm_tips_.size() > 1 && (tokens > warm_tokens || warm_tips_.size() > warm_branches)) {
    tokens -= warm_tips_.front()->end();
    warm_tips_.pop_front();
  }
}

Status History::erase(std::span<const std::string> sessions) {
  HEARTH_TRY(store_.erase_sessions(sessions));
  const std::set<std::string_view> erased(sessions.begin(), sessions.end());
  const std::scoped_lock lock(mutex_);
  std::erase_if(warm_tips_, [&](const EntryRef& warm) { return erased.contains(warm->session); });
  std::erase_if(stored_, [&](const auto& slot) {
    const EntryRef entry = slot.second.entry.lock();
    return !entry || erased.contains(entry->session);
  });
  return {};
}

std::vector<NewRow> History::rows_to_store(const std::string& tenant, const Entry& tip, std::uint32_t paid_tokens) {
  const std::vector<const Entry*> branch = tip.branch();
  std::size_t first_new = branch.size();
  while (first_new > 0 && !has_row(branch[first_new - 1]->id)) {
    --first_new;
  }
  return rows_of_branch(store_.entries, tenant, branch, first_new, paid_tokens);
}

Status History::save(Commit commit, const EntryRef& tip, std::uint32_t paid_tokens) {
  // The ledger's row names the entry that the request departed from, so that one must be found by its id too.
  const EntryRef previous = commit.row ? find_in_memory(commit.row->previous_entry) : nullptr;
  if (previous && previous->session == tip->session && !has_row(previous->id)) {
    commit.entry_rows = rows_to_store(commit.session.tenant, *previous, 0);
  }
  std::ranges::move(rows_to_store(commit.session.tenant, *tip, paid_tokens), std::back_inserter(commit.entry_rows));
  std::vector<const Entry*> newly_paid;
  for (const Entry* entry : tip->branch()) {
    if (entry->paid_tokens() < std::min(paid_tokens, entry->end())) {
      newly_paid.push_back(entry);
      if (has_row(entry->id)) {
        commit.paid.push_back({entry->id, std::min(paid_tokens, entry->end())});
      }
    }
  }
  HEARTH_TRY(store_.commit(commit));

  for (const NewRow& row : commit.entry_rows) {
    for (const KeyedEntry& entry : row.entries) {
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-static-cast-downcast): the rows were made from entries.
      remember(static_cast<const Entry*>(entry.record)->shared_from_this(), &entry == &row.entries.back());
    }
  }
  for (const Entry* entry : newly_paid) {
    entry->note_paid(paid_tokens);
    // A request that ran at the same time may have stored its own copy first.
    remember(entry->shared_from_this(), false)->note_paid(paid_tokens);
  }
  keep_warm(tip);
  const std::scoped_lock lock(mutex_);
  if (const auto samples = head_samples_.find(commit.session.tenant);
      commit.head_sample && samples != head_samples_.end()) {
    samples->second.push_back(std::make_shared<const HeadSample>(std::move(*commit.head_sample)));
    if (samples->second.size() > head_samples_kept) {
      samples->second.pop_front();
    }
  }
  return {};
}

}  // namespace hearth::session
