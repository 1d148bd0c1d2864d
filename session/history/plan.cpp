#include "session/history/plan.h"

#include "base/random_id.h"
#include "session/history/provider_plan.h"
#include "session/history/repairer.h"
#include "session/history/summary_plan.h"

namespace hearth::session {

std::string new_session_id() {
  return random_id("ses_", 16);
}

Plan make_plan(History& history, const ChatModel& model, const IndexedConversation& request,
               const PlanOptions& options) {
  const ChatModel own = model.for_request(options.settings, request.conversation.instructions);
  Plan plan{.match = find_match(history, request, options.identity)};
  plan.session = plan.match.session ? plan.match.session->id : options.identity.session;
  if (plan.session.empty()) {
    plan.session = new_session_id();
  }
  const auto planned = [&](Rendering rendering) {
    static_cast<Rendering&>(plan) = std::move(rendering);
    return std::move(plan);
  };

  const Renderer renderer(history, own, request, options, plan);
  if (options.rebases || options.stability == Stability::exact) {
    return planned(renderer.afresh());
  }
  if (options.provider != nullptr) {
    return planned(render_for_provider(history, own, request, options, plan));
  }
  // A plugin's session is compacted by hearth itself.
  if (options.append_summaries != AppendSummaries::never && options.identity.session.empty()) {
    if (const auto summary = find_summary_request(history, request, plan.match, options)) {
      return append_summary_if_it_pays(history, own, *summary, options, planned(renderer.afresh()));
    }
  }
  Repairer repairer(history, own, request, options, plan);
  return planned(repairer.choose_base() ? repairer.repair_if_it_pays() : renderer.afresh());
}

}  // namespace hearth::session
