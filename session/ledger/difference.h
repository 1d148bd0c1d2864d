#pragma once

#include <cstdint>
#include <string>

#include "session/history/entry.h"

namespace hearth::session {

// The change that made a prompt part from its session's earlier branch, in the client's own terms. The ledger's cause
// and the diff that `explain` shows both come from it, so they always name the same place.
struct Difference {
  enum class Part : std::uint8_t { none, instructions, tools, thinking, message, owned_text };
  Part part = Part::none;
  std::string place;  // For example, "tool result 3".
  // That part on each side. For a message, they go on for a few more, in case some were put in or taken out.
  std::string held;
  std::string received;
  // The two messages, if the part is one.
  const Entry* held_entry = nullptr;
  const Entry* received_entry = nullptr;
  const Entry* held_reply = nullptr;  // The message after the held one, if there is one.
};

// Under stability `append`, what a repair would have passed over is no difference.
[[nodiscard]] Difference find_difference(const Entry& before, const Entry& after, Stability stability,
                                         const ClientTable& clients);

}  // namespace hearth::session
