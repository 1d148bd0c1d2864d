#pragma once

#include "session/format/chat_model.h"
#include "session/turn/completion.h"

namespace hearth::session {

struct CompletionPrompt {
  Tokens tokens;
  Tokens stop_tokens;
  // The next keystroke leaves the prompt as it is up to these positions.
  std::vector<std::uint32_t> resume_points;
};

// What the model cannot be given is added to the request's notes.
[[nodiscard]] Result<CompletionPrompt> make_completion_prompt(const ChatModel& model, std::uint32_t context_tokens,
                                                              CompletionRequest& request);

}  // namespace hearth::session
