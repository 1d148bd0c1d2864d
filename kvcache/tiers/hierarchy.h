#pragma once

#include <set>
#include <unordered_set>

#include "kvcache/lease_table.h"
#include "kvcache/tiers/lower_tier.h"

namespace hearth::kvcache {

struct HierarchySettings {
  std::vector<LowerTierSettings> lower;
  ByTier<std::string> faults;  // Each says why a tier that was asked for is not there.
  PolicyFactory make_policy = least_recently_used;
  // The model may be unloaded at any time. So one-off prompts go to the disk too, and only the disk keeps promises.
  bool outlives_unloading = false;
};

// The device's cache and the tiers below it. It finds a prefix in any of them, and tracks the transfers between them.
// `LeaseKeeper` decides what is copied down. Neither is thread-safe.
class Hierarchy {
 public:
  // Adds the leases that the disk had saved to the table. From then on the tiers only ask it about their blocks.
  Hierarchy(const CacheSettings& device, const DeviceLink& link, HierarchySettings& settings, LeaseTable& leases,
            Time now);
  Hierarchy(const Hierarchy&) = delete;
  Hierarchy& operator=(const Hierarchy&) = delete;

  // Counts the leading tokens from which each tier could resume.
  [[nodiscard]] TierTokens resident(const Hash& cache_namespace, TokenSpan tokens) const;
  // Counts the leading tokens that have their KV in some tier, whether or not they can be resumed from.
  [[nodiscard]] std::uint32_t matched(const Hash& cache_namespace, TokenSpan tokens) const;
  // Lists the rising positions in `tokens` that have a checkpoint in some tier.
  [[nodiscard]] std::vector<std::uint32_t> checkpoints_on(const Hash& root, TokenSpan tokens) const;
  // Finds the fastest lower tier that holds more than `known` tokens.
  [[nodiscard]] std::optional<Tier> tier_beyond(const Hash& cache_namespace, TokenSpan tokens,
                                                std::uint32_t known) const;
  // Tells whether a lost block file is why no more than `known` tokens are found. It reports each loss once.
  [[nodiscard]] bool take_damage(const Hash& cache_namespace, TokenSpan tokens, std::uint32_t known);
  // Tells whether an earlier run was killed before it had written one of this session's checkpoints.
  [[nodiscard]] bool was_cut_short(const std::string& owner) const { return cut_short_.contains(owner); }
  // The same, but it says so only once.
  bool take_cut_short(const std::string& owner) { return cut_short_.erase(owner) > 0; }

  // Starts to fetch what the tier has, or returns null if the device has no room. Leave the sequence alone until the
  // transfer is collected. No block copy may be waiting to run, since its source could be among the blocks taken.
  [[nodiscard]] std::shared_ptr<const TierTransfer> restore(Tier tier, std::shared_ptr<Sequence> sequence,
                                                            const Hash& cache_namespace, TokenSpan tokens);
  // Keeps a transfer that a lower tier has started until it is collected.
  void track(std::shared_ptr<TierTransfer> transfer) { transfers_.push_back(std::move(transfer)); }
  // Applies the outcomes of the transfers that are done. Returns whether blocks of the device came free.
  bool collect(const std::function<void()>& on_blocks_lost);
  [[nodiscard]] const std::vector<std::shared_ptr<TierTransfer>>& transfers() const { return transfers_; }
  // Tells whether transfers hold blocks of the device.
  [[nodiscard]] bool is_moving_blocks() const;

  [[nodiscard]] Cache& device() { return device_; }
  [[nodiscard]] const Cache& device() const { return device_; }
  // Gives null for a tier that is not there, and for the device.
  [[nodiscard]] LowerTier* lower(Tier tier) const { return lower_[tier].get(); }
  [[nodiscard]] const std::vector<Cache*>& caches() const { return caches_; }
  [[nodiscard]] ByTier<const BlockPool*> pools() const;
  [[nodiscard]] ByTier<TierStats> stats() const;
  Status audit() const;

 private:
  void load(LowerTier& tier, const std::string& saved_leases, LeaseTable& leases, Time now);
  void finish_restore(TierTransfer& transfer);

  Cache device_;
  ByTier<std::unique_ptr<LowerTier>> lower_;
  std::vector<Cache*> caches_{&device_};  // These belong to the tiers that are there.
  ByTier<std::string> faults_;
  std::vector<std::shared_ptr<TierTransfer>> transfers_;
  // These are the keys of blocks whose files were lost, or of the blocks just before them.
  std::unordered_set<Hash, HashHasher> damage_;
  std::set<std::string> cut_short_;
};

}  // namespace hearth::kvcache
