#include <algorithm>

#include "base/spelling.h"
#include "base/text.h"
#include "daemon/settings/sections.h"

namespace hearth::settings {
namespace {

using session::Habit;

Result<Habit> read_habit(std::string_view key) {
  std::string name = to_lower_ascii(key);
  std::ranges::replace(name, '-', '_');
  if (const std::optional<Habit> habit = session::habit_named(name)) {
    return *habit;
  }
  std::vector<std::string_view> names;
  names.reserve(session::habit_count);
  for (std::size_t index = 0; index < session::habit_count; ++index) {
    names.push_back(name_of(static_cast<Habit>(index)));
  }
  return fail(ErrorCode::invalid, "a client has no such key; did you mean {}? Settings go above the first section",
              nearest_word(name, names));
}

Result<std::string_view> read_pattern(Habit habit, std::string_view pattern) {
  const bool is_tag = habit == Habit::owned_tags || habit == Habit::environment_tags || habit == Habit::session_tags;
  const bool is_header =
      habit == Habit::session_headers || habit == Habit::agent_headers || habit == Habit::subagent_headers;
  if (is_tag && pattern.starts_with('<') && pattern.ends_with('>')) {
    pattern = pattern.substr(1, pattern.size() - 2);
  }
  if (pattern.find_first_not_of("* ") == std::string_view::npos) {
    return fail(ErrorCode::invalid, "\"{}\" would match everything; give some of the client's own words", pattern);
  }
  if ((is_tag || is_header) && pattern.find_first_of(is_tag ? " <>/" : " :*") != std::string_view::npos) {
    return fail(ErrorCode::invalid, R"("{}" is not the name of a {}; write several names as ["one", "two"])",
                printable(shorten(pattern, 60)), is_tag ? "tag" : "header");
  }
  return pattern;
}

Status add_facts(const std::string& client, const ConfigEntry& entry, std::vector<session::ClientFact>& facts) {
  HEARTH_ASSIGN(const Habit habit, read_habit(entry.key));
  for (const std::string_view line : split(entry.text, '\n')) {
    if (!trim(line).empty()) {
      HEARTH_ASSIGN(const std::string_view pattern, read_pattern(habit, trim(line)));
      facts.push_back({client, habit, std::string(pattern)});
    }
  }
  return {};
}

}  // namespace

Result<std::vector<session::ClientFact>> read_client_facts(const std::vector<Section>& sections,
                                                           const std::filesystem::path& file) {
  std::vector<session::ClientFact> facts;
  for (const Section& section : sections) {
    for (const ConfigEntry& entry : section.entries) {
      if (const Status added = add_facts(printable(shorten(section.name, 40)), entry, facts); !added) {
        return entry_error(file, entry, added.error());
      }
    }
  }
  return facts;
}

}  // namespace hearth::settings
