#pragma once

#include "session/history/summary_request.h"

namespace hearth::session {

// Puts a request for a summary after the session that it is about, if that saves enough and leaves room for the reply.
// Otherwise it returns `fresh`, which is the plan for the request just as it came.
[[nodiscard]] Plan append_summary_if_it_pays(History& history, const ChatModel& model, const SummaryRequest& summary,
                                             const PlanOptions& options, Plan fresh);

}  // namespace hearth::session
