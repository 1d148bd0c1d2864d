#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/result.h"

namespace hearth::session {

enum class DatabaseKind : std::uint8_t { sessions, cached_replies };

// Reads all of a database, which a daemon may be using. The error is `damaged` if a repair would help.
Status examine_database(const std::filesystem::path& file, DatabaseKind kind);

struct Tally {
  std::string one;  // such as "session"
  std::string many;
  std::int64_t count = 0;
};

struct RepairReport {
  std::vector<Tally> saved;
  std::vector<Tally> lost;  // These are the losses that what is left gives away. There may be others.
  std::filesystem::path kept_file;
};

// Puts a sound database with all that can be read in the place of a damaged one, and keeps that beside it. No daemon
// may be using it. If this is interrupted, the damaged one is still there.
[[nodiscard]] Result<RepairReport> repair_database(const std::filesystem::path& file, DatabaseKind kind);

}  // namespace hearth::session
