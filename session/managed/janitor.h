#pragma once

#include <functional>
#include <thread>

#include "base/task_queue.h"
#include "session/managed/sessions.h"

namespace hearth::session {

// Does the slow work on stored sessions, on a thread that no turn waits for. It finishes an outdated index, and erases
// the sessions that have been unused for longer than `keep_text`: when it is made, and every hour after. Thread-safe.
class Janitor {
 public:
  using Pruned = std::function<void(const Result<std::vector<std::string>>& erased)>;

  // A `keep_text` of zero keeps all sessions.
  Janitor(History& history, ManagedSessions& sessions, Duration keep_text);
  ~Janitor() { stop(); }
  Janitor(const Janitor&) = delete;
  Janitor& operator=(const Janitor&) = delete;

  // `done` is called on the janitor's thread.
  void prune(PruneRequest request, Pruned done);
  // Ends the work after the batch that is under way, and returns once it has ended.
  void stop();

 private:
  void sweep(Duration keep_text);

  ManagedSessions& sessions_;
  std::stop_source stop_;
  TaskQueue work_{1};
  std::jthread timer_;
};

}  // namespace hearth::session
