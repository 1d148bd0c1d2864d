#include "session/history/summary_plan.h"

#include <algorithm>

#include "session/history/repairer.h"

namespace hearth::session {
namespace {

// A summary that is cut short loses what it was meant to keep, so it must have the room that it would have afresh.
bool leaves_room(const Rendering& appended, const Rendering& fresh, const PlanOptions& options) {
  constexpr std::size_t longest_summary = 4096;
  const std::size_t window = options.context_tokens;
  const std::size_t needed = std::min<std::size_t>(options.reply_tokens.value_or(longest_summary), longest_summary);
  return appended.prompt.size() + needed <= window || appended.prompt.size() <= std::min(fresh.prompt.size(), window);
}

bool summary_pays(const SummaryRequest& summary, const Rendering& appended, const Rendering& fresh,
                  const PlanOptions& options) {
  // The summary is also written more slowly under the agent's head, so a small saving is not worth a large head.
  constexpr std::size_t head_tokens_per_saved = 32;
  // A model writes a slightly better summary from the client's own transcript, and a short transcript is quick to read.
  // So the session stands in for a transcript only if that saves more than this many tokens.
  constexpr std::size_t least_saved_on_transcript = 1024;
  const std::size_t longer_by = appended.prompt.size() - std::min(appended.prompt.size(), fresh.prompt.size());
  const bool is_choosy = summary.has_transcript && options.append_summaries == AppendSummaries::automatic;
  const std::size_t least_saved =
      std::max(longer_by / head_tokens_per_saved, is_choosy ? least_saved_on_transcript : 0);
  return fresh.computed() > appended.computed() + least_saved || fresh.prompt.size() > options.context_tokens;
}

}  // namespace

Plan append_summary_if_it_pays(History& history, const ChatModel& model, const SummaryRequest& summary,
                               const PlanOptions& options, Plan fresh) {
  const EntryRef& base = summary.base;
  if (!can_follow(*base, model, options.settings) || was_made_under_other_rules(*base, model, history)) {
    return fresh;
  }
  Plan aside{.match = {.session = summary.session,
                       .base = base,
                       .previous = base,
                       .first_request_keys = base->first_request_keys},
             .session = summary.session.id,
             .is_summary = true};
  const IndexedConversation rest(summary.session.tenant, summary.rest, history.clients());
  Rendering appended = Renderer(history, model, rest, options, aside).appended_to(base);
  if (appended.refusal || !leaves_room(appended, fresh, options)) {
    fresh.rebase_reason = rebase_reason::no_room_for_summary;
    return fresh;
  }
  if (!summary_pays(summary, appended, fresh, options)) {
    return fresh;
  }
  appended.repairs = {.kinds = {"summary"}, .to = base->end(), .fresh_computed = fresh.computed()};
  static_cast<Rendering&>(aside) = std::move(appended);
  return aside;
}

}  // namespace hearth::session
