#pragma once

#include <string_view>

#include "session/clients/client_table.h"

// What a client takes out of a conversation may stay in the model's context only if the client did so to save room.
// These tests tell that apart from text that somebody wants gone. When they are unsure, they say that it must go.
namespace hearth::session {

// Whether `now` is `original` with all of it replaced by a note that gives room, age or duplication as its reason,
// or with parts of it replaced by placeholders from the table.
[[nodiscard]] bool is_pruned(std::string_view original, std::string_view now, const ClientTable& clients);

// Whether the text says that something was hidden or is sensitive, as "[API key omitted]" does.
[[nodiscard]] bool sounds_like_redaction(std::string_view text);

// Whether the text could be a placeholder that a client wrote: one short line that does not sound like a redaction.
[[nodiscard]] bool is_short_note(std::string_view text);

// Whether a change takes out a line that holds a credential, or puts a redaction in a line's place. No update can
// express that, because the old text would stay where the model reads it.
[[nodiscard]] bool hides_something(std::string_view before, std::string_view after);

}  // namespace hearth::session
