#include "daemon/api/fields.h"

#include <algorithm>

#include "base/random_id.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/api/host.h"
#include "daemon/api/image_fields.h"

namespace hearth::api {
namespace {

std::string session_hint(const http::Request& request, const session::ClientTable& clients) {
  constexpr std::size_t longest = 200;
  const std::string_view id = known_header(request, session::Habit::session_headers, clients);
  const std::string_view agent = id.empty() ? "" : known_header(request, session::Habit::agent_headers, clients);
  return printable(shorten(agent.empty() ? std::string(id) : fmt::format("{}/{}", id, agent), longest));
}

void read_logit_bias(const json::Field& biases, session::SamplingChoices& sampling) {
  for (const auto& [spelling, bias] : biases.members()) {
    const auto token = parse_count(spelling);
    if (!token.ok() || *token > INT32_MAX) {
      bias.reject("is not a token id");
      return;
    }
    sampling.logit_bias.emplace_back(static_cast<Token>(*token),
                                     static_cast<float>(bias.number(-100, 100).value_or(0)));
  }
}

void read_sampling(const json::Field& body, session::SamplingChoices& sampling) {
  for (const session::SamplingKey& key : session::sampling_keys) {
    // llama.cpp has its own name for one of them.
    const std::string_view other_name = key.name == "repetition_penalty" ? "repeat_penalty" : key.name;
    sampling.*key.member = body[key.name].or_else(body[other_name]).number(key.lowest, key.highest);
  }
  if (const auto top_k = body["top_k"].integer(-1)) {
    sampling.top_k = static_cast<std::uint32_t>(std::clamp<std::int64_t>(*top_k, 0, INT32_MAX));
  }
  // To llama.cpp and the clients written for it, -1 asks for a new seed each time.
  const std::int64_t seed = body["seed"].integer().value_or(-1);
  sampling.seed = seed != -1 ? static_cast<std::uint64_t>(seed) : random_number();
}

std::vector<json::Field> limited_items(const json::Field& list, std::size_t limit, std::string_view what) {
  if (list.size() > limit) {
    list.reject(fmt::format("{} {} are over the limit of {}", list.size(), what, limit));
    return {};
  }
  return list.items();
}

std::string type_name(std::string_view type) {
  return printable(shorten(type.empty() ? "untyped" : type, 48));
}

// Codex puts one agent's words to another in `encrypted_content`. They are really encrypted only if OpenAI's servers
// wrote them, and are then one long word of base64.
bool is_ciphertext(std::string_view text) {
  constexpr std::size_t shortest = 64;
  const auto is_base64 = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("-_+/=").find(letter) != std::string_view::npos;
  };
  return text.size() >= shortest && std::ranges::all_of(text, is_base64);
}

}  // namespace

Result<session::Origin> read_origin(const Call& call, const json::Field& body, std::string_view api) {
  const std::string_view agent = call.request.header("user-agent");
  session::Origin origin{.request_id = call.id,
                         .tenant = call.tenant,
                         .api = std::string(api),
                         .client = printable(shorten(agent.substr(0, agent.find_first_of("/ ")), 40)),
                         .session_hint = session_hint(call.request, call.host.history.clients()),
                         .cache_salt = body["cache_salt"].string()};
  const std::string stability = to_lower_ascii(call.request.header("hearth-stability"));
  if (stability == "append" || stability == "exact") {
    origin.stability = stability == "exact" ? session::Stability::exact : session::Stability::append;
  } else if (!stability.empty()) {
    return fail(ErrorCode::invalid, "hearth-stability: expected append or exact, got \"{}\"", type_name(stability));
  }
  return origin;
}

Result<session::TurnRequest> begin_request(const Call& call, const json::Field& body, std::string_view api) {
  session::TurnRequest request{.reply = {.ignore_eos = body["ignore_eos"].flag()},
                               .cache = read_retention_request(call.request, body, call.host.history.clients())};
  HEARTH_ASSIGN(request.origin, read_origin(call, body, api));
  // An unknown name gets the default model, but a name of the wrong type is a mistake worth reporting.
  static_cast<void>(body["model"].text());
  read_sampling(body, request.reply.sampling);
  read_logit_bias(body["logit_bias"], request.reply.sampling);
  return request;
}

std::optional<std::uint32_t> read_token_limit(const json::Field& limit) {
  const std::int64_t value = limit.integer(-1).value_or(-1);
  return value < 0 ? std::nullopt : std::optional(static_cast<std::uint32_t>(std::min<std::int64_t>(value, INT32_MAX)));
}

std::vector<std::string> read_stop_strings(const json::Field& stops) {
  constexpr std::size_t most_stops = 64;
  constexpr std::size_t longest_stop = 1024;
  std::vector<std::string> strings;
  for (const json::Field& stop : stops.is_string() ? std::vector{stops} : limited_items(stops, most_stops, "strings")) {
    if (stop.text().size() > longest_stop) {
      stop.reject(fmt::format("is over the limit of {} bytes", longest_stop));
    } else if (!stop.text().empty()) {
      strings.push_back(stop.string());
    }
  }
  return strings;
}

std::optional<std::string> read_output_schema(const json::Field& format) {
  const std::string_view type = format["type"].text("text");
  if (type == "json_schema" || type == "json_object") {
    const json::Field schema = format["json_schema"]["schema"].or_else(format["schema"]);
    return schema.present() ? schema.dump(json::Layout::spaced) : R"({"type": "object"})";
  }
  if (type != "text") {
    format["type"].reject("expected text, json_object or json_schema");
  }
  return std::nullopt;
}

session::ToolChoice::Mode read_choice_mode(const json::Field& mode) {
  using Mode = session::ToolChoice::Mode;
  const std::string_view name = mode.text("auto");
  if (name == "required" || name == "any") {
    return Mode::required;
  }
  if (name != "auto" && name != "none") {
    mode.reject("expected auto, none or required");
  }
  return name == "none" ? Mode::none : Mode::automatic;
}

tools::Tool read_function(const json::Field& definition, const json::Field& schema) {
  const json::Field name = definition["name"].required();
  const auto unusable = [](char byte) { return static_cast<unsigned char>(byte) < ' ' || byte == '<' || byte == '>'; };
  if (name.text().empty() || std::ranges::any_of(name.text(), unusable)) {
    name.reject("a tool's name must not be empty or hold control characters or angle brackets");
  }
  if (schema.present() && !schema.is_object()) {
    schema.reject("expected a JSON schema object");
  }
  return {.name = name.string(),
          .description = definition["description"].string(),
          .parameters = schema.dump(),
          .deferred = definition["defer_loading"].flag()};
}

tools::Tool read_freeform_tool(const json::Field& definition) {
  const json::Field format = definition["format"];
  const json::Field grammar = format["grammar"].or_else(format);
  tools::Tool tool = read_function(definition, definition["parameters"]);
  if (grammar["definition"].present()) {
    session::append_block(tool.description, fmt::format("The input must follow this {} grammar:\n{}",
                                                        grammar["syntax"].text(), grammar["definition"].text()));
  }
  tool.parameters = tools::one_string_schema("input", "The tool's whole input, as raw text.");
  tool.kind = tools::ToolKind::freeform;
  return tool;
}

std::vector<json::Field> tool_items(const json::Field& list) {
  return limited_items(list, session::max_tools, "tools");
}

std::vector<json::Field> message_items(const json::Field& list) {
  return limited_items(list, session::max_messages, "messages");
}

session::Content placeholder(std::string_view type, session::Conversation& conversation) {
  add_note(session::placeholder_note(type_name(type)), conversation);
  session::Content content;
  content.append({session::placeholder_text(type_name(type)), type_name(type)});
  return content;
}

void note_tool_left_out(std::string_view type, session::Conversation& conversation) {
  conversation.vendor_tool = type_name(type);
  add_note(fmt::format("a tool of type {} was left out", type_name(type)), conversation);
}

void read_openai_content(const json::Field& content, session::Message& message, session::Conversation& conversation) {
  const auto append = [&](session::Content piece) {
    // A reply's parts are pieces of one text.
    if (message.role == session::Role::assistant) {
      message.content.append(std::move(piece));
    } else {
      message.content.append_block(std::move(piece));
    }
  };
  if (!content.is_array()) {
    append(content.string());
    return;
  }
  for (const json::Field& part : content.items()) {
    if (part.is_string()) {
      append(part.string());
      continue;
    }
    const std::string_view type = part["type"].text("text");
    if (type == "text" || type == "input_text" || type == "output_text" || type == "refusal") {
      append(part["refusal"].or_else(part["text"]).required().string());
    } else if (type == "encrypted_content" && !is_ciphertext(part[type].text())) {
      append(part[type].string());
    } else {
      append(read_media(part, type, conversation));
    }
    message.breakpoint = std::max(message.breakpoint, read_breakpoint(part));
  }
}

std::string freeform_arguments(std::string_view input) {
  return json::Object().set("input", input).str();
}

std::string freeform_input(std::string_view arguments) {
  const auto call = json::Document::parse(arguments);
  return call.ok() ? (*call)["input"].string(arguments) : std::string(arguments);
}

json::Text arguments_object(const std::string& arguments) {
  const auto call = json::Document::parse(arguments);
  return json::Text::raw(call.ok() && call->root().is_object() ? call->root().dump() : "{}");
}

}  // namespace hearth::api
