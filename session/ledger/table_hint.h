#pragma once

#include <string>

#include "session/ledger/difference.h"

namespace hearth::session {

// A [clients.NAME] section for config.toml with one pattern in it.
[[nodiscard]] std::string table_entry(std::string_view client, Habit habit, std::string_view pattern);

// The section that would have let hearth repair this change. It is empty if no row of the table could have.
[[nodiscard]] std::string table_entry_for(const Difference& difference, std::string_view client);

// The line with `*` in place of each word that holds a digit, so that it matches the next line of its kind too.
[[nodiscard]] std::string pattern_for(std::string_view line);

}  // namespace hearth::session
