#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include "base/files.h"
#include "base/json/writer.h"
#include "base/platform.h"
#include "base/text.h"
#include "cli/agents.h"
#include "cli/commands.h"
#include "cli/models.h"
#include "cli/process.h"
#include "daemon/settings/state_folder.h"

namespace hearth::cli {
namespace {

Result<pid_t> start_daemon(const Client& client, const LaunchOptions& options, const std::filesystem::path& log) {
  HEARTH_TRY(daemon::create_state_folder(client.state_dir()));
  std::vector<std::string> command{platform::program_path(), "serve"};
  for (const auto& [flag, value] : options.serve_flags) {
    command.push_back(fmt::format("--{}={}", flag, value));
  }
  fmt::print(stderr, "Starting hearth in the background; `hearth logs` shows its log, and `hearth stop` ends it\n");
  return start_detached(std::move(command), log);
}

void warn_of_unused_flags(const LaunchOptions& options) {
  std::vector<std::string> unused;
  for (const auto& [flag, value] : options.serve_flags) {
    if (flag != "state-dir" && flag != "config" && flag != "model" && flag != "upstream-auth") {
      unused.push_back("--" + flag);
    }
  }
  if (!unused.empty()) {
    fmt::print(stderr, "hearth: a daemon is already serving, and keeps its own {}\n", join(unused, ", "));
  }
}

// Starts a daemon if there is none, and shows its log, downloads included, until it is ready.
Result<json::Document> status_once_ready(const Client& client, const LaunchOptions& options) {
  const std::filesystem::path log = daemon::log_path(client.state_dir());
  std::optional<pid_t> child;
  const Result<std::string> earlier = read_file(log);
  std::size_t shown = earlier.ok() ? earlier->size() : 0;
  while (true) {
    const bool ended = child && has_ended(*child);
    Result<json::Document> status = client.get("/hearth/v1/status");
    if (const Result<std::string> text = read_file(log); child && text.ok()) {
      fmt::print(stderr, "{}", printable(std::string_view(*text).substr(std::min(shown, text->size())), "\n"));
      shown = text->size();
    }
    const bool absent = !status.ok() && status.error().code == ErrorCode::network;
    if (status.ok() || (!absent && status.error().code != ErrorCode::overloaded)) {
      return status;
    }
    if (absent && ended) {
      return fail(ErrorCode::internal, "the daemon did not start");
    }
    if (absent && !child) {
      HEARTH_ASSIGN(child, start_daemon(client, options, log));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

// Names the upstream that gets the agent's own login. If none does, it says where hearth's key pays instead.
Result<std::string> upstream_for_login(const Client& client, const Agent& agent, const std::string& hosted_model,
                                       const LaunchOptions& options) {
  if (hosted_model.empty()) {
    return std::string();
  }
  HEARTH_ASSIGN(const json::Document providers, client.get("/hearth/v1/providers"));
  const std::vector<json::Field> upstreams = providers["models"][hosted_model].items();
  const auto own = std::ranges::find_if(upstreams, [&](const json::Field& upstream) {
    return agent.vendor.empty() || upstream["name"].text().starts_with(agent.vendor);
  });
  if (own == upstreams.end()) {
    return fail(ErrorCode::invalid, "{} needs --upstream {}, which the daemon does not have", agent.name, agent.vendor);
  }
  const auto flag = options.serve_flags.find("upstream-auth");
  const std::string asked = flag == options.serve_flags.end() ? "auto" : to_lower_ascii(flag->second);
  const std::string_view allowed = (*own)["auth"].text();
  const auto is_vendor = [](const json::Field& upstream) { return upstream["is_vendor"].flag(); };
  const bool may_keep = allowed == "client" || (allowed == "auto" && std::ranges::all_of(upstreams, is_vendor));
  if (asked != "auto" && (asked == "client" ? !may_keep : allowed == "client")) {
    return fail(ErrorCode::conflict,
                "the daemon that is serving has another --upstream-auth; end it with `hearth stop`");
  }
  const bool must_keep = allowed == "client" || asked == "client";
  if (agent.vendor.empty()) {
    return must_keep ? fail(ErrorCode::unsupported, "only claude and codex can be launched with their own login")
                     : Result<std::string>(std::string());
  }
  const bool has_key = (*own)["has_key"].flag();
  if (must_keep || (may_keep && asked == "auto" && (!has_key || agent.has_login(Environment::current())))) {
    return (*own)["name"].string();
  }
  if (has_key) {
    fmt::print(stderr, "hearth: requests are billed to hearth's API key for {}, and not to a login of {}'s own\n",
               printable((*own)["name"].text()), agent.name);
  }
  return std::string();
}

// An agent would send even its requests for this machine to a proxy that the environment names.
void bypass_proxies(std::string_view url, AgentSetup& setup) {
  const Environment environment = Environment::current();
  const std::string_view authority = split(url, '/').at(2);
  const auto is_set = [&](std::string_view name) { return environment.get(name).has_value(); };
  if (std::ranges::any_of(
          std::array{"http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"}, is_set)) {
    const std::string others = environment.get("no_proxy").value_or(environment.get("NO_PROXY").value_or("localhost"));
    const std::string hosts =
        others == "*" ? others : fmt::format("{},{}", others, authority.substr(0, authority.rfind(':')));
    setup.variables.insert({{"no_proxy", hosts}, {"NO_PROXY", hosts}});
  }
}

void print_setup(const AgentSetup& setup) {
  for (const auto& [name, value] : setup.variables) {
    fmt::print("export {}={}\n", name, shell_word(value));
  }
  std::vector<std::string> words;
  words.reserve(setup.command.size());
  for (const std::string& word : setup.command) {
    words.push_back(shell_word(word));
  }
  fmt::print("{}\n", join(words, " "));
}

}  // namespace

Status run_launch(const Client& client, const LaunchOptions& options) {
  HEARTH_ASSIGN(const Agent agent, find_agent(options.client));
  if (!options.print_only && !find_program(options.client)) {
    return fail(ErrorCode::not_found, "{} is not installed, or not in PATH", options.client);
  }
  if (const std::string other = agent.find_override == nullptr ? "" : agent.find_override(options.arguments);
      !other.empty()) {
    return fail(ErrorCode::conflict, "{} would not talk to hearth, since {}", agent.name, other);
  }
  if (client.finds_daemon()) {
    warn_of_unused_flags(options);
  }
  HEARTH_ASSIGN(const json::Document status, status_once_ready(client, options));
  HEARTH_ASSIGN(const json::Document connection, client.get("/hearth/v1/connection"));
  const auto flag = options.serve_flags.find("model");
  HEARTH_ASSIGN(
      const ChosenModel chosen,
      choose_model(client, status["models"], flag == options.serve_flags.end() ? "" : first_line(flag->second)));
  // Claude Code asks this model for titles and other small things.
  const std::optional<json::Field> small = find_entry(status["models"], "claude-haiku-4-5");
  HEARTH_ASSIGN(const std::string upstream, upstream_for_login(client, agent, chosen.hosted_model, options));
  const Endpoint endpoint{.url = connection["url"].string(),
                          .key = connection["api_key"].string(),
                          .model = chosen.name,
                          .small_model = small ? name_to_ask_for(*small) : chosen.name,
                          .context_tokens = chosen.context_tokens,
                          .sees_images = chosen.sees_images,
                          .upstream = upstream,
                          .arguments = options.arguments,
                          .scratch = client.state_dir()};
  if (endpoint.model.empty() && agent.vendor.empty()) {
    return model_not_named(agent.name);
  }
  if (chosen.context_tokens > 0 && chosen.context_tokens < agent.least_context) {
    fmt::print(stderr,
               "hearth: the context has {} tokens, and {} needs about {}; raise --context, or choose another model\n",
               chosen.context_tokens, agent.name, agent.least_context);
  }
  AgentSetup setup = agent.set_up(endpoint);
  setup.command.insert(setup.command.end(), options.arguments.begin(), options.arguments.end());
  setup.command.insert(std::ranges::find(setup.command, "--"), setup.last_arguments.begin(),
                       setup.last_arguments.end());
  bypass_proxies(endpoint.url, setup);
  for (const auto& [path, content] : setup.files) {
    // If the folder cannot be made, writing the file says why.
    std::error_code ignored;
    std::filesystem::create_directory(path.parent_path(), ignored);
    HEARTH_TRY(write_file_atomically(path, content));
  }
  if (options.print_only) {
    print_setup(setup);
    return {};
  }
  // The daemon computes the agent's head while the agent starts. The launch does not depend on that.
  static_cast<void>(client.send("POST", "/hearth/v1/launches",
                                json::Object().set("client", agent.name).set("model", chosen.name).str()));
  for (const auto& [name, value] : setup.variables) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  return become(setup.command);
}

}  // namespace hearth::cli
