#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/stopwatch.h"

namespace hearth::engine {
namespace {

// Once so many jobs of a higher priority have been put ahead of one, no more are.
constexpr std::uint32_t most_outranked = 16;

// A slice's further rows of logits are used only if the draft tokens before them were right.
void plan_draws(Batch& batch) {
  for (std::size_t index = 0; index < batch.jobs.size(); ++index) {
    const Slice& slice = batch.step.slices[index];
    for (std::uint32_t row = 0; row < slice.logit_rows; ++row) {
      batch.step.draws.push_back(batch.jobs[index]->sampler->plan(slice.tokens.subspan(1, row)));
    }
  }
}

}  // namespace

Scheduler::Scheduler(Device& device, std::uint32_t context_tokens, const Clock& clock, kvcache::HierarchySettings tiers,
                     Speculation speculation)
    : device_(device),
      info_(device.info().about),
      clock_(clock),
      drafter_(device, speculation, clock),
      keeper_({.block_tokens = device.info().block_tokens,
               .blocks = device.info().blocks,
               .identity = info_.identity,
               .state_blocks = device.info().state_blocks},
              context_tokens, {.memory = &device, .block_bytes = device.info().block_bytes, .wake = [this] { wake(); }},
              std::move(tiers), clock.now()),
      planner_(keeper_, {.step_tokens = device.info().max_step_tokens,
                         .prefill_tokens_beside_decode =
                             std::max(BatchLimits().prefill_tokens_beside_decode, device.info().max_step_tokens / 4),
                         .speculates = speculation != Speculation::off}) {
  info_.context_tokens = context_tokens;
  info_.needs_checkpoints = device.info().state_blocks > 0;
  HEARTH_CHECK(kvcache::blocks_for(context_tokens, device.info().block_tokens) +
                   kvcache::working_blocks(device.info().state_blocks) <=
               device.info().blocks);
}

GenerationId Scheduler::submit(GenerationRequest request, std::shared_ptr<GenerationSink> sink) {
  auto job = make_job(std::move(request), std::move(sink), info_);
  const std::scoped_lock lock(mutex_);
  job->id = ++last_id_;
  arrivals_.push_back(std::move(job));
  work_arrived_.notify_one();
  return last_id_;
}

void Scheduler::cancel(GenerationId id) {
  const std::scoped_lock lock(mutex_);
  if (id <= last_id_) {
    cancellations_.push_back(id);
    stalled_ = false;
    work_arrived_.notify_one();
  }
}

void Scheduler::shut_down() {
  const std::scoped_lock lock(mutex_);
  shutting_down_ = true;
  keeper_.prepare_to_stop();
  work_arrived_.notify_one();
}

void Scheduler::wake() {
  const std::scoped_lock lock(mutex_);
  work_arrived_.notify_one();
}

BackendStats Scheduler::stats() const {
  const std::scoped_lock lock(mutex_);
  const kvcache::PoolUsage& usage = tiers_.device().usage();
  const std::uint64_t block_tokens = tiers_.device().block_tokens();
  const auto running = static_cast<std::size_t>(std::ranges::count_if(jobs_, &Job::running));
  kvcache::ByTier<kvcache::TierStats> tiers = tiers_.stats();
  tiers.device.fault = device_fault_;
  return {.running = static_cast<std::uint32_t>(running),
          .waiting = static_cast<std::uint32_t>(jobs_.size() - running + arrivals_.size()),
          .kv_capacity_tokens = usage.capacity * block_tokens,
          .kv_active_tokens = usage.active * block_tokens,
          .kv_idle_tokens = usage.idle * block_tokens,
          .kv_bytes_per_token = device_.info().block_bytes / block_tokens,
          .evicted_tokens = usage.evicted_tokens,
          .preemptions = planner_.preemptions(),
          .draft_tokens = drafter_.counts().drafted,
          .accepted_draft_tokens = drafter_.counts().accepted,
          .draft_model = drafter_.model_counts(),
          .tiers = std::move(tiers),
          .promised_tokens = keeper_.promised_blocks() * block_tokens,
          .promise_capacity_tokens = keeper_.promise_room() * block_tokens,
          .device_is_lost = device_.is_lost()};
}

std::uint32_t Scheduler::cached_prefix(const Hash& cache_namespace, TokenSpan tokens) const {
  const TierTokens held = resident(cache_namespace, tokens);
  return std::max({held.device, held.host, held.disk});
}

TierTokens Scheduler::resident(const Hash& cache_namespace, TokenSpan tokens) const {
  const std::scoped_lock lock(mutex_);
  return tiers_.resident(cache_namespace, tokens);
}

Result<LeaseInfo> Scheduler::lease(const LeaseRequest& request) {
  const std::scoped_lock lock(mutex_);
  keeper_.advance_to(clock_.now());
  work_arrived_.notify_one();
  return keeper_.lease(request);
}

void Scheduler::release(const std::string& owner, const std::optional<std::string>& name) {
  const std::scoped_lock lock(mutex_);
  keeper_.release(owner, name);
  work_arrived_.notify_one();
}

std::vector<LeaseInfo> Scheduler::leases(const std::optional<std::string>& owner) const {
  const std::scoped_lock lock(mutex_);
  return keeper_.leases(owner, clock_.now());
}

void Scheduler::erase(const std::string& owner) {
  const std::scoped_lock lock(mutex_);
  keeper_.advance_to(clock_.now());
  keeper_.erase(owner);
  work_arrived_.notify_one();
}

void Scheduler::note_reply(const std::string& owner, kvcache::ReplyEnd end, std::uint32_t output_tokens) {
  const std::scoped_lock lock(mutex_);
  for (kvcache::Cache* cache : tiers_.caches()) {
    cache->pool().policy().on_reply(
        {.session = kvcache::session_key(owner), .at = clock_.now(), .end = end, .output_tokens = output_tokens});
  }
}

Status Scheduler::audit() const {
  const std::scoped_lock lock(mutex_);
  return tiers_.audit();
}

bool Scheduler::wait_for_work() {
  std::unique_lock lock(mutex_);
  const auto has_work = [&] {
    return (!jobs_.empty() && !stalled_) || !arrivals_.empty() || keeper_.has_something_to_collect();
  };
  for (bool has_paused = false;;) {
    if (has_paused) {
      keeper_.advance_to(clock_.now());
      keeper_.save_leases_soon();
    }
    if (has_work() || (shutting_down_ && keeper_.is_settled())) {
      return has_work();
    }
    if (keeper_.has_timed_work()) {
      has_paused = work_arrived_.wait_for(lock, kvcache::lease_saving_pause) == std::cv_status::timeout;
    } else {
      work_arrived_.wait(lock);
    }
  }
}

void Scheduler::step() {
  take_messages();
  collect_transfers();
  retire_finished();
  Batch batch = decide();
  Status outcome;
  Duration time{};
  if (!batch.jobs.empty()) {
    const Stopwatch stopwatch(clock_);
    outcome = compute(batch);
    // A stopwatch is used because wall time can step backwards.
    time = stopwatch.elapsed();
    commit(batch, outcome, time);
  }
  for (const auto& job : jobs_) {
    job->report_progress();
  }
  if (outcome) {
    sample(batch, time);
  }
  retire_finished();
}

void Scheduler::take_messages() {
  const std::scoped_lock lock(mutex_);
  keeper_.advance_to(clock_.now());
  for (auto& job : std::exchange(arrivals_, {})) {
    enqueue(std::move(job));
  }
  const bool is_busy = !jobs_.empty() && jobs_.front()->priority > Priority::idle;
  for (const auto& job : jobs_) {
    keeper_.note_running(job->request.owner);
    const bool cancelled = shutting_down_ || (is_busy && job->priority == Priority::idle) ||
                           std::ranges::find(cancellations_, job->id) != cancellations_.end();
    if (cancelled && !job->finished) {
      job->finish(FinishReason::cancelled);
    }
  }
  cancellations_.clear();
}

void Scheduler::enqueue(std::unique_ptr<Job> job) {
  if (!job->finished) {
    job->summary.leased_tokens = keeper_.begin(job->request, job->tokens, std::exchange(job->hints.left_branch, {}));
    job->summary.lost_checkpoint = !job->request.is_idle_work && tiers_.take_cut_short(job->request.owner);
  }
  auto place = jobs_.end();
  for (; place != jobs_.begin(); --place) {
    Job& ahead = **std::prev(place);
    if (ahead.priority >= job->priority || ahead.outranked == most_outranked) {
      break;
    }
    ahead.outranked += ahead.is_spare_work() ? 0 : 1;
  }
  jobs_.insert(place, std::move(job));
  planner_.reconsider_waiting();
}

void Scheduler::collect_transfers() {
  const std::scoped_lock lock(mutex_);
  if (!keeper_.collect()) {
    return;
  }
  planner_.reconsider_waiting();
  for (const auto& job : jobs_) {
    if (job->restore && job->restore->collected && !job->finished) {
      job->end_restore();
    }
  }
}

Batch Scheduler::decide() {
  const std::scoped_lock lock(mutex_);
  Batch batch = planner_.decide(jobs_);
  stalled_ = batch.jobs.empty() && tiers_.is_moving_blocks() && cancellations_.empty();
  return batch;
}

Status Scheduler::compute(Batch& batch) {
  drafter_.draft(batch);
  if (device_.info().draws) {
    plan_draws(batch);
  }
  const Stopwatch stopwatch(clock_);
  HEARTH_TRY(device_.run(batch.step));
  drafter_.note_step(batch, stopwatch.elapsed());
  for (std::size_t index = 0; index < batch.jobs.size(); ++index) {
    if (const Slice& slice = batch.step.slices[index]; !slice.is_draft) {
      drafter_.follow(*batch.jobs[index], static_cast<std::uint32_t>(slice.position + slice.tokens.size()));
    }
  }
  return {};
}

void Scheduler::commit(Batch& batch, const Status& outcome, Duration time) {
  const std::scoped_lock lock(mutex_);
  device_fault_ = outcome ? "" : outcome.error().message;
  // The checkpoints' blocks are released here, under the lock, whether the step worked or not.
  for (const auto& [job, position, sequence] : std::exchange(batch.checkpoints, {})) {
    if (outcome) {
      const TokenSpan tokens = TokenSpan(job->tokens).first(position);
      sequence->commit(tiers_.device().with_state(tokens));
      keeper_.finish(job->request, sequence, tokens);
    }
  }
  for (std::size_t index = 0; index < batch.jobs.size(); ++index) {
    const auto count = static_cast<std::uint32_t>(batch.step.slices[index].tokens.size());
    if (!outcome) {
      batch.jobs[index]->finish(outcome.error());
    } else if (!batch.step.slices[index].is_draft) {
      batch.jobs[index]->commit(count, time * count / batch.tokens);
    }
  }
}

void Scheduler::sample(const Batch& batch, Duration time) {
  std::size_t row = 0;
  for (std::size_t index = 0; index < batch.jobs.size(); ++index) {
    const std::uint32_t rows = batch.step.slices[index].logit_rows;
    if (rows == 1) {
      batch.jobs[index]->extend(device_, row);
    } else if (rows > 1) {
      verify_draft(*batch.jobs[index], index, row, time * rows / batch.tokens);
    }
    row += rows;
  }
  const std::scoped_lock lock(mutex_);
  for (const DraftRoom& room : batch.draft_rooms) {
    drafter_.score(*batch.jobs[room.slice]);
  }
}

// Each token is sampled just as it would be without a draft. A right draft only means that the next logits are ready.
// The slice is committed only now, so that the cache never lists a token that was drafted wrongly.
void Scheduler::verify_draft(Job& job, std::size_t slice, std::size_t first_row, Duration time) {
  const TokenSpan draft = job.draft.tokens();
  std::uint32_t accepted = 0;
  job.extend(device_, first_row);
  while (!job.finished && accepted < draft.size() && job.tokens.back() == draft[accepted]) {
    ++accepted;
    job.extend(device_, first_row + accepted);
  }
  device_.keep(slice, 1 + accepted);
  drafter_.follow(job, job.sequence->length() + 1 + accepted);
  const std::scoped_lock lock(mutex_);
  job.commit(1 + accepted, time);
}

// The draft model may lag only while nothing but the job itself will touch the job's last block.
void Scheduler::catch_up_drafter() {
  std::unique_lock lock(mutex_);
  const bool is_steady = planner_.is_steady(jobs_);
  lock.unlock();
  for (const auto& job : jobs_) {
    if (!is_steady && job->draft.unread > 0) {
      drafter_.catch_up(*job);
    }
  }
}

void Scheduler::leave_cache(Job& job) {
  const TokenSpan computed = TokenSpan(job.tokens).first(job.reached);
  // A failed step leaves blocks that were never written, and a restore under way has the sequence to itself.
  if (!job.running() || job.restore || job.summary.reason == FinishReason::failed) {
    job.sequence.reset();
    job.sequence = std::make_shared<kvcache::Sequence>(tiers_.device(), job.cache_namespace());
    job.sequence->resume(computed);
  }
  keeper_.advance_to(clock_.now());
  const TokenSpan left = computed.first(job.sequence->length());
  job.leave_state();
  keeper_.finish(job.request, job.sequence, left);
  job.sequence.reset();
  const TierTokens held = tiers_.resident(job.cache_namespace(), computed);
  job.summary.stored_tokens = std::max({held.device, held.host, held.disk});
}

void Scheduler::retire_finished() {
  catch_up_drafter();
  Jobs finished;
  {
    const std::scoped_lock lock(mutex_);
    for (auto& job : jobs_) {
      if (!job->finished) {
        continue;
      }
      leave_cache(*job);
      stalled_ = false;
      finished.push_back(std::move(job));
      planner_.reconsider_waiting();
    }
    std::erase(jobs_, nullptr);
  }
  for (const auto& job : finished) {
    job->sink->on_finish(job->summary);
  }
}

}  // namespace hearth::engine
