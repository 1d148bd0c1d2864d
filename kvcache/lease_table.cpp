#include "kvcache/lease_table.h"

#include <algorithm>
#include <utility>

namespace hearth::kvcache {
namespace {

bool is_as_strong(const Lease& lease, const Lease& other) {
  return lease.claim >= other.claim && lease.ttl >= other.ttl;
}

bool replaces(const Lease& fresh, TokenSpan tokens, const Lease& old) {
  if (fresh.name != old.name) {
    return false;
  }
  return !fresh.name.empty() || (is_as_strong(fresh, old) && old.path.tokens == fresh.path.tokens &&
                                 old.path.is_prefix_of(fresh.path, tokens));
}

std::size_t common_tokens(TokenSpan left, TokenSpan right) {
  return static_cast<std::size_t>(std::ranges::mismatch(left, right).in1 - left.begin());
}

template <typename Index>
void erase_entry(Index& index, const typename Index::key_type& key, LeaseTable::Place lease) {
  const auto [first, last] = index.equal_range(key);
  index.erase(std::find_if(first, last, [&](const auto& entry) { return entry.second == lease; }));
}

std::vector<Hash> claimed_keys(const Lease& lease) {
  std::vector<Hash> keys = lease.path.keys;
  for (const CheckpointKeys& checkpoint : lease.checkpoints) {
    keys.insert(keys.end(), checkpoint.keys.begin(), checkpoint.keys.end());
  }
  return keys;
}

}  // namespace

Status check_lease_request(const LeaseRequest& request) {
  if (request.tokens.empty() || request.ttl <= Duration::zero()) {
    return fail(ErrorCode::invalid, "a lease needs at least one token and a time to live");
  }
  return {};
}

Lease promise_from(const LeaseRequest& request, KeyPath path, Time now) {
  return {.owner = request.owner,
          .name = request.name,
          .tenant = request.tenant,
          .claim = Claim::promised,
          .ttl = request.ttl,
          .until = now + request.ttl,
          .path = std::move(path)};
}

std::uint32_t Lease::resumable_in(const BlockPool& pool) const {
  std::uint32_t tokens = checkpoints.empty() ? path.tokens_in(pool) : 0;
  for (const CheckpointKeys& checkpoint : checkpoints) {
    tokens = pool.index().find(checkpoint.keys.back()) != no_block ? checkpoint.position : tokens;
  }
  return tokens;
}

LeaseInfo Lease::describe(const ByTier<const BlockPool*>& pools) const {
  LeaseInfo info{.owner = owner,
                 .name = name,
                 .tenant = tenant,
                 .tokens = path.tokens,
                 .until = until,
                 .is_promise = claim == Claim::promised};
  for (const Tier tier : all_tiers) {
    info.resident[tier] = pools[tier] == nullptr ? 0 : resumable_in(*pools[tier]);
  }
  return info;
}

void LeaseTable::for_each(const std::optional<std::string>& owner,
                          const std::function<void(const Lease&)>& visit) const {
  if (!owner) {
    std::ranges::for_each(leases_, visit);
    return;
  }
  for (const Place lease : of_owner(*owner)) {
    visit(*lease);
  }
}

std::vector<LeaseTable::Place> LeaseTable::of_owner(const std::string& owner) const {
  std::vector<Place> found;
  for (auto [entry, end] = by_owner_.equal_range(owner); entry != end; ++entry) {
    found.push_back(entry->second);
  }
  return found;
}

std::vector<LeaseTable::Place> LeaseTable::along(const KeyPath& path, TokenSpan tokens) const {
  std::vector<Place> found;
  for (std::size_t index = 0; index <= path.keys.size(); ++index) {
    for (auto [entry, end] = by_key_before_tail_.equal_range(path.before(index)); entry != end; ++entry) {
      if (entry->second->path.is_prefix_of(path, tokens)) {
        found.push_back(entry->second);
      }
    }
  }
  return found;
}

void LeaseTable::note_checkpoint(const KeyPath& path, TokenSpan tokens) {
  for (const Place lease : along(path, tokens)) {
    if (lease->claim == Claim::promised && lease->checkpoints.size() > 1 && lease->path.tokens == path.tokens) {
      count_out(lease);
      lease->checkpoints.erase(lease->checkpoints.begin(), lease->checkpoints.end() - 1);
      count_in(lease);
    }
  }
}

Status LeaseTable::put(Lease lease, TokenSpan tokens, const std::function<Status()>& fits) {
  std::vector<Lease> replaced;
  for (const Place old : of_owner(lease.owner)) {
    if (replaces(lease, tokens, *old)) {
      replaced.push_back(take(old));
    }
  }
  insert(std::move(lease));
  Status outcome = fits();
  if (!outcome) {
    take(std::prev(leases_.end()));
    for (Lease& old : replaced) {
      insert(std::move(old));
    }
  }
  return outcome;
}

void LeaseTable::insert(Lease lease) {
  lease.number = ++last_number_;
  count_in(leases_.insert(leases_.end(), std::move(lease)));
}

Lease LeaseTable::take(Place lease) {
  count_out(lease);
  Lease taken = std::move(*lease);
  leases_.erase(lease);
  return taken;
}

bool LeaseTable::remove_if(const std::string& owner, const std::function<bool(const Lease&)>& is_over) {
  const std::size_t before = leases_.size();
  for (const Place lease : of_owner(owner)) {
    if (is_over(*lease)) {
      take(lease);
    }
  }
  return leases_.size() < before;
}

bool LeaseTable::remove_expired(Time now) {
  const std::size_t before = leases_.size();
  while (!by_end_.empty() && by_end_.begin()->first <= now) {
    take(by_end_.begin()->second);
  }
  return leases_.size() < before;
}

void LeaseTable::release_outgrown(const std::string& owner, const KeyPath& path, TokenSpan tokens) {
  std::vector<Place> on_path = of_owner(owner);
  std::erase_if(on_path, [&](Place lease) { return !lease->name.empty() || !lease->path.is_prefix_of(path, tokens); });
  std::vector<Place> outgrown;
  for (const Place lease : on_path) {
    const auto outgrows = [&](Place other) {
      return other->path.tokens > lease->path.tokens && is_as_strong(*other, *lease);
    };
    if (std::ranges::any_of(on_path, outgrows)) {
      outgrown.push_back(lease);
    }
  }
  for (const Place lease : outgrown) {
    take(lease);
  }
}

void LeaseTable::renew(const KeyPath& path, TokenSpan tokens, Time now) {
  for (const Place lease : along(path, tokens)) {
    erase_entry(by_end_, lease->until, lease);
    lease->until = std::max(lease->until, now + lease->ttl);
    by_end_.emplace(lease->until, lease);
  }
}

void LeaseTable::count_in(Place lease) {
  std::uint64_t added = 1;
  for (const Hash& key : claimed_keys(*lease)) {
    added += by_key_[key].at(static_cast<std::size_t>(lease->claim))++ == 0 ? 1 : 0;
  }
  by_key_before_tail_.emplace(lease->path.before_tail(), lease);
  by_owner_.emplace(lease->owner, lease);
  by_end_.emplace(lease->until, lease);
  if (lease->claim == Claim::promised) {
    promised_by_tenant_[lease->tenant] += added;
  }
}

void LeaseTable::count_out(Place lease) {
  std::uint64_t freed = 1;
  for (const Hash& key : claimed_keys(*lease)) {
    const auto counts = by_key_.find(key);
    freed += --counts->second.at(static_cast<std::size_t>(lease->claim)) == 0 ? 1 : 0;
    if (counts->second == Counts{}) {
      by_key_.erase(counts);
    }
  }
  erase_entry(by_key_before_tail_, lease->path.before_tail(), lease);
  erase_entry(by_owner_, lease->owner, lease);
  erase_entry(by_end_, lease->until, lease);
  if (lease->claim == Claim::promised) {
    promised_by_tenant_[lease->tenant] -= freed;
  }
}

Claim LeaseTable::claim_on(const Hash& key) const {
  const auto counts = by_key_.find(key);
  if (counts == by_key_.end()) {
    return Claim::none;
  }
  std::size_t strongest = claim_count - 1;
  while (counts->second.at(strongest) == 0) {
    --strongest;
  }
  return static_cast<Claim>(strongest);
}

Claim LeaseTable::claim_of(const BlockPool& pool, BlockId id) const {
  const Block& block = pool[id];
  Claim claim = claim_on(block.key);
  const Hash& before = block.origin.parent == no_block ? block.origin.root : pool[block.origin.parent].key;
  for (auto [entry, end] = by_key_before_tail_.equal_range(before); entry != end; ++entry) {
    const Lease& lease = *entry->second;
    const Tokens& tail = lease.path.tail;
    const bool agrees = common_tokens(tail, block.tokens) == std::min(tail.size(), block.tokens.size());
    // Several blocks may begin with the tail. The lease protects the one that a look-up would take.
    if (lease.claim > claim && agrees && pool.index().closest(block.origin, tail).block == id) {
      claim = lease.claim;
    }
  }
  return claim;
}

std::uint32_t LeaseTable::covered(const KeyPath& path, TokenSpan tokens, Claim weakest) const {
  const auto first_unclaimed =
      std::ranges::partition_point(path.keys, [&](const Hash& key) { return claim_on(key) >= weakest; });
  const auto whole_blocks = static_cast<std::size_t>(first_unclaimed - path.keys.begin());
  const std::size_t start = whole_blocks == 0 ? 0 : whole_blocks * (path.tail_start() / path.keys.size());
  if (first_unclaimed == path.keys.end() && claim_on(block_key(path.before_tail(), path.tail)) >= weakest) {
    return path.tokens;
  }
  std::size_t beyond = 0;
  for (auto [entry, end] = by_key_before_tail_.equal_range(path.before(whole_blocks)); entry != end; ++entry) {
    const Lease& lease = *entry->second;
    const std::size_t common = common_tokens(lease.path.tail, tokens.subspan(start));
    if (lease.claim >= weakest && common == std::min(lease.path.tail.size(), tokens.size() - start)) {
      beyond = std::max(beyond, common);
    }
  }
  return static_cast<std::uint32_t>(start + beyond);
}

std::uint64_t LeaseTable::promised_blocks() const {
  std::uint64_t total = 0;
  for (const auto& [tenant, blocks] : promised_by_tenant_) {
    total += blocks;
  }
  return total;
}

std::uint64_t LeaseTable::promised_blocks(const std::string& tenant) const {
  const auto found = promised_by_tenant_.find(tenant);
  return found == promised_by_tenant_.end() ? 0 : found->second;
}

}  // namespace hearth::kvcache
