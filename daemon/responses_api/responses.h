#pragma once

#include "daemon/api/turn_responder.h"

// OpenAI's Responses.
namespace hearth::api::responses {

[[nodiscard]] Routes routes();

// The request's own items as a JSON array, with each `item_reference` replaced by its item.
// Empty if the request's `input` is such an array already.
[[nodiscard]] Result<std::string> expand_input(const Call& call, const json::Field& input);

// Mistakes are left in the fields' document.
void read_items(const json::Field& items, session::Conversation& conversation);
[[nodiscard]] std::vector<tools::ToolRef> read_tools(const json::Field& list, session::Conversation& conversation);
void read_reply_settings(const json::Field& body, session::TurnRequest& request);

// The output item for a part of a reply. Ids hold the request's id and the index, so that an id finds its item.
[[nodiscard]] std::string item_id(const session::ReplyPart& part, std::string_view request_id, std::size_t index);
[[nodiscard]] json::Object output_item(const session::ReplyPart& part, std::string_view id, bool done);
[[nodiscard]] json::Object content_part(const session::ReplyPart& part);

// `input` is stored with the response, unless the request says otherwise.
[[nodiscard]] std::shared_ptr<TurnResponder> make_responder(const Call& call, const json::Field& body,
                                                            const json::Field& input);

}  // namespace hearth::api::responses
