#pragma once

#include <atomic>

#include "base/task_queue.h"
#include "daemon/api/call.h"
#include "engine/api/embedder.h"

namespace hearth::api::editor {

// OpenAI's /v1/embeddings. Its model is loaded by the first request, and it works on a thread of its own, so that
// indexing a project holds up no other route.
class Embeddings {
 public:
  using Load = std::function<Result<std::unique_ptr<engine::Embedder>>()>;

  Embeddings(std::string model, Load load) : model_(std::move(model)), load_(std::move(load)) {}

  // With `is_by_name`, the route takes only the requests that name this model.
  [[nodiscard]] Route route(bool is_by_name);
  // Refuses the requests that are left. Returns false at once if the model is being fetched, which nothing interrupts.
  bool shut_down();

 private:
  struct Job;

  [[nodiscard]] bool is_named(std::string_view name) const;
  Status accept(const Call& call);
  // Embeds one text, and then queues the job again, so that a long list holds up no other request.
  void go_on(const std::shared_ptr<Job>& job);
  Status embed_next(Job& job);
  void answer(const Job& job) const;

  std::string model_;
  Load load_;
  std::unique_ptr<engine::Embedder> embedder_;
  std::atomic<std::uint32_t> waiting_ = 0;
  std::atomic<bool> is_loading_ = false;
  std::atomic<bool> is_stopping_ = false;
  TaskQueue worker_{1};
};

}  // namespace hearth::api::editor
