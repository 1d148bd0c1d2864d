#pragma once

#include <cstdint>
#include <string>

#include "session/types/conversation.h"

namespace hearth::session {

// How a reply that a client sends back relates to the one in the history.
enum class Echo : std::uint8_t {
  changed,
  harmless,  // It differs only as clients' copies do, so the original may stand for it.
  faithful,
};

// The ids of calls count for nothing here, because no chat format shows them to the model.
[[nodiscard]] Echo compare_reply(const Message& original, const Message& echo, const ClientTable& clients);

// A reply's text in a form that all its harmless echoes share: without thinking in tags, without a filler, and
// without blank lines or white space at the ends of lines.
[[nodiscard]] std::string spoken_words(const Message& reply, const ClientTable& clients);

}  // namespace hearth::session
