#include "engine/gpu_plan.h"

#include <algorithm>

#include "base/units.h"
#include "engine/device/paired_device.h"

namespace hearth::engine {
namespace {

// A coding agent's session soon passes 32k, so a default split leaves room for twice that.
constexpr std::uint32_t useful_context = 65'536;

// Left free for graphs, for the kernels that cuBLASLt loads on first use, and for a desktop on the same card to
// grow into. What the desktop has now is not free in the first place.
std::uint64_t reserve_for(const ServedModel& served, const cuda::MemoryUse& memory) {
  const std::uint64_t layers = served.model.config.layers + (served.draft ? served.draft->config.layers : 0);
  return std::max<std::uint64_t>(512 * mebibyte, memory.total / 32) + (4 * mebibyte * layers);
}

// By default the pool takes the model's share of all that the card can spare.
Result<Budget> plan_gpu_budget(const GpuRoom& room, const ServedModel& served, const EngineOptions& options,
                               const GpuPlan& plan) {
  const cuda::GpuFootprint& needs = plan.needs;
  const cuda::MemoryUse& memory = room.memory;
  const ModelConfig& config = served.model.config;
  const Footprint& model = needs.model;
  const std::uint64_t working_bytes = needs.working_bytes + plan.reserve_bytes;
  const auto spare_of = [&](std::uint64_t bytes) {
    return bytes - std::min(bytes, model.weight_bytes + working_bytes);
  };
  const std::uint64_t spare = spare_of(memory.free);
  // Neighbours must not shorten the context, so it is planned as if the model had the card to itself.
  const std::uint64_t spare_alone = options.has_neighbours ? spare_of(memory.total) : spare;
  const std::uint32_t least_context = options.context_tokens != 0
                                          ? options.context_tokens
                                          : std::min(config.rope.trained_tokens, least_default_context);
  const bool is_default = options.kv_memory_bytes == 0;
  std::uint64_t wanted =
      is_default ? blocks_for_context(least_context, model) * model.block_bytes : options.kv_memory_bytes;
  if (wanted <= spare) {
    EngineOptions sized = options;
    sized.kv_memory_bytes = is_default ? spare_alone : wanted;
    HEARTH_ASSIGN(const Budget alone,
                  plan_budget(sized, config.rope, model, model.weight_bytes + sized.kv_memory_bytes));
    wanted = blocks_for_context(alone.context_tokens, model) * model.block_bytes;
    if (wanted <= spare) {
      const std::uint64_t blocks =
          std::min<std::uint64_t>(share_pool(alone, options, model).blocks, spare / model.block_bytes);
      return Budget{.context_tokens = alone.context_tokens, .blocks = static_cast<std::uint32_t>(blocks)};
    }
  }
  const std::uint64_t state_bytes = blocks_for_context(0, model) * model.block_bytes;
  std::string remedy = "use a smaller model or quantisation, close other programs that use it, or use --device cpu";
  if (options.kv_memory_bytes != 0 && spare >= mebibyte) {
    remedy = fmt::format("use --kv-memory {}MiB or less", spare / mebibyte);
  } else if (options.context_tokens != 0 && spare >= state_bytes + model.block_bytes) {
    remedy = fmt::format("use --context {} or less, or a smaller --kv-type",
                         (spare - state_bytes) / model.block_bytes * model.block_tokens);
  }
  const std::string beside =
      needs.host_bytes == 0 ? "" : fmt::format(" (beside {} in host memory)", format_size(needs.host_bytes));
  return fail(
      ErrorCode::too_large,
      "the model does not fit on the GPU: it needs {} for weights{}, {} for KV and {} to work in, and the {} has {} "
      "free of {}; {}",
      format_size(model.weight_bytes), beside, format_size(wanted), format_size(working_bytes), room.name,
      format_size(memory.free), format_size(memory.total), remedy);
}

cuda::GpuSettings gpu_settings(const Model& model, const EngineOptions& options) {
  return {.weights = options.weights,
          .kv_type = options.kv_type,
          .math = options.gpu_math,
          .threads = options.threads,
          .context_tokens = std::max(options.context_tokens, model.config.rope.trained_tokens)};
}

Result<cuda::GpuFootprint> gpu_footprint(const GpuRoom& room, const ServedModel& served, cuda::GpuSettings settings) {
  HEARTH_ASSIGN(const cuda::GpuFootprint own, cuda::footprint(served.model, settings, room.capability));
  if (!served.draft) {
    return own;
  }
  settings.on_host = {};
  HEARTH_ASSIGN(const cuda::GpuFootprint draft, about_draft(cuda::footprint(*served.draft, settings, room.capability)));
  return cuda::GpuFootprint{.model = paired_footprint(own.model, draft.model),
                            .working_bytes = own.working_bytes + draft.working_bytes,
                            .host_bytes = own.host_bytes};
}

// Pinned memory cannot be swapped out, so a quarter of the machine's is left alone.
std::uint64_t pinnable_bytes(const EngineOptions& options, const GpuRoom& room) {
  const std::uint64_t usable = room.host_memory_bytes - (room.host_memory_bytes / 4);
  return usable - std::min(usable, options.tiers.host_bytes);
}

// The shares in the order in which they are tried: nothing, the embeddings, and then one more expert each.
cuda::HostShare share_at(std::uint32_t step) {
  return {.experts = std::max(step, 1U) - 1, .embeddings = step > 0};
}

// Takes the first share with which the rest fits, or else the last that the host has room for.
Status choose_host_share(const ServedModel& served, const EngineOptions& options, const GpuRoom& room, GpuPlan& plan) {
  const ModelConfig& config = served.model.config;
  const std::uint32_t context =
      options.context_tokens != 0 ? options.context_tokens : std::min(config.rope.trained_tokens, useful_context);
  const std::uint64_t kv_bytes = options.kv_memory_bytes != 0
                                     ? options.kv_memory_bytes
                                     : blocks_for_context(context, plan.needs.model) * plan.needs.model.block_bytes;
  // Neighbours can be unloaded, and must not slow the model down for as long as it runs.
  const std::uint64_t card_bytes = options.has_neighbours ? room.memory.total : room.memory.free;
  const auto take = [&](std::uint32_t step) -> Status {
    plan.settings.on_host = share_at(step);
    HEARTH_ASSIGN(plan.needs, gpu_footprint(room, served, plan.settings));
    return {};
  };
  const auto overfills_host = [&] { return plan.needs.host_bytes > pinnable_bytes(options, room); };
  std::uint32_t first = 0;
  for (std::uint32_t last = config.experts.count + 1; first < last;) {
    const std::uint32_t middle = (first + last) / 2;
    HEARTH_TRY(take(middle));
    const bool fits =
        plan.needs.model.weight_bytes + plan.needs.working_bytes + plan.reserve_bytes + kv_bytes <= card_bytes;
    if (fits || overfills_host()) {
      last = middle;
    } else {
      first = middle + 1;
    }
  }
  HEARTH_TRY(take(first));
  if (overfills_host()) {
    return take(first - 1);
  }
  return {};
}

}  // namespace

Result<GpuPlan> plan_gpu(const ServedModel& served, const EngineOptions& options, const GpuRoom& room) {
  GpuPlan plan{.settings = gpu_settings(served.model, options), .reserve_bytes = reserve_for(served, room.memory)};
  HEARTH_ASSIGN(plan.needs, gpu_footprint(room, served, plan.settings));
  HEARTH_TRY(choose_host_share(served, options, room, plan));
  HEARTH_ASSIGN(plan.budget, plan_gpu_budget(room, served, options, plan));
  plan.settings.blocks = plan.budget.blocks;
  plan.settings.context_tokens = plan.budget.context_tokens;
  return plan;
}

std::string describe_host_share(const ModelConfig& config, const GpuPlan& plan) {
  const std::uint32_t experts = plan.settings.on_host.experts;
  const std::string of_experts = fmt::format("{} of each layer's {} experts", experts, config.experts.count);
  if (experts == 0) {
    return plan.needs.host_bytes > 0 ? "the embeddings" : "";
  }
  const bool is_tied = config.output_weights == OutputWeights::embeddings;
  return is_tied && config.layer_input_width == 0 ? of_experts : "the embeddings and " + of_experts;
}

}  // namespace hearth::engine
