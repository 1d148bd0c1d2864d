#include "daemon/api/unread_fields.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace hearth::api {
namespace {

// Each list has a space before and after each name.
constexpr std::string_view read_everywhere =
    " model stream stream_options temperature top_p top_k min_p presence_penalty frequency_penalty repetition_penalty"
    " repeat_penalty seed logit_bias ignore_eos cache_salt prompt_cache_options prompt_cache_retention cache_control ";
// These concern a vendor's bill, records or speed, and leave the reply as it is.
constexpr std::string_view harmless =
    " metadata client_metadata user safety_identifier store service_tier speed inference_geo prompt_cache_key"
    " prediction cache_prompt id_slot timings_per_token keep_alive t_max_prompt_ms usage session_id ";
constexpr std::string_view read_in_conversations =
    " tools tool_choice chat_template_kwargs enable_thinking thinking think reasoning reasoning_effort output_config"
    " thinking_token_budget thinking_budget ";
constexpr std::string_view read_in_chat =
    " messages max_tokens max_completion_tokens n_predict logprobs top_logprobs stop response_format n"
    " parallel_tool_calls functions function_call continue_final_message add_generation_prompt ";
constexpr std::string_view read_in_messages =
    " messages system max_tokens stop_sequences output_format diagnostics thread ";
constexpr std::string_view read_in_responses =
    " input instructions max_output_tokens text include top_logprobs parallel_tool_calls previous_response_id ";
constexpr std::string_view read_in_completions =
    " prompt suffix input_prefix input_suffix input_extra max_tokens n_predict stop logprobs n best_of n_indent"
    " t_max_predict_ms response_fields filename ";
// Here a field's members are looked at too.
constexpr auto known_members = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"text", " format "},
     {"reasoning", " effort enabled max_tokens summary generate_summary "},
     {"output_config", " effort format "}});

bool lists(std::string_view names, std::string_view name) {
  return !contains(name, " ") && contains(names, fmt::format(" {} ", name));
}

bool is_known(std::string_view name, std::string_view api) {
  if (lists(read_everywhere, name) || lists(harmless, name)) {
    return true;
  }
  if (api == "completions") {
    return lists(read_in_completions, name);
  }
  if (api == "chat") {
    return lists(read_in_chat, name) || lists(read_in_conversations, name);
  }
  return lists(api == "messages" ? read_in_messages : read_in_responses, name) || lists(read_in_conversations, name);
}

bool says_nothing(const json::Field& field) {
  if (field.is_object()) {
    return field.members().empty();
  }
  return !field.present() || (field.is_boolean() && !field.flag()) || (field.is_array() && field.size() == 0) ||
         (field.is_string() && field.text().empty());
}

// hearth keeps all thinking anyway.
bool keeps_everything(const json::Field& management) {
  const auto keeps_thinking = [](const json::Field& edit) {
    return edit.is_object() && edit["type"].dump().starts_with("\"clear_thinking") &&
           contains(edit["keep"].dump(), "\"all\"");
  };
  return management.is_object() && (!management["edits"].present() || management["edits"].is_array()) &&
         std::ranges::all_of(management["edits"].items(), keeps_thinking);
}

bool asks_for_what_hearth_does(std::string_view name, const json::Field& value) {
  return says_nothing(value) || (name == "truncation" && value.dump() == "\"disabled\"") ||
         (name == "modalities" && value.dump() == "[\"text\"]") ||
         (name == "context_management" && keeps_everything(value));
}

// Notes go into a header and the ledger, which holds no prompt text.
std::string plain_name(std::string_view name) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  return name.size() <= 48 && std::ranges::all_of(name, is_plain) ? std::string(name) : "with an odd name";
}

}  // namespace

void note_ignored(const json::Field& field, std::string_view name, session::Conversation& conversation) {
  if (!says_nothing(field)) {
    add_note(fmt::format("the field {} was ignored", name), conversation);
  }
}

void note_unread_fields(const json::Field& body, std::string_view api, session::Conversation& conversation) {
  for (const auto& [name, value] : body.members()) {
    if (!is_known(name, api) && !asks_for_what_hearth_does(name, value)) {
      note_ignored(value, plain_name(name), conversation);
    }
  }
  for (const auto& [holder, names] : known_members) {
    if (!is_known(holder, api) || !body[holder].is_object()) {
      continue;
    }
    for (const auto& [name, value] : body[holder].members()) {
      if (!lists(names, name)) {
        note_ignored(value, fmt::format("{}.{}", holder, plain_name(name)), conversation);
      }
    }
  }
}

Status check_vendor_tools(const json::Field& body, const session::TurnRequest& request) {
  const session::Conversation& conversation = request.conversation;
  const auto loads_tools = [](const session::Message& message) { return !message.loads.empty(); };
  if (!conversation.tools.empty() || std::ranges::any_of(conversation.messages, loads_tools) ||
      request.reply.tool_choice.mode == session::ToolChoice::Mode::none) {
    return {};
  }
  const std::string_view advice = "only a vendor's own servers can run it, and a reply without it would be made up";
  if (!conversation.vendor_tool.empty()) {
    return fail(ErrorCode::unsupported, "tools: the request has no tool but {}; {}", conversation.vendor_tool, advice);
  }
  for (const std::string_view name : {"web_search_options", "mcp_servers"}) {
    if (body[name].is_object() || body[name].size() > 0) {
      return fail(ErrorCode::unsupported, "{}: the request has no other tool; {}", name, advice);
    }
  }
  return {};
}

Error explain_overflow(Error error, const json::Field& body) {
  for (const std::string_view name : shortening_fields) {
    if (error.code == ErrorCode::context_overflow && !asks_for_what_hearth_does(name, body[name])) {
      error.message += fmt::format(" ({} is not supported, so nothing was taken out)", name);
    }
  }
  return error;
}

}  // namespace hearth::api
