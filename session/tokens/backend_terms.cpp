#include "session/tokens/backend_terms.h"

namespace hearth::session {

bool can_give_logprobs(const engine::BackendInfo& info) {
  return !info.remote && info.llama_version.empty();
}

Status check_logit_bias(const SamplingChoices& sampling, const engine::BackendInfo& info) {
  for (const auto& [token, bias] : sampling.logit_bias) {
    if (static_cast<std::uint32_t>(token) >= info.vocabulary_size) {
      return fail(ErrorCode::invalid, "logit_bias.{}: is not a token id below {}", token, info.vocabulary_size);
    }
  }
  return {};
}

void add_work(const engine::GenerationSummary& summary, LedgerRow& row) {
  row.computed_tokens += summary.prompt.ready_tokens - summary.prompt.cached_tokens;
  row.preempted_tokens += summary.preempted_tokens;
  row.upstream = summary.upstream;
  row.prefill_seconds += to_seconds(summary.prefill_time);
  row.decode_seconds += to_seconds(summary.decode_time);
}

Outcome outcome_of(engine::FinishReason reason, bool met_stop_string) {
  if (reason == engine::FinishReason::failed) {
    return Outcome::failed;
  }
  if (reason == engine::FinishReason::cancelled) {
    return Outcome::cancelled;
  }
  if (met_stop_string) {
    return Outcome::stop_string;
  }
  return reason == engine::FinishReason::length ? Outcome::length : Outcome::end_turn;
}

}  // namespace hearth::session
