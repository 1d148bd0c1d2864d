#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kvcache/cache.h"

namespace hearth::kvcache {

// A session is idle once it has had no request for so long.
constexpr Duration session_idle_time = std::chrono::seconds(30);
// A checkpoint is written at once if a kill would otherwise cost its session more tokens than this.
constexpr std::uint32_t most_unwritten_tokens = 4096;

// Tokens whose blocks a sequence keeps on the device, so that they can be copied down.
struct HeldBranch {
  std::shared_ptr<Sequence> sequence;
  KeyPath path;
  Tokens tokens;
  RequestUse use;
};

// The leased checkpoints that the disk has yet to get. A checkpoint can be a hundred times as large as a turn's KV, and
// the next turn usually makes it needless, so it waits here in the hope that it need never be written. Its blocks are
// held meanwhile, since evicting them would lose it.
class WaitingCheckpoints {
 public:
  // `key` names the checkpoint's last block.
  void add(const std::string& owner, const Hash& key, HeldBranch branch, Time now);
  // Starts the session's wait anew.
  void note_activity(const std::string& owner, Time now);
  void drop(const std::string& owner) { sessions_.erase(owner); }
  void drop_if(const std::function<bool(const Hash& key)>& is_needless);

  // These two give the checkpoints in the order in which to write them: the one that matters most comes last, so that a
  // disk with little room keeps it.
  [[nodiscard]] std::vector<HeldBranch> take_idle(Time now);
  [[nodiscard]] std::vector<HeldBranch> take_all();

  [[nodiscard]] bool empty() const { return sessions_.empty(); }
  [[nodiscard]] bool has(const std::string& owner) const { return sessions_.contains(owner); }
  [[nodiscard]] bool has(const std::string& owner, const Hash& key) const;
  [[nodiscard]] bool has_idle(Time now) const;

 private:
  struct Session {
    Time active_at;
    std::map<Hash, HeldBranch> checkpoints;

    // The clock may have been set back.
    [[nodiscard]] bool is_idle(Time now) const { return std::chrono::abs(now - active_at) >= session_idle_time; }
  };

  [[nodiscard]] std::vector<HeldBranch> take_if(const std::function<bool(const Session&)>& is_due);

  std::map<std::string, Session> sessions_;
};

}  // namespace hearth::kvcache
