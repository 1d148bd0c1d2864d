#pragma once

#include "session/history/plan.h"

namespace hearth::session {

// A provider gets the client's own request, unless a repair both keeps the transcript valid and lowers the bill.
// `options` has the provider. `plan` gives the match, and is told why a repair was not made.
[[nodiscard]] Rendering render_for_provider(History& history, const ChatModel& model,
                                            const IndexedConversation& request, const PlanOptions& options, Plan& plan);

}  // namespace hearth::session
