#pragma once

#include <span>

#include "session/store/sqlite.h"

namespace hearth::session::sql {

// Takes a database from one format version to the next.
struct Step {
  const char* script = "";
  void (*then)(Connection&) = nullptr;  // It does what SQL alone cannot.

  void apply_to(Connection& connection) const;
};

// Step N takes the database from version N to N + 1.
struct Format {
  std::int64_t application_id = 0;
  std::span<const Step> steps;
};

[[nodiscard]] Format main_format();
[[nodiscard]] Format replies_format();

// Opens a database for writing, and creates or migrates it. A migration is one transaction, so one that is interrupted
// changes nothing. Refuses, untouched, a database that is newer or another program's.
[[nodiscard]] Result<std::unique_ptr<Connection>> open_versioned(const std::filesystem::path& file,
                                                                 const Format& format);

}  // namespace hearth::session::sql
