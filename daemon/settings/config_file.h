#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/result.h"

namespace hearth::settings {

struct ConfigEntry {
  std::string key;
  std::string text;  // a number too, so that one reader serves files, variables and flags
  std::uint32_t line = 0;
  bool is_list = false;  // of the lines of `text`
};

// One of [models.NAME], [tenants.NAME], [prices.MODEL] and [clients.NAME].
struct Section {
  std::string name;
  std::uint32_t line = 0;
  std::vector<ConfigEntry> entries;
};

// Each list is in the order of the file's lines.
struct ConfigFile {
  std::vector<ConfigEntry> entries;
  std::vector<Section> models;
  std::vector<Section> tenants;
  std::vector<Section> prices;
  std::vector<Section> clients;
};

[[nodiscard]] Result<ConfigFile> read_config_file(const std::filesystem::path& file);
// Puts the file, the line and the key before the reason why an entry was refused.
[[nodiscard]] Error entry_error(const std::filesystem::path& file, const ConfigEntry& entry, const Error& cause);

}  // namespace hearth::settings
