#include "daemon/llama/slot_keeper.h"

#include <algorithm>

#include "daemon/llama/save_timing.h"
#include "daemon/upstream/tokens/generation.h"

namespace hearth::llama {
namespace {

using namespace std::chrono_literals;
using engine::GenerationRequest;
using kvcache::SessionKind;

// A prefix gets a file of its own only if that spares a later prompt this much.
constexpr std::uint32_t shortest_cut = 256;
// Until the server has counted an image, this much of the pool is set aside for it.
constexpr std::uint32_t cells_for_a_new_image = 2048;
// The server goes on for a moment after its stream is dropped.
constexpr std::uint32_t cells_after_a_drop = 64;
// llama-server checkpoints a hybrid model this far before the end of a prompt, given its usual batch size.
constexpr std::array<std::uint32_t, 2> checkpoint_offsets{516, 4};

bool is_side(const GenerationRequest& request) {
  return request.hints.use.subagent || request.hints.use.kind == SessionKind::one_off;
}

}  // namespace

SlotKeeper::SlotKeeper(SlotStore store, const Setup& setup, const Clock& clock)
    : clock_(clock),
      pool_cells_(setup.pool_tokens),
      needs_checkpoints_(setup.shape.needs_checkpoints),
      store_(std::move(store)) {}

SlotState SlotKeeper::state() const {
  return {slots_, store_.folder().files(), pool_cells_, needs_checkpoints_, clock_.now()};
}

void SlotKeeper::mark_unsaved_slots(bool is_stopping) {
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    Slot& slot = slots_[index];
    const Upkeep& upkeep = upkeep_[index];
    // A one-off prompt is saved only if that is quick, or much quicker than computing it was. Otherwise each question
    // about one long document would write the whole document again.
    const Duration cost = store_.time_to_save(slot.held.cells);
    const bool pays = is_stopping || !upkeep.is_one_off || cost < std::max<Duration>(50ms, upkeep.unsaved_work / 4);
    slot.must_be_saved = !slot.is_busy && upkeep.is_kept && pays && store_.takes_files() && !slot.held.tokens.empty() &&
                         !store_.folder().holds(slot.held, slot.owner);
  }
}

engine::TierTokens SlotKeeper::held_in_tiers(const Hash& cache_namespace, TokenSpan tokens) const {
  engine::TierTokens held;
  for (const Slot& slot : slots_) {
    held.device = std::max(held.device, slot.held.shared_with(cache_namespace, tokens));
  }
  for (const SlotFile& file : store_.folder().files()) {
    held.disk = std::max(held.disk, file.contents.shared_with(cache_namespace, tokens));
  }
  return held;
}

std::uint32_t SlotKeeper::longest_match(const Hash& cache_namespace, TokenSpan tokens) const {
  const engine::TierTokens held = held_in_tiers(cache_namespace, tokens);
  return std::max(held.device, held.disk);
}

std::uint32_t SlotKeeper::cells_for(const GenerationRequest& request, TokenSpan tokens) const {
  std::uint32_t known_until = 0;
  std::uint32_t known_extra = 0;
  const auto learn_from = [&](const SlotContents& contents) {
    if (const std::uint32_t shared = contents.shared_with(request.cache_namespace, tokens); shared > known_until) {
      known_until = shared;
      known_extra = contents.cells - std::min(contents.cells, contents.size());
    }
  };
  if (!request.images.empty()) {
    std::ranges::for_each(slots_, learn_from, &Slot::held);
    std::ranges::for_each(store_.folder().files(), learn_from, &SlotFile::contents);
  }
  const auto is_new = [&](const engine::PromptImage& image) { return image.position >= known_until; };
  const auto new_images = static_cast<std::uint32_t>(std::ranges::count_if(request.images, is_new));
  return static_cast<std::uint32_t>(tokens.size()) + known_extra + (new_images * cells_for_a_new_image);
}

std::vector<std::uint32_t> SlotKeeper::cuts_for(const GenerationRequest& request, std::uint32_t resumes_at) const {
  const engine::RetentionHints& hints = request.hints;
  std::set<std::uint32_t> wanted;
  if (hints.retention > Duration::zero() && hints.use.kind != SessionKind::one_off) {
    wanted.insert(upstream::shared_head_end(request));
    // If this prompt forks from a cached one within its instructions and tools, later prompts often fork at the same
    // place. A model that needs checkpoints can resume there only if that prefix is saved.
    const std::uint32_t fork = longest_match(request.cache_namespace, request.prompt);
    wanted.insert(needs_checkpoints_ && fork <= hints.use.head_tokens ? fork : 0);
  }
  // A promised prefix is usually kept by the file of the whole slot. It needs a file of its own if the model can resume
  // only at checkpoints, or if the whole slot does not fit on the disk.
  const auto size = static_cast<std::uint32_t>(request.prompt.size());
  if (needs_checkpoints_ || !store_.has_room_for(size, hints.owner)) {
    const kvcache::KeyPath path = kvcache::slot_path(request.cache_namespace, request.prompt);
    for (const auto lease : store_.folder().leases().along(path, request.prompt)) {
      wanted.insert(
          lease->claim == kvcache::Claim::promised && lease->path.tokens < hints.messages_end ? lease->path.tokens : 0);
    }
  }
  const std::uint32_t text_end = request.images.empty() ? size : request.images.front().position;
  std::vector<std::uint32_t> cuts;
  for (const std::uint32_t position : wanted) {
    if (store_.takes_files() && position >= (cuts.empty() ? resumes_at : cuts.back()) + shortest_cut &&
        position < text_end) {
      cuts.push_back(position);
    }
  }
  return cuts;
}

void SlotKeeper::begin_request(const GenerationRequest& request, engine::GenerationSummary& summary) {
  const kvcache::KeyPath path = kvcache::slot_path(request.cache_namespace, request.prompt);
  const std::scoped_lock lock(mutex_);
  kvcache::SlotFolder& folder = store_.folder();
  folder.advance_to(clock_.now());
  folder.leases().renew(path, request.prompt, clock_.now());
  summary.leased_tokens = folder.leases().covered(path, request.prompt, kvcache::Claim::one_off);
  summary.matched_tokens = needs_checkpoints_ ? longest_match(request.cache_namespace, request.prompt) : 0;
  summary.engine_crashed = lost_sessions_.erase(request.hints.owner) > 0;
}

void SlotKeeper::end_request(const GenerationRequest& request, engine::GenerationSummary& summary) {
  const std::scoped_lock lock(mutex_);
  summary.met_damage = store_.folder().take_damage(request.hints.owner);
}

Result<std::optional<SlotKeeper::Loan>> SlotKeeper::make_move(const Move& move, Lock& lock) {
  std::optional<Loan> loan = Loan{.slot = move.slot, .run = run_, .resumes_at = move.resumes_at};
  if (move.kind == Move::Kind::use) {
    return loan;
  }
  if (move.kind == Move::Kind::restore) {
    loan->file = move.file->name;
    HEARTH_ASSIGN(const bool is_restored, restore(move.slot, *move.file, lock));
    return is_restored ? loan : std::nullopt;
  }
  HEARTH_TRY(move.kind == Move::Kind::save ? save(move.slot, false, lock) : clear(move.slot, lock));
  return std::optional<Loan>();
}

Result<SlotKeeper::Loan> SlotKeeper::borrow(const GenerationRequest& request, TokenSpan tokens,
                                            std::uint32_t reply_tokens, const upstream::Cancellation& cancellation) {
  Lock lock(mutex_);
  const auto is_lesser = [&](const Waiter& other) { return other.priority < request.priority; };
  const auto own = waiters_.insert(std::ranges::find_if(waiters_, is_lesser), {request.priority});
  const SlotRequest wanted{.cache_namespace = request.cache_namespace,
                           .prompt = tokens,
                           .owner = request.hints.owner,
                           .cells = std::min(cells_for(request, tokens) + reply_tokens, pool_cells_),
                           .is_side = is_side(request)};
  Result<std::optional<Loan>> loan = std::optional<Loan>();
  std::optional<std::uint64_t> ready_run;
  while (loan && !*loan && !cancellation.cancelled()) {
    // The server may also end while a request waits, which has then lost nothing and goes to the next one.
    if (std::exchange(ready_run, run_) != run_) {
      lock.unlock();
      const Status running = server_->ensure_running(cancellation);
      lock.lock();
      loan = running ? loan : running.error();
      continue;
    }
    Move move;
    if (!is_server_occupied_ && std::all_of(waiters_.begin(), own, std::mem_fn(&Waiter::stands_back))) {
      mark_unsaved_slots(false);
      move = next_move(state(), wanted);
      const bool stands_back = move.kind == Move::Kind::stand_back;
      if (std::exchange(own->stands_back, stands_back) != stands_back) {
        changed_.notify_all();
      }
    }
    if (move.kind >= Move::Kind::wait || (move.kind != Move::Kind::use && is_transferring_)) {
      // A cancellation does not wake this thread, so it looks for one now and then.
      changed_.wait_for(lock, 100ms);
    } else {
      loan = make_move(move, lock);
    }
  }
  waiters_.erase(own);
  changed_.notify_all();
  HEARTH_ASSIGN(std::optional<Loan> granted, std::move(loan));
  if (!granted) {
    return fail(ErrorCode::cancelled, "the request was cancelled");
  }
  lend(*granted, request, wanted);
  return *granted;
}

void SlotKeeper::lend(Loan& loan, const GenerationRequest& request, const SlotRequest& wanted) {
  loan.cuts = cuts_for(request, loan.resumes_at);
  store_.folder().note_use(request.cache_namespace, wanted.prompt, wanted.owner, clock_.now());
  Slot& slot = slots_[loan.slot];
  Upkeep& upkeep = upkeep_[loan.slot];
  const std::uint32_t shared = slot.held.shared_with(request.cache_namespace, wanted.prompt);
  const bool is_own = slot.owner == wanted.owner;
  evicted_tokens_ += is_own ? 0 : slot.held.size() - shared;
  // Until the server has cut it off, what follows the shared tokens may be another session's, and must not be saved.
  upkeep = {.holds_only_own = is_own || shared == slot.held.size(),
            .is_one_off = request.hints.use.kind == SessionKind::one_off,
            .used_cells = slot.held.cells,
            .unsaved_tokens = is_own ? upkeep.unsaved_tokens : 0,
            .unsaved_work = is_own ? upkeep.unsaved_work : Duration::zero()};
  if (!loan.file.empty()) {
    slot.fewest_tokens = slot.most_tokens = slot.held.size();
  }
  slot.held.tokens.resize(shared);
  std::erase_if(slot.held.checkpoints, [&](std::uint32_t position) { return position > shared; });
  slot.held.cache_namespace = request.cache_namespace;
  slot.held.cells = wanted.cells;
  slot.owner = wanted.owner;
  slot.is_busy = true;
  slot.is_side = wanted.is_side;
  slot.awaits_tools = false;
  slot.next_prefix.assign(wanted.prompt.begin(), wanted.prompt.begin() + (loan.cuts.empty() ? 0 : loan.cuts.front()));
}

std::uint32_t SlotKeeper::note_missing_checkpoint(const Loan& loan, const GenerationRequest& request) {
  const std::scoped_lock lock(mutex_);
  store_.folder().forget_checkpoint(loan.file, loan.resumes_at);
  slots_[loan.slot].held.checkpoints.clear();
  return best_resumable(state(), request.cache_namespace, request.prompt);
}

bool SlotKeeper::may_hold_exactly(const Loan& loan, std::uint32_t size) {
  const std::scoped_lock lock(mutex_);
  Slot& slot = slots_[loan.slot];
  const bool may_hold = slot.fewest_tokens <= size && size <= slot.most_tokens;
  slot.fewest_tokens = std::min(slot.fewest_tokens, size);
  slot.most_tokens = std::max(slot.most_tokens, size);
  return may_hold;
}

void SlotKeeper::note_step(const Loan& loan, const Outcome& outcome) {
  const std::scoped_lock lock(mutex_);
  if (loan.run != run_) {
    return;
  }
  SlotContents& held = slots_[loan.slot].held;
  Upkeep& upkeep = upkeep_[loan.slot];
  const auto size = static_cast<std::uint32_t>(outcome.computed.size());
  const std::uint32_t resumed_at = std::min(held.size(), size);
  if (needs_checkpoints_) {
    // The state at the end of a slot is no checkpoint once the server has gone past it.
    std::erase_if(held.checkpoints, [&](std::uint32_t position) { return position >= resumed_at; });
    for (const std::uint32_t offset : checkpoint_offsets) {
      if (outcome.prompt_size > resumed_at + offset && outcome.prompt_size - offset < size) {
        held.checkpoints.push_back(outcome.prompt_size - offset);
      }
    }
    if (held.checkpoints.size() > kept_checkpoints) {
      held.checkpoints.erase(held.checkpoints.begin(), held.checkpoints.end() - kept_checkpoints);
    }
    if (outcome.is_complete) {
      held.checkpoints.push_back(size);
    }
  }
  held.tokens.assign(outcome.computed.begin(), outcome.computed.end());
  slots_[loan.slot].prompt_end = std::min(outcome.prompt_size, size);
  slots_[loan.slot].fewest_tokens = size;
  slots_[loan.slot].most_tokens = outcome.is_complete ? size : std::max(outcome.prompt_size, size + 1);
  upkeep.holds_only_own = true;
  upkeep.used_cells = size + outcome.extra_cells + (outcome.is_complete ? 0 : cells_after_a_drop);
  upkeep.unsaved_tokens += size - resumed_at;
  upkeep.unsaved_work += outcome.work;
}

void SlotKeeper::save_cut(Loan& loan, const GenerationRequest& request) {
  Lock lock(mutex_);
  changed_.wait(lock, [this] { return !is_transferring_; });
  Slot& slot = slots_[loan.slot];
  if (loan.run == run_ && slot.held.size() == loan.cuts.front()) {
    // The lease is what gives the file a claim to its room.
    put_lease(request, slot);
    static_cast<void>(save(loan.slot, true, lock));
  }
  loan.cuts.erase(loan.cuts.begin());
  slot.next_prefix.assign(request.prompt.begin(), request.prompt.begin() + (loan.cuts.empty() ? 0 : loan.cuts.front()));
  changed_.notify_all();
}

void SlotKeeper::put_lease(const GenerationRequest& request, const Slot& slot) {
  const engine::RetentionHints& hints = request.hints;
  kvcache::LeaseTable& table = store_.folder().leases();
  const Tokens& tokens = slot.held.tokens;
  const kvcache::KeyPath path = kvcache::slot_path(request.cache_namespace, tokens);
  const Time now = clock_.now();
  table.renew(path, tokens, now);
  if (hints.use.ended) {
    table.remove_if(hints.owner, [](const kvcache::Lease& lease) { return lease.claim != kvcache::Claim::promised; });
  } else if (hints.retention > Duration::zero()) {
    const auto claim = hints.use.kind == SessionKind::one_off ? kvcache::Claim::one_off : kvcache::Claim::automatic;
    static_cast<void>(table.put({.owner = hints.owner,
                                 .tenant = hints.tenant,
                                 .claim = claim,
                                 .ttl = hints.retention,
                                 .until = now + hints.retention,
                                 .path = path},
                                tokens, [] { return Status(); }));
  }
  table.release_outgrown(hints.owner, path, tokens);
  has_unsaved_leases_ = true;
}

void SlotKeeper::schedule_save(std::size_t index) {
  Slot& slot = slots_[index];
  Upkeep& upkeep = upkeep_[index];
  slot.leased_until = {};
  store_.folder().leases().for_each(
      slot.owner, [&](const kvcache::Lease& lease) { slot.leased_until = std::max(slot.leased_until, lease.until); });
  upkeep.is_kept = upkeep.holds_only_own && slot.leased_until > clock_.now();
  upkeep.save_at = slot.used_at + pause_before_saving({.tokens = slot.held.size(),
                                                       .unsaved_tokens = upkeep.unsaved_tokens,
                                                       .unsaved_work = upkeep.unsaved_work,
                                                       .file_bytes = store_.bytes_for(slot.held.cells),
                                                       .time_to_save = store_.time_to_save(slot.held.cells)});
}

void SlotKeeper::give_back(const Loan& loan, const GenerationRequest& request) {
  const std::scoped_lock lock(mutex_);
  Slot& slot = slots_[loan.slot];
  slot.is_busy = false;
  slot.next_prefix.clear();
  slot.used_at = clock_.now();
  slot.held.cells = std::max(upkeep_[loan.slot].used_cells, 1U);
  slot.prompt_end = std::min(slot.prompt_end, slot.held.size());
  if (loan.run != run_) {
    forget(loan.slot);
  } else if (!slot.held.tokens.empty()) {
    put_lease(request, slot);
    schedule_save(loan.slot);
  }
  changed_.notify_all();
}

void SlotKeeper::forget(std::size_t index) {
  slots_[index] = {.is_busy = slots_[index].is_busy};
  upkeep_[index] = {};
}

std::uint32_t SlotKeeper::cached_prefix(const Hash& cache_namespace, TokenSpan tokens) const {
  const std::scoped_lock lock(mutex_);
  const std::uint32_t best = best_resumable(state(), cache_namespace, tokens);
  // The planner asks about prefixes too, whose last token a longer prompt would not compute again.
  return needs_checkpoints_ || best + 1 < tokens.size() ? best : longest_match(cache_namespace, tokens);
}

engine::TierTokens SlotKeeper::resident(const Hash& cache_namespace, TokenSpan tokens) const {
  const std::scoped_lock lock(mutex_);
  return held_in_tiers(cache_namespace, tokens);
}

Result<engine::LeaseInfo> SlotKeeper::lease(const engine::LeaseRequest& request) {
  const std::scoped_lock lock(mutex_);
  store_.folder().advance_to(clock_.now());
  HEARTH_ASSIGN(engine::LeaseInfo granted, store_.promise(request, clock_.now()));
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (slots_[index].owner == request.owner && !slots_[index].is_busy) {
      upkeep_[index].is_one_off = false;
      schedule_save(index);
    }
  }
  has_unsaved_leases_ = true;
  changed_.notify_all();
  return granted;
}

void SlotKeeper::release(const std::string& owner, const std::optional<std::string>& name) {
  const std::scoped_lock lock(mutex_);
  store_.folder().leases().remove_if(owner, [&](const kvcache::Lease& lease) { return !name || lease.name == *name; });
  has_unsaved_leases_ = true;
  changed_.notify_all();
}

std::vector<engine::LeaseInfo> SlotKeeper::leases(const std::optional<std::string>& owner) const {
  const std::scoped_lock lock(mutex_);
  std::vector<kvcache::KeyPath> paths;
  paths.reserve(slots_.size());
  for (const Slot& slot : slots_) {
    paths.push_back(kvcache::slot_path(slot.held.cache_namespace, slot.held.tokens));
  }
  std::vector<engine::LeaseInfo> live;
  store_.folder().leases().for_each(owner, [&](const kvcache::Lease& lease) {
    if (lease.until <= clock_.now()) {
      return;
    }
    engine::TierTokens& held = live.emplace_back(store_.folder().describe(lease)).resident;
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      held.device = std::max(held.device, kvcache::tokens_held(lease, paths[index], slots_[index].held.tokens));
    }
  });
  return live;
}

void SlotKeeper::erase(const std::string& owner) {
  const std::scoped_lock lock(mutex_);
  store_.folder().erase(owner);
  store_.settle();
  lost_sessions_.erase(owner);
  saving_for_ = saving_for_ == owner ? "" : saving_for_;
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (Slot& slot = slots_[index]; slot.owner == owner && !slot.is_busy) {
      // No tenant has this namespace, so the slot is cleared before any request gets it.
      slot = {.held = {.cache_namespace = hash_text("erased"), .cells = slot.held.cells}};
      upkeep_[index] = {.must_be_cleared = true};
    }
  }
  changed_.notify_all();
}

void SlotKeeper::note_reply(const std::string& owner, kvcache::ReplyEnd end) {
  const std::scoped_lock lock(mutex_);
  const auto recency = [&](const Slot& slot) { return slot.owner == owner && !slot.is_busy ? slot.used_at : Time(); };
  if (const auto latest = std::ranges::max_element(slots_, {}, recency); recency(*latest) != Time()) {
    latest->awaits_tools = end == kvcache::ReplyEnd::tool_call;
  }
}

engine::BackendStats SlotKeeper::stats() const {
  const std::scoped_lock lock(mutex_);
  engine::BackendStats stats{.waiting = static_cast<std::uint32_t>(waiters_.size()),
                             .kv_capacity_tokens = pool_cells_,
                             .evicted_tokens = evicted_tokens_,
                             .promised_tokens = store_.promised_tokens()};
  for (const Slot& slot : slots_) {
    stats.running += slot.is_busy ? 1 : 0;
    (slot.is_busy ? stats.kv_active_tokens : stats.kv_idle_tokens) += slot.held.cells;
    stats.tiers.device.stored_tokens += slot.held.size();
  }
  stats.tiers.device.capacity_tokens = pool_cells_;
  stats.tiers.device.used_tokens = stats.kv_active_tokens + stats.kv_idle_tokens;
  stats.tiers.device.evicted_tokens = evicted_tokens_;
  stats.tiers.device.fault = server_->fault();
  stats.tiers.disk = store_.stats();
  stats.promise_capacity_tokens = store_.takes_files() ? stats.tiers.disk.capacity_tokens : 0;
  return stats;
}

}  // namespace hearth::llama
