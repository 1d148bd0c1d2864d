// Clients take their spelling of the thinking switch from whichever server they were written for, and send it to any
// API. A field of a type that no server uses is passed over, as unknown fields are.
#include <algorithm>
#include <array>

#include "base/json/writer.h"
#include "daemon/api/fields.h"

namespace hearth::api {
namespace {

using session::Effort;

constexpr auto effort_names = std::to_array<std::pair<std::string_view, Effort>>({{"minimal", Effort::minimal},
                                                                                  {"low", Effort::low},
                                                                                  {"medium", Effort::medium},
                                                                                  {"high", Effort::high},
                                                                                  {"xhigh", Effort::xhigh},
                                                                                  {"max", Effort::max}});

// hearth sets these variables of a template itself, so a client may not.
constexpr auto reserved_variables =
    std::to_array<std::string_view>({"messages", "tools", "add_generation_prompt", "continue_final_message"});

// Gives the member, or an absent field if the holder is no object. An item past the end is always absent.
json::Field inside(const json::Field& holder, std::string_view key) {
  return holder.is_object() ? holder[key] : holder.item(holder.size());
}

bool means_off(std::string_view effort) {
  return effort == "none" || effort == "off";
}

Effort effort_named(std::string_view name) {
  const auto* const found = std::ranges::find(effort_names, name, &std::pair<std::string_view, Effort>::first);
  return found == effort_names.end() ? Effort::usual : found->second;
}

// Gives the client's `chat_template_kwargs` as JSON. The thinking switch and a known effort are left out, because
// hearth passes those to each template under the names that the template reads.
std::string other_variables(const json::Field& given, session::Conversation& conversation) {
  json::Object others;
  bool has_any = false;
  for (const auto& [name, value] : given.members()) {
    const bool is_switch = (name == "enable_thinking" || name == "thinking") && value.is_boolean();
    const bool is_effort = name == "reasoning_effort" && value.is_string() &&
                           (means_off(value.text()) || effort_named(value.text()) != Effort::usual);
    if (std::ranges::count(reserved_variables, name) > 0) {
      add_note(fmt::format("chat_template_kwargs.{} was left out, because hearth sets it", name), conversation);
    } else if (value.present() && !is_switch && !is_effort) {
      others.set(name, json::Text::raw(value.dump()));
      has_any = true;
    }
  }
  return has_any ? others.str() : "";
}

}  // namespace

void read_thinking(const json::Field& body, session::TurnRequest& request) {
  session::ReplySettings& reply = request.reply;
  const json::Field variables = body["chat_template_kwargs"];
  const json::Field reasoning = body["reasoning"];
  const json::Field thinking = body["thinking"];

  for (const json::Field& field : {variables["enable_thinking"], body["enable_thinking"]}) {
    if (field.present() && !reply.prompt.thinking) {
      reply.prompt.thinking = field.flag();
    }
  }
  for (const json::Field& field : {variables["thinking"], thinking, body["think"], inside(reasoning, "enabled")}) {
    if (field.is_boolean() && !reply.prompt.thinking) {
      reply.prompt.thinking = field.flag();
    }
  }
  if (const json::Field type = inside(thinking, "type"); type.present() && !reply.prompt.thinking) {
    reply.prompt.thinking = type.text() != "disabled";
  }
  for (const json::Field& field : {variables["reasoning_effort"], body["reasoning_effort"], inside(reasoning, "effort"),
                                   inside(body["output_config"], "effort"), body["think"]}) {
    if (field.is_string() && reply.prompt.effort == Effort::usual) {
      reply.prompt.effort = effort_named(field.text());
      reply.prompt.thinking = !reply.prompt.thinking && means_off(field.text()) ? false : reply.prompt.thinking;
    }
  }
  for (const json::Field& field : {inside(thinking, "budget_tokens"), inside(reasoning, "max_tokens"),
                                   body["thinking_token_budget"], body["thinking_budget"]}) {
    // Some servers take -1 for no limit.
    if (field.is_number() && field.number().value_or(-1) >= 0 && !reply.thinking_budget) {
      reply.thinking_budget = read_token_limit(field);
    }
  }
  reply.prompt.variables = other_variables(variables, request.conversation);
}

}  // namespace hearth::api
