#pragma once

#include "session/format/chat_format.h"
#include "session/history/changes.h"

// The words of updates. bench/repairs measures how well a model follows them, so run it after changing any.
namespace hearth::session {

// An update speaks in the role of the text that it corrects. Either part may be empty.
struct UpdateText {
  PromptText system;
  PromptText user;
};

// The part of an update that is not about tools.
[[nodiscard]] UpdateText write_text_update(const Changes& changes);

// Adds the news of tools to `out`. `held` are the tools that the model has had so far.
void write_tool_update(const tools::ToolSet& held, const tools::ToolChanges& changes, const ChatFormat& format,
                       PromptText& out);

[[nodiscard]] std::string removal_notice(std::string_view tool);

}  // namespace hearth::session
