#pragma once

#include "daemon/llama/model_shape.h"
#include "daemon/llama/program.h"
#include "engine/api/load.h"

namespace hearth::llama {

// llama-server is told to keep this many checkpoints in each slot. They take host memory and go into slot files, and
// each request makes two.
constexpr std::size_t kept_checkpoints = 8;

// How llama-server is to run one model.
struct Setup {
  Program program;
  ModelShape shape;
  std::vector<std::string> arguments;  // These are all but the socket and the folder for slot files.
  std::uint32_t context_tokens = 0;
  std::uint32_t pool_tokens = 0;  // All slots share the KV memory for so many tokens.
  std::uint64_t kv_bytes_per_token = 0;
  std::string kv_type;
  std::optional<Gpu> gpu;  // All of its cards count as one.
  Hash identity;           // Slot files are read only by the build, the flags and the weights that wrote them.
};

struct SetupRequest {
  Program program;
  ModelShape shape;
  engine::EngineOptions options;
  std::filesystem::path projector;  // The model sees images with this, if it is set.
  std::vector<std::string> user_arguments;
  std::uint64_t host_memory_bytes = 0;
};

// Refuses the flags that would take the server, its slots or its model out of hearth's hands.
[[nodiscard]] Status check_user_arguments(const std::vector<std::string>& arguments);
// Whether the user's flags decide about the projector.
[[nodiscard]] bool chooses_projector(const std::vector<std::string>& arguments);
[[nodiscard]] Result<Setup> plan_setup(const SetupRequest& request);

}  // namespace hearth::llama
