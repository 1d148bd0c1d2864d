#include "kvcache/tiers/closed_folder.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "kvcache/tiers/stored_index.h"

namespace hearth::kvcache {

ClosedFolder::ClosedFolder(BlockFolder files) : ClosedFolder(files, files.load()) {}

ClosedFolder::ClosedFolder(BlockFolder& files, StoreContents contents)
    : files_(std::move(files)), pool_(static_cast<std::uint32_t>(contents.blocks.size()), least_recently_used()) {
  if (Result<std::vector<SavedLease>> saved = decode_leases(contents.leases)) {
    for (SavedLease& entry : *saved) {
      if (entry.held.awaits_checkpoint) {
        cut_short_.insert(entry.lease.owner);
      }
      leases_.insert(std::move(entry.lease));
    }
  }
  for (const BlockLabel& label : contents.blocks) {
    last_used_ = std::max(last_used_, label.use.at);
  }
  const auto remove = [this](const Hash& key) { static_cast<void>(files_.remove(key)); };
  pool_.hooks() = {.claim_of = [this](BlockId id) { return leases_.claim_of(pool_, id); },
                   .on_discard = [remove](const Block& block) { remove(block.key); }};
  damaged_ = rebuild_index(pool_, std::move(contents), remove);
  blocks_when_saved_ = blocks();
}

// The list says what the disk holds of each lease. If it were stale, evicted blocks would later count as damaged.
ClosedFolder::~ClosedFolder() {
  if (blocks() != blocks_when_saved_) {
    save_leases();
  }
}

void ClosedFolder::advance_to(Time now) {
  if (leases_.remove_expired(now)) {
    pool_.claims_changed();
  }
}

bool ClosedFolder::evict(Claim strongest_victim) {
  // With no free place left, the pool has room exactly if it may evict a block.
  pool_.shrink_to(blocks());
  if (!pool_.has_room(strongest_victim)) {
    return false;
  }
  pool_.shrink_to(blocks() - 1);
  // Saving looks at every lease, which would cost too much for every block.
  if (blocks() <= blocks_when_saved_ / 2) {
    save_leases();
  }
  return true;
}

void ClosedFolder::release(const std::string& owner, const std::string& lease_name) {
  if (leases_.remove_if(owner, [&](const Lease& lease) { return lease.name == lease_name; })) {
    pool_.claims_changed();
    save_leases();
  }
}

void ClosedFolder::erase(const std::string& owner) {
  leases_.remove_if(owner, [](const Lease&) { return true; });
  pool_.claims_changed();
  pool_.erase_owner(session_key(owner));
  cut_short_.erase(owner);
  journal_.forget(owner);
  save_leases();
}

void ClosedFolder::list_leases(const std::optional<std::string>& owner, std::vector<LeaseInfo>& into) const {
  leases_.for_each(owner, [&](const Lease& lease) { into.push_back(lease.describe({.disk = &pool_})); });
}

// hearth may have been killed before it wrote the first block. Such a folder is kept for its leases, since only they
// let the ledger blame the later miss on the kill.
bool ClosedFolder::is_empty() const {
  return blocks() == 0 && leases_.promised_blocks() == 0 && (cut_short_.empty() || leases_.all().empty());
}

std::uint64_t ClosedFolder::promised_bytes() const {
  return leases_.promised_blocks() == 0 ? 0 : disk_bytes_for(files_.format, leases_.promised_blocks());
}

void ClosedFolder::save_leases() {
  blocks_when_saved_ = blocks();
  const auto held_of = [this](const Lease& lease) {
    return HeldOnDisk{lease.path.tokens_in(pool_), lease.resumable_in(pool_), cut_short_.contains(lease.owner)};
  };
  if (std::error_code ignored; is_empty()) {
    std::filesystem::remove_all(files_.path, ignored);
  } else if (const Status saved = update_lease_file(files_.leases_path(), journal_, leases_, held_of); !saved) {
    log::warning("{}", saved.error().message);
  }
}

}  // namespace hearth::kvcache
