#include "cli/agent_settings.h"

#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/json/reader.h"
#include "base/programs.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/llama/child.h"

namespace hearth::cli {
namespace {

std::filesystem::path folder_of(const Environment& environment, std::string_view variable, std::string_view usual) {
  return environment.get(variable).value_or(fmt::format("{}/{}", environment.get("HOME").value_or(""), usual));
}

bool file_mentions(const std::filesystem::path& file, std::string_view words) {
  const Result<std::string> text = read_file(file);
  return text.ok() && contains(*text, words);
}

}  // namespace

ClaudeSettings::ClaudeSettings(Environment environment, std::span<const std::string> arguments)
    : environment_(std::move(environment)) {
  const auto read = [](const std::filesystem::path& file) -> Result<json::Document> {
    HEARTH_ASSIGN(const std::string text, read_file(file));
    return json::Document::parse(text);
  };
  std::string named;
  for (std::size_t index = 0; index < arguments.size() && arguments[index] != "--"; ++index) {
    if (arguments[index] == "--settings" && index + 1 < arguments.size()) {
      named = arguments[index + 1];
    } else if (arguments[index].starts_with("--settings=")) {
      named = arguments[index].substr(arguments[index].find('=') + 1);
    }
  }
  if (!named.empty()) {
    given = trim(named).starts_with('{') ? json::Document::parse(named) : read(named);
  }
  const std::filesystem::path user = folder_of(environment_, "CLAUDE_CONFIG_DIR", ".claude") / "settings.json";
  for (const Result<json::Document>& file :
       {given.value_or(Error()), read(".claude/settings.local.json"), read(".claude/settings.json"), read(user)}) {
    if (file.ok()) {
      files_.push_back(*file);
    }
  }
}

std::string ClaudeSettings::variable(std::string_view name) const {
  const auto has_it = [&](const json::Document& file) { return file["env"][name].is_string(); };
  const auto file = std::ranges::find_if(files_, has_it);
  return file == files_.end() ? environment_.get(name).value_or("") : (*file)["env"][name].string();
}

// On a Mac the login itself is in the keychain, and only its account is in a file.
bool ClaudeSettings::has_subscription() const {
  return !variable("CLAUDE_CODE_OAUTH_TOKEN").empty() ||
         file_mentions(folder_of(environment_, "CLAUDE_CONFIG_DIR", ".claude") / ".credentials.json", "accessToken") ||
         file_mentions(folder_of(environment_, "CLAUDE_CONFIG_DIR", "") / ".claude.json", "\"oauthAccount\"");
}

bool ClaudeSettings::may_send_keys_to(std::string_view upstream) const {
  const auto host_of = [](std::string_view url) {
    const std::vector<std::string_view> parts = split(url, '/');
    return to_lower_ascii(parts.size() > 2 ? parts[2] : url);
  };
  const std::string server = variable("ANTHROPIC_BASE_URL");
  return server.empty() ? !has_subscription() : host_of(server) == host_of(upstream);
}

bool claude_has_login(const Environment& environment) {
  const ClaudeSettings settings(environment, {});
  const bool has_key = !(settings.variable("ANTHROPIC_API_KEY") + settings.variable("ANTHROPIC_AUTH_TOKEN")).empty();
  return settings.has_subscription() || (has_key && settings.variable("ANTHROPIC_BASE_URL").empty());
}

bool codex_has_login(const Environment& environment) {
  const std::filesystem::path folder = folder_of(environment, "CODEX_HOME", ".codex");
  return file_mentions(folder / "auth.json", "{") ||
         file_mentions(folder / "config.toml", "cli_auth_credentials_store");
}

std::string find_claude_override(std::span<const std::string> arguments) {
  if (const ClaudeSettings settings(Environment::current(), arguments); settings.given && !settings.given->ok()) {
    return "its --settings cannot be read, and so cannot be joined with hearth's: " + settings.given->error().message;
  }
  for (const std::string_view folder : {"/etc/claude-code", "/Library/Application Support/ClaudeCode"}) {
    const std::filesystem::path file = std::filesystem::path(folder) / "managed-settings.json";
    for (const std::string_view name :
         {"ANTHROPIC_BASE_URL", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"}) {
      if (file_mentions(file, name)) {
        return fmt::format("{} sets {}", file.string(), name);
      }
    }
  }
  return "";
}

std::string find_crush_override(std::span<const std::string> /*arguments*/) {
  std::error_code ignored;
  for (auto folder = std::filesystem::current_path(ignored); folder.has_relative_path();
       folder = folder.parent_path()) {
    for (const std::string_view name : {"crush.json", ".crush.json"}) {
      const auto config = json::Document::parse(read_file(folder / name).value_or("{}"));
      if (config.ok() && ((*config)["models"]["large"].present() || (*config)["models"]["small"].present())) {
        return fmt::format("{} chooses its models", printable((folder / name).string()));
      }
    }
  }
  return "";
}

bool opencode_has_shared_server() {
  const std::optional<std::filesystem::path> program = find_program("opencode");
  if (!program) {
    return false;
  }
  const auto child = llama::Child::start({.command = {*program, "--version"}});
  if (!child.ok() || !(*child)->wait(std::chrono::seconds(30))) {
    return false;
  }
  const std::string said = join((*child)->lines(), " ");
  const std::size_t number = said.find_first_of("0123456789");
  const auto major = parse_count(said.substr(std::min(number, said.size()), said.find('.', number) - number));
  return major.ok() && *major >= 2;
}

}  // namespace hearth::cli
