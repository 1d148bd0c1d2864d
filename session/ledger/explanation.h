#pragma once

#include <optional>
#include <string>

#include "session/format/chat_model.h"
#include "session/ledger/advice.h"

namespace hearth::session {

// The change behind a miss, with a little of the text around it.
struct Divergence {
  std::uint32_t position = 0;  // For a miss, this is the row's `missed_at`.
  std::string place;           // For example, "tool result 3".
  std::string context;         // The line above, which both sides have.
  std::string held;
  std::string received;
};

struct Explanation {
  std::optional<Divergence> divergence;
  std::string head;     // Why a new session did not share all of its head, if it did not.
  std::string update;   // What hearth appended to repair the history, if anything.
  std::string advice;   // It is empty if nothing was lost.
  std::string setting;  // Lines for config.toml that would have saved the tokens, if any would.
};

// The ledger holds no text, so this reads it from the history.
[[nodiscard]] Explanation explain(History& history, const ChatModel& model, const LedgerRow& row,
                                  const std::optional<Circumstances>& circumstances = std::nullopt);
// What the model was given, decoded from its tokens.
[[nodiscard]] Result<std::string> prompt_text(History& history, const ChatModel& model, const LedgerRow& row);

// The first lines in which two texts differ. Nothing if they are the same.
[[nodiscard]] std::optional<Divergence> find_divergence(std::string_view held, std::string_view received);

}  // namespace hearth::session
