#include "daemon/llama/setup.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "base/units.h"

namespace hearth::llama {
namespace {

using Arguments = std::vector<std::string>;

// One for the main session, and the others for its subagents and side requests.
constexpr std::uint32_t usual_slots = 4;
// Claude Code's first prompt alone is about 13,000 tokens. A smaller card gives up layers to the CPU for this much.
constexpr std::uint32_t least_context = 32'768;
// llama-server pads its pool to a multiple of this.
constexpr std::uint32_t pool_step = 256;

struct OwnFlags {
  std::string_view names;
  std::string_view reason;
};

constexpr auto own_flags = std::to_array<OwnFlags>({
    {"-m --model -mu --model-url -hf -hfr --hf-repo -hff --hf-file -dr --docker-repo --models-dir --models-preset",
     "hearth's --model names the model"},
    {"--host --port --api-key --api-key-file --api-prefix --ssl-key-file --ssl-cert-file",
     "llama-server listens on a private socket, and clients connect to hearth"},
    {"--slot-save-path -cram --cache-ram --cache-idle-slots --no-cache-prompt",
     "hearth keeps the slots, in its --disk-cache"},
    {"--sleep-idle-seconds", "use hearth's --unload-after, which saves the sessions first"},
    {"--context-shift", "it would drop the middle of a conversation without a word"},
    {"--embedding --embeddings --rerank --reranking", "the model has to generate text"},
});

// These flags have a value, and do not change what a slot file means. Any other might, and so voids the files.
constexpr std::string_view neutral_flags =
    "-t --threads -tb --threads-batch -b --batch-size -ub --ubatch-size -ngl --gpu-layers --n-gpu-layers -ncmoe "
    "--n-cpu-moe -ot --override-tensor -ts --tensor-split -fitt --fit-target --temp --top-k --top-p --min-p "
    "--repeat-penalty --presence-penalty --frequency-penalty";

struct KvFormat {
  std::string_view name;
  double bytes_per_value;
};

// These come in the order of `KvType`. Most builds have no 8-bit floats, so fp8 gets 8-bit integers.
constexpr auto kv_formats =
    std::to_array<KvFormat>({{"f16", 2}, {"q8_0", 34.0 / 32}, {"q8_0", 34.0 / 32}, {"q4_0", 18.0 / 32}});

// llama-server reads underscores in a flag as dashes.
bool is_one_of(std::string argument, std::string_view names) {
  std::ranges::replace(argument, '_', '-');
  return std::ranges::count(split(names, ' '), std::string_view(argument).substr(0, argument.find('='))) > 0;
}

bool has_flag(const Arguments& arguments, std::string_view names) {
  return std::ranges::any_of(arguments, [&](const std::string& argument) { return is_one_of(argument, names); });
}

// Takes a flag out of the arguments, and gives its last value.
std::optional<std::string> take_value(Arguments& arguments, std::string_view names) {
  std::optional<std::string> value;
  for (auto flag = arguments.begin(); flag != arguments.end();) {
    const bool is_wanted = is_one_of(*flag, names);
    if (const std::size_t equals = flag->find('='); is_wanted && equals != std::string::npos) {
      value = flag->substr(equals + 1);
      flag = arguments.erase(flag);
    } else if (is_wanted && flag + 1 != arguments.end()) {
      value = flag[1];
      flag = arguments.erase(flag, flag + 2);
    } else {
      ++flag;
    }
  }
  return value;
}

// Zero and negative numbers leave the choice to llama-server, and so here to hearth.
Result<std::uint32_t> take_count(Arguments& arguments, std::string_view names) {
  const std::string value = take_value(arguments, names).value_or("0");
  const Result<std::uint64_t> count = value.starts_with('-') ? 0 : parse_count(value);
  if (!count || *count > INT32_MAX) {
    return fail(ErrorCode::invalid, "--llama-args: {} wants a number, not '{}'", split(names, ' ').back(),
                shorten(value, 40));
  }
  return static_cast<std::uint32_t>(*count);
}

// Gives the memory that the KV may take by default. llama-server takes all of it at once, used or not.
std::uint64_t spare_memory(const SetupRequest& request, const Setup& setup) {
  constexpr std::uint64_t gpu_working_bytes = std::uint64_t{2} << 30U;
  const std::uint64_t weights = setup.shape.weight_bytes;
  const auto left_of = [](std::uint64_t bytes, std::uint64_t taken) { return bytes - std::min(bytes, taken); };
  const std::uint64_t on_host = left_of(request.host_memory_bytes, weights) / 3;
  if (!setup.gpu) {
    return on_host;
  }
  // A model that does not fit on the card leaves its experts or last layers to the CPU, and its KV gets a quarter.
  const std::uint64_t card = setup.gpu->memory_bytes;
  return weights + gpu_working_bytes < card ? card - weights - gpu_working_bytes : card / 4;
}

Status choose_sizes(const SetupRequest& request, std::uint32_t user_pool, Setup& setup) {
  const engine::EngineOptions& options = request.options;
  const std::uint32_t trained = setup.shape.trained_tokens;
  const std::uint64_t bytes = options.kv_memory_bytes != 0
                                  ? options.kv_memory_bytes
                                  : spare_memory(request, setup) / std::max(options.most_loaded, 1U);
  const std::uint64_t affordable =
      std::min<std::uint64_t>(bytes / setup.kv_bytes_per_token, INT32_MAX) / pool_step * pool_step;
  const std::uint64_t needed = options.context_tokens != 0 ? options.context_tokens : std::min(trained, least_context);
  std::uint64_t pool = user_pool;
  if (pool == 0 && options.kv_memory_bytes != 0) {
    pool = affordable;
  } else if (pool == 0) {
    // A second context's worth lets a subagent run beside a full session. More would only slow attention down.
    constexpr std::uint64_t largest_default = 262'144;
    const std::uint64_t longest = options.context_tokens != 0 ? options.context_tokens : trained;
    pool = std::max(needed, std::min({affordable, 2 * longest, largest_default}));
  }
  if (pool < std::max(options.context_tokens, 1U)) {
    return fail(ErrorCode::invalid, "a context of {} tokens does not fit in the {} that {} gives llama-server room for",
                format_count(needed), format_count(pool), user_pool != 0 ? "--llama-args" : "--kv-memory");
  }
  setup.pool_tokens = static_cast<std::uint32_t>(pool);
  setup.context_tokens = options.context_tokens != 0 ? options.context_tokens : std::min(trained, setup.pool_tokens);
  return {};
}

}  // namespace

Status check_user_arguments(const Arguments& arguments) {
  for (const std::string& argument : arguments) {
    for (const auto& [names, reason] : own_flags) {
      if (is_one_of(argument, names)) {
        return fail(ErrorCode::invalid, "--llama-args: leave out {}: {}", argument.substr(0, argument.find('=')),
                    reason);
      }
    }
  }
  return {};
}

bool chooses_projector(const Arguments& arguments) {
  return has_flag(arguments, "-mm --mmproj -mmu --mmproj-url --no-mmproj --no-mmproj-auto");
}

Result<Setup> plan_setup(const SetupRequest& request) {
  const engine::EngineOptions& options = request.options;
  HEARTH_TRY(check_user_arguments(request.user_arguments));
  Setup setup{.program = request.program, .shape = request.shape};
  if (!request.program.gpus.empty() && options.device != engine::DeviceChoice::cpu) {
    setup.gpu = {request.program.gpus.front().name, request.program.gpu_memory_bytes()};
  } else if (options.device == engine::DeviceChoice::cuda) {
    return fail(ErrorCode::invalid, "--device is cuda, but {} finds no GPU", request.program.path.string());
  }

  Arguments user = request.user_arguments;
  HEARTH_ASSIGN(const std::uint32_t user_pool, take_count(user, "-c --ctx-size"));
  HEARTH_ASSIGN(const std::uint32_t user_slots, take_count(user, "-np --parallel"));
  const std::string usual_type(kv_formats.at(static_cast<std::size_t>(options.kv_type)).name);
  setup.kv_type = take_value(user, "-ctk --cache-type-k").value_or(usual_type);
  const std::string value_type = take_value(user, "-ctv --cache-type-v").value_or(usual_type);
  double bytes_per_value = 0;
  for (const std::string& type : {setup.kv_type, value_type}) {
    const auto* const known = std::ranges::find(kv_formats, type, &KvFormat::name);
    bytes_per_value += (known == kv_formats.end() ? kv_formats.front() : *known).bytes_per_value / 2;
  }
  setup.kv_bytes_per_token =
      static_cast<std::uint64_t>(std::ceil(static_cast<double>(setup.shape.kv_values_per_token) * bytes_per_value));
  HEARTH_TRY(choose_sizes(request, user_pool, setup));

  Arguments& all = setup.arguments;
  all = {"--model",        options.model_folder,
         "--ctx-size",     std::to_string(setup.pool_tokens),
         "--parallel",     std::to_string(user_slots != 0 ? user_slots : usual_slots),
         "--cache-type-k", setup.kv_type,
         "--cache-type-v", value_type};
  // Each slot can use the whole pool. The server's own cache in memory would move KV between slots, and so between
  // tenants. It never renders a prompt, so it must not fail on a template that it cannot parse.
  all.insert(all.end(), {"--kv-unified", "--cache-ram", "0", "--no-webui", "--no-jinja", "--chat-template", "chatml"});
  all.insert(all.end(), {"--ctx-checkpoints", std::to_string(kept_checkpoints)});
  if (options.threads != 0) {
    all.insert(all.end(), {"--threads", std::to_string(options.threads)});
  }
  if (options.device == engine::DeviceChoice::cpu) {
    all.insert(all.end(), {"--device", "none"});
  }
  if (!request.projector.empty()) {
    all.insert(all.end(), {"--mmproj", request.projector});
  }
  all.insert(all.end(), user.begin(), user.end());

  setup.identity = chain(chain(setup.shape.identity, request.program.version), setup.kv_type + " " + value_type);
  setup.identity = chain(setup.identity, request.projector.empty() ? Hash() : file_identity(request.projector));
  take_value(user, neutral_flags);
  for (const std::string& argument : user) {
    std::error_code ignored;
    setup.identity = chain(setup.identity, std::filesystem::is_regular_file(argument, ignored) ? file_identity(argument)
                                                                                               : hash_text(argument));
  }
  return setup;
}

}  // namespace hearth::llama
