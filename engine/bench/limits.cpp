#include "engine/bench/limits.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "engine/bench/timing.h"
#include "engine/cpu/kernels/select.h"
#include "engine/cpu/packing.h"
#include "engine/cpu/thread_pool.h"
#include "engine/cuda/gpu.h"
#include "engine/cuda/random_model.h"

namespace hearth::engine::bench {
namespace {

// `queue` does work of the size `amount`. It is queued several times over, so that the wait for it counts for little.
Result<double> rate_on_gpu(cuda::Stream& stream, double amount, const std::function<Status()>& queue) {
  constexpr int repeats = 4;
  const auto run = [&]() -> Status {
    Status queued;
    for (int repeat = 0; repeat < repeats && queued; ++repeat) {
      queued = queue();
    }
    HEARTH_TRY(stream.finish());
    return queued;
  };
  HEARTH_TRY(run());
  HEARTH_ASSIGN(const double seconds, median_time(run));
  return amount * repeats / seconds;
}

Status measure_copies(const cuda::Gpu& gpu, Limits& limits) {
  // Several times the largest L2 cache, if the card has room for that.
  HEARTH_ASSIGN(const cuda::MemoryUse use, gpu.measure());
  const std::size_t bytes = std::min<std::size_t>(512U << 20U, use.free / 16);
  cuda::Arena arena(gpu);
  HEARTH_ASSIGN(const kvcache::HostBytes pinned, gpu.pin(bytes));
  cuda::Stream stream(gpu);
  const auto first = arena.take<std::byte>(bytes);
  const auto second = arena.take<std::byte>(bytes);
  HEARTH_TRY(arena.status());
  const std::span host(pinned.get(), bytes);
  const auto amount = static_cast<double>(bytes);
  HEARTH_ASSIGN(limits.upload_bytes, rate_on_gpu(stream, amount, [&] {
                  stream.upload(first, host);
                  return Status();
                }));
  HEARTH_ASSIGN(limits.download_bytes, rate_on_gpu(stream, amount, [&] {
                  stream.download(host, first);
                  return Status();
                }));
  HEARTH_ASSIGN(limits.memory_bytes, rate_on_gpu(stream, 2 * amount, [&] {
                  stream.copy(second, first, bytes);
                  return Status();
                }));
  return {};
}

Result<double> blas_rate(const cuda::Gpu& gpu, std::uint32_t side) {
  constexpr std::size_t workspace_bytes = 32U << 20U;
  const std::size_t cells = std::size_t{side} * side;
  // On zeros, tensor cores draw less power and run faster than they ever do on weights.
  std::vector<Half> halves(cells);
  std::ranges::transform(cuda::random_floats(cells, 1, 1), halves.begin(), to_half);
  cuda::Arena arena(gpu);
  cuda::Stream stream(gpu);
  const auto square = arena.take<Half>(cells);
  const cuda::Product product{.weights = square,
                              .input = square,
                              .output = arena.take<float>(cells),
                              .rows = side,
                              .columns = side,
                              .output_stride = side,
                              .tokens = side,
                              .usual_tokens = side,
                              .workspace = arena.take<std::byte>(workspace_bytes),
                              .workspace_bytes = workspace_bytes};
  HEARTH_TRY(arena.status());
  stream.upload(square, halves);
  return rate_on_gpu(stream, 2.0 * side * side * side, [&] { return stream.try_multiply(product); });
}

// Gives the best rate of several runs, since other work on the machine can only slow a run down.
template <typename Task>
Result<double> rate_on_cpu(cpu::ThreadPool& pool, std::size_t tasks, double task_amount, const Task& task) {
  double best = 0;
  for (int run = 0; run < 5; ++run) {
    HEARTH_ASSIGN(const double seconds, time_once([&] {
                    pool.run(tasks, task);
                    return Status();
                  }));
    best = std::max(best, task_amount * static_cast<double>(tasks) / seconds);
  }
  return best;
}

Result<double> cpu_memory_rate(cpu::ThreadPool& pool) {
  constexpr std::size_t tasks = 256;
  constexpr std::size_t task_words = std::size_t{1} << 18U;
  // A few streams at once keep more reads under way than one does.
  constexpr std::size_t streams = 4;
  constexpr std::size_t line_words = 8;
  const std::vector<std::uint64_t> words(tasks * task_words, 1);
  std::atomic<std::uint64_t> total = 0;
  return rate_on_cpu(pool, tasks, task_words * sizeof(std::uint64_t), [&](std::size_t task, std::uint32_t) {
    std::uint64_t sum = 0;
    for (std::size_t index = 0; index < task_words / streams; index += line_words) {
      for (std::size_t stream = 0; stream < streams; ++stream) {
        sum += words[(task * task_words) + (stream * task_words / streams) + index];
      }
    }
    total += sum;
  });
}

Result<double> cpu_product_rate(cpu::ThreadPool& pool, const cpu::Kernels& kernels) {
  constexpr std::uint32_t columns = 1024;
  constexpr std::size_t tokens = 96;
  constexpr std::size_t tasks_of_thread = 256;
  HEARTH_ASSIGN(const Tensor tensor, cuda::random_matrix(ElementType::q8_0, cpu::tile, columns, 1));
  cpu::Matrix matrix{.type = tensor.type, .rows = tensor.rows, .columns = columns};
  cpu::FloatRows memory(1, matrix.strip_bytes() / sizeof(float));
  matrix.data = reinterpret_cast<std::byte*>(memory.rows().data);
  HEARTH_TRY(cpu::StripPacker(kernels).pack(tensor, 0, matrix));
  cpu::Activations input(tokens, columns, true);
  for (std::size_t token = 0; token < tokens; ++token) {
    std::ranges::copy(cuda::random_floats(columns, 1, 1), input.floats()[token]);
    input.seal(kernels, token);
  }
  cpu::FloatRows outputs(pool.threads() * tokens, cpu::tile);
  return rate_on_cpu(pool, tasks_of_thread * pool.threads(), 2.0 * tokens * columns * cpu::tile,
                     [&](std::size_t, std::uint32_t thread) {
                       input.multiply(kernels, matrix, 0, tokens, outputs.rows().from(thread * tokens));
                     });
}

}  // namespace

Result<Limits> measure_gpu_limits(const cuda::Gpu& gpu) {
  Limits limits;
  HEARTH_TRY(measure_copies(gpu, limits));
  // The matrices grow until one product is long enough to time, which on a card takes the largest.
  constexpr double long_enough = 0.01;
  double seconds = 0;
  for (std::uint32_t side = 128; side <= 8192 && seconds < long_enough; side *= 2) {
    HEARTH_ASSIGN(const double rate, blas_rate(gpu, side));
    limits.operations = std::max(limits.operations, rate);
    seconds = 2.0 * side * side * side / rate;
  }
  return limits;
}

Result<Limits> measure_cpu_limits(std::uint32_t threads) {
  const char* chosen = std::getenv("HEARTH_KERNELS");
  HEARTH_ASSIGN(const cpu::Kernels* kernels, cpu::select_kernels(chosen != nullptr ? chosen : ""));
  cpu::ThreadPool pool(threads);
  Limits limits;
  HEARTH_ASSIGN(limits.memory_bytes, cpu_memory_rate(pool));
  HEARTH_ASSIGN(limits.operations, cpu_product_rate(pool, *kernels));
  return limits;
}

}  // namespace hearth::engine::bench
