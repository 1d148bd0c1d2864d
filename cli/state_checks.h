#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json/reader.h"
#include "daemon/settings/settings.h"

namespace hearth::cli {

// What is wrong with the databases of the state folder, each with its remedy. `status` is the daemon's, if one serves.
[[nodiscard]] std::vector<std::string> find_state_faults(const settings::Settings& settings,
                                                         const Result<json::Document>& status);

// A daemon whose state folder was deleted has lost its socket, but still holds its port. If the port is taken,
// this asks there, and gives that daemon's complaint.
[[nodiscard]] std::optional<Error> find_stranded_daemon(const settings::Settings& settings);

// Repairs each damaged database, and gives a sentence on what that saved and lost. No daemon may be serving.
[[nodiscard]] Result<std::vector<std::string>> repair_state(const std::filesystem::path& state_dir);

}  // namespace hearth::cli
