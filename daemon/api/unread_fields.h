#pragma once

#include <array>

#include "base/json/reader.h"
#include "session/turn/request.h"

// No field that may change what the model reads or does is dropped in silence. It works, or is refused by name, or is
// named in `hearth-notes`.
namespace hearth::api {

// With these fields a client asks the server to shorten a prompt that does not fit.
constexpr std::array<std::string_view, 4> shortening_fields{"context_management", "compaction", "truncation",
                                                            "truncate_prompt_tokens"};

// Notes each of the body's fields that the API neither follows nor knows to be harmless. `api` is the ledger's name.
void note_unread_fields(const json::Field& body, std::string_view api, session::Conversation& conversation);
// Notes the field unless it is absent, false or empty. `name` must not be a client's text.
void note_ignored(const json::Field& field, std::string_view name, session::Conversation& conversation);

// Refuses a request whose only tools are run by a vendor. A client such as Claude Code takes the reply to it for the
// tool's result.
Status check_vendor_tools(const json::Field& body, const session::TurnRequest& request);
// If the body had asked the server to shorten a prompt that then overflowed, this adds that hearth does not.
[[nodiscard]] Error explain_overflow(Error error, const json::Field& body);

}  // namespace hearth::api
