#pragma once

#include "session/store/schema.h"

namespace hearth::session::sql {

// Makes the database `fresh`, in the newest version of the format, from all rows that can still be read in `damaged`.
// The rows may refer to others that are lost.
[[nodiscard]] Result<std::unique_ptr<Connection>> salvage(const std::filesystem::path& damaged,
                                                          const std::filesystem::path& fresh, const Format& format);

}  // namespace hearth::session::sql
