#pragma once

#include <array>
#include <string_view>

#include "engine/api/sampling.h"

namespace hearth::session {

// The sampling settings that a request has chosen. What it leaves unset is up to the model.
struct SamplingChoices {
  std::optional<float> temperature;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<float> repetition_penalty;
  std::optional<std::uint32_t> top_k;
  std::vector<std::pair<Token, float>> logit_bias;
  std::uint64_t seed = 0;
  // If this is set, the reply's text comes with log probabilities, and so many alternatives for each token.
  std::optional<std::uint32_t> top_logprobs;

  [[nodiscard]] engine::SamplingSettings over(const engine::SamplingSettings& usual) const {
    return {.temperature = temperature.value_or(usual.temperature),
            .top_k = top_k.value_or(usual.top_k),
            .top_p = top_p.value_or(usual.top_p),
            .min_p = min_p.value_or(usual.min_p),
            .presence_penalty = presence_penalty.value_or(usual.presence_penalty),
            .frequency_penalty = frequency_penalty.value_or(usual.frequency_penalty),
            .repetition_penalty = repetition_penalty.value_or(usual.repetition_penalty),
            .logit_bias = logit_bias,
            .seed = seed,
            .top_logprobs = top_logprobs,
            .stated = {.temperature = temperature || usual.stated.temperature,
                       .top_k = top_k || usual.stated.top_k,
                       .top_p = top_p || usual.stated.top_p,
                       .min_p = min_p || usual.stated.min_p,
                       .presence_penalty = presence_penalty || usual.stated.presence_penalty,
                       .frequency_penalty = frequency_penalty || usual.stated.frequency_penalty,
                       .repetition_penalty = repetition_penalty || usual.stated.repetition_penalty}};
  }
};

// A setting that is a real number, with the range that requests and config.toml are both held to.
struct SamplingKey {
  std::string_view name;
  std::optional<float> SamplingChoices::* member;
  double lowest;
  double highest;
};

constexpr auto sampling_keys =
    std::to_array<SamplingKey>({{"temperature", &SamplingChoices::temperature, 0, 2},
                                {"top_p", &SamplingChoices::top_p, 0, 1},
                                {"min_p", &SamplingChoices::min_p, 0, 1},
                                {"presence_penalty", &SamplingChoices::presence_penalty, -2, 2},
                                {"frequency_penalty", &SamplingChoices::frequency_penalty, -2, 2},
                                {"repetition_penalty", &SamplingChoices::repetition_penalty, 0.01, 100}});

}  // namespace hearth::session
