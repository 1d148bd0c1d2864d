#include "session/managed/state_health.h"

#include <set>

#include "base/log.h"
#include "base/thread.h"
#include "session/store/cached_replies.h"
#include "session/store/file_watch.h"
#include "session/store/store.h"

namespace hearth::session {
namespace {

void check_files(Store& store, CachedReplies* replies) {
  static_cast<void>(store.check_file());
  static_cast<void>(replies != nullptr ? replies->check_file() : Status());
}

bool has_changed(const sql::FileWatch& watch) {
  return watch.has_vanished() || watch.was_written();
}

}  // namespace

StateHealth::StateHealth(Store& store, CachedReplies* replies)
    : store_(store), replies_(replies), thread_([this](const std::stop_token& stop) { keep_watch(stop); }) {}

bool StateHealth::needs_check() const {
  return has_changed(store_.watch()) || (replies_ != nullptr && has_changed(replies_->watch()));
}

StateFaults StateHealth::known_faults() const {
  return {store_.watch().fault(), replies_ != nullptr ? replies_->watch().fault() : std::nullopt};
}

StateFaults StateHealth::faults() const {
  if (needs_check()) {
    check_files(store_, replies_);
  }
  return known_faults();
}

void StateHealth::keep_watch(const std::stop_token& stop) const {
  store_.watch().check_pages(false);
  if (replies_ != nullptr) {
    replies_->watch().check_pages(false);
  }
  std::set<std::string> logged;
  for (Duration pause{}; sleep_unless_stopped(stop, pause); pause = std::chrono::seconds(2)) {
    // This also clears erased text out of a log that a reader was holding, such as a backup or the check above.
    check_files(store_, replies_);
    const StateFaults found = known_faults();
    for (const std::optional<Error>& fault : {found.database, found.response_cache}) {
      if (fault && logged.insert(fault->message).second) {
        log::error("{}", fault->message);
      }
    }
  }
}

}  // namespace hearth::session
