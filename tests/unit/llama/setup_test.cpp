#include "daemon/llama/setup.h"

#include <doctest/doctest.h>

namespace hearth::llama {
namespace {

constexpr std::uint64_t gibibyte = 1U << 30U;

// This has the sizes of Qwen3.8-27B at four bits, whose KV takes 64 KiB a token.
SetupRequest large_model_on(std::uint64_t gpu_gibibytes, std::uint64_t host_gibibytes) {
  SetupRequest request{
      .shape = {.trained_tokens = 262'144, .weight_bytes = 16 * gibibyte, .kv_values_per_token = 32'768},
      .options = {.device = engine::DeviceChoice::automatic},
      .host_memory_bytes = host_gibibytes * gibibyte};
  if (gpu_gibibytes > 0) {
    request.program.gpus = {{"card", gpu_gibibytes * gibibyte}};
  }
  return request;
}

TEST_CASE("the context fills the card, and is never too short for an agent") {
  CHECK(plan_setup(large_model_on(24, 32))->context_tokens == 98'304);
  CHECK(plan_setup(large_model_on(96, 32))->pool_tokens == 262'144);
  CHECK(plan_setup(large_model_on(6, 32))->context_tokens == 32'768);
  CHECK(plan_setup(large_model_on(0, 16))->context_tokens == 32'768);
  CHECK(plan_setup(large_model_on(0, 40))->context_tokens == 131'072);
}

TEST_CASE("the user's sizes outrank hearth's, and only flags that can change the KV void the files") {
  SetupRequest request = large_model_on(24, 32);
  const Hash usual = plan_setup(request)->identity;
  request.user_arguments = {"-c", "50000", "-np", "2", "-ngl", "40", "--threads", "6"};
  CHECK(plan_setup(request)->context_tokens == 50'000);
  CHECK(plan_setup(request)->identity == usual);
  request.options.context_tokens = 60'000;
  CHECK(!plan_setup(request).ok());

  request.options.context_tokens = 0;
  request.user_arguments = {"-ctk", "q8_0", "-ctv", "q8_0"};
  CHECK(plan_setup(request)->context_tokens > 180'000);
  CHECK(plan_setup(request)->identity != usual);
  request.user_arguments = {"--rope-scale", "2"};
  CHECK(plan_setup(request)->identity != usual);
}

TEST_CASE("a flag that is joined to its value does not take the next word") {
  SetupRequest request = large_model_on(24, 32);
  request.user_arguments = {"--cache-type-k=q8_0", "--mlock", "--ctx-size=50000"};
  const Setup setup = *plan_setup(request);
  CHECK(setup.kv_type == "q8_0");
  CHECK(setup.context_tokens == 50'000);
  CHECK(setup.arguments.back() == "--mlock");
}

}  // namespace
}  // namespace hearth::llama
