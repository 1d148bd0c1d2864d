#include "daemon/settings/settings.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "daemon/settings/config_file.h"
#include "daemon/settings/price_list.h"
#include "daemon/settings/sections.h"
#include "daemon/settings/table.h"

namespace hearth::settings {
namespace {

using Flags = std::map<std::string, std::string>;

constexpr std::string_view variable_prefix = "HEARTH_";
// Variables with that prefix that are read elsewhere.
constexpr std::array<std::string_view, 4> other_variables{"HEARTH_CONFIG", "HEARTH_CUDA_MODULE", "HEARTH_KERNELS",
                                                          "HEARTH_LLAMA_INSTALLER"};

struct Given {
  std::string text;
  std::string place;  // for messages
  std::filesystem::path relative_to;
};

// Only the value that wins is read, so a flag can stand in for a bad value in the file.
using Chosen = std::map<const Row*, Given>;

std::string key_name(const Row& row) {
  std::string name(row.name);
  std::ranges::replace(name, '-', '_');
  return name;
}

std::string variable_name(const Row& row) {
  std::string name = key_name(row);
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return fmt::format("{}{}", variable_prefix, name);
}

// Empty if none is named and there is none in the usual place.
Result<std::filesystem::path> locate_config(const Flags& flags, const Environment& environment) {
  if (const auto flag = flags.find("config"); flag != flags.end()) {
    return environment.expand_home(flag->second);
  }
  if (const auto variable = environment.get("HEARTH_CONFIG")) {
    return environment.expand_home(*variable);
  }
  const auto folder = environment.xdg_folder("XDG_CONFIG_HOME", ".config");
  const std::filesystem::path file = folder ? *folder / "hearth" / "config.toml" : "";
  std::error_code ignored;
  return std::filesystem::exists(file, ignored) ? file : "";
}

Status choose_from_file(const std::vector<ConfigEntry>& entries, const std::filesystem::path& file, Chosen& chosen) {
  for (const auto& [key, text, line, is_list] : entries) {
    const Row* const row = find_row(key);
    const std::string place = fmt::format("{}:{}: {}", file.string(), line, shorten(key, 40));
    if (row == nullptr) {
      return fail(ErrorCode::invalid, "{} is not a setting; did you mean {}?", place, key_name(nearest_row(key)));
    }
    if (is_list && !row->repeatable) {
      return fail(ErrorCode::invalid, "{} must be a number or text in quotes", place);
    }
    if (!chosen.emplace(row, Given{.text = text, .place = place, .relative_to = file.parent_path()}).second) {
      return fail(ErrorCode::invalid, "{} is already set at {}", place, chosen[row].place);
    }
  }
  return {};
}

void choose_from_variables(const Environment& environment, Chosen& chosen) {
  for (const auto& [name, text] : environment.variables) {
    if (!name.starts_with(variable_prefix) || name.starts_with("HEARTH_TEST_") ||
        std::ranges::find(other_variables, name) != other_variables.end() || trim(text).empty()) {
      continue;
    }
    const std::string_view setting = std::string_view(name).substr(variable_prefix.size());
    if (const Row* const row = find_row(setting)) {
      chosen[row] = {.text = text, .place = name};
    } else {
      log::warning("{} is not a setting and is ignored; did you mean {}?", name, variable_name(nearest_row(setting)));
    }
  }
}

Status choose_from_flags(const Flags& flags, Chosen& chosen) {
  for (const auto& [name, text] : flags) {
    if (const Row* const row = find_row(name)) {
      chosen[row] = {.text = text, .place = "--" + name};
    } else if (name != "config") {
      return fail(ErrorCode::invalid, "--{} is not a setting; did you mean --{}?", name, nearest_row(name).name);
    }
  }
  return {};
}

// A section's keys are the price settings without their "price_". What it leaves out is as for other models.
Status read_model_prices(const std::vector<Section>& sections, const std::filesystem::path& file,
                         const Environment& environment, Settings& settings) {
  for (const Section& section : sections) {
    Settings priced;
    const session::PriceList& others = settings.policy.prices;
    const auto listed = others.listed.find(section.name);
    priced.policy.prices.usual = listed == others.listed.end() ? others.usual : listed->second;
    for (const ConfigEntry& entry : section.entries) {
      const Row* const row = entry.key == "list" ? nullptr : find_row("price-" + entry.key);
      const Status applied =
          row != nullptr
              ? row->apply({.text = trim(entry.text), .environment = environment}, priced)
              : fail(ErrorCode::invalid, "expected input, cache_read, cache_write, long_cache_write or output");
      if (!applied.ok()) {
        return entry_error(file, entry, applied.error());
      }
    }
    settings.policy.prices.by_model.emplace_back(section.name, priced.policy.prices.usual);
  }
  return {};
}

}  // namespace

std::span<const Description> descriptions() {
  static const std::vector<Description> all = [] {
    std::vector<Description> made;
    for (const Row& row : table()) {
      const std::string fallback = row.fallback.empty() ? "" : fmt::format(" (default: {})", row.fallback);
      made.push_back({.flag = row.name,
                      .value_name = row.value_name,
                      .help = std::string(row.help) + fallback,
                      .repeatable = row.repeatable});
    }
    made.push_back({.flag = "config",
                    .value_name = "FILE",
                    .help = "The settings file; else $XDG_CONFIG_HOME/hearth/config.toml"});
    return made;
  }();
  return all;
}

Result<Settings> resolve(const Flags& flags, const Environment& environment) {
  Chosen chosen;
  HEARTH_ASSIGN(const std::filesystem::path file, locate_config(flags, environment));
  HEARTH_ASSIGN(const ConfigFile config, file.empty() ? ConfigFile() : read_config_file(file));
  HEARTH_TRY(choose_from_file(config.entries, file, chosen));
  choose_from_variables(environment, chosen);
  HEARTH_TRY(choose_from_flags(flags, chosen));
  // Pi's users have already said how long they want their sessions kept.
  if (const auto retention = environment.get("PI_CACHE_RETENTION")) {
    chosen.emplace(find_row("cache-retention"), Given{.text = std::string(*retention), .place = "PI_CACHE_RETENTION"});
  }

  Settings settings;
  for (const Row& row : table()) {
    const Given& given = chosen[&row];
    const std::string_view text = trim(given.text);
    const Value value{.text = text.empty() ? row.fallback : text,
                      .choices = row.value_name,
                      .environment = environment,
                      .relative_to = given.relative_to};
    if (const Status applied = row.apply(value, settings); !applied) {
      return fail(applied.error().code, "{}: {}", given.place, applied.error().message);
    }
  }
  if (settings.state_dir.empty()) {
    HEARTH_ASSIGN(settings.state_dir, environment.xdg_folder("XDG_STATE_HOME", ".local/state"));
    settings.state_dir /= "hearth";
  }
  HEARTH_TRY(settle_models(config.models, file, environment, settings));
  if (!settings.price_list.empty()) {
    HEARTH_TRY(read_price_list(settings.price_list, settings.policy.prices));
  }
  HEARTH_TRY(read_model_prices(config.prices, file, environment, settings));
  HEARTH_ASSIGN(settings.tenants, read_tenants(config.tenants, file, settings.api_key, environment));
  for (const Tenant& tenant : settings.tenants) {
    settings.policy.tenants[tenant.name] = tenant.policy;
  }
  HEARTH_ASSIGN(settings.policy.client_facts, read_client_facts(config.clients, file));
  return settings;
}

}  // namespace hearth::settings
