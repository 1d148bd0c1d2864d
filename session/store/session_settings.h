#pragma once

#include <map>

#include "session/store/database.h"
#include "session/types/records.h"

namespace hearth::session {

// What the session routes have set.
struct SessionSettings {
  std::optional<tools::ToolSet> tools;  // All that were declared, the deferred ones too.
  std::optional<std::string> instructions;
  std::optional<Duration> pin;
  std::map<std::string, Hash> breakpoints;
};

class SettingsTable {
 public:
  explicit SettingsTable(sql::Database& database) : database_(database) {}

  [[nodiscard]] Result<SessionSettings> of(std::string_view session) const;
  Status set_tools(std::string_view tenant, std::string_view session, const tools::ToolSet& tools);
  Status set_instructions(std::string_view tenant, std::string_view session, std::string_view instructions);
  Status set_pin(std::string_view session, std::optional<Duration> pin);
  Status set_breakpoint(std::string_view session, std::string_view name, const std::optional<Hash>& entry);

 private:
  sql::Database& database_;
};

}  // namespace hearth::session
