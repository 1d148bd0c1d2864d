#pragma once

#include "engine/api/backend.h"
#include "session/types/ledger_row.h"
#include "session/types/sampling_choices.h"

// What a backend accepts and what it reports, alike for a turn and for a completion.
namespace hearth::session {

constexpr std::string_view no_logprobs_note = "logprobs were left out, since only the built-in engine gives them";

[[nodiscard]] bool can_give_logprobs(const engine::BackendInfo& info);
Status check_logit_bias(const SamplingChoices& sampling, const engine::BackendInfo& info);

// Adds the tokens that were computed, and the time that they took.
void add_work(const engine::GenerationSummary& summary, LedgerRow& row);
[[nodiscard]] Outcome outcome_of(engine::FinishReason reason, bool met_stop_string);

}  // namespace hearth::session
