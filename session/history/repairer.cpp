#include "session/history/repairer.h"

#include <algorithm>

#include "base/text.h"
#include "session/history/echo.h"

namespace hearth::session {
namespace {

constexpr std::string_view other_rules = "the session was last repaired under other rules";
constexpr std::string_view provider_cannot = "the provider has no way to take such a change as an update";

std::vector<std::string> kinds_of(const Changes& changes) {
  const bool blocks = std::ranges::any_of(changes.slot_edits, [](const SlotEdit& one) { return !one.result_pruned; });
  std::vector<std::string> kinds;
  for (const auto& [kind, is_made] :
       {std::pair("instructions", changes.instructions), std::pair("tools", !changes.tools.empty()),
        std::pair("blocks", blocks), std::pair("files", !changes.files.empty()),
        std::pair("cleared_results", changes.pruned_results)}) {
    if (is_made) {
      kinds.emplace_back(kind);
    }
  }
  return kinds;
}

}  // namespace

bool can_follow(const Entry& base, const ChatModel& model, const PromptSettings& settings) {
  return base.render_id == model.render_id &&
         model.format->can_follow(base.head().message.text(), model.thinks(settings));
}

bool was_made_under_other_rules(const Entry& base, const ChatModel& model, const History& history) {
  const Entry& head = base.head();
  if (head.rules == Hash() && !model.is_hosted() && !contains(model.decode(head.tokens), trim(*head.instructions))) {
    return true;
  }
  return std::ranges::any_of(base.branch(), [&](const Entry* entry) {
    return entry->kind == EntryKind::update && entry->rules != history.rules();
  });
}

bool Repairer::choose_base() {
  base_ = plan_.match.base;
  const bool ends_with_files = !request_.keys.empty() && request_.keys.back().is_file_list;
  if (!base_ || !can_follow(*base_, model_, options_.settings) || ends_with_files) {
    return false;
  }
  if (base_->tools->empty() && !model_.format->abilities().adds_first_tools &&
      !initial_tools(request_.conversation).empty()) {
    return false;
  }
  const bool has_signed_thinking = options_.provider != nullptr && options_.provider->has_signed_thinking();
  if (!has_signed_thinking && was_made_under_other_rules(*base_, model_, history_)) {
    plan_.obstacle = other_rules;
    return false;
  }
  changes_ = find_changes(*base_, request_, history_.clients());
  while (changes_.obstacle) {
    plan_.obstacle = changes_.obstacle->reason;
    if (changes_.obstacle->keys_before == 0) {
      return false;
    }
    base_ = plan_.match.key_entries[changes_.obstacle->keys_before - 1];
    changes_ = find_changes(*base_, request_, history_.clients());
  }
  if (options_.provider != nullptr &&
      (changes_.pruned_result_has_new_id || !options_.provider->can_express(changes_, *base_))) {
    plan_.obstacle = provider_cannot;
    return false;
  }
  return true;
}

bool Repairer::cut_before_first_edit() {
  const std::vector<EntryRef>& keys = plan_.match.key_entries;
  const auto is_before = [&](const EntryRef& key) { return key->end() <= changes_.first_edited.value_or(0); };
  const auto last = std::ranges::find_if(keys.rbegin(), keys.rend(), is_before);
  if (last == keys.rend()) {
    return false;
  }
  base_ = *last;
  changes_ = find_changes(*base_, request_, history_.clients());
  return !changes_.obstacle && options_.provider->can_express(changes_, *base_);
}

Rendering Repairer::repair_if_it_pays() {
  Rendering repaired = renderer_.after(base_, changes_);
  // A plain append to a cached branch cannot cost more than a fresh render, so most turns are spared making one.
  const bool has_new_update = repaired.repairs.to > 0;
  std::optional<Rendering> fresh;
  if (has_new_update || repaired.expected_cached < base_->begin()) {
    fresh = renderer_.afresh();
  }
  if (fresh && fresh->tip->id == repaired.tip->id) {
    return repaired;
  }
  const RepairBudget costs = budget(repaired, fresh);
  plan_.rebase_reason = options_.provider != nullptr ? "" : reason_to_rebase(costs);
  if (!plan_.rebase_reason.empty()) {
    return fresh ? *std::move(fresh) : renderer_.afresh();
  }
  plan_.rebase_is_near = is_rebase_near(costs);
  if (has_new_update) {
    describe_update(*fresh, repaired);
  }
  describe_kept_reply(repaired);
  if (fresh) {
    repaired.repairs.fresh_computed = fresh->computed();
  }
  return repaired;
}

void Repairer::describe_update(const Rendering& fresh, Rendering& repaired) const {
  Repairs& repairs = repaired.repairs;
  repairs.kinds = kinds_of(changes_);
  repairs.from = changes_.first_edited.value_or(base_->end());
  if (changes_.instructions || !changes_.tools.empty() || !changes_.files.empty()) {
    const auto common = std::ranges::mismatch(fresh.prompt, repaired.prompt).in1 - fresh.prompt.begin();
    repairs.from = std::min(repairs.from, static_cast<std::uint32_t>(common));
  }
}

void Repairer::describe_kept_reply(Rendering& repaired) const {
  if (base_->kind != EntryKind::reply || compare_reply(base_->message, request_.key_message(base_->key_count() - 1),
                                                       history_.clients()) != Echo::harmless) {
    return;
  }
  Repairs& repairs = repaired.repairs;
  repairs.from = repairs.kinds.empty() ? base_->begin() : std::min(repairs.from, base_->begin());
  repairs.to = std::max(repairs.to, base_->end());
  repairs.kinds.insert(repairs.kinds.begin(), "reply");
  const auto after_reply = static_cast<std::uint32_t>(repaired.prompt.size()) - base_->end();
  repairs.fresh_computed = renderer_.cost_of_echo(*base_) + after_reply;
}

RepairBudget Repairer::budget(const Rendering& repaired, const std::optional<Rendering>& fresh) const {
  const bool changes_head = changes_.instructions || !changes_.tools.empty();
  RepairBudget budget{.window = options_.context_tokens,
                      .prompt = static_cast<std::uint32_t>(repaired.prompt.size()),
                      .computed = repaired.computed(),
                      .fresh_computed = fresh ? fresh->computed() : UINT32_MAX,
                      .new_head_update = changes_head && changes_.files.empty() ? repaired.repairs.update_tokens : 0,
                      .withdrawn = changes_.omitted_thinking_tokens};
  for (const Entry* entry = repaired.tip.get(); entry != nullptr; entry = entry->above()) {
    if (entry->kind == EntryKind::update) {
      const auto size = static_cast<std::uint32_t>(entry->tokens.size());
      const bool is_of_head = entry->sets_instructions() || entry->sets_tools();
      budget.head_updates += is_of_head && entry->file_edits.empty() ? size : 0;
      budget.all_updates += size;
      budget.withdrawn += entry->withdrawn_tokens;
    }
  }
  return budget;
}

}  // namespace hearth::session
