#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kvcache/block_memory.h"
#include "kvcache/cache.h"
#include "kvcache/key_path.h"
#include "kvcache/retention.h"
#include "kvcache/tiers/block_store.h"

namespace hearth::kvcache {

struct LowerTierSettings {
  Tier tier = Tier::disk;
  std::uint32_t blocks = 0;
  std::shared_ptr<BlockStore> store;
  StoreContents contents;
  // Runs tasks one at a time, in order, and never inside the call. Only they use the store.
  std::function<void(std::function<void()>)> post;
};

// What a tier needs of the device above it.
struct DeviceLink {
  BlockMemory* memory = nullptr;
  std::uint64_t block_bytes = 0;
  // This is called on a tier's thread when a transfer has ended.
  std::function<void()> wake;
};

// Work for a tier's thread. Until `done`, that thread alone touches `moved` and the outcome.
struct TierTransfer {
  enum class Kind : std::uint8_t { save, restore, leases, probe };
  struct Move {
    BlockId device_block = no_block;
    BlockLabel label;  // A restore fills in only the key.
    // The shorter tail that this block replaces. Its file goes only once this one's is there, or a kill would lose
    // both.
    std::optional<Hash> outgrown;
  };

  Kind kind = Kind::save;
  Tier tier = Tier::disk;
  std::vector<Move> moves;
  // This keeps the device's blocks from being evicted meanwhile.
  std::shared_ptr<Sequence> sequence;
  Tokens tokens;  // After a restore the sequence will hold these.

  std::size_t moved = 0;
  Status outcome;
  // The outcome is a failure of the device, and says nothing against the tier or its blocks.
  bool device_failed = false;
  std::atomic<bool> done = false;
  // Its outcome has been applied, and it holds nothing any more.
  bool collected = false;
};

// Keeps copies of the device's prefixes, in host memory or on disk. Its index changes at once, and one thread does the
// writes, reads and deletions in the same order. So a block can be asked for exactly as long as it is in the index.
class LowerTier {
 public:
  LowerTier(LowerTierSettings settings, const CacheSettings& device, DeviceLink link,
            std::unique_ptr<EvictionPolicy> policy);
  LowerTier(const LowerTier&) = delete;
  LowerTier& operator=(const LowerTier&) = delete;

  // Indexes what the store held, even if it is more than fits. Returns the keys of blocks that are damaged or missing.
  [[nodiscard]] std::vector<Hash> load();
  void enforce_capacity() { cache_.pool().shrink_to(settings_.blocks); }

  // Starts to copy the blocks of `tokens` that it lacks, as far as there is room. Returns null if there are none.
  [[nodiscard]] std::shared_ptr<TierTransfer> save(std::shared_ptr<Sequence> sequence, const Hash& root,
                                                   TokenSpan tokens, const RequestUse& use, Claim strongest_victim);
  // The tier must hold all of `tokens`, and the sequence must have reserved whole blocks for them.
  [[nodiscard]] std::shared_ptr<TierTransfer> restore(std::shared_ptr<Sequence> sequence, const Hash& root,
                                                      TokenSpan tokens);
  [[nodiscard]] std::shared_ptr<TierTransfer> save_leases(LeaseWrite write) const;
  // Tries whether a tier that is off can be written again. Each failure doubles the pause before the next is due.
  [[nodiscard]] std::shared_ptr<TierTransfer> probe();
  [[nodiscard]] bool is_probe_due() const;
  void probe_soon() { failed_at_ = Time(); }
  // Takes note of a transfer that is done. A failed write turns the tier off until a probe succeeds; what it holds can
  // still be read.
  void settle(const TierTransfer& transfer);

  [[nodiscard]] Tier tier() const { return settings_.tier; }
  [[nodiscard]] bool takes_blocks() const { return stats_.fault.empty(); }
  [[nodiscard]] Cache& cache() { return cache_; }
  [[nodiscard]] const Cache& cache() const { return cache_; }
  // Gives the counts that its pool does not keep.
  [[nodiscard]] const TierStats& traffic() const { return stats_; }

 private:
  [[nodiscard]] std::shared_ptr<TierTransfer> start(std::shared_ptr<TierTransfer> transfer);
  [[nodiscard]] std::shared_ptr<TierTransfer> start(TierTransfer::Kind kind,
                                                    std::function<Status(BlockStore&)> work) const;
  void settle_probe(const Status& outcome);
  // Returns whether a block with these tokens can be added.
  bool make_room(const BlockOrigin& origin, TokenSpan tokens, Claim strongest_victim);
  // Indexes a block that the move is to write, and holds it.
  BlockId add_block(const BlockOrigin& origin, TierTransfer::Move& move);
  void remove_later(const Hash& key) const;

  LowerTierSettings settings_;
  DeviceLink link_;
  Cache cache_;
  TierStats stats_;
  // The move whose block is being indexed just now. A block that the index discards meanwhile is the shorter tail which
  // that one replaces.
  TierTransfer::Move* publishing_ = nullptr;
  Time failed_at_;
  Duration probe_pause_{};
  bool is_probing_ = false;
  // This holds one block, if the store lends no memory. Only the tier's thread uses it.
  std::shared_ptr<HostBytes> buffer_ = std::make_shared<HostBytes>();
};

}  // namespace hearth::kvcache
