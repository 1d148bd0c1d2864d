#include "engine/scheduler/batch_planner.h"

#include <algorithm>
#include <utility>

namespace hearth::engine {
namespace {

// Prompts go shortest first, but every so many steps the oldest leads, so that short ones cannot starve it.
constexpr std::uint64_t oldest_first_period = 4;

// A checkpoint at the end of the messages also serves a retry, unless the reply's opening is longer than this.
constexpr std::uint32_t longest_opening = 64;
// A long prompt gets checkpoints at least this far apart, and so far that they take a quarter of the room of its KV.
constexpr std::uint64_t least_checkpoint_interval = 8192;
constexpr std::uint64_t kv_per_checkpoint = 4;

bool is_decoding(const Job& job) {
  return job.pending() == 1 && job.samples();
}

// Tells whether a slice of the batch computes the very token that the job needs next.
bool is_being_computed(const Job& job, const Batch& batch) {
  const std::uint32_t position = job.sequence->length();
  if (position >= job.reusable().size()) {
    return false;
  }
  const TokenSpan needed = TokenSpan(job.tokens).first(position + 1);
  return std::ranges::any_of(batch.jobs, [&](const Job* other) {
    return other->sequence->length() == position && other->cache_namespace() == job.cache_namespace() &&
           std::ranges::equal(needed, TokenSpan(other->tokens).first(needed.size()));
  });
}

// Tells whether a job of the batch is on its way to a checkpoint from which this one could resume.
bool is_being_checkpointed(const Job& job, const Batch& batch) {
  const TokenSpan reusable = job.reusable();
  return std::ranges::any_of(batch.jobs, [&](const Job* other) {
    const auto stop =
        std::ranges::lower_bound(other->stops, std::max(other->sequence->length(), job.sequence->length() + 1));
    return stop != other->stops.end() && *stop <= reusable.size() &&
           other->cache_namespace() == job.cache_namespace() &&
           std::ranges::equal(reusable.first(*stop), TokenSpan(other->tokens).first(*stop));
  });
}

// Finds the youngest job that holds blocks, is younger than `job`, and is not part of the step.
Job* choose_victim(const Job& job, const Jobs& jobs, const Batch& batch) {
  for (auto other = jobs.rbegin(); other->get() != &job; ++other) {
    Job* candidate = other->get();
    if (candidate->running() && !candidate->finished && std::ranges::find(batch.jobs, candidate) == batch.jobs.end()) {
      return candidate;
    }
  }
  return nullptr;
}

// Spare work is always last in the list, so the first job tells whether there is any other.
bool must_stand_aside(const Job& job, const Jobs& jobs) {
  return job.is_spare_work() && !jobs.front()->is_spare_work();
}

// The job gives up its blocks, and resumes from the cache when it is admitted again.
void preempt(Job& job) {
  job.leave_state();
  job.sequence.reset();
  job.draft.unread = 0;
}

// Adds a decoding job's last token, with room for a draft. Returns false if there is no such room.
bool add_with_draft_room(Job& job, std::uint32_t most, Batch& batch) {
  const std::uint32_t room = std::min(most, job.token_limit - job.length() - 1);
  // The last token of the prompt goes alone, because the prompt must be reported as done before the reply starts.
  if (room == 0 || job.length() == job.prompt_tokens ||
      !job.sequence->reserve(job.length() + room, batch.step.copies)) {
    return false;
  }
  batch.draft_rooms.push_back({.slice = batch.step.slices.size(), .tokens = room});
  batch.step.slices.push_back({.tokens = TokenSpan(job.tokens).last(1),
                               .position = job.sequence->length(),
                               .blocks = job.sequence->blocks(),
                               .logit_rows = 1,
                               .state = job.sequence->state()});
  batch.jobs.push_back(&job);
  ++batch.tokens;
  return true;
}

}  // namespace

BatchPlanner::BatchPlanner(kvcache::LeaseKeeper& keeper, const BatchLimits& limits)
    : keeper_(keeper), tiers_(keeper.tiers()), cache_(tiers_.device()), limits_(limits) {
  // Every job that decodes gets its token, and there is still room for prefill.
  limits_.running_jobs = std::clamp(limits.step_tokens / 2, 1U, limits.running_jobs);
}

Batch BatchPlanner::decide(const Jobs& jobs) {
  for (const auto& job : jobs) {
    if (job->running() && !job->finished && !job->restore && must_stand_aside(*job, jobs)) {
      preempt(*job);
    }
  }
  if (std::exchange(admission_due_, false)) {
    admit(jobs);
  }
  for (const auto& job : jobs) {
    take_from_cache(*job, jobs);
  }

  Batch batch;
  std::vector<Job*> prefills;
  const std::uint32_t longest_draft = draft_allowance(jobs);
  bool is_behind_urgent = false;
  for (const auto& job : jobs) {
    if (!job->can_compute()) {
      continue;
    }
    if (is_decoding(*job)) {
      if (!add_with_draft_room(*job, longest_draft, batch)) {
        add(*job, 1, jobs, batch);
      }
    } else if (!is_behind_urgent || job->priority == Priority::urgent) {
      prefills.push_back(job.get());
    }
    is_behind_urgent = is_behind_urgent || job->priority == Priority::urgent;
  }
  if (!prefills.empty()) {
    add_prefills(std::move(prefills), jobs, batch);
    // What this step computes may be the prefix of a waiting job.
    admission_due_ = true;
  }
  return batch;
}

bool BatchPlanner::is_steady(const Jobs& jobs) const {
  const auto continues = [](const auto& job) {
    return job->can_compute() && is_decoding(*job) && job->length() > job->prompt_tokens;
  };
  const std::uint64_t most_blocks = kvcache::blocks_for(limits_.speculative_step_tokens, cache_.block_tokens()) + 1;
  return std::ranges::all_of(jobs, continues) && jobs.size() * most_blocks <= cache_.usage().available();
}

// A job starts only if all its tokens fit beside those of the running ones. Replies are not counted, since most end
// far short of their limit; when they do outgrow the pool, the youngest job is preempted.
void BatchPlanner::admit(const Jobs& jobs) {
  std::uint32_t running = 0;
  std::uint64_t owed = 0;
  for (const auto& job : jobs) {
    if (job->running()) {
      ++running;
      owed += blocks_owed(*job);
    }
  }
  Job* first_refused = nullptr;
  for (const auto& job : jobs) {
    if (job->running() || job->finished || must_stand_aside(*job, jobs)) {
      continue;
    }
    if (running == limits_.running_jobs ||
        (first_refused != nullptr && first_refused->overtaken >= limits_.overtakes)) {
      return;
    }
    const kvcache::Prefix prefix = cache_.look_up(job->cache_namespace(), job->reusable());
    const std::uint64_t needed = blocks_needed(*job) - prefix.active_blocks;
    if (owed + needed > cache_.usage().available()) {
      // Checkpoints that wait for the disk must not keep a request out.
      admission_due_ = keeper_.write_waiting_checkpoints() || admission_due_;
      first_refused = first_refused == nullptr ? job.get() : first_refused;
      continue;
    }
    job->sequence = std::make_shared<kvcache::Sequence>(cache_, job->cache_namespace(), job->request.use);
    job->restored = false;
    job->resume();
    ++running;
    owed += blocks_owed(*job);
    if (first_refused != nullptr) {
      ++first_refused->overtaken;
    }
  }
}

void BatchPlanner::take_from_cache(Job& job, const Jobs& jobs) {
  const auto has_its_sequence = [&] { return job.running() && !job.finished && !job.restore; };
  if (has_its_sequence()) {
    job.resume();
  }
  if (has_its_sequence() && !job.restored && check_idle_room(job)) {
    restore(job, jobs);
  }
  if (has_its_sequence()) {
    check_idle_room(job);
  }
}

bool BatchPlanner::check_idle_room(Job& job) const {
  if (job.priority != Priority::idle) {
    return true;
  }
  const auto checkpoints =
      static_cast<std::uint64_t>(job.stops.end() - std::ranges::lower_bound(job.stops, job.sequence->length()));
  // One more block is for the copy of a tail that the job shares.
  const std::uint64_t blocks = blocks_owed(job) + 1 + (checkpoints * (cache_.state_blocks() + 1));
  if (!cache_.pool().has_unleased_room(blocks)) {
    job.finish(fail(ErrorCode::overloaded, "the KV cache has no room that is not leased"));
  }
  return !job.finished;
}

void BatchPlanner::restore(Job& job, const Jobs& jobs) {
  const std::uint32_t known = job.sequence->length();
  const std::optional<Tier> tier = tiers_.tier_beyond(job.cache_namespace(), job.reusable(), known);
  if (!tier) {
    job.restored = true;
    if (cache_.state_blocks() > 0 && job.summary.prompt.ready_tokens == job.summary.prompt.cached_tokens) {
      job.summary.matched_tokens = tiers_.matched(job.cache_namespace(), job.reusable());
      plan_stops(job);
    }
    const std::uint32_t found = std::max(known, job.summary.matched_tokens);
    job.summary.met_damage = tiers_.take_damage(job.cache_namespace(), job.reusable(), found) || job.summary.met_damage;
    return;
  }
  do {
    job.restore = tiers_.restore(*tier, job.sequence, job.cache_namespace(), job.reusable());
  } while (!job.restore && make_room(job, jobs, Batch()));
}

void BatchPlanner::plan_stops(Job& job) const {
  const auto last = static_cast<std::uint32_t>(job.reusable().size());
  job.stops = keeper_.promised_positions(job.cache_namespace(), job.reusable());
  job.stops.insert(job.stops.end(), job.hints.resume_points.begin(), job.hints.resume_points.end());
  job.stops.push_back(job.hints.stable_head_end);
  job.stops.push_back(job.request.use.head_tokens);
  job.stops.push_back(job.hints.messages_end);
  if (job.hints.messages_end == 0 || job.hints.messages_end > last || last - job.hints.messages_end > longest_opening) {
    job.stops.push_back(last);
  }
  // Save a checkpoint where this prompt forks from a cached one: later requests often fork at the same place.
  if (job.summary.matched_tokens >= job.sequence->length() + cache_.block_tokens()) {
    job.stops.push_back(job.summary.matched_tokens);
  }
  const std::uint64_t interval =
      std::max(least_checkpoint_interval, kv_per_checkpoint * cache_.state_blocks() * cache_.block_tokens());
  for (std::uint64_t position = interval; position < last; position += interval) {
    job.stops.push_back(static_cast<std::uint32_t>(position));
  }
  std::erase_if(job.stops, [&](std::uint32_t stop) { return stop <= job.sequence->length() || stop > last; });
  std::ranges::sort(job.stops);
}

bool BatchPlanner::should_wait(const Job& job, const Batch& batch) const {
  return cache_.state_blocks() > 0 ? is_being_checkpointed(job, batch) : is_being_computed(job, batch);
}

bool BatchPlanner::prepare_checkpoint(const Job& job, std::uint32_t count, const Jobs& jobs, const Batch& batch) {
  const std::uint64_t table = kvcache::blocks_for(job.sequence->length() + count, cache_.block_tokens());
  const std::uint64_t needed = table - job.sequence->blocks().size() + cache_.state_blocks() + 1;
  while (needed > cache_.usage().available()) {
    if (!make_room(job, jobs, batch)) {
      const auto is_other = [&](const auto& other) { return other.get() != &job && other->running(); };
      return !tiers_.is_moving_blocks() && std::ranges::none_of(jobs, is_other);
    }
  }
  return true;
}

std::uint64_t BatchPlanner::blocks_needed(const Job& job) const {
  return kvcache::blocks_for(job.length(), cache_.block_tokens()) + kvcache::working_blocks(cache_.state_blocks());
}

std::uint64_t BatchPlanner::blocks_owed(const Job& job) const {
  return blocks_needed(job) - job.sequence->held_blocks();
}

std::uint32_t BatchPlanner::draft_allowance(const Jobs& jobs) const {
  if (!limits_.speculates) {
    return 0;
  }
  std::uint32_t decoding = 0;
  for (const auto& job : jobs) {
    // Nothing is drafted beside a prompt, whose real tokens make better use of the step.
    if (job->can_compute() && !is_decoding(*job)) {
      return 0;
    }
    decoding += job->can_compute() ? 1 : 0;
  }
  const std::uint32_t share = std::min(limits_.speculative_step_tokens, limits_.step_tokens) / std::max(decoding, 1U);
  // Drafts must not take a block that a real token needs. Each job may need an extra one to copy a shared tail.
  const std::uint64_t most_blocks = decoding * (kvcache::blocks_for(share, cache_.block_tokens()) + 1);
  return share == 0 || most_blocks > cache_.usage().available() ? 0 : share - 1;
}

void BatchPlanner::add_prefills(std::vector<Job*> prefills, const Jobs& jobs, Batch& batch) {
  std::erase_if(prefills, [](const Job* job) { return !job->running(); });
  if (prefills.empty()) {
    return;
  }
  const bool oldest_leads = ++prefill_steps_ % oldest_first_period == 0;
  std::stable_sort(prefills.begin() + (oldest_leads ? 1 : 0), prefills.end(), [](const Job* left, const Job* right) {
    return std::pair(right->priority, left->pending()) < std::pair(left->priority, right->pending());
  });

  std::uint32_t end = limits_.step_tokens;
  // Spare work takes short steps too, since a request that arrives has to wait for the end of one.
  if (batch.tokens > 0 || prefills.front()->is_spare_work()) {
    end = std::min(end, batch.tokens + limits_.prefill_tokens_beside_decode);
  }
  for (Job* job : prefills) {
    if (batch.tokens < end && job->running() && !should_wait(*job, batch)) {
      add(*job, std::min(job->pending(), end - batch.tokens), jobs, batch);
    }
  }
}

void BatchPlanner::add(Job& job, std::uint32_t count, const Jobs& jobs, Batch& batch) {
  const std::uint32_t position = job.sequence->length();
  if (const auto stop = std::ranges::upper_bound(job.stops, position); stop != job.stops.end()) {
    count = std::min(count, *stop - position);
  }
  const bool saves_state = job.sequence->has_moved_state() && std::ranges::binary_search(job.stops, position);
  if (saves_state && !prepare_checkpoint(job, count, jobs, batch)) {
    return;
  }
  while (!job.sequence->reserve(position + count, batch.step.copies)) {
    if (!make_room(job, jobs, batch)) {
      // It keeps its blocks and sits this step out. The oldest job never waits for long: it can preempt all others.
      return;
    }
  }
  if (auto copy = saves_state ? job.sequence->copy_state(batch.step.copies) : nullptr) {
    batch.checkpoints.push_back({.job = &job, .position = position, .sequence = std::move(copy)});
  }
  const bool wants_logits = job.samples() && count == job.pending();
  batch.step.slices.push_back({.tokens = TokenSpan(job.tokens).subspan(position, count),
                               .position = position,
                               .blocks = job.sequence->blocks(),
                               .logit_rows = wants_logits ? 1U : 0U,
                               .state = job.sequence->state()});
  batch.jobs.push_back(&job);
  batch.tokens += count;
}

bool BatchPlanner::make_room(const Job& job, const Jobs& jobs, const Batch& batch) {
  if (keeper_.write_waiting_checkpoints()) {
    return !tiers_.is_moving_blocks();
  }
  Job* victim = tiers_.is_moving_blocks() ? nullptr : choose_victim(job, jobs, batch);
  if (victim == nullptr) {
    return false;
  }
  preempt(*victim);
  ++preemptions_;
  return true;
}

}  // namespace hearth::engine
