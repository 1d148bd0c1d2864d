#include <algorithm>
#include <numeric>

#include "engine/bench/shapes.h"
#include "engine/cpu/cpu_device.h"
#include "engine/cuda/product_check.h"
#include "engine/device/paired_device.h"
#include "tests/cuda/families.h"
#include "tests/cuda/serving.h"
#include "tests/support/temp_folder.h"

namespace hearth::engine::cuda {
namespace {

std::string mismatch(const ModelConfig& config, GpuMath math, KvType kv_type = KvType::f16,
                     ElementType type = ElementType::f16) {
  return error_of(check_forward(open_gpu(), value_of(random_model(config, type)), tiny_settings(math, kv_type)));
}

// A block that held something else before may have any bits.
void fill_with_nan(Device& device) {
  const std::size_t size = device.info().block_bytes;
  const kvcache::HostBytes bytes = value_of(device.allocate_host(size));
  std::fill_n(bytes.get(), size, std::byte{0xff});
  for (kvcache::BlockId block = 0; block < device.info().blocks; ++block) {
    REQUIRE(error_of(device.write_blocks(std::array{kvcache::BlockBytes{block, {bytes.get(), size}}})) == "");
  }
}

TEST_CASE("the self-check of a model that is no plain decoder passes") {
  const GpuSettings checked =
      value_of(self_check(open_gpu(), qwen3_5_moe(), {.on_host = {.experts = 1, .embeddings = true}}));
  CHECK(checked.tiles_products);
  CHECK(checked.tiles_attention);
}

TEST_CASE("qwen3_moe gives the CPU's logits") {
  const StandIn machine;
  machine.run_backwards(true);
  const std::string sizes = R"("num_hidden_layers": 1, "num_experts_per_tok": 3, "moe_intermediate_size": 32, )";
  CHECK(mismatch(family("qwen3_moe", sizes + R"("num_experts": 35, "norm_topk_prob": false)"), GpuMath::fast) == "");
  CHECK(mismatch(family("qwen3_moe", sizes + R"("num_experts": 4, "norm_topk_prob": true)"), GpuMath::exact,
                 KvType::f16, ElementType::q5_0) == "");
}

TEST_CASE("qwen3_5 and qwen3_5_moe give the CPU's logits") {
  const StandIn machine;
  ModelConfig as_in_gguf = qwen3_5();
  as_in_gguf.delta.head_order = HeadOrder::alternating;
  as_in_gguf.delta.key_dim = 128;
  CHECK(mismatch(as_in_gguf, GpuMath::exact, KvType::int8) == "");
  CHECK(error_of(check_forward(open_gpu(), value_of(random_model(qwen3_5(), ElementType::bf16)), {})) == "");
  machine.run_backwards(true);
  CHECK(mismatch(qwen3_5_moe(), GpuMath::fast) == "");
}

TEST_CASE("qwen3_next, whose delta matrices are joined head by head, gives the CPU's logits") {
  const std::string experts = R"("num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8,
                                 "shared_expert_intermediate_size": 16, "mlp_only_layers": [0], )";
  CHECK(mismatch(family("qwen3_next", experts + std::string(hybrid_layers)), GpuMath::fast) == "");
}

TEST_CASE("smollm3 gives the CPU's logits, with and without RoPE in a layer") {
  const ModelConfig config = family("smollm3", R"("num_hidden_layers": 2, "no_rope_layers": [0, 1])");
  CHECK(mismatch(config, GpuMath::fast) == "");
  CHECK(mismatch(config, GpuMath::exact, KvType::int8) == "");
}

TEST_CASE("gemma4 gives the CPU's logits when dense, as a mixture and with shared KV") {
  const StandIn machine;
  CHECK(mismatch(gemma4(), GpuMath::fast) == "");
  machine.run_backwards(true);
  CHECK(mismatch(gemma4(R"("hidden_size_per_layer_input": 0, "enable_moe_block": true, "num_experts": 4,
                           "top_k_experts": 2, "moe_intermediate_size": 8)"),
                 GpuMath::exact) == "");
  ModelConfig edge = family("gemma4_text", R"("num_hidden_layers": 4, "sliding_window": 7, "global_head_dim": 8,
      "layer_types": ["sliding_attention", "full_attention", "sliding_attention", "full_attention"],
      "num_kv_shared_layers": 2, "use_double_wide_mlp": true, "hidden_size_per_layer_input": 8)");
  CHECK(mismatch(edge, GpuMath::exact) == "");
  // Unscaled scores of random weights are so sharp that one tipped code outweighs the tolerance.
  edge.score_scale = ScoreScale::by_head_width;
  CHECK(mismatch(edge, GpuMath::exact, KvType::int8) == "");
}

TEST_CASE("gemma4 gives the CPU's logits once its rings have wrapped, whatever its blocks held before") {
  const Model model = value_of(random_model(gemma4(), ElementType::f32));
  const Tokens text = random_tokens(200, tiny_vocabulary, 1);
  const std::vector<std::uint32_t> steps{48, 47, 48, 48, 8, 1};
  const auto on_cpu = value_of(cpu::load_device(model, {.weights = WeightMode::stored, .blocks = 64}));
  const auto on_gpu = value_of(load_device(open_gpu(), model, roomy_settings(GpuMath::fast)));
  fill_with_nan(*on_gpu);
  CHECK(relative_error(logits_after(*on_gpu, text, steps), logits_after(*on_cpu, text, steps)) < 0.01);
}

TEST_CASE("identical bits: windows, experts and recurrent state do not depend on steps") {
  ModelConfig config = gemma4(R"("hidden_size_per_layer_input": 0, "enable_moe_block": true, "num_experts": 3,
                                 "top_k_experts": 2, "moe_intermediate_size": 8)");
  Tokens text = random_tokens(140, tiny_vocabulary, 1);
  auto device = load_tiny(roomy_settings(GpuMath::exact, KvType::int4), config);
  std::vector<float> whole = logits_after(*device, text, {48, 48, 44});
  fill_with_nan(*device);
  CHECK(logits_after(*device, text, {1, 30, 41, 1, 1, 48, 15, 2, 1}) == whole);

  text.resize(20);
  device = load_tiny(roomy_settings(), qwen3_5());
  whole = logits_after(*device, text, {20});
  fill_with_nan(*device);
  CHECK(logits_after(*device, text, {1, 2, 1, 15, 1}) == whole);
}

TEST_CASE("qwen3_5 drafts, and resumes from a checkpoint on disk, with the same tokens") {
  const testing::TempFolder disk;
  const auto serve = [](const TierOptions& tiers, Speculation speculation) {
    return value_of(start_backend(load_tiny(roomy_settings(), qwen3_5()), 4 * page_tokens, stopped_clock(), tiers,
                                  Eviction::lru, speculation));
  };
  GenerationRequest request = turn(1, 6);
  request.sampling = {.temperature = 0, .logit_bias = {{3, 2.0F}, {4, 2.0F}}};
  request.prompt.insert(request.prompt.end(), {3, 3, 4, 4, 3, 4, 3, 3, 3, 4, 4, 4, 3, 3, 4, 3, 4, 4});
  request.max_new_tokens = 20;
  const Tokens expected = ask(*serve({.disk = testing::disk_in(disk.path())}, Speculation::off), request).tokens;

  const auto backend = serve({.disk = testing::disk_in(disk.path())}, Speculation::ngram);
  const Reply resumed = ask(*backend, request);
  CHECK(resumed.tokens == expected);
  CHECK(resumed.summary.prompt.cached_tokens == request.prompt.size() - 1);
  CHECK(backend->stats().draft_tokens > backend->stats().accepted_draft_tokens);
}

// Two sequences share each step. Gives the model's logits, then the draft layer's for two tokens of each sequence.
std::vector<float> logits_and_guesses(Device& device) {
  const Tokens text = random_tokens(50, tiny_vocabulary, 1);
  std::vector<kvcache::BlockId> blocks(device.info().blocks);
  std::iota(blocks.begin(), blocks.end(), 0);
  const auto slice = [&](std::size_t sequence, std::uint32_t position, std::uint32_t count, std::uint32_t rows,
                         bool is_draft) {
    const auto own = std::span(blocks).subspan(sequence * blocks.size() / 2, blocks.size() / 2);
    return Slice{TokenSpan(text).subspan(sequence + position, count),
                 position,
                 own,
                 rows,
                 own.last(device.info().state_blocks),
                 is_draft};
  };
  std::vector<float> all;
  const auto take = [&](const Status& outcome, std::size_t rows) {
    REQUIRE(error_of(outcome) == "");
    for (std::size_t row = 0; row < rows; ++row) {
      all.insert(all.end(), device.logits(row).begin(), device.logits(row).end());
    }
  };
  take(device.run({.slices = {slice(0, 0, 28, 0, false), slice(1, 0, 2, 0, false)}}), 0);
  take(device.run({.slices = {slice(1, 2, 3, 1, false), slice(0, 28, 5, 5, true)}}), 6);
  device.keep(1, 2);
  take(device.run({.slices = {slice(1, 5, 1, 1, false)}}), 1);
  for (std::uint32_t ahead = 0; ahead < 2 && device.info().guesses; ++ahead) {
    take(device.guess(std::array{slice(0, 30 + ahead, 1, 1, ahead > 0), slice(1, 6 + ahead, 1, 1, ahead > 0)}), 2);
  }
  return all;
}

TEST_CASE("qwen3_5's draft layer gives the CPU's guesses, and changes no bit of the model's logits") {
  ModelConfig config = qwen3_5();
  config.layer_configs.push_back({.kv_heads = 1, .head_dim = 16, .mlp_width = 24, .role = Role::draft});
  ++config.layers;
  // With 1 added to random norms, attention is so sharp that guessing twice magnifies rounding past the tolerance.
  config.storage.norm_weights = Storage::NormWeights::plain;
  Model model = value_of(random_model(config, ElementType::f16));
  const auto on_gpu = [&] {
    const auto device = value_of(load_device(open_gpu(), model, roomy_settings()));
    fill_with_nan(*device);
    return logits_and_guesses(*device);
  };
  const std::vector<float> found = on_gpu();
  const std::vector<float> expected =
      logits_and_guesses(*value_of(cpu::load_device(model, {.weights = WeightMode::stored, .blocks = 64})));
  constexpr std::size_t guessed = std::size_t{4} * tiny_vocabulary;
  CHECK(relative_error(std::span(found).last(guessed), std::span(expected).last(guessed)) < 0.01);

  model.draft.reset();
  model.layers.pop_back();
  model.config.layer_configs.pop_back();
  --model.config.layers;
  CHECK(on_gpu() == std::vector(found.begin(), found.end() - guessed));
}

TEST_CASE("the GPU never draws a suppressed token, whatever its bias and the soft cap") {
  const auto sevens_with = [](Tokens suppressed, float temperature) {
    Model model = value_of(random_model(gemma4(), ElementType::f16));
    model.suppressed_tokens = std::move(suppressed);
    const auto backend = value_of(start_backend(value_of(load_device(open_gpu(), model, roomy_settings())),
                                                4 * page_tokens, system_clock(), {}, Eviction::lru, Speculation::off));
    GenerationRequest request = turn(1, 3);
    request.sampling = {.temperature = temperature, .logit_bias = {{7, 100.0F}}};
    const Tokens reply = ask(*backend, request).tokens;
    CHECK(reply.size() == 6);
    return std::ranges::count(reply, 7);
  };
  CHECK(sevens_with({}, 1) == 6);
  CHECK(sevens_with({7}, 1) == 0);
  CHECK(sevens_with({7}, 0) == 0);
}

TEST_CASE("identical bits: a draft model that is the model's twin guesses right, before and after a restart") {
  const auto check = [](const std::function<std::unique_ptr<Device>()>& load, std::uint32_t reply_tokens) {
    const testing::TempFolder disk;
    GenerationRequest request = turn(1, 26);
    request.max_new_tokens = reply_tokens;
    request.sampling = {.temperature = 0};
    const Tokens expected = ask(*value_of(start_backend(load(), 4 * page_tokens, stopped_clock())), request).tokens;
    for (const std::uint32_t restored : {0U, 25U}) {
      const auto backend =
          value_of(start_backend(pair_devices(load(), load()), 4 * page_tokens, stopped_clock(),
                                 {.disk = testing::disk_in(disk.path())}, Eviction::lru, Speculation::ngram));
      const Reply reply = ask(*backend, request);
      CHECK(reply.tokens == expected);
      CHECK(reply.summary.restored.disk == restored);
      const DraftCounts counts = backend->stats().draft_model.value_or(DraftCounts());
      CHECK(counts.drafted > 0);
      CHECK(counts.accepted == counts.drafted);
    }
  };
  check([] { return load_tiny(roomy_settings(), qwen3_5()); }, 12);
  for (const ModelConfig& config : {tiny_config(), qwen3_5(), gemma4(R"("hidden_size_per_layer_input": 0)")}) {
    const Model model = value_of(random_model(config, ElementType::f32));
    check([&] { return value_of(cpu::load_device(model, {.weights = WeightMode::stored, .blocks = 200})); }, 60);
  }
}

TEST_CASE("shapes that the kernels cannot take are refused by name") {
  ModelConfig config = qwen3_5();
  config.delta.key_dim = 256;
  CHECK(error_of(footprint(value_of(random_model(config, ElementType::f16)), {}, 86)) ==
        "the model's delta key width is 256, but the GPU takes 128; use --device cpu");
}

TEST_CASE("the shapes of the large models are taken, with the KV of their full layers") {
  const auto kibibytes_a_token = [](std::string_view config) {
    const Footprint needs = value_of(footprint(value_of(imagine_model(value_of(parse_config(config)))), {}, 86)).model;
    return needs.block_bytes / needs.block_tokens / 1024;
  };
  CHECK(kibibytes_a_token(bench::find_shape("qwen3.8-27b")->config) == 64);
  CHECK(kibibytes_a_token(bench::find_shape("qwen3.6-35b-a3b")->config) == 20);
  CHECK(kibibytes_a_token(bench::find_shape("gemma4-31b")->config) == 80);
  CHECK(kibibytes_a_token(gemma4_26b) == 20);
}

TEST_CASE("a state that a failed step may have moved is never used again" * doctest::test_suite("stand-in")) {
  const StandIn machine;
  const auto device = load_tiny(roomy_settings(), qwen3_5());
  std::vector<kvcache::BlockId> blocks(1 + device->info().state_blocks);
  std::iota(blocks.begin(), blocks.end(), 0);
  const Tokens text{1, 2};
  const Step step{.slices = {{text, 0, blocks, 1, std::span(blocks).subspan(1)}}};
  machine->launches_until_failure = 8;
  CHECK(error_of(device->run(step)).ends_with("restart hearth to go on"));
  CHECK(error_of(device->run(step)).starts_with("the GPU failed in an earlier step"));
}

}  // namespace
}  // namespace hearth::engine::cuda
