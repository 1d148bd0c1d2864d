#pragma once

#include "session/tokens/accounting.h"
#include "session/tokens/round.h"
#include "session/turn/fit_images.h"
#include "session/turn/model.h"

namespace hearth::session {

// The model that a turn runs on.
struct Runner {
  Model& model;
  engine::Backend& backend;
  std::shared_ptr<const tools::TokenTrie> token_trie;
  Time loaded_at;
  std::shared_ptr<void> use;  // It keeps the others alive.
};

// Leads a turn through its rounds of generation. There is usually one. When the model calls a tool that hearth runs,
// the result is appended and another round follows.
class TokenTurn : public std::enable_shared_from_this<TokenTurn> {
 public:
  TokenTurn(Pipeline& pipeline, Runner runner, TurnRequest request);

  [[nodiscard]] Result<std::uint32_t> count_tokens();
  [[nodiscard]] Result<Prefill> plan_prefill(IdleReason reason);
  Status start(std::shared_ptr<TurnListener> listener);

 private:
  enum class Purpose : std::uint8_t { turn, rebase, count };

  [[nodiscard]] Result<Plan> make_plan(Purpose purpose = Purpose::turn);
  [[nodiscard]] Result<std::vector<engine::PromptImage>> images_of_prompt();
  [[nodiscard]] Result<std::shared_ptr<Round>> plan_round();
  void submit(const std::shared_ptr<Round>& round);
  // These two run on the recorder's thread and on the planner's.
  void end_round(Round& round, const engine::GenerationSummary& summary);
  void go_on(const Reply& reply);
  void finish(const Reply& reply, const Status& status);
  void end(const Status& status);
  // Runs `step` on `thread`. If it runs out of memory, the turn ends with an error.
  void post(TaskQueue& thread, std::function<void()> step);

  Runner runner_;
  Pipeline& pipeline_;
  Turn turn_;
  Status tools_fit_;
  ImageFaults image_faults_;
  ServerCount count_;  // It belongs to the plan that was made last.
  std::shared_ptr<TurnListener> listener_;
  std::unique_ptr<Accounting> accounting_;
  std::uint32_t rounds_ = 0;
  std::mutex submitting_;
};

}  // namespace hearth::session
