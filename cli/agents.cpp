#include "cli/agents.h"

#include <algorithm>
#include <array>

#include "base/hash.h"
#include "base/json/writer.h"
#include "base/text.h"
#include "cli/agent_settings.h"

namespace hearth::cli {
namespace {

// The key travels in the environment, never in arguments, which other users can read. Its name is no
// setting's, since an agent may run `hearth` itself.
constexpr const char* key_variable = "LOCAL_MODEL_KEY";

// Clients keep this much of the context free, so it must be a small part of it.
std::uint32_t output_limit(const Endpoint& endpoint) {
  return std::min(endpoint.context_tokens / 4, 32'000U);
}

json::Array input_modalities(const Endpoint& endpoint) {
  return endpoint.sees_images ? json::Array().add("text").add("image") : json::Array().add("text");
}

// Where both have a member, the first wins.
json::Object joined(std::map<std::string, json::Text> members, const json::Field& others) {
  for (const auto& [name, value] : others.members()) {
    members.emplace(name, json::Text::raw(value.dump()));
  }
  json::Object object;
  for (const auto& [name, value] : members) {
    object.set(name, value);
  }
  return object;
}

AgentSetup claude(const Endpoint& endpoint) {
  AgentSetup setup{.variables = {{"ANTHROPIC_BASE_URL", endpoint.url}}};
  const ClaudeSettings own(Environment::current(), endpoint.arguments);
  std::map<std::string, json::Text> members;
  if (endpoint.keeps_login()) {
    const std::string headers = own.variable("ANTHROPIC_CUSTOM_HEADERS") + "\nhearth-key: " + endpoint.key;
    setup.variables.emplace("ANTHROPIC_CUSTOM_HEADERS", trim(headers));
    if (!own.may_send_keys_to(endpoint.upstream)) {
      setup.variables.insert({{"ANTHROPIC_AUTH_TOKEN", ""}, {"ANTHROPIC_API_KEY", ""}});
      members.emplace("apiKeyHelper", "");
    }
  } else {
    setup.variables.insert({{"ANTHROPIC_AUTH_TOKEN", endpoint.key}, {"ANTHROPIC_API_KEY", ""}});
  }
  if (!endpoint.model.empty()) {
    setup.variables.insert({{"ANTHROPIC_MODEL", endpoint.model},
                            {"CLAUDE_CODE_MAX_CONTEXT_TOKENS", std::to_string(endpoint.context_tokens)},
                            {"CLAUDE_CODE_MAX_OUTPUT_TOKENS", std::to_string(output_limit(endpoint))}});
  }
  if (!endpoint.small_model.empty()) {
    setup.variables.emplace("ANTHROPIC_DEFAULT_HAIKU_MODEL", endpoint.small_model);
  }
  // The `env` of the user's settings outranks the environment, and only a file named by --settings outranks that.
  std::map<std::string, json::Text> variables(setup.variables.begin(), setup.variables.end());
  variables.emplace("ANTHROPIC_UNIX_SOCKET", "");
  for (const std::string_view other :
       {"BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY"}) {
    variables.emplace(fmt::format("CLAUDE_CODE_USE_{}", other), "");
  }
  // Only the last --settings counts, so hearth's file takes in one that the user gives.
  const Result<json::Document> given = own.given.value_or(json::Document::parse("{}"));
  members.emplace("env", joined(std::move(variables), (*given)["env"]));
  // Each agent that is running keeps a file of its own, since it reads that again whenever it changes.
  const std::string settings = joined(std::move(members), given->root()).str() + "\n";
  const std::filesystem::path file = endpoint.scratch / "claude" / (hash_text(settings).hex().substr(0, 16) + ".json");
  setup.command = {"claude"};
  std::vector<std::string>& words = own.given ? setup.last_arguments : setup.command;
  words.insert(words.end(), {"--settings", file});
  setup.files = {{file, settings}};
  return setup;
}

AgentSetup codex(const Endpoint& endpoint) {
  AgentSetup setup{.variables = {{key_variable, endpoint.key}}, .command = {"codex"}};
  const auto set = [&](std::string_view name, const std::string& value) {
    setup.command.insert(setup.command.end(), {"-c", fmt::format("{}={}", name, value)});
  };
  if (!endpoint.model.empty()) {
    // A JSON string is a TOML string too.
    set("model", json::quote(endpoint.model));
    set("model_context_window", std::to_string(endpoint.context_tokens));
  }
  set("model_provider", json::quote("hearth"));
  const std::string credentials =
      endpoint.keeps_login()
          ? fmt::format(R"(requires_openai_auth=true, env_http_headers={{hearth-key="{}"}})", key_variable)
          : fmt::format(R"(env_key="{}")", key_variable);
  set("model_providers.hearth",
      fmt::format(R"({{name="hearth", base_url="{}/v1", {}, wire_api="responses"}})", endpoint.url, credentials));
  return setup;
}

AgentSetup pi(const Endpoint& endpoint) {
  const auto model =
      json::Object()
          .set("id", endpoint.model)
          .set("name", endpoint.model)
          .set("reasoning", true)
          .set("input", input_modalities(endpoint))
          .set("cost", json::Object().set("input", 0).set("output", 0).set("cacheRead", 0).set("cacheWrite", 0))
          .set("contextWindow", endpoint.context_tokens)
          .set("maxTokens", output_limit(endpoint));
  const auto provider = json::Object()
                            .set("baseUrl", endpoint.url + "/v1")
                            .set("apiKey", json::Text::raw(fmt::format("process.env.{}", key_variable)))
                            .set("api", "openai-completions")
                            .set("models", json::Array().add(model));
  const std::filesystem::path extension = endpoint.scratch / "pi-provider.ts";
  return {
      .variables = {{key_variable, endpoint.key}},
      .command = {"pi", "-e", extension, "--provider", "hearth", "--model", endpoint.model},
      .files = {{extension, fmt::format("export default function (pi) {{\n  pi.registerProvider(\"hearth\", {});\n}}\n",
                                        provider.str())}}};
}

AgentSetup opencode(const Endpoint& endpoint) {
  const auto limit = json::Object().set("context", endpoint.context_tokens).set("output", output_limit(endpoint));
  json::Object model = json::Object().set("limit", limit);
  if (endpoint.sees_images) {
    const auto modalities =
        json::Object().set("input", input_modalities(endpoint)).set("output", json::Array().add("text"));
    model.set("attachment", true).set("modalities", modalities);
  }
  const auto provider =
      json::Object()
          .set("npm", "@ai-sdk/openai-compatible")
          .set("options", json::Object().set("baseURL", endpoint.url + "/v1").set("apiKey", endpoint.key))
          .set("models", json::Object().set(endpoint.model, model));
  const auto config =
      json::Object().set("provider", json::Object().set("hearth", provider)).set("model", "hearth/" + endpoint.model);
  return {.variables = {{"OPENCODE_CONFIG_CONTENT", config.str()}},
          .command = {"opencode"},
          .last_arguments =
              opencode_has_shared_server() ? std::vector<std::string>{"--standalone"} : std::vector<std::string>()};
}

AgentSetup qwen(const Endpoint& endpoint) {
  json::Object generation = json::Object().set("contextWindowSize", endpoint.context_tokens);
  if (endpoint.sees_images) {
    generation.set("modalities", json::Object().set("image", true));
  }
  const auto settings = json::Object()
                            .set("security", json::Object().set("auth", json::Object().set("selectedType", "openai")))
                            .set("model", json::Object().set("generationConfig", generation));
  const std::filesystem::path file = endpoint.scratch / "qwen-settings.json";
  return {.variables = {{"OPENAI_BASE_URL", endpoint.url + "/v1"},
                        {"OPENAI_API_KEY", endpoint.key},
                        {"OPENAI_MODEL", endpoint.model},
                        {"QWEN_CODE_SYSTEM_SETTINGS_PATH", file}},
          // A model in the user's settings outranks the variables.
          .command = {"qwen", "--model", endpoint.model},
          .files = {{file, settings.str() + "\n"}}};
}

AgentSetup aider(const Endpoint& endpoint) {
  const std::string model = "openai/" + endpoint.model;
  const auto facts = json::Object()
                         .set("litellm_provider", "openai")
                         .set("mode", "chat")
                         .set("max_input_tokens", endpoint.context_tokens)
                         .set("max_output_tokens", output_limit(endpoint))
                         .set("supports_vision", endpoint.sees_images);
  const std::filesystem::path file = endpoint.scratch / "aider-models.json";
  // Its library prefers OPENAI_BASE_URL to the address that Aider gives it. Unless the two helper models are named,
  // the user's own settings may send those requests to another provider.
  return {.variables = {{"AIDER_OPENAI_API_KEY", endpoint.key}, {"OPENAI_BASE_URL", endpoint.url + "/v1"}},
          .command = {"aider", "--model-metadata-file", file, "--openai-api-base", endpoint.url + "/v1", "--model",
                      model, "--weak-model", model, "--editor-model", model},
          .files = {{file, json::Object().set(model, facts).str() + "\n"}}};
}

AgentSetup crush(const Endpoint& endpoint) {
  const auto model = json::Object()
                         .set("id", endpoint.model)
                         .set("name", endpoint.model)
                         .set("context_window", endpoint.context_tokens)
                         .set("default_max_tokens", output_limit(endpoint))
                         .set("supports_attachments", endpoint.sees_images);
  const auto provider = json::Object()
                            .set("type", "openai-compat")
                            .set("base_url", endpoint.url + "/v1")
                            .set("api_key", fmt::format("${}", key_variable))
                            .set("models", json::Array().add(model));
  const auto choice = json::Object().set("provider", "hearth").set("model", endpoint.model);
  const auto config = json::Object()
                          .set("providers", json::Object().set("hearth", provider))
                          .set("models", json::Object().set("large", choice).set("small", choice));
  // Crush keeps its own choices in this folder, and lays them over the user's settings, which so still apply.
  const std::filesystem::path folder = endpoint.scratch / "crush";
  return {.variables = {{key_variable, endpoint.key}, {"CRUSH_GLOBAL_DATA", folder}},
          .command = {"crush"},
          .files = {{folder / "crush.json", config.str() + "\n"}}};
}

constexpr auto agents = std::to_array<Agent>({
    {"claude", claude, 32'768, "anthropic", claude_has_login, find_claude_override},
    {"codex", codex, 24'576, "openai", codex_has_login},
    {"pi", pi, 8192},
    {"opencode", opencode, 24'576},
    {"qwen", qwen, 32'768},
    {"aider", aider, 8192},
    {"crush", crush, 24'576, "", nullptr, find_crush_override},
});

}  // namespace

std::span<const Agent> known_agents() {
  return agents;
}

Result<Agent> find_agent(std::string_view name) {
  const auto* const found = std::ranges::find(agents, name, &Agent::name);
  if (found == agents.end()) {
    return fail(ErrorCode::invalid, "there is no client \"{}\"; choose {}", name, agent_choices());
  }
  return *found;
}

std::string agent_choices() {
  std::vector<std::string> names(agents.size());
  std::ranges::transform(agents, names.begin(), &Agent::name);
  return join(names, "|");
}

}  // namespace hearth::cli
