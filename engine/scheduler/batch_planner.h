#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/device/device.h"
#include "engine/scheduler/job.h"

namespace hearth::engine {

struct BatchLimits {
  std::uint32_t step_tokens = 0;
  // This limit sets how long a streaming reply pauses for another request's prompt.
  std::uint32_t prefill_tokens_beside_decode = 64;
  std::uint32_t running_jobs = 64;
  // Once this many younger jobs have passed one that waits for room, no more do.
  std::uint32_t overtakes = 16;
  bool speculates = false;
  // Drafts fill a step up to this many tokens. Past that it is bound by arithmetic, so drafting saves no time.
  std::uint32_t speculative_step_tokens = 12;
};

// Jobs are kept in the order in which they are served: by priority, and then oldest first.
using Jobs = std::vector<std::unique_ptr<Job>>;

// The step's block copies will save the job's state at this position.
struct PlannedCheckpoint {
  Job* job;
  std::uint32_t position;
  std::shared_ptr<kvcache::Sequence> sequence;
};

// The blocks of this slice have room for so many draft tokens after its one token.
struct DraftRoom {
  std::size_t slice;
  std::uint32_t tokens;
};

struct Batch {
  Step step;
  std::vector<Job*> jobs;  // There is one for each slice.
  std::uint32_t tokens = 0;
  std::vector<PlannedCheckpoint> checkpoints;
  std::vector<DraftRoom> draft_rooms;
};

// Decides what the next step computes, and gets the blocks for it. It knows nothing of models or threads.
class BatchPlanner {
 public:
  BatchPlanner(kvcache::LeaseKeeper& keeper, const BatchLimits& limits);

  // The batch points into the jobs, and holds until one of them changes.
  [[nodiscard]] Batch decide(const Jobs& jobs);
  // Tells whether the next step will only continue replies, and so neither share a job's last block nor preempt it.
  [[nodiscard]] bool is_steady(const Jobs& jobs) const;
  // A job came or went, so one that is waiting may fit now.
  void reconsider_waiting() { admission_due_ = true; }
  [[nodiscard]] std::uint64_t preemptions() const { return preemptions_; }

 private:
  void admit(const Jobs& jobs);
  // Lets a running job skip what the device holds by now, or start to fetch what a lower tier does.
  void take_from_cache(Job& job, const Jobs& jobs);
  // Ends idle work that could not go on without evicting a leased block. Returns false if it did.
  bool check_idle_room(Job& job) const;
  // Fetches what the lower tiers have for a job that was admitted, one tier at a time.
  void restore(Job& job, const Jobs& jobs);
  void plan_stops(Job& job) const;
  // Tells whether the job should wait, because a slice of the batch is computing what it needs.
  [[nodiscard]] bool should_wait(const Job& job, const Batch& batch) const;
  // Tries to make room for a checkpoint beside `count` tokens. Returns false if the job should wait for room instead.
  bool prepare_checkpoint(const Job& job, std::uint32_t count, const Jobs& jobs, const Batch& batch);
  // Lets go of the checkpoints that wait for the disk, or else preempts a younger job. Returns false if there is
  // neither, or if transfers are about to give room back.
  bool make_room(const Job& job, const Jobs& jobs, const Batch& batch);
  [[nodiscard]] std::uint64_t blocks_needed(const Job& job) const;
  // Counts the blocks that a running job has yet to take for the tokens that it has.
  [[nodiscard]] std::uint64_t blocks_owed(const Job& job) const;
  // Preempts younger jobs if it must. The job itself may be left out of the step.
  void add(Job& job, std::uint32_t count, const Jobs& jobs, Batch& batch);
  // Gives the number of draft tokens that each decoding job may add to this step.
  [[nodiscard]] std::uint32_t draft_allowance(const Jobs& jobs) const;
  void add_prefills(std::vector<Job*> prefills, const Jobs& jobs, Batch& batch);

  kvcache::LeaseKeeper& keeper_;
  kvcache::Hierarchy& tiers_;
  kvcache::Cache& cache_;
  BatchLimits limits_;
  bool admission_due_ = false;
  std::uint64_t prefill_steps_ = 0;
  std::uint64_t preemptions_ = 0;
};

}  // namespace hearth::engine
