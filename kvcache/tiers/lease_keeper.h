#pragma once

#include "kvcache/tiers/hierarchy.h"
#include "kvcache/tiers/lease_file.h"
#include "kvcache/tiers/waiting_checkpoints.h"

namespace hearth::kvcache {

// With many leases, the list on disk is written at most once in this time.
constexpr Duration lease_saving_pause = std::chrono::milliseconds(500);

// A request as the cache sees it.
struct CacheRequest {
  Hash cache_namespace;
  std::string owner;
  std::string tenant;
  Duration retention{};
  RequestUse use;
  bool is_idle_work = false;  // It is no use of its session, so it renews no lease and teaches the policy nothing.
};

// Grants and ends leases, and sees to it that the tiers hold what the leases cover.
//
// Leased blocks are copied down as soon as their request ends, so the device can later evict them without waiting.
// Only checkpoints are kept back from the disk for a while: see `WaitingCheckpoints`.
// Promises are kept by the tier with the most room for them: it never evicts a promised block, and it is promised no
// more than it holds.
class LeaseKeeper {
 public:
  LeaseKeeper(const CacheSettings& device, std::uint32_t context_tokens, const DeviceLink& link,
              HierarchySettings settings, Time now);

  // Ends the leases that have run out. Call it before anything that depends on the time.
  void advance_to(Time now);
  // Renews the leases that a request's prompt hits, and returns how much of it they cover.
  std::uint32_t begin(const CacheRequest& request, TokenSpan prompt, TokenSpan left_branch);
  // Leases the `tokens` that the sequence holds, and copies them down. The sequence is kept until that is done.
  // For a model with a state, this is also called at each checkpoint on the way, with the tokens before it.
  void finish(const CacheRequest& request, const std::shared_ptr<Sequence>& sequence, TokenSpan tokens);

  // A session with a request under way is not idle, however long the request takes.
  void note_running(const std::string& owner) { waiting_.note_activity(owner, now_); }
  // Starts to write all checkpoints that wait for the disk, which frees their room. Returns false if there are none.
  bool write_waiting_checkpoints();

  // These four do what their namesakes in `engine::Backend` do.
  Result<LeaseInfo> lease(const LeaseRequest& request);
  void release(const std::string& owner, const std::optional<std::string>& name);
  void erase(const std::string& owner);
  [[nodiscard]] std::vector<LeaseInfo> leases(const std::optional<std::string>& owner, Time now) const;
  // Lists where promises end on these tokens, which is where their checkpoints must be made.
  [[nodiscard]] std::vector<std::uint32_t> promised_positions(const Hash& cache_namespace, TokenSpan tokens) const;
  [[nodiscard]] std::uint64_t promised_blocks() const { return leases_.promised_blocks(); }
  [[nodiscard]] std::uint64_t promise_room() const { return room_in(promise_tier()); }

  // Collects the transfers that are done, and starts the writes that are due. Returns whether room came free.
  bool collect();
  [[nodiscard]] bool has_something_to_collect() const;
  // Tells whether a write will come due with time alone.
  [[nodiscard]] bool has_timed_work() const;
  [[nodiscard]] bool is_settled() const {
    return tiers_.transfers().empty() && !has_unsaved_leases() && waiting_.empty();
  }
  // Saving may wait for more changes. Call this after `lease_saving_pause` with nothing to do.
  void save_leases_soon() { leases_saved_at_ = Time(); }
  // From now on no write waits, and a tier that is off gets a last try.
  void prepare_to_stop();

  [[nodiscard]] Hierarchy& tiers() { return tiers_; }
  [[nodiscard]] const Hierarchy& tiers() const { return tiers_; }

 private:
  [[nodiscard]] HeldBranch hold(const Hash& root, Tokens tokens, const RequestUse& use);
  void save(Tier tier, const HeldBranch& branch);
  void save_in_each_tier(const HeldBranch& branch);
  // Copies down as much of the tokens as is leased and on the device.
  void save_leased(const std::string& owner, const KeyPath& path, TokenSpan tokens, const RequestUse& use);
  void save_checkpoints(const std::string& owner, const KeyPath& path, TokenSpan tokens, const RequestUse& use);
  [[nodiscard]] bool lacks(Tier tier, const Hash& key) const;
  void write_checkpoints(const std::vector<HeldBranch>& checkpoints);
  void catch_up(Tier tier);
  void save_leases();
  [[nodiscard]] bool has_unsaved_leases() const { return leases_unsaved_ && tiers_.lower(Tier::disk) != nullptr; }
  [[nodiscard]] bool checkpoints_need_writing() const;
  [[nodiscard]] std::vector<CheckpointKeys> checkpoints_to_promise(const KeyPath& path, TokenSpan tokens) const;
  void leases_changed();
  [[nodiscard]] bool leases_need_saving() const;
  [[nodiscard]] Tier promise_tier() const;
  [[nodiscard]] std::uint64_t room_in(Tier tier) const;
  Status check_promises(const LeaseRequest& request) const;
  // One-off prompts are seldom worth the disk's wear, unless memory may be gone before their next turn.
  [[nodiscard]] Claim weakest_on_disk() const { return outlives_unloading_ ? Claim::one_off : Claim::automatic; }

  LeaseTable leases_;
  Hierarchy tiers_;
  Cache& device_ = tiers_.device();
  std::uint64_t context_blocks_;
  bool outlives_unloading_;
  WaitingCheckpoints waiting_;
  LeaseJournal journal_;
  std::shared_ptr<const TierTransfer> lease_write_;  // It is set until that write has been collected.
  bool lease_write_appends_ = false;
  bool leases_unsaved_ = false;
  bool is_stopping_ = false;
  Time leases_saved_at_;
  Time now_;
};

}  // namespace hearth::kvcache
