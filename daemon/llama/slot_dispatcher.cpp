#include "daemon/llama/slot_dispatcher.h"

#include <algorithm>

namespace hearth::llama {
namespace {

// A request is sent again only if another slot or file holds over this many tokens more than the server found.
constexpr std::uint32_t worth_starting_again = 128;
constexpr int most_false_starts = 3;
// The server names no token until its character is whole, so a shorter step might end with nothing.
constexpr std::uint32_t shortest_step = 32;

}  // namespace

SlotDispatcher::SlotDispatcher(const Shared& shared, const engine::GenerationRequest& request,
                               const upstream::Cancellation& cancellation)
    : shared_(shared), request_(request), cancellation_(cancellation) {
  shared_.keeper.begin_request(request_, found_);
}

void SlotDispatcher::give_back() {
  if (const std::optional<SlotKeeper::Loan> loan = std::exchange(loan_, std::nullopt)) {
    shared_.keeper.give_back(*loan, request_);
  }
}

Status SlotDispatcher::borrow(const upstream::Completion& step) {
  give_back();
  const Stopwatch waiting(shared_.clock);
  const auto sampled = static_cast<std::uint32_t>(step.prompt.size() - request_.prompt.size());
  const std::uint32_t stretch = std::clamp(request_.max_new_tokens - sampled, 1U, shared_.stretch_tokens);
  HEARTH_ASSIGN(loan_, shared_.keeper.borrow(request_, step.prompt, stretch, cancellation_));
  stretch_end_ = step.prompt.size() + stretch;
  steps_back_ = false;
  if (!has_started_) {
    is_from_file_ = !loan_->file.empty();
    waiting_time_ += waiting.elapsed();
  }
  return {};
}

Result<upstream::SentStep> SlotDispatcher::send(upstream::Completion& step) {
  if (!loan_ || std::exchange(starts_again_, false) ||
      step.prompt.size() + std::min(step.max_tokens, shortest_step) > stretch_end_) {
    HEARTH_TRY(borrow(step));
  }
  const SlotKeeper::Loan& loan = loan_.value();
  if (!loan.cuts.empty()) {
    step.cut_at(loan.cuts.front());
  } else if (const auto room = static_cast<std::uint32_t>(stretch_end_ - step.prompt.size()); room < step.max_tokens) {
    step.max_tokens = room;
    step.is_partial = true;
  }
  // b9222 aborts if a recurrent model's prompt is just what its slot holds, since it cannot take back the last token
  // for its logits. A shorter prompt sends it to a checkpoint first. One token less may be what the slot really holds.
  const auto size = static_cast<std::uint32_t>(step.prompt.size());
  steps_back_ = shared_.needs_checkpoints && shared_.keeper.may_hold_exactly(loan, size) && size > 2 && !steps_back_;
  if (steps_back_) {
    step.cut_at(size - 2);
  }
  step.slot = static_cast<std::int64_t>(loan.slot);
  step_size_ = static_cast<std::uint32_t>(step.prompt.size());
  step_time_.emplace(shared_.clock);
  Server& server = shared_.keeper.server();
  auto transfer = server.link().open(shared_.protocol.write(step, shared_.facts), cancellation_);
  if (!transfer) {
    return server.explain(transfer.error());
  }
  return upstream::SentStep{
      .protocol = &shared_.protocol, .link = &server.link(), .facts = shared_.facts, .transfer = *std::move(transfer)};
}

bool SlotDispatcher::has_better_start(std::uint32_t cached_tokens) {
  const SlotKeeper::Loan& loan = loan_.value();
  starts_again_ = shared_.needs_checkpoints && cached_tokens + worth_starting_again < loan.resumes_at &&
                  shared_.keeper.note_missing_checkpoint(loan, request_) > cached_tokens + worth_starting_again &&
                  ++false_starts_ <= most_false_starts;
  has_started_ = !starts_again_;
  return starts_again_;
}

Status SlotDispatcher::end_step(const upstream::StepEnd& end) {
  SlotKeeper::Loan& loan = loan_.value();
  if (end.has_begun) {
    shared_.keeper.note_step(loan, {.computed = end.computed,
                                    .prompt_size = step_size_,
                                    .extra_cells = end.extra_tokens,
                                    .is_complete = end.is_complete,
                                    .work = step_time_.value().elapsed()});
  }
  if (!end.status) {
    return end.is_servers_fault ? shared_.keeper.server().explain(end.status.error()) : end.status;
  }
  if (!loan.cuts.empty() && end.is_complete && !steps_back_) {
    shared_.keeper.save_cut(loan, request_);
  }
  return {};
}

void SlotDispatcher::complete(engine::GenerationSummary& summary) {
  give_back();
  shared_.keeper.end_request(request_, summary);
  summary.leased_tokens = found_.leased_tokens;
  summary.matched_tokens = found_.matched_tokens;
  summary.engine_crashed = found_.engine_crashed;
  summary.restored.disk = is_from_file_ ? summary.prompt.cached_tokens : 0;
  // This is the request's share of the model's time, so a wait for a slot is no part of it.
  summary.prefill_time -= std::min(summary.prefill_time, waiting_time_);
  // A request that never reached the server has found nothing, which is a count too.
  summary.cache_reported = true;
}

}  // namespace hearth::llama
