#pragma once

#include "session/history/rebase.h"
#include "session/history/renderer.h"

namespace hearth::session {

// Whether the model can be given more after this branch, in the request's format and with its settings.
[[nodiscard]] bool can_follow(const Entry& base, const ChatModel& model, const PromptSettings& settings);
// Whether the branch must not be continued, because it was written under other rules. That is so if it holds an update
// from before the rules changed, since updates refer to slots by numbers that depend on the rules. It is also so for a
// head in which the first release moved single lines of the instructions.
[[nodiscard]] bool was_made_under_other_rules(const Entry& base, const ChatModel& model, const History& history);

// Finds how much of the matched branch can be kept, and appends the request's changes to it.
class Repairer {
 public:
  // All arguments must outlive it. `plan` gives the match, and is told why a repair was not made.
  Repairer(History& history, const ChatModel& model, const IndexedConversation& request, const PlanOptions& options,
           Plan& plan)
      : history_(history),
        model_(model),
        request_(request),
        options_(options),
        plan_(plan),
        renderer_(history, model, request, options, plan) {}

  // Finds the last entry up to which the branch can be kept faithfully. False if there is none. The other members
  // may be used only after it has returned true.
  [[nodiscard]] bool choose_base();
  // Moves the base up to just before the earliest message that has changed, for a provider. False if that leaves
  // nothing to keep.
  [[nodiscard]] bool cut_before_first_edit();
  // Gives the repaired branch, or a fresh render if the repair does not pay.
  [[nodiscard]] Rendering repair_if_it_pays();

  [[nodiscard]] const Entry& base() const { return *base_; }
  [[nodiscard]] const Changes& changes() const { return changes_; }

 private:
  void describe_update(const Rendering& fresh, Rendering& repaired) const;
  void describe_kept_reply(Rendering& repaired) const;
  [[nodiscard]] RepairBudget budget(const Rendering& repaired, const std::optional<Rendering>& fresh) const;

  History& history_;
  const ChatModel& model_;
  const IndexedConversation& request_;
  const PlanOptions& options_;
  Plan& plan_;
  Renderer renderer_;
  EntryRef base_;
  Changes changes_;
};

}  // namespace hearth::session
