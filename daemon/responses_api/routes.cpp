#include <algorithm>

#include "base/units.h"
#include "daemon/api/dispatch.h"
#include "daemon/api/fields.h"
#include "daemon/responses_api/chains.h"
#include "daemon/responses_api/responses.h"

namespace hearth::api::responses {
namespace {

struct ParsedRequest {
  json::Document document;
  std::optional<json::Document> expanded_input;
  session::TurnRequest turn;

  [[nodiscard]] json::Field input() const { return expanded_input ? (*expanded_input)["input"] : document["input"]; }
};

Result<ParsedRequest> parse(const Call& call, Chains& chains) {
  HEARTH_ASSIGN(const json::Document document, call.body());
  const json::Field body = document.root();
  HEARTH_ASSIGN(session::TurnRequest turn, begin_request(call, body, "responses"));
  ParsedRequest parsed{.document = document, .turn = std::move(turn)};
  session::Conversation& conversation = parsed.turn.conversation;

  conversation.instructions = body["instructions"].string();
  for (tools::ToolRef& tool : read_tools(body["tools"], conversation)) {
    conversation.tools.add(std::move(tool));
  }
  if (const json::Field previous = body["previous_response_id"]; previous.is_string()) {
    HEARTH_TRY(chains.read(call.host.stored_responses, call.tenant, previous.text(), conversation));
  }
  HEARTH_ASSIGN(const std::string expanded, expand_input(call, body["input"]));
  if (!expanded.empty()) {
    HEARTH_ASSIGN(parsed.expanded_input,
                  json::Document::parse(json::Object().set("input", json::Text::raw(expanded)).str()));
  }
  read_items(parsed.input(), conversation);
  if (conversation.messages.empty() && conversation.instructions.empty()) {
    body["input"].reject("needs at least one item");
  }
  read_reply_settings(body, parsed.turn);
  HEARTH_TRY(document.status());
  HEARTH_TRY(parsed.expanded_input.value_or(document).status());
  return parsed;
}

Status create(const Call& call, Chains& chains) {
  HEARTH_ASSIGN(ParsedRequest parsed, parse(call, chains));
  const auto responder = make_responder(call, parsed.document.root(), parsed.input());
  HEARTH_TRY(parsed.document.status());
  return answer_turn(call, parsed.document, std::move(parsed.turn), responder);
}

Status count_tokens(const Call& call, Chains& chains) {
  HEARTH_ASSIGN(ParsedRequest parsed, parse(call, chains));
  return answer_count(call, parsed.document, std::move(parsed.turn),
                      json::Object().set("object", "response.input_tokens"));
}

Status retrieve(const Call& call) {
  HEARTH_ASSIGN(session::StoredResponse stored, call.host.stored_responses.find(call.tenant, call.subject));
  call.responder->send({.headers = reply_headers(call.id, "application/json"), .body = std::move(stored.body)});
  return {};
}

Status erase(const Call& call) {
  HEARTH_TRY(call.host.stored_responses.erase(call.tenant, call.subject));
  return call.send(json::Object().set("id", call.subject).set("object", "response").set("deleted", true));
}

// An input item as the list route shows it: with an id, a type, and its content as parts.
json::Object listed_item(const json::Field& item, std::string_view id) {
  json::Object listed;
  listed.set("id", id).set("type", item["type"].text("message"));
  for (const auto& [key, value] : item.members()) {
    if (key == "content" && value.is_string()) {
      const auto part = json::Object()
                            .set("type", item["role"].text() == "assistant" ? "output_text" : "input_text")
                            .set("text", value.text());
      listed.set(key, json::Array().add(part));
    } else if (key != "id" && key != "type") {
      listed.set(key, json::Text::raw(value.dump()));
    }
  }
  return listed;
}

Status list_input_items(const Call& call) {
  HEARTH_ASSIGN(const session::StoredResponse stored, call.host.stored_responses.find(call.tenant, call.subject));
  HEARTH_ASSIGN(const json::Document input, json::Document::parse(stored.input));
  HEARTH_ASSIGN(const std::uint64_t limit, parse_count(call.request.query_value("limit").value_or("20")));
  std::vector<std::pair<std::string, json::Field>> items;
  for (const json::Field& item : input.root().items()) {
    items.emplace_back(item["id"].string(fmt::format("{}_{}", wire_id("item_", stored.id), items.size())), item);
  }
  if (call.request.query_value("order") != "asc") {
    std::ranges::reverse(items);
  }
  if (const auto after = call.request.query_value("after")) {
    const auto seen = std::ranges::find_if(items, [&](const auto& item) { return item.first == *after; });
    items.erase(items.begin(), seen == items.end() ? seen : seen + 1);
  }
  const std::size_t count = std::min<std::size_t>(items.size(), limit);
  json::Array data;
  for (std::size_t i = 0; i < count; ++i) {
    data.add(listed_item(items[i].second, items[i].first));
  }
  return call.send(json::Object()
                       .set("object", "list")
                       .set("data", data)
                       .set("first_id", count == 0 ? "" : items.front().first)
                       .set("last_id", count == 0 ? "" : items[count - 1].first)
                       .set("has_more", count < items.size()));
}

}  // namespace

Routes routes() {
  const auto chains = std::make_shared<Chains>();
  return {{"POST", "/v1/responses", [chains](const Call& call) { return create(call, *chains); }},
          {"POST", "/v1/responses/input_tokens", [chains](const Call& call) { return count_tokens(call, *chains); }},
          {"GET", "/v1/responses/{id}", retrieve},
          {"DELETE", "/v1/responses/{id}", erase},
          {"GET", "/v1/responses/{id}/input_items", list_input_items}};
}

}  // namespace hearth::api::responses
