#include <algorithm>

#include "base/text.h"
#include "daemon/api/fields.h"
#include "daemon/api/host.h"
#include "daemon/responses_api/responses.h"

namespace hearth::api::responses {
namespace {

bool is_reference(const json::Field& item) {
  return item["type"].text(item["role"].present() ? "message" : "item_reference") == "item_reference";
}

Result<std::string> referenced_item(const Call& call, std::string_view id) {
  const std::vector<std::string_view> pieces = split(id, '_');
  const auto stored =
      call.host.stored_responses.find(call.tenant, "resp_" + std::string(pieces.size() == 3 ? pieces[1] : ""));
  if (stored.ok()) {
    HEARTH_ASSIGN(const json::Document response, json::Document::parse(stored->body));
    for (const json::Field& item : response["output"].items()) {
      if (item["id"].text() == id) {
        return item.dump();
      }
    }
  }
  return fail(ErrorCode::not_found, "input: there is no stored item \"{}\"", printable(shorten(id, 80)));
}

}  // namespace

Result<std::string> expand_input(const Call& call, const json::Field& input) {
  json::Array expanded;
  if (!input.present()) {
    return expanded.str();
  }
  if (input.is_string()) {
    return expanded.add(json::Object().set("role", "user").set("content", input.text())).str();
  }
  const std::vector<json::Field> items = message_items(input);
  const auto refers = [](const json::Field& item) { return is_reference(item) && item["id"].present(); };
  if (std::ranges::none_of(items, refers)) {
    return std::string();
  }
  for (const json::Field& item : items) {
    HEARTH_ASSIGN(std::string text, refers(item) ? referenced_item(call, item["id"].text()) : item.dump());
    expanded.add(json::Text::raw(std::move(text)));
  }
  return expanded.str();
}

}  // namespace hearth::api::responses
