#include "session/history/provider_plan.h"

#include <algorithm>

#include "session/history/provider_bill.h"
#include "session/history/repairer.h"

namespace hearth::session {
namespace {

constexpr std::string_view would_strand =
    "a repair would have tied the model's signed thinking to hearth, which only --signed-thinking repair allows";
constexpr std::string_view would_cost_more = "a repair would have raised the provider's bill";

}  // namespace

Rendering render_for_provider(History& history, const ChatModel& model, const IndexedConversation& request,
                              const PlanOptions& options, Plan& plan) {
  const Provider& provider = *options.provider;
  Repairer repairer(history, model, request, options, plan);
  PlanOptions exact = options;
  exact.stability = Stability::exact;
  const Renderer as_sent(history, model, request, exact, plan);
  if (!repairer.choose_base()) {
    return as_sent.afresh();
  }
  const bool is_repaired = has_updates(repairer.base());
  const bool is_append =
      repairer.changes().empty() && !is_repaired &&
      std::ranges::equal(repairer.base().head().tools->all(), initial_tools(request.conversation).all(), {},
                         &tools::Tool::name, &tools::Tool::name);
  if (is_append || (is_repaired && provider.has_signed_thinking())) {
    return repairer.repair_if_it_pays();
  }
  Rendering best = as_sent.afresh();
  if (!provider.may_begin_repairs()) {
    plan.obstacle = would_strand;
    return best;
  }
  const ProviderBill bill(history, plan.match, repairer.base(), provider.cache_terms());
  const auto try_repair = [&] {
    Rendering repaired = repairer.repair_if_it_pays();
    const bool fits = repaired.prompt.size() <= options.context_tokens || best.prompt.size() > options.context_tokens;
    const bool is_better = fits && bill.of(repaired) < bill.of(best);
    best = is_better ? std::move(repaired) : std::move(best);
    return is_better;
  };
  if (try_repair()) {
    // It may be cheaper still to keep only the earlier repairs, and to send the newly changed messages as they are.
    if (is_repaired && repairer.cut_before_first_edit()) {
      try_repair();
    }
    return best;
  }
  plan.obstacle = repairer.changes().empty() ? plan.obstacle : would_cost_more;
  const bool keeps_earlier_repairs = is_repaired && repairer.cut_before_first_edit() && try_repair();
  plan.rebase_reason = is_repaired && !keeps_earlier_repairs ? rebase_reason::higher_bill : "";
  return best;
}

}  // namespace hearth::session
