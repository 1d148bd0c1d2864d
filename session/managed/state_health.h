#pragma once

#include <optional>
#include <thread>

#include "base/result.h"

namespace hearth::session {

class CachedReplies;
class Store;

// Each fault's message gives the remedy.
struct StateFaults {
  std::optional<Error> database;        // While there is one, turns are refused.
  std::optional<Error> response_cache;  // It only costs hits.
};

// Notices that a database has been damaged, deleted or replaced, even while no request touches it, and logs that. It
// reads all of hearth.db once, in the background, and again whenever another program has written to it. Thread-safe.
class StateHealth {
 public:
  // `replies` is null if the response cache is off.
  StateHealth(Store& store, CachedReplies* replies);

  // Whether `faults` would have to read a database first.
  [[nodiscard]] bool needs_check() const;
  // What is known so far. It never waits for a database.
  [[nodiscard]] StateFaults known_faults() const;
  [[nodiscard]] StateFaults faults() const;

 private:
  void keep_watch(const std::stop_token& stop) const;

  Store& store_;
  CachedReplies* replies_;
  std::jthread thread_;
};

}  // namespace hearth::session
