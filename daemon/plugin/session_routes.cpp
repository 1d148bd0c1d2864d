#include "base/text.h"
#include "base/units.h"
#include "daemon/api/fields.h"
#include "daemon/chat_api/chat.h"
#include "daemon/native/views.h"
#include "daemon/plugin/plugin.h"

namespace hearth::api::plugin {
namespace {

// Seconds, or a word or duration as in the settings.
std::optional<Duration> read_retention(const json::Field& field) {
  if (!field.present()) {
    return std::nullopt;
  }
  const auto duration = parse_retention(field.is_number() ? field.dump() : field.string());
  if (!duration.ok()) {
    field.reject(duration.error().message);
    return std::nullopt;
  }
  return *duration;
}

session::Place read_place(const json::Field& field) {
  if (field.is_number()) {
    return {.message_count = static_cast<std::size_t>(field.integer(0).value_or(0))};
  }
  const std::string_view name = field.text();
  return {.name = name.starts_with("chatcmpl-") ? request_id_of(name) : std::string(name)};
}

Status send_session(const Call& call, std::string_view id) {
  HEARTH_ASSIGN(const session::SessionRecord record, call.host.ledger.session(call.tenant, id));
  return call.send(native::session_summary(native::view_of(call), record));
}

// Makes a change for which the session's model must be loaded, and answers with the session.
Status change_session(const Call& call, std::function<Status(const Call&, session::Model&)> change) {
  HEARTH_ASSIGN(const ModelWish wish, model_of_session(call));
  return with_model(call, wish,
                    [change = std::move(change)](const Call& own, const session::ModelRef& model) -> Status {
                      HEARTH_TRY(change(own, *model));
                      return send_session(own, own.subject);
                    });
}

void read_history(const json::Field& body, session::Conversation& conversation) {
  if (body["version"].integer().value_or(native::export_version) > native::export_version) {
    body["version"].reject("the file is from a newer hearth", ErrorCode::unsupported);
  }
  if (!body["messages"].present() || (body["messages"].is_array() && body["messages"].size() == 0)) {
    return;
  }
  chat::read_messages(body["messages"], conversation);
  const std::vector<json::Field> items = message_items(body["messages"]);
  for (std::size_t index = 0; index < items.size(); ++index) {
    for (const json::Field& name : items[index]["loads_tools"].items()) {
      conversation.messages[index].loads.push_back({name.string(), nullptr});
    }
  }
}

// With `messages`, this is an import: an export is a valid body.
Status create(const Call& call) {
  HEARTH_ASSIGN(const json::Document document, call.optional_body());
  const json::Field body = document.root();
  HEARTH_ASSIGN(session::TurnRequest request, begin_request(call, body, "sessions"));
  session::Conversation& conversation = request.conversation;
  conversation.instructions = body["system"].string();
  conversation.tools = read_tools(body["tools"]);
  read_history(body, conversation);
  const std::optional<Duration> retention = read_retention(body["retention"]);
  const std::string title = shorten(body["title"].text(), 200);
  HEARTH_TRY(document.status());

  return with_model(
      call, {.name = body["model"].string()}, [=](const Call& own, const session::ModelRef& model) -> Status {
        session::ManagedSessions& sessions = own.host.sessions;
        HEARTH_ASSIGN(const std::string id, sessions.create(*model, request.origin, request.conversation, title));
        if (Status pinned = retention ? sessions.pin(*model, own.tenant, id, *retention) : Status(); !pinned.ok()) {
          HEARTH_TRY(sessions.erase(own.tenant, id));
          return pinned;
        }
        return send_session(own, id);
      });
}

Status erase(const Call& call) {
  HEARTH_ASSIGN(const session::SessionRecord record, call.host.ledger.session(call.tenant, call.subject));
  HEARTH_TRY(call.host.sessions.erase(call.tenant, record.id));
  return call.send(json::Object().set("id", record.id).set("deleted", true));
}

Status change_tools(const Call& call) {
  HEARTH_ASSIGN(const json::Document body, call.body());
  const tools::ToolSet added = read_tools(body["add"]);
  std::vector<std::string> removed;
  for (const json::Field& name : tool_items(body["remove"])) {
    removed.push_back(name.required().string());
  }
  HEARTH_TRY(body.status());
  HEARTH_TRY(call.host.sessions.change_tools(call.tenant, call.subject, added, removed));
  return send_session(call, call.subject);
}

Status change_system(const Call& call) {
  HEARTH_ASSIGN(const json::Document body, call.body());
  const std::string instructions = body["system"].required().string();
  HEARTH_TRY(body.status());
  HEARTH_TRY(call.host.sessions.change_instructions(call.tenant, call.subject, instructions));
  return send_session(call, call.subject);
}

Status append_messages(const Call& call) {
  HEARTH_ASSIGN(const json::Document body, call.body());
  session::Conversation addition;
  chat::read_messages(body["messages"], addition);
  HEARTH_TRY(body.status());
  return change_session(call, [=](const Call& own, session::Model& model) {
    return own.host.sessions.append(model, own.tenant, own.subject, addition);
  });
}

Status remove_breakpoint(const Call& call) {
  const std::string name = http::percent_decoded(split(call.request.path, '/').back());
  HEARTH_TRY(call.host.sessions.remove_breakpoint(call.tenant, call.subject, name));
  return send_session(call, call.subject);
}

Status set_breakpoint(const Call& call) {
  constexpr std::size_t longest_name = 100;
  HEARTH_ASSIGN(const json::Document body, call.body());
  const std::string name = body["name"].required().string();
  if (name.empty() || name.size() > longest_name || printable(name) != name) {
    body["name"].reject(fmt::format("expected 1 to {} printable characters", longest_name));
  }
  const Duration ttl = read_retention(body["ttl"]).value_or(std::chrono::minutes(5));
  HEARTH_TRY(body.status());
  return change_session(call, [=](const Call& own, session::Model& model) {
    return own.host.sessions.set_breakpoint(model, own.tenant, own.subject, name, ttl);
  });
}

Status fork(const Call& call) {
  HEARTH_ASSIGN(const json::Document body, call.optional_body());
  const session::Place at = read_place(body["at"]);
  HEARTH_TRY(body.status());
  HEARTH_ASSIGN(const std::string id, call.host.sessions.fork(call.tenant, call.subject, at));
  return send_session(call, id);
}

Status rewind(const Call& call) {
  HEARTH_ASSIGN(const json::Document body, call.body());
  const session::Place to = read_place(body["to"].required());
  HEARTH_TRY(body.status());
  return change_session(call, [=](const Call& own, session::Model& model) {
    return own.host.sessions.rewind(model, own.tenant, own.subject, to);
  });
}

Status pin(const Call& call) {
  HEARTH_ASSIGN(const json::Document body, call.optional_body());
  const Duration retention = read_retention(body["retention"]).value_or(*parse_retention("long"));
  HEARTH_TRY(body.status());
  return change_session(call, [=](const Call& own, session::Model& model) {
    return own.host.sessions.pin(model, own.tenant, own.subject, retention);
  });
}

Status prune(const Call& call) {
  HEARTH_ASSIGN(const json::Document body, call.body());
  const auto age = parse_duration(body["older_than"].required().text());
  if (!age.ok()) {
    body["older_than"].reject(age.error().message);
  }
  const bool dry_run = body["dry_run"].flag();
  HEARTH_TRY(body.status());
  call.host.janitor.prune({call.tenant, *age, dry_run}, [call,
                                                         dry_run](const Result<std::vector<std::string>>& erased) {
    if (erased.ok()) {
      static_cast<void>(call.send(json::Object().set("sessions", json::Array::of(*erased)).set("dry_run", dry_run)));
    } else {
      call.refuse(erased.error());
    }
  });
  return {};
}

}  // namespace

Result<ModelWish> model_of_session(const Call& call, std::string_view named) {
  HEARTH_ASSIGN(const session::SessionRecord record, call.host.ledger.session(call.tenant, call.subject));
  return ModelWish{.name = call.host.models.find(named) ? std::string(named) : record.model};
}

tools::ToolSet read_tools(const json::Field& list) {
  tools::ToolSet found;
  const bool all_deferred = list.is_object() && list["defer_loading"].flag();
  for (const json::Field& item : tool_items(list.is_object() ? list["tools"].required() : list)) {
    const json::Field definition = item["function"].or_else(item);
    tools::Tool tool = read_function(
        definition, definition["parameters"].or_else(definition["input_schema"]).or_else(definition["inputSchema"]));
    tool.deferred = tool.deferred || item["defer_loading"].flag(all_deferred);
    found.add(tools::make_tool(std::move(tool)));
  }
  return found;
}

Routes session_routes() {
  return {{"POST", "/hearth/v1/sessions", create},
          {"DELETE", "/hearth/v1/sessions/{id}", erase},
          {"POST", "/hearth/v1/sessions/{id}/tools", change_tools},
          {"POST", "/hearth/v1/sessions/{id}/system", change_system},
          {"POST", "/hearth/v1/sessions/{id}/messages", append_messages},
          {"POST", "/hearth/v1/sessions/{id}/breakpoints", set_breakpoint},
          {"DELETE", "/hearth/v1/sessions/{id}/breakpoints/{name}", remove_breakpoint},
          {"POST", "/hearth/v1/sessions/{id}/fork", fork},
          {"POST", "/hearth/v1/sessions/{id}/rewind", rewind},
          {"POST", "/hearth/v1/sessions/{id}/pin", pin},
          {"POST", "/hearth/v1/prune", prune}};
}

}  // namespace hearth::api::plugin
