#include "kvcache/tiers/waiting_checkpoints.h"

#include <algorithm>
#include <utility>

namespace hearth::kvcache {

void WaitingCheckpoints::add(const std::string& owner, const Hash& key, HeldBranch branch, Time now) {
  Session& session = sessions_[owner];
  session.active_at = now;
  session.checkpoints.insert_or_assign(key, std::move(branch));
}

void WaitingCheckpoints::note_activity(const std::string& owner, Time now) {
  if (const auto session = sessions_.find(owner); session != sessions_.end()) {
    session->second.active_at = now;
  }
}

void WaitingCheckpoints::drop_if(const std::function<bool(const Hash&)>& is_needless) {
  for (auto& [owner, session] : sessions_) {
    std::erase_if(session.checkpoints, [&](const auto& entry) { return is_needless(entry.first); });
  }
  std::erase_if(sessions_, [](const auto& entry) { return entry.second.checkpoints.empty(); });
}

bool WaitingCheckpoints::has(const std::string& owner, const Hash& key) const {
  const auto session = sessions_.find(owner);
  return session != sessions_.end() && session->second.checkpoints.contains(key);
}

bool WaitingCheckpoints::has_idle(Time now) const {
  return std::ranges::any_of(sessions_, [now](const auto& entry) { return entry.second.is_idle(now); });
}

std::vector<HeldBranch> WaitingCheckpoints::take_idle(Time now) {
  return take_if([now](const Session& session) { return session.is_idle(now); });
}

std::vector<HeldBranch> WaitingCheckpoints::take_all() {
  return take_if([](const Session&) { return true; });
}

std::vector<HeldBranch> WaitingCheckpoints::take_if(const std::function<bool(const Session&)>& is_due) {
  std::multimap<std::pair<Time, std::size_t>, HeldBranch> by_age_and_length;
  for (auto& [owner, session] : sessions_) {
    if (!is_due(session)) {
      continue;
    }
    for (auto& [key, branch] : std::exchange(session.checkpoints, {})) {
      const auto position = std::ranges::find(branch.tokens, state_token) - branch.tokens.begin();
      by_age_and_length.emplace(std::pair(session.active_at, static_cast<std::size_t>(position)), std::move(branch));
    }
  }
  std::erase_if(sessions_, [](const auto& entry) { return entry.second.checkpoints.empty(); });
  std::vector<HeldBranch> taken;
  taken.reserve(by_age_and_length.size());
  for (auto& [order, branch] : by_age_and_length) {
    taken.push_back(std::move(branch));
  }
  return taken;
}

}  // namespace hearth::kvcache
