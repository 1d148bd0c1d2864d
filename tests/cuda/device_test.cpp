#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>

#include "engine/cpu/cpu_device.h"
#include "engine/cuda/gpu_sampler.h"
#include "engine/cuda/product_check.h"
#include "tests/cuda/families.h"

namespace hearth::engine::cuda {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
const std::vector<kvcache::BlockId> scattered{7, 2, 9, 0, 5, 11, 3, 8, 1, 10};

// The logits of the last token, after the text has been computed in steps of these sizes.
std::vector<float> last_logits(Device& device, const Tokens& text, const std::vector<std::uint32_t>& steps) {
  std::uint32_t position = 0;
  for (const std::uint32_t count : steps) {
    REQUIRE(error_of(device.run({.slices = {{TokenSpan(text).subspan(position, count), position, scattered, 1}}})) ==
            "");
    position += count;
  }
  REQUIRE(position == text.size());
  return {device.logits(0).begin(), device.logits(0).end()};
}

std::string bits_of(std::span<const float> logits) {
  REQUIRE(std::isfinite(logits.front()));
  return hash_bytes(std::as_bytes(logits)).hex();
}

TEST_CASE("the self-check passes with the threads in reverse order") {
  const StandIn machine;
  machine.run_backwards(true);
  const GpuSettings checked = value_of(self_check(open_gpu(), tiny_config(64), {.kv_type = KvType::int8}));
  CHECK(checked.tiles_products);
  CHECK(checked.tiles_attention);
}

TEST_CASE("every KV type and head width gives the CPU's logits") {
  struct Case {
    KvType kv_type;
    std::uint32_t head_dim;
    GpuMath math;
  };
  const StandIn machine;
  bool backwards = false;
  for (const Case& tried : {Case{KvType::f16, 512, GpuMath::exact}, Case{KvType::f16, 24, GpuMath::fast},
                            Case{KvType::fp8, 128, GpuMath::fast}, Case{KvType::int8, 40, GpuMath::exact},
                            Case{KvType::int4, 136, GpuMath::fast}}) {
    CAPTURE(tried.head_dim);
    machine.run_backwards(backwards = !backwards);
    ModelConfig config = tiny_config(tried.head_dim);
    config.layers = tried.head_dim > 100 ? 1 : 2;
    const Model model = value_of(random_model(config, ElementType::bf16));
    CHECK(error_of(check_forward(open_gpu(), model, tiny_settings(tried.math, tried.kv_type))) == "");
  }
}

TEST_CASE("wide groups, biases, tied embeddings and rounded weights give the CPU's logits") {
  ModelConfig config = tiny_config(8);
  config.heads = 10;
  config.kv_heads = 2;
  config.layers = 1;
  config.head_norms = HeadNorms::none;
  config.output_weights = OutputWeights::embeddings;
  config.storage = {.attention_biases = Storage::AttentionBiases::qkv_and_output,
                    .mlp_biases = Storage::MlpBiases::all};
  const Model model = value_of(random_model(config, ElementType::f32));
  CHECK(error_of(check_forward(open_gpu(), model, {.weights = WeightMode::stored})) == "");
  CHECK(error_of(check_forward(open_gpu(), model, {.weights = WeightMode::q8})) == "");
}

TEST_CASE("a model that mixes quantised types gives the CPU's logits") {
  ModelConfig config = tiny_config(32);
  config.width = 256;
  config.mlp_width = 32;
  config.layers = 1;
  Model model = value_of(random_model(config, ElementType::q5_0));
  auto& attention = std::get<AttentionTensors>(model.layers.front().front().operation);
  attention.query.weight = value_of(random_matrix(ElementType::q4_k, 64, 256, 101));
  attention.key.weight = value_of(random_matrix(ElementType::q4_k, 32, 256, 102));
  attention.value.weight = value_of(random_matrix(ElementType::q6_k, 32, 256, 103));
  CHECK(error_of(check_forward(open_gpu(), model, {})) == "");
}

TEST_CASE("a long context gives the CPU's logits whether its keys are split finely, coarsely or not at all") {
  const Model model = value_of(random_model(tiny_config(), ElementType::f32));
  const Tokens text = random_tokens(300, tiny_vocabulary, 1);
  const auto on_cpu = value_of(cpu::load_device(model, {.weights = WeightMode::stored, .blocks = 12}));
  // The first steps take whole groups, the second of them in several rounds. In the last ones the runs have grown.
  const std::vector<std::uint32_t> steps{128, 128, 20, 23, 1};
  CHECK(relative_error(last_logits(*load_tiny(tiny_settings(GpuMath::fast)), text, steps),
                       last_logits(*on_cpu, text, steps)) < 0.01);
}

TEST_CASE("identical bits: exact math does not depend on steps, batches or the order of threads") {
  const StandIn machine;
  const Tokens text = random_tokens(100, tiny_vocabulary, 1);
  const Tokens other = random_tokens(20, tiny_vocabulary, 2);
  for (const KvType kv_type : {KvType::f16, KvType::int4}) {
    GpuSettings settings = tiny_settings(GpuMath::exact, kv_type);
    settings.run_pages = kv_type == KvType::f16 ? 1 : 2;
    const auto device = load_tiny(settings);
    const std::string whole = bits_of(last_logits(*device, text, {100}));
    machine.run_backwards(kv_type == KvType::f16);
    CHECK(bits_of(last_logits(*device, text, {1, 30, 2, 28, 1, 1, 1, 1, 1, 31, 2, 1})) == whole);

    const std::vector<kvcache::BlockId> own{4};
    const Step batch{.slices = {{other, 0, own, 1}, {TokenSpan(text).last(5), 95, scattered, 5}}};
    REQUIRE(error_of(device->run(batch)) == "");
    CHECK(bits_of(device->logits(5)) == whole);
  }
}

TEST_CASE("identical bits: the tiled kernels give those of their twins, at every head width") {
  const StandIn machine;
  const Tokens text = random_tokens(40, tiny_vocabulary, 1);
  bool backwards = false;
  // A page of the widest does not fit in shared memory, so there the twin does the work.
  for (const auto& [head_dim, kv_type] :
       {std::pair(128U, KvType::int4), std::pair(256U, KvType::f16), std::pair(296U, KvType::fp8),
        std::pair(512U, KvType::int8), std::pair(1024U, KvType::f16)}) {
    CAPTURE(head_dim);
    machine.run_backwards(backwards = !backwards);
    ModelConfig config = tiny_config(head_dim);
    config.layers = 1;
    config.heads = 3;
    GpuSettings settings = tiny_settings(GpuMath::exact, kv_type);
    const std::string tiled = bits_of(last_logits(*load_tiny(settings, config), text, {40}));
    settings.tiles_products = settings.tiles_attention = false;
    CHECK(bits_of(last_logits(*load_tiny(settings, config), text, {20, 19, 1})) == tiled);
  }
}

TEST_CASE("identical bits: a token deep in a context has them alone, in a short turn and in a long step") {
  // With these runs, 1,300 keys make more groups than `Merge` has warps.
  GpuSettings settings = tiny_settings();
  settings.blocks = 41;
  settings.context_tokens = settings.blocks * page_tokens;
  ModelConfig config = tiny_config();
  config.layers = 1;
  const auto device = load_tiny(settings, config);
  const Tokens text = random_tokens(1300, tiny_vocabulary, 1);
  std::vector<std::uint32_t> steps(10, 128);
  steps.push_back(20);
  const std::vector<float> whole = logits_after(*device, text, steps);
  std::vector<kvcache::BlockId> blocks(settings.blocks);
  std::iota(blocks.rbegin(), blocks.rend(), 0);
  for (const std::uint32_t count : {1U, 2U, 9U, 128U}) {
    REQUIRE(error_of(device->run({.slices = {{TokenSpan(text).last(count), 1300 - count, blocks, 1}}})) == "");
    CHECK(std::ranges::equal(device->logits(0), whole));
  }
}

TEST_CASE("the IQ1 and IQ2 types give the CPU's logits, and stay near their size") {
  ModelConfig config = tiny_config(128);
  config.width = config.mlp_width = 256;
  config.layers = 1;
  Model model = value_of(random_model(config, ElementType::iq2_xs));
  auto& attention = std::get<AttentionTensors>(model.layers.front().front().operation);
  std::uint32_t seed = 100;
  for (const auto& [linear, type] :
       {std::pair(&attention.query, ElementType::iq2_s), std::pair(&attention.key, ElementType::iq2_xxs),
        std::pair(&attention.value, ElementType::iq1_m), std::pair(&attention.output, ElementType::iq1_s)}) {
    linear->weight = value_of(random_matrix(type, linear->weight.rows, 256, ++seed));
    CHECK(Packing::of(linear->weight, WeightMode::stored).bytes() <=
          1.22 * static_cast<double>(linear->weight.bytes()));
  }
  CHECK(error_of(check_forward(open_gpu(), model, {})) == "");
}

TEST_CASE("NaN in a block's former sequence does not reach its next one") {
  for (const KvType kv_type : {KvType::f16, KvType::fp8}) {
    ModelConfig config = tiny_config();
    // The last position's angles overflow, so its query and key are NaN, and in the second layer its value too.
    Model model = value_of(random_model(config, ElementType::f32));
    model.config.rope.frequencies.back() = std::numeric_limits<float>::max() / 130.5F;
    const auto device = value_of(load_device(open_gpu(), model, tiny_settings(GpuMath::exact, kv_type)));
    const Tokens text = random_tokens(3, tiny_vocabulary, 1);
    const std::string clean = bits_of(last_logits(*device, text, {3}));

    const std::vector<kvcache::BlockId> spoiled{4, 4, 4, 4, scattered.front()};
    REQUIRE(error_of(device->run({.slices = {{TokenSpan(text).first(1), 131, spoiled, 1}}, .draws = {{}}})) == "");
    CHECK(std::isnan(device->logits(0).front()));
    CHECK_FALSE(device->drawn(0).has_value());
    CHECK(bits_of(last_logits(*device, text, {3})) == clean);
  }
}

std::vector<std::optional<Token>> draw_all(const std::vector<float>& logits, const std::vector<Draw>& draws) {
  const std::shared_ptr<Gpu> gpu = open_gpu();
  Arena arena(*gpu);
  Stream stream(*gpu);
  GpuSampler gpu_sampler(*gpu, stream, static_cast<std::uint32_t>(logits.size()));
  const auto rows = arena.take<float>(2 * draws.size() * logits.size());
  REQUIRE(error_of(gpu_sampler.prepare(draws)) == "");
  for (std::size_t row = 0; row < draws.size(); ++row) {
    stream.upload(rows + (row * logits.size()), logits);
  }
  gpu_sampler.queue(rows, rows + (draws.size() * logits.size()));
  REQUIRE(error_of(stream.finish()) == "");
  std::vector<std::optional<Token>> tokens(draws.size());
  for (std::size_t row = 0; row < draws.size(); ++row) {
    tokens[row] = gpu_sampler.drawn(row);
  }
  return tokens;
}

// How often each token comes up when the uniform number steps evenly through its range.
std::map<Token, int> tally(const std::vector<float>& logits, const Draw& draw) {
  std::vector<Draw> draws(40, draw);
  for (std::size_t index = 0; index < draws.size(); ++index) {
    draws[index].uniform = (static_cast<double>(index) + 0.5) / static_cast<double>(draws.size());
  }
  std::map<Token, int> counts;
  for (const std::optional<Token>& token : draw_all(logits, draws)) {
    ++counts[token.value_or(-1)];
  }
  return counts;
}

TEST_CASE("tokens are drawn in proportion to their weights, and ties go to the lower token") {
  using Counts = std::map<Token, int>;
  std::vector<float> logits{1, 0, 4, 3, 1e-20F, 2};
  std::ranges::transform(logits, logits.begin(), [](float weight) { return std::log(weight); });
  CHECK(tally(logits, {.temperature = 1}) == Counts{{0, 4}, {2, 16}, {3, 12}, {5, 8}});
  CHECK(tally(logits, {.temperature = 1, .min_p = 0.6F}) == Counts{{2, 23}, {3, 17}});
  CHECK(tally(logits, {.temperature = 1, .top_p = 0}) == Counts{{2, 40}});
  CHECK(tally(logits, {.temperature = 1e-30F, .top_k = 100}) == Counts{{2, 40}});
  const std::vector<float> equal(9, -1.5F);
  CHECK(tally(equal, {.temperature = 1, .top_k = 4}) == Counts{{0, 10}, {1, 10}, {2, 10}, {3, 10}});
  CHECK(tally(equal, {.temperature = 0, .added = {{0, -infinity}}}) == Counts{{1, 40}});
  CHECK(tally({-infinity, -infinity}, {.temperature = 1}) == Counts{{-1, 40}});
  CHECK(tally({0, infinity}, {.temperature = 0}) == Counts{{-1, 40}});
}

TEST_CASE("a draw among more tokens than a list holds finds the same ranks") {
  const std::vector<float> equal(3 * DrawTokens::most_listed, 0.5F);
  const std::vector<std::optional<Token>> tokens = draw_all(
      equal, {{.temperature = 1, .uniform = 0.75}, {.temperature = 1, .top_k = 5000, .top_p = 0.5F, .uniform = 0.5}});
  CHECK(tokens == std::vector<std::optional<Token>>{4607, 1249});
}

TEST_CASE("a vocabulary that fills a block of threads is drawn from as on the CPU") {
  CHECK(error_of(check_draws(*open_gpu(), 9000)) == "");
}

TEST_CASE("what the GPU cannot run is refused by name") {
  const auto refusal = [](const Model& model) { return error_of(load_device(open_gpu(), model, tiny_settings())); };
  CHECK(refusal(value_of(random_model(tiny_config(12), ElementType::f32))) ==
        "the model's head width is 12, but the GPU needs a multiple of 8; use --device cpu");
  // Read as floats of 32 bits, random codes have every size.
  Model damaged = value_of(random_model(tiny_config(), ElementType::f32));
  damaged.embedding.file = value_of(random_matrix(ElementType::q8_0, 200, 32, 1)).file;
  CHECK(refusal(damaged).find("holds NaN, infinity or a value too large for the GPU") != std::string::npos);
}

}  // namespace
}  // namespace hearth::engine::cuda
