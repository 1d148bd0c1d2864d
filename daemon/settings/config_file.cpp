#include "daemon/settings/config_file.h"

#include <toml++/toml.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace hearth::settings {
namespace {

Result<toml::table> parse_toml(std::string_view content, const std::filesystem::path& file) {
  if (content.starts_with("\xff\xfe") || content.starts_with("\xfe\xff")) {
    return fail(ErrorCode::invalid, "{} is in UTF-16; save it as UTF-8", file.string());
  }
  try {
    return toml::parse(content);
  } catch (const toml::parse_error& error) {
    // The line itself is not quoted, since it may hold the key.
    return fail(ErrorCode::invalid, "{}:{}: not valid TOML ({}); write a setting as in kv_memory = \"512MiB\"",
                file.string(), error.source().begin.line, error.description());
  }
}

std::optional<std::string> text_of(const toml::node& node) {
  if (const auto* const integer = node.as_integer()) {
    return std::to_string(integer->get());
  }
  if (const auto* const number = node.as_floating_point()) {
    return fmt::format("{}", number->get());
  }
  if (const auto* const list = node.as_array();
      list != nullptr && (list->empty() || list->is_homogeneous<std::string>())) {
    std::vector<std::string> lines;
    for (const toml::node& item : *list) {
      lines.push_back(item.value_or(std::string()));
    }
    return join(lines, "\n");
  }
  return node.value_exact<std::string>();
}

Result<std::vector<ConfigEntry>> entries_of(const toml::table& table, const std::filesystem::path& file) {
  std::vector<ConfigEntry> entries;
  for (const auto& [key, node] : table) {
    const std::uint32_t line = key.source().begin.line;
    const std::optional<std::string> text = text_of(node);
    if (!text) {
      const std::string_view problem =
          node.is_table() ? "is a section, but the only sections are [models.NAME], [tenants.NAME], [prices.MODEL] and "
                            "[clients.NAME]; a name with a dot needs quotes, as in [models.\"qwen3.5\"]"
                          : "must be a number or text in quotes";
      return fail(ErrorCode::invalid, "{}:{}: '{}' {}", file.string(), line, shorten(key.str(), 40), problem);
    }
    entries.push_back({.key = std::string(key.str()), .text = *text, .line = line, .is_list = node.is_array()});
  }
  std::ranges::sort(entries, {}, &ConfigEntry::line);
  return entries;
}

// Takes the sections under `key` out of the document. `rule` says how they are written.
Result<std::vector<Section>> take_sections(toml::table& document, std::string_view key, std::string_view rule,
                                           const std::filesystem::path& file) {
  const auto misshapen = [&](const toml::node& node) {
    return fail(ErrorCode::invalid, "{}:{}: {}", file.string(), node.source().begin.line, rule);
  };
  std::vector<Section> sections;
  const toml::node* const group = document.get(key);
  if (group == nullptr) {
    return sections;
  }
  if (!group->is_table()) {
    return misshapen(*group);
  }
  for (const auto& [name, node] : *group->as_table()) {
    if (!node.is_table()) {
      return misshapen(node);
    }
    HEARTH_ASSIGN(std::vector<ConfigEntry> entries, entries_of(*node.as_table(), file));
    sections.push_back(
        {.name = std::string(name.str()), .line = name.source().begin.line, .entries = std::move(entries)});
  }
  std::ranges::sort(sections, {}, &Section::line);
  document.erase(key);
  return sections;
}

}  // namespace

Result<ConfigFile> read_config_file(const std::filesystem::path& file) {
  HEARTH_ASSIGN(const std::string content, read_file(file));
  HEARTH_ASSIGN(toml::table document, parse_toml(content, file));
  ConfigFile config;
  HEARTH_ASSIGN(config.models,
                take_sections(document, "models", "each model needs a section of its own, as in [models.NAME]", file));
  HEARTH_ASSIGN(config.tenants, take_sections(document, "tenants",
                                              "each tenant needs a section of its own, as in [tenants.NAME]", file));
  HEARTH_ASSIGN(config.prices, take_sections(document, "prices",
                                             "each model needs a section of its own, as in [prices.\"MODEL\"]", file));
  HEARTH_ASSIGN(config.clients, take_sections(document, "clients",
                                              "each client needs a section of its own, as in [clients.NAME]", file));
  HEARTH_ASSIGN(config.entries, entries_of(document, file));
  return config;
}

Error entry_error(const std::filesystem::path& file, const ConfigEntry& entry, const Error& cause) {
  return fail(ErrorCode::invalid, "{}:{}: {}: {}", file.string(), entry.line, shorten(entry.key, 40), cause.message);
}

}  // namespace hearth::settings
