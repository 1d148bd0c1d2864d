#include "daemon/upstream/relay/openai.h"

#include "base/units.h"

namespace hearth::relay::openai {
namespace {

json::Object reference_to(const tools::Tool& tool, bool nested) {
  const json::Document definition = *json::Document::parse(tool.parameters);
  const std::string_view type = definition["type"].text("function");
  return nested ? json::Object().set("type", type).set(type, json::Object().set("name", tool.name))
                : copy_only(definition.root(), {"type", "name", "server_label"});
}

}  // namespace

void read_message(const json::Field& field, Reading& reading) {
  const bool is_system = field["role"].text() == "system" || field["role"].text() == "developer";
  std::string text = text_of(field["content"]);
  if (is_system && reading.messages.empty()) {
    reading.add_instructions(text, read_item(field));
  } else {
    reading.add({.role = is_system ? session::Role::system : session::Role::user, .content = std::move(text)},
                read_item(field));
  }
}

void read_usage(const json::Field& fields, session::ProviderReply& reply) {
  const auto prompt = count_in(fields["prompt_tokens"].or_else(fields["input_tokens"]));
  if (!prompt) {
    return;
  }
  const json::Field input = fields["prompt_tokens_details"].or_else(fields["input_tokens_details"]);
  const json::Field output = fields["completion_tokens_details"].or_else(fields["output_tokens_details"]);
  session::ProviderUsage usage{
      .prompt_tokens = *prompt,
      .output_tokens = count_in(fields["completion_tokens"].or_else(fields["output_tokens"])).value_or(0),
      .reasoning_tokens = count_in(output["reasoning_tokens"]).value_or(0)};
  if (const auto cached = count_in(input["cached_tokens"])) {
    usage.cached_tokens = std::min(*cached, *prompt);
  }
  usage.written_tokens =
      std::min(count_in(input["cache_write_tokens"]).value_or(0), *prompt - usage.cached_tokens.value_or(0));
  usage.long_written_tokens =
      std::min(count_in(input["cache_write_tokens_details"]["ttl_12h_tokens"]).value_or(0), usage.written_tokens);
  reply.usage = usage;
}

std::string describe_removal(std::string_view text, const tools::ToolChanges& changes, const tools::ToolSet& offered) {
  std::string notice(text);
  for (const tools::ToolRef& tool : changes.removed) {
    session::append_block(notice, fmt::format("The tool {} is no longer available.", tool->name));
  }
  for (const tools::ToolRef& tool : changes.added) {
    if (offered.find(tool->name)) {
      session::append_block(notice, fmt::format("The tool {} is available again.", tool->name));
    }
  }
  return notice;
}

void write_tools(const json::Field& body, const Draft& draft, bool nested, Written& written) {
  if (!draft.tools.empty() || body["tools"].present()) {
    written.body.set("tools", write_blocks(draft.tools));
  }
  const json::Field choice = body["tool_choice"];
  if (!draft.withholds_tools || choice.is_object() || choice.text() == "none") {
    written.body.extend(copy_only(body, {"tool_choice"}));
    return;
  }
  const auto references =
      json::Array::of(draft.callable, [&](const tools::ToolRef& tool) { return reference_to(*tool, nested); });
  const auto allowed = json::Object().set("mode", choice.text("auto")).set("tools", references);
  json::Object limited = json::Object().set("type", "allowed_tools");
  limited.extend(nested ? json::Object().set("allowed_tools", allowed) : allowed);
  written.body.set("tool_choice", references.empty() ? json::Text("none") : json::Text(limited));
}

session::CacheTerms cache_terms(const json::Field& body, bool keep_long) {
  const bool has_options = body["prompt_cache_options"].present();
  // Retention of 24 hours is an upper bound, and the default of the newer models. Each model has a price of its own for
  // a cached token, and without prices in the settings this is a high one.
  return {.shortest_life = std::chrono::minutes(has_options || keep_long ? 30 : 5),
          .longest_life = std::chrono::hours(body["prompt_cache_retention"].text() == "in_memory" ? 1 : 24),
          .read_price = 0.25,
          .miss_price = has_options ? 1.25 : 1};
}

// No `prompt_cache_key` is added. The provider keeps hits apart by key, so any key would only take some away.
void write_hints(const json::Field& body, const CacheHints& hints, Written& written) {
  const bool lengthens = hints.keep_long && !body["prompt_cache_options"].present();
  if (lengthens) {
    written.body.set("prompt_cache_retention", "24h");
    written.adds_hints = true;
  } else {
    written.body.extend(copy_only(body, {"prompt_cache_retention"}));
  }
  if (lengthens || body["prompt_cache_retention"].text() == "24h") {
    written.lifetime = std::chrono::hours(24);
  } else if (body["prompt_cache_options"].present()) {
    const Result<Duration> ttl = parse_duration(body["prompt_cache_options"]["ttl"].text("30m"));
    written.lifetime = ttl.value_or(written.lifetime);
  }
}

}  // namespace hearth::relay::openai
