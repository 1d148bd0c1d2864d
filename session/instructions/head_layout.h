#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "session/clients/client_table.h"
#include "session/types/records.h"

namespace hearth::session {

using HeadSamples = std::deque<std::shared_ptr<const HeadSample>>;

// The order in which a new session's head is written: the stable instructions, the tools, and then the instructions
// that vary between an agent's sessions. Those sessions then share all but the end of their heads.
struct HeadLayout {
  std::string stable;
  std::vector<tools::ToolRef> tools;
  std::string varying;
  std::optional<HeadSample> sample;  // What later heads can learn from this one, unless it is known already.
};

// Only a whole tagged block or headed section moves, and only if it stands by itself at the top level. Tools take the
// order that they had in the agent's last head. `samples` are the earlier heads, oldest first.
[[nodiscard]] HeadLayout lay_out_head(std::string_view instructions, const tools::ToolSet& tools,
                                      const HeadSamples& samples, const ClientTable& clients);

}  // namespace hearth::session
