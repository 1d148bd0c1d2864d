#include "session/managed/janitor.h"

#include "base/log.h"
#include "base/thread.h"
#include "base/units.h"

namespace hearth::session {

Janitor::Janitor(History& history, ManagedSessions& sessions, Duration keep_text) : sessions_(sessions) {
  if (keep_text > Duration::zero()) {
    sweep(keep_text);
    timer_ = std::jthread([this, keep_text](const std::stop_token& stop) {
      while (sleep_unless_stopped(stop, std::chrono::hours(1))) {
        sweep(keep_text);
      }
    });
  }
  work_.post([this, &history] {
    // An outdated index finds fewer sessions, which costs a recompute and no more.
    if (const Status indexed = history.refresh_whole_index(stop_.get_token()); !indexed.ok()) {
      log::warning("the stored sessions could not be indexed again: {}", indexed.error().message);
    }
  });
}

void Janitor::sweep(Duration keep_text) {
  prune({.age = keep_text}, [keep_text](const Result<std::vector<std::string>>& erased) {
    if (!erased.ok() && erased.error().code != ErrorCode::cancelled) {
      log::warning("cannot erase old sessions: {}", erased.error().message);
    } else if (erased.ok() && !erased->empty()) {
      log::info("sessions erased after {} unused: {}", format_duration(keep_text), erased->size());
    }
  });
}

void Janitor::prune(PruneRequest request, Pruned done) {
  work_.post([this, request = std::move(request), done = std::move(done)] {
    done(sessions_.prune(request, stop_.get_token()));
  });
}

void Janitor::stop() {
  stop_.request_stop();
  timer_ = {};
  work_.wait_until_idle();
}

}  // namespace hearth::session
