#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "session/clients/client_table.h"

namespace hearth::session {

// A user message, taken apart into what the user typed and the blocks that the client added. The blocks point into
// the message.
struct UserText {
  std::string typed;
  std::vector<std::string_view> blocks;
};

// A block is text in a tag that the client owns, or last paragraphs that only repeat the end of `instructions`, as
// Aider's reminder does. A tag inside a code fence or a sentence is the user's own text.
[[nodiscard]] UserText split_user_text(std::string_view text, std::string_view instructions,
                                       const ClientTable& clients);

// What stands between a block's tags. A block without tags is returned whole.
[[nodiscard]] std::string_view inside_tags(std::string_view block);

}  // namespace hearth::session
