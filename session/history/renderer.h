#pragma once

#include "session/history/branch_builder.h"
#include "session/history/plan.h"

namespace hearth::session {

// Renders one request in either of the two ways that the planner weighs against each other.
class Renderer {
 public:
  // All arguments must outlive it. `plan` gives the match and the session.
  Renderer(History& history, const ChatModel& model, const IndexedConversation& request, const PlanOptions& options,
           const Plan& plan)
      : history_(history), model_(model), request_(request), options_(options), plan_(plan) {}

  // Just what the request says, under a head of its own.
  [[nodiscard]] Rendering afresh() const;
  // The branch that ends at `base`, the messages after it, and an update for `changes` if there are any.
  [[nodiscard]] Rendering after(const EntryRef& base, const Changes& changes) const;
  // The branch that ends at `base`, and then all of the request's messages.
  [[nodiscard]] Rendering appended_to(const EntryRef& base) const;
  // What it would cost to render the client's copy of this reply in the place of the sampled one.
  [[nodiscard]] std::uint32_t cost_of_echo(const Entry& reply) const;

 private:
  [[nodiscard]] BranchBuilder start(EntryRef base) const;
  void add_message(std::size_t index, BranchBuilder& branch) const;
  [[nodiscard]] std::size_t place_for_update(std::size_t first) const;
  void add_breakpoints_above(const Entry& base, std::size_t message_count, Rendering& rendering) const;
  void open_reply(BranchBuilder& branch, Rendering& rendering) const;
  [[nodiscard]] std::uint32_t expected_cached(const Rendering& rendering) const;
  [[nodiscard]] std::string_view preamble() const;

  History& history_;
  const ChatModel& model_;
  const IndexedConversation& request_;
  const PlanOptions& options_;
  const Plan& plan_;
};

}  // namespace hearth::session
