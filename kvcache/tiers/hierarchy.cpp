#include "kvcache/tiers/hierarchy.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "kvcache/tiers/lease_file.h"

namespace hearth::kvcache {

Hierarchy::Hierarchy(const CacheSettings& device, const DeviceLink& link, HierarchySettings& settings,
                     LeaseTable& leases, Time now)
    : device_(device, settings.make_policy()), faults_(settings.faults) {
  const auto follow_leases = [&leases](BlockPool& pool) {
    pool.hooks().claim_of = [&leases, &pool](BlockId id) { return leases.claim_of(pool, id); };
  };
  follow_leases(device_.pool());
  for (LowerTierSettings& lower : settings.lower) {
    std::unique_ptr<LowerTier>& tier = lower_[lower.tier];
    const std::string saved_leases = std::move(lower.contents.leases);
    tier = std::make_unique<LowerTier>(std::move(lower), device, link, settings.make_policy());
    follow_leases(caches_.emplace_back(&tier->cache())->pool());
    load(*tier, saved_leases, leases, now);
  }
}

void Hierarchy::load(LowerTier& tier, const std::string& saved_leases, LeaseTable& leases, Time now) {
  BlockPool& pool = tier.cache().pool();
  pool.set_time(now);
  for (const Hash& key : tier.load()) {
    damage_.insert(key);
  }
  Result<std::vector<SavedLease>> saved = decode_leases(saved_leases);
  if (!saved) {
    log::warning("{}; its blocks are kept, but no longer promised", saved.error().message);
    saved = std::vector<SavedLease>();
  }
  for (auto& [lease, held] : *saved) {
    if (const std::uint32_t found = lease.path.tokens_in(pool); found < held.tokens) {
      const std::size_t first_lost = found / device_.block_tokens();
      damage_.insert(first_lost < lease.path.keys.size() ? lease.path.keys[first_lost] : lease.path.before_tail());
    } else if (lease.resumable_in(pool) < held.resumable) {
      damage_.insert(lease.path.before((held.resumable - 1) / device_.block_tokens()));
    }
    if (held.awaits_checkpoint) {
      cut_short_.insert(lease.owner);
    }
    if (lease.until > now) {
      leases.insert(std::move(lease));
    }
  }
  if (!damage_.empty()) {
    log::warning("files of the disk cache are damaged or missing; their tokens will be computed again");
  }
  pool.claims_changed();
  tier.enforce_capacity();
}

TierTokens Hierarchy::resident(const Hash& cache_namespace, TokenSpan tokens) const {
  TierTokens resident{.device = device_.look_up(cache_namespace, tokens).tokens};
  for (const Tier tier : lower_tiers) {
    resident[tier] = lower_[tier] ? lower_[tier]->cache().look_up(cache_namespace, tokens).tokens : 0;
  }
  return resident;
}

std::uint32_t Hierarchy::matched(const Hash& cache_namespace, TokenSpan tokens) const {
  std::uint32_t longest = 0;
  for (const Cache* cache : caches_) {
    longest = std::max(longest, cache->follow({.root = cache->root_of(cache_namespace)}, tokens).tokens);
  }
  return longest;
}

std::vector<std::uint32_t> Hierarchy::checkpoints_on(const Hash& root, TokenSpan tokens) const {
  std::vector<std::uint32_t> positions;
  for (const Cache* cache : caches_) {
    if (cache->state_blocks() > 0) {
      std::ranges::copy(cache->checkpoints({.root = root}, tokens), std::back_inserter(positions));
    }
  }
  std::ranges::sort(positions);
  positions.erase(std::ranges::unique(positions).begin(), positions.end());
  return positions;
}

std::optional<Tier> Hierarchy::tier_beyond(const Hash& cache_namespace, TokenSpan tokens, std::uint32_t known) const {
  for (const Tier tier : lower_tiers) {
    if (lower_[tier] && known < tokens.size() &&
        lower_[tier]->cache().look_up(cache_namespace, tokens).tokens > known) {
      return tier;
    }
  }
  return std::nullopt;
}

bool Hierarchy::take_damage(const Hash& cache_namespace, TokenSpan tokens, std::uint32_t known) {
  if (damage_.empty() || known >= tokens.size()) {
    return false;
  }
  const KeyPath path = device_.path_of(cache_namespace, tokens);
  const std::size_t last = std::min<std::size_t>((known / device_.block_tokens()) + 1, path.keys.size());
  std::size_t found = 0;
  for (std::size_t index = 0; index <= last; ++index) {
    found += damage_.erase(path.before(index));
  }
  return found > 0;
}

std::shared_ptr<const TierTransfer> Hierarchy::restore(Tier tier, std::shared_ptr<Sequence> sequence,
                                                       const Hash& cache_namespace, TokenSpan tokens) {
  const std::uint32_t end = lower_[tier]->cache().look_up(cache_namespace, tokens).tokens;
  tokens = tokens.first(end);
  Tokens branch;
  if (device_.state_blocks() > 0) {
    // A checkpoint is a branch of its own, which the request finds on the device once it has arrived.
    branch = device_.with_state(tokens);
    tokens = branch;
    sequence = std::make_shared<Sequence>(device_, cache_namespace);
    sequence->hold(tokens);
  }
  if (!sequence->reserve_whole_blocks(static_cast<std::uint32_t>(tokens.size()))) {
    return nullptr;
  }
  return transfers_.emplace_back(lower_[tier]->restore(sequence, device_.root_of(cache_namespace), tokens));
}

void Hierarchy::finish_restore(TierTransfer& transfer) {
  Sequence& sequence = *transfer.sequence;
  if (transfer.outcome) {
    sequence.commit(transfer.tokens);
    return;
  }
  const auto end = static_cast<std::uint32_t>(sequence.length() + (transfer.moved * device_.block_tokens()));
  sequence.shorten_reservation(end);
  if (transfer.moved > 0) {
    sequence.commit(TokenSpan(transfer.tokens).first(end));
  }
}

bool Hierarchy::collect(const std::function<void()>& on_blocks_lost) {
  bool room_came_free = false;
  for (const std::shared_ptr<TierTransfer>& transfer : transfers_) {
    if (!transfer->done) {
      continue;
    }
    lower_[transfer->tier]->settle(*transfer);
    if (transfer->kind == TierTransfer::Kind::restore) {
      finish_restore(*transfer);
    }
    if (!transfer->outcome && !transfer->moves.empty()) {
      on_blocks_lost();
    }
    room_came_free = room_came_free || transfer->sequence != nullptr;
    transfer->sequence.reset();
    transfer->collected = true;
  }
  std::erase_if(transfers_, [](const auto& transfer) { return transfer->collected; });
  return room_came_free;
}

bool Hierarchy::is_moving_blocks() const {
  return std::ranges::any_of(transfers_, [](const auto& transfer) { return transfer->sequence != nullptr; });
}

ByTier<const BlockPool*> Hierarchy::pools() const {
  const auto pool_of = [](const auto& tier) { return tier ? &tier->cache().pool() : nullptr; };
  return {.device = &device_.pool(), .host = pool_of(lower_.host), .disk = pool_of(lower_.disk)};
}

ByTier<TierStats> Hierarchy::stats() const {
  ByTier<TierStats> all;
  for (const Tier tier : all_tiers) {
    TierStats& stats = all[tier];
    stats = lower_[tier] ? lower_[tier]->traffic() : TierStats{.fault = faults_[tier]};
    if (const BlockPool* pool = pools()[tier]) {
      const PoolUsage& usage = pool->usage();
      stats.capacity_tokens = std::uint64_t{usage.capacity} * device_.block_tokens();
      stats.used_tokens = std::uint64_t{usage.active + usage.idle} * device_.block_tokens();
      stats.stored_tokens = usage.stored_tokens;
      stats.evicted_tokens = usage.evicted_tokens;
    }
  }
  return all;
}

Status Hierarchy::audit() const {
  for (const Cache* cache : caches_) {
    HEARTH_TRY(cache->audit());
  }
  return {};
}

}  // namespace hearth::kvcache
