#include "kvcache/tiers/lease_keeper.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/units.h"

namespace hearth::kvcache {
namespace {

// A tier is off after a failed write. One that was never set up is not.
bool is_turned_off(const LowerTier* tier) {
  return tier != nullptr && !tier->takes_blocks();
}

}  // namespace

LeaseKeeper::LeaseKeeper(const CacheSettings& device, std::uint32_t context_tokens, const DeviceLink& link,
                         HierarchySettings settings, Time now)
    : tiers_(device, link, settings, leases_, now),
      context_blocks_(blocks_for(context_tokens, device.block_tokens) + working_blocks(device.state_blocks)),
      outlives_unloading_(settings.outlives_unloading) {
  advance_to(now);
  leases_changed();
}

void LeaseKeeper::advance_to(Time now) {
  now_ = now;
  for (Cache* cache : tiers_.caches()) {
    cache->pool().set_time(now);
  }
  if (leases_.remove_expired(now)) {
    leases_changed();
  }
}

std::uint32_t LeaseKeeper::begin(const CacheRequest& request, TokenSpan prompt, TokenSpan left_branch) {
  if (request.is_idle_work) {
    return 0;
  }
  const auto kept = static_cast<std::uint32_t>(std::ranges::mismatch(left_branch, prompt).in1 - left_branch.begin());
  const KeyPath path = device_.path_of(request.cache_namespace, prompt);
  for (Cache* cache : tiers_.caches()) {
    cache->pool().policy().on_request({.use = request.use, .at = now_, .prompt_tokens = path.tokens});
    cache->abandon(request.cache_namespace, left_branch, kept);
  }
  leases_.renew(path, prompt, now_);
  return leases_.covered(path, prompt, Claim::one_off);
}

void LeaseKeeper::finish(const CacheRequest& request, const std::shared_ptr<Sequence>& sequence, TokenSpan tokens) {
  sequence->record_owner();
  if (tokens.empty()) {
    return;
  }
  const KeyPath path = device_.path_of(request.cache_namespace, tokens);
  if (!request.is_idle_work) {
    leases_.renew(path, tokens, now_);
  }
  if (request.use.ended) {
    leases_.remove_if(request.owner, [](const Lease& lease) { return lease.claim != Claim::promised; });
  } else if (request.retention > Duration::zero()) {
    const auto kept = thin_checkpoints(tiers_.checkpoints_on(path.root, tokens), path.tokens, request.use.head_tokens);
    const Status added =
        leases_.put({.owner = request.owner,
                     .tenant = request.tenant,
                     .claim = request.use.kind == SessionKind::one_off ? Claim::one_off : Claim::automatic,
                     .ttl = request.retention,
                     .until = now_ + request.retention,
                     .path = path,
                     .checkpoints = device_.keys_of(kept, path, tokens)},
                    tokens, [] { return Status(); });
    HEARTH_CHECK(added.ok());
  }
  leases_.release_outgrown(request.owner, path, tokens);
  leases_.note_checkpoint(path, tokens);
  leases_changed();
  note_running(request.owner);
  if (device_.state_blocks() > 0) {
    save_checkpoints(request.owner, path, tokens, request.use);
  } else {
    save_in_each_tier({sequence, path, Tokens(tokens.begin(), tokens.end()), request.use});
  }
}

HeldBranch LeaseKeeper::hold(const Hash& root, Tokens tokens, const RequestUse& use) {
  HeldBranch branch{.sequence = Sequence::holding(device_, root, tokens), .tokens = std::move(tokens), .use = use};
  branch.tokens.resize(branch.sequence->length());
  branch.path = KeyPath::of(root, branch.tokens, device_.block_tokens());
  return branch;
}

void LeaseKeeper::save(Tier tier, const HeldBranch& branch) {
  const auto& [sequence, path, tokens, use] = branch;
  if (!tiers_.lower(tier) || tokens.empty()) {
    return;
  }
  const Claim weakest_saved = tier == Tier::disk ? weakest_on_disk() : Claim::one_off;
  // A one-off prompt never takes the place of a conversation.
  const bool is_minor = use.kind == SessionKind::one_off && leases_.covered(path, tokens, Claim::promised) == 0;
  const Claim for_conversations = tier == promise_tier() ? Claim::automatic : Claim::promised;
  const TokenSpan leased = TokenSpan(tokens).first(leases_.covered(path, tokens, weakest_saved));
  if (device_.state_blocks() > 0 && leased.size() < tokens.size()) {
    return;
  }
  if (auto transfer =
          tiers_.lower(tier)->save(sequence, path.root, leased, use, is_minor ? Claim::one_off : for_conversations)) {
    tiers_.track(std::move(transfer));
  }
}

void LeaseKeeper::save_in_each_tier(const HeldBranch& branch) {
  for (const Tier tier : lower_tiers) {
    save(tier, branch);
  }
}

bool LeaseKeeper::lacks(Tier tier, const Hash& key) const {
  return tiers_.lower(tier) != nullptr && tiers_.lower(tier)->cache().pool().index().find(key) == no_block;
}

void LeaseKeeper::save_checkpoints(const std::string& owner, const KeyPath& path, TokenSpan tokens,
                                   const RequestUse& use) {
  const LowerTier* const disk = tiers_.lower(Tier::disk);
  const auto is_worth_writing_now = [&](std::uint32_t position) {
    const std::vector<std::uint32_t> written = disk->cache().checkpoints({.root = path.root}, tokens.first(position));
    return position - (written.empty() ? 0 : written.back()) > most_unwritten_tokens;
  };
  const std::vector<CheckpointKeys> held =
      device_.keys_of(device_.checkpoints({.root = path.root}, tokens), path, tokens);
  for (const CheckpointKeys& checkpoint : std::views::reverse(held)) {
    const Hash& key = checkpoint.keys.back();
    const Claim claim = leases_.claim_on(key);
    // The newest is also offered to a tier that has it, which counts as a use of the whole branch.
    const bool is_newest = &checkpoint == &held.back();
    const bool is_for_disk = lacks(Tier::disk, key) && disk->takes_blocks() && claim >= weakest_on_disk();
    const bool is_for_host = is_newest || lacks(Tier::host, key);
    if (claim == Claim::none || (!is_for_host && (!is_for_disk || waiting_.has(owner, key)))) {
      continue;
    }
    HeldBranch branch = hold(path.root, device_.with_state(tokens.first(checkpoint.position)), use);
    if (is_for_host) {
      save(Tier::host, branch);
    }
    if (is_newest && (!is_for_disk || is_worth_writing_now(checkpoint.position))) {
      save(Tier::disk, branch);
    } else if (is_for_disk) {
      waiting_.add(owner, key, std::move(branch), now_);
    }
  }
}

void LeaseKeeper::save_leased(const std::string& owner, const KeyPath& path, TokenSpan tokens, const RequestUse& use) {
  if (device_.state_blocks() > 0) {
    save_checkpoints(owner, path, tokens, use);
  } else {
    save_in_each_tier(hold(path.root, Tokens(tokens.begin(), tokens.end()), use));
  }
}

void LeaseKeeper::write_checkpoints(const std::vector<HeldBranch>& checkpoints) {
  for (const HeldBranch& checkpoint : checkpoints) {
    save(Tier::disk, checkpoint);
    leases_unsaved_ = true;
  }
}

bool LeaseKeeper::write_waiting_checkpoints() {
  const bool has_any = !waiting_.empty();
  write_checkpoints(waiting_.take_all());
  return has_any;
}

// Copies down what a tier has missed while it was off, as far as the device still has it.
void LeaseKeeper::catch_up(Tier tier) {
  leases_changed();
  for (const Lease& lease : leases_.all()) {
    if (lease.resumable_in(device_.pool()) > lease.resumable_in(tiers_.lower(tier)->cache().pool())) {
      const Tokens tokens = lease.path.read_from(device_.pool());
      const SessionKind kind = lease.claim == Claim::one_off ? SessionKind::one_off : SessionKind::chat;
      save_leased(lease.owner, KeyPath::of(lease.path.root, tokens, device_.block_tokens()), tokens,
                  {.session = session_key(lease.owner), .kind = kind});
    }
  }
}

std::uint64_t LeaseKeeper::room_in(Tier tier) const {
  if (tier == Tier::device) {
    return device_.usage().capacity - context_blocks_;
  }
  return tiers_.lower(tier) && tiers_.lower(tier)->takes_blocks() ? tiers_.lower(tier)->cache().usage().capacity : 0;
}

Tier LeaseKeeper::promise_tier() const {
  if (outlives_unloading_) {
    return Tier::disk;
  }
  return std::ranges::max({Tier::disk, Tier::host, Tier::device}, {},
                          [this](Tier tier) { return std::pair(room_in(tier), tier == Tier::device); });
}

Status LeaseKeeper::check_promises(const LeaseRequest& request) const {
  const std::uint64_t room = promise_room();
  const auto tenant_room = static_cast<std::uint64_t>(static_cast<double>(room) * request.tenant_share);
  const auto tokens = [&](std::uint64_t blocks) { return format_count(blocks * device_.block_tokens()); };
  if (promised_blocks() > room) {
    const char* for_disk = outlives_unloading_ ? "--disk-cache" : "--disk-cache or --kv-memory";
    return fail(ErrorCode::overloaded, "with these {} tokens, {} would be promised, but there is room for {}; raise {}",
                format_count(request.tokens.size()), tokens(promised_blocks()), tokens(room),
                promise_tier() == Tier::host ? "--host-cache" : for_disk);
  }
  if (const std::uint64_t taken = leases_.promised_blocks(request.tenant); taken > tenant_room) {
    return fail(ErrorCode::overloaded, "with these {} tokens, {} would be promised to this tenant, whose share is {}",
                format_count(request.tokens.size()), tokens(taken), tokens(tenant_room));
  }
  return {};
}

// A promise is for the checkpoint at its end. Until a request has made that one, it also keeps the nearest before it.
std::vector<CheckpointKeys> LeaseKeeper::checkpoints_to_promise(const KeyPath& path, TokenSpan tokens) const {
  if (device_.state_blocks() == 0) {
    return {};
  }
  std::vector<std::uint32_t> positions{path.tokens};
  if (const auto held = tiers_.checkpoints_on(path.root, tokens); !held.empty() && held.back() < path.tokens) {
    positions.insert(positions.begin(), held.back());
  }
  return device_.keys_of(positions, path, tokens);
}

Result<LeaseInfo> LeaseKeeper::lease(const LeaseRequest& request) {
  HEARTH_TRY(check_lease_request(request));
  const KeyPath path = device_.path_of(request.cache_namespace, request.tokens);
  Lease lease = promise_from(request, path, now_);
  lease.checkpoints = checkpoints_to_promise(path, request.tokens);
  HEARTH_TRY(leases_.put(lease, request.tokens, [&] { return check_promises(request); }));
  leases_changed();

  // What was computed under no lease, or a weak one, has not been copied down yet.
  const TierTokens held = tiers_.resident(request.cache_namespace, request.tokens);
  const RequestUse use{.session = session_key(request.owner), .kind = SessionKind::chat};
  const bool is_unsaved =
      held.device > held[promise_tier()] || (tiers_.lower(Tier::disk) != nullptr && held.device > held.disk);
  if (is_unsaved) {
    save_leased(request.owner, path, request.tokens, use);
  }
  return lease.describe(tiers_.pools());
}

void LeaseKeeper::release(const std::string& owner, const std::optional<std::string>& name) {
  if (leases_.remove_if(owner, [&](const Lease& lease) { return !name || lease.name == *name; })) {
    leases_changed();
  }
}

void LeaseKeeper::erase(const std::string& owner) {
  waiting_.drop(owner);
  tiers_.take_cut_short(owner);
  release(owner, std::nullopt);
  for (Cache* cache : tiers_.caches()) {
    cache->pool().erase_owner(session_key(owner));
  }
  journal_.forget(owner);
  leases_unsaved_ = true;
}

std::vector<LeaseInfo> LeaseKeeper::leases(const std::optional<std::string>& owner, Time now) const {
  std::vector<LeaseInfo> found;
  leases_.for_each(owner, [&](const Lease& lease) {
    if (lease.until > now) {
      found.push_back(lease.describe(tiers_.pools()));
    }
  });
  return found;
}

std::vector<std::uint32_t> LeaseKeeper::promised_positions(const Hash& cache_namespace, TokenSpan tokens) const {
  const KeyPath path = device_.path_of(cache_namespace, tokens);
  std::vector<std::uint32_t> positions;
  for (const LeaseTable::Place lease : leases_.along(path, tokens)) {
    if (lease->claim == Claim::promised) {
      positions.push_back(lease->path.tokens);
    }
  }
  return positions;
}

void LeaseKeeper::leases_changed() {
  for (Cache* cache : tiers_.caches()) {
    cache->pool().claims_changed();
  }
  waiting_.drop_if([this](const Hash& key) { return leases_.claim_on(key) < weakest_on_disk(); });
  // More is promised than there is room for only after a tier has failed or shrunk. Requests then come first.
  const std::uint64_t on_device = promise_tier() == Tier::device ? std::min(promised_blocks(), promise_room()) : 0;
  device_.pool().set_aside(static_cast<std::uint32_t>(on_device));
  leases_unsaved_ = true;
}

// Finding the changes takes a look at every lease, so with many of them one write waits for more changes.
bool LeaseKeeper::leases_need_saving() const {
  constexpr std::size_t few_leases = 100;
  const bool is_due = is_stopping_ || leases_.all().size() <= few_leases ||
                      std::chrono::abs(now_ - leases_saved_at_) >= lease_saving_pause;
  return has_unsaved_leases() && is_due && !lease_write_;
}

void LeaseKeeper::save_leases() {
  const LowerTier& disk = *tiers_.lower(Tier::disk);
  const auto held_of = [&](const Lease& lease) {
    return HeldOnDisk{.tokens = lease.path.tokens_in(disk.cache().pool()),
                      .resumable = lease.resumable_in(disk.cache().pool()),
                      .awaits_checkpoint = waiting_.has(lease.owner) || tiers_.was_cut_short(lease.owner)};
  };
  if (LeaseWrite write = journal_.next_write(leases_, held_of, weakest_on_disk()); !write.bytes.empty()) {
    lease_write_appends_ = !write.replaces_file;
    const std::shared_ptr<TierTransfer> transfer = disk.save_leases(std::move(write));
    tiers_.track(transfer);
    lease_write_ = transfer;
  }
  leases_unsaved_ = false;
  leases_saved_at_ = now_;
}

bool LeaseKeeper::checkpoints_need_writing() const {
  return is_stopping_ ? !waiting_.empty() : waiting_.has_idle(now_);
}

bool LeaseKeeper::collect() {
  ByTier<bool> was_off;
  for (const Tier tier : lower_tiers) {
    was_off[tier] = is_turned_off(tiers_.lower(tier));
  }
  const bool room_came_free = tiers_.collect([this] { leases_changed(); });
  if (lease_write_ && lease_write_->collected && !std::exchange(lease_write_, nullptr)->outcome) {
    // A failed append may have left half a record, behind which nothing can be read.
    journal_.start_over();
    leases_unsaved_ = leases_unsaved_ || lease_write_appends_;
  }
  for (const Tier tier : lower_tiers) {
    if (was_off[tier] && tiers_.lower(tier)->takes_blocks()) {
      catch_up(tier);
    } else if (was_off[tier] && tiers_.lower(tier)->is_probe_due()) {
      tiers_.track(tiers_.lower(tier)->probe());
    }
  }
  if (checkpoints_need_writing()) {
    write_checkpoints(is_stopping_ ? waiting_.take_all() : waiting_.take_idle(now_));
  }
  if (leases_need_saving()) {
    save_leases();
  }
  return room_came_free;
}

bool LeaseKeeper::has_something_to_collect() const {
  const auto is_probe_due = [this](Tier tier) { return tiers_.lower(tier) && tiers_.lower(tier)->is_probe_due(); };
  return leases_need_saving() || checkpoints_need_writing() || std::ranges::any_of(lower_tiers, is_probe_due) ||
         std::ranges::any_of(tiers_.transfers(), [](const auto& transfer) { return transfer->done.load(); });
}

bool LeaseKeeper::has_timed_work() const {
  const auto is_off = [this](Tier tier) { return is_turned_off(tiers_.lower(tier)); };
  return has_unsaved_leases() || !waiting_.empty() || std::ranges::any_of(lower_tiers, is_off);
}

void LeaseKeeper::prepare_to_stop() {
  is_stopping_ = true;
  for (const Tier tier : lower_tiers) {
    if (tiers_.lower(tier)) {
      tiers_.lower(tier)->probe_soon();
    }
  }
}

}  // namespace hearth::kvcache
