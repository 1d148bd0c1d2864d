#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/result.h"

namespace hearth::cli {

struct Endpoint {
  std::string url;
  std::string key;
  std::string model;        // It is empty if the client chooses among a provider's.
  std::string small_model;  // It gets the client's side requests. If it is empty, the client chooses.
  std::uint32_t context_tokens = 0;
  bool sees_images = false;  // Some clients send none unless they are told.
  std::string upstream;      // The agent's own login goes on to this address. It is empty if hearth's key is used.
  std::vector<std::string> arguments;  // The agent's own.
  std::filesystem::path scratch;       // a folder of hearth's own, for clients that take settings only from a file

  // If so, hearth's key needs a header of its own.
  [[nodiscard]] bool keeps_login() const { return !upstream.empty(); }
};

// How to run an agent against hearth without touching the user's own configuration.
struct AgentSetup {
  std::map<std::string, std::string> variables;
  std::vector<std::string> command;
  std::map<std::filesystem::path, std::string> files;
  std::vector<std::string> last_arguments;  // These follow the user's own, which may begin with a subcommand.
};

struct Agent {
  std::string_view name;  // its program's too
  AgentSetup (*set_up)(const Endpoint&) = nullptr;
  std::uint32_t least_context = 0;  // Its instructions and tools leave too little room for work in a smaller one.
  // It is set for a vendor's own agent, which knows that vendor's models and can keep its login.
  std::string_view vendor;
  bool (*has_login)(const Environment&) = nullptr;
  // Names a setting of the user's that outranks all that hearth can pass, if there is one.
  std::string (*find_override)(std::span<const std::string> arguments) = nullptr;
};

[[nodiscard]] std::span<const Agent> known_agents();
[[nodiscard]] Result<Agent> find_agent(std::string_view name);
// "claude|codex|..."
[[nodiscard]] std::string agent_choices();

}  // namespace hearth::cli
