#include "session/store/session_settings.h"

#include "session/store/encoding.h"
#include "session/store/sqlite.h"
#include "session/store/texts.h"

namespace hearth::session {
namespace {

Status set_text(sql::Connection& database, std::string_view tenant, std::string_view session, std::string_view column,
                std::string_view text) {
  return database.transact([&] {
    std::optional<sql::texts::Number> before;
    database.query(fmt::format("SELECT {} FROM session_settings WHERE session = ?", column))
        .bind(session)
        .read_first(before);
    database
        .query(fmt::format(
            "INSERT INTO session_settings (session, {0}) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET {0} = ?2", column))
        .bind(session, sql::texts::put(database, tenant, text))
        .run();
    if (before) {
      sql::texts::release(database, *before);
    }
  });
}

}  // namespace

Result<SessionSettings> SettingsTable::of(std::string_view session) const {
  const auto reader = database_.read();
  SessionSettings settings;
  std::optional<sql::texts::Number> tools;
  std::optional<sql::texts::Number> instructions;
  std::optional<std::int64_t> pin;
  sql::Query row = reader->query("SELECT tools, pin, instructions FROM session_settings WHERE session = ?");
  row.bind(session).read_first(tools, pin, instructions);
  const auto tool_list = tools ? std::optional(sql::texts::get(*reader, *tools)) : std::nullopt;
  if (instructions) {
    settings.instructions = sql::texts::get(*reader, *instructions);
  }
  sql::Query query = reader->query("SELECT name, entry FROM breakpoints WHERE session = ?");
  query.bind(session);
  for (std::string name; query.next();) {
    query.read(name);
    query.read(settings.breakpoints[name]);
  }
  HEARTH_TRY(reader->take_status());
  if (tool_list && !encoding::decode(*tool_list, settings.tools.emplace())) {
    return fail(ErrorCode::damaged, "the stored tools of session {} are damaged", session);
  }
  if (pin) {
    settings.pin = Duration(*pin);
  }
  return settings;
}

Status SettingsTable::set_tools(std::string_view tenant, std::string_view session, const tools::ToolSet& tools) {
  return set_text(*database_.write(), tenant, session, "tools", encoding::encode(tools));
}

Status SettingsTable::set_instructions(std::string_view tenant, std::string_view session,
                                       std::string_view instructions) {
  return set_text(*database_.write(), tenant, session, "instructions", instructions);
}

Status SettingsTable::set_pin(std::string_view session, std::optional<Duration> pin) {
  return database_.write()->run(
      "INSERT INTO session_settings (session, pin) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET pin = ?2", session,
      pin ? std::optional(pin->count()) : std::nullopt);
}

Status SettingsTable::set_breakpoint(std::string_view session, std::string_view name,
                                     const std::optional<Hash>& entry) {
  return entry ? database_.write()->run("INSERT OR REPLACE INTO breakpoints VALUES (?, ?, ?)", session, name, *entry)
               : database_.write()->run("DELETE FROM breakpoints WHERE session = ? AND name = ?", session, name);
}

}  // namespace hearth::session
