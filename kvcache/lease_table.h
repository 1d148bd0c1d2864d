#pragma once

#include <array>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/result.h"
#include "kvcache/block_pool.h"
#include "kvcache/checkpoint.h"
#include "kvcache/key_path.h"
#include "kvcache/retention.h"

namespace hearth::kvcache {

struct Lease {
  std::string owner;
  std::string name;
  std::string tenant;
  Claim claim = Claim::automatic;
  Duration ttl{};
  Time until;
  KeyPath path;
  // The lease also keeps these checkpoints on its path, in order. Most models need none.
  std::vector<CheckpointKeys> checkpoints;
  std::uint64_t number = 0;  // The table numbers its leases, and never uses a number twice.

  // Counts its leading tokens that can be resumed from in this pool.
  [[nodiscard]] std::uint32_t resumable_in(const BlockPool& pool) const;
  // A tier that is not there has a null pool.
  [[nodiscard]] LeaseInfo describe(const ByTier<const BlockPool*>& pools) const;
};

Status check_lease_request(const LeaseRequest& request);
// Makes the promise that a request asks for, without checkpoints. `path` is that of the request's tokens.
[[nodiscard]] Lease promise_from(const LeaseRequest& request, KeyPath path, Time now);

// Says which prefixes to keep, and until when. It holds no blocks: each tier asks it about those that it could evict.
class LeaseTable {
 public:
  using Leases = std::list<Lease>;
  using Place = Leases::iterator;

  // Adds the lease of `tokens` in place of its owner's lease of that name, or of an unnamed one on the same tokens.
  // If `fits` objects to the table that results, the table is put back as it was.
  Status put(Lease lease, TokenSpan tokens, const std::function<Status()>& fits);
  void insert(Lease lease);
  // These two return whether they removed any lease.
  bool remove_if(const std::string& owner, const std::function<bool(const Lease&)>& is_over);
  bool remove_expired(Time now);
  // Of the owner's unnamed leases on prefixes of `tokens`, ends those that a longer one makes needless. The tokens must
  // have been computed: until then, the longer lease does not protect the shorter one's last block.
  void release_outgrown(const std::string& owner, const KeyPath& path, TokenSpan tokens);
  // Starts the time of every lease on a prefix of `tokens` anew.
  void renew(const KeyPath& path, TokenSpan tokens, Time now);

  // The checkpoint at the end of `path` has been made, so promises of that path need no earlier one.
  void note_checkpoint(const KeyPath& path, TokenSpan tokens);

  [[nodiscard]] Claim claim_on(const Hash& key) const;
  [[nodiscard]] Claim claim_of(const BlockPool& pool, BlockId id) const;
  // Counts the leading tokens that are under a claim at least this strong.
  [[nodiscard]] std::uint32_t covered(const KeyPath& path, TokenSpan tokens, Claim weakest) const;
  // Gives the most blocks that a tier needs to keep all promises. Blocks that several of them share count once.
  [[nodiscard]] std::uint64_t promised_blocks() const;
  [[nodiscard]] std::uint64_t promised_blocks(const std::string& tenant) const;
  [[nodiscard]] const Leases& all() const { return leases_; }
  [[nodiscard]] std::vector<Place> of_owner(const std::string& owner) const;
  // Visits the leases of one owner, or of all.
  void for_each(const std::optional<std::string>& owner, const std::function<void(const Lease&)>& visit) const;
  // Finds the leases on prefixes of `tokens`.
  [[nodiscard]] std::vector<Place> along(const KeyPath& path, TokenSpan tokens) const;

 private:
  using Counts = std::array<std::uint32_t, claim_count>;

  void count_in(Place lease);
  void count_out(Place lease);
  Lease take(Place lease);

  Leases leases_;
  std::uint64_t last_number_ = 0;
  std::unordered_map<Hash, Counts, HashHasher> by_key_;
  // With these, a request costs the same however many leases there are.
  std::unordered_multimap<Hash, Place, HashHasher> by_key_before_tail_;
  std::multimap<std::string, Place> by_owner_;
  std::multimap<Time, Place> by_end_;
  // Tenants have roots of their own, so no block counts for two.
  std::map<std::string, std::uint64_t> promised_by_tenant_;
};

}  // namespace hearth::kvcache
