#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kvcache/block_pool.h"
#include "kvcache/checkpoint.h"
#include "kvcache/key_path.h"

namespace hearth::kvcache {

struct CacheSettings {
  std::uint32_t block_tokens = 0;
  std::uint32_t blocks = 0;
  // This hashes all that decides what the KV holds, apart from the tokens.
  Hash identity;
  // A sequence's state takes so many blocks. Unless that is 0, computing resumes only at checkpoints.
  std::uint32_t state_blocks = 0;
};

// The longest prefix from which computing can resume.
struct Prefix {
  std::uint32_t tokens = 0;
  // So many of its whole blocks are held by a sequence already, so sharing them takes no room.
  std::uint32_t active_blocks = 0;
};

class Sequence;

// KV blocks shared by prefix. Not thread-safe, and neither are its sequences, which it must outlive.
class Cache {
 public:
  struct Path {
    std::vector<BlockId> blocks;
    std::uint32_t tokens = 0;
  };

  explicit Cache(const CacheSettings& settings, std::unique_ptr<EvictionPolicy> policy = least_recently_used());
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;

  // A look-up changes nothing, not even the order of eviction.
  [[nodiscard]] Prefix look_up(const Hash& cache_namespace, TokenSpan tokens) const;

  // Finds the blocks after `origin` that hold the longest prefix of `tokens`. Only the last can match in part.
  [[nodiscard]] Path follow(BlockOrigin origin, TokenSpan tokens) const;
  // Lists the rising positions in `tokens`, which follow `origin`, that have a whole checkpoint.
  [[nodiscard]] std::vector<std::uint32_t> checkpoints(BlockOrigin origin, TokenSpan tokens) const;
  // Appends `state_token`s, which gives the branch that holds the checkpoint after these tokens.
  [[nodiscard]] Tokens with_state(TokenSpan tokens) const;
  // Names the checkpoints at these positions of `tokens`, whose path is given, as a lease knows them.
  [[nodiscard]] std::vector<CheckpointKeys> keys_of(const std::vector<std::uint32_t>& positions, const KeyPath& path,
                                                    TokenSpan tokens) const;
  // The blocks of `branch` that lie wholly past its first `kept_tokens` are `abandoned` until they are used again.
  void abandon(const Hash& cache_namespace, TokenSpan branch, std::uint32_t kept_tokens);

  [[nodiscard]] Hash root_of(const Hash& cache_namespace) const;
  [[nodiscard]] KeyPath path_of(const Hash& cache_namespace, TokenSpan tokens) const {
    return KeyPath::of(root_of(cache_namespace), tokens, block_tokens());
  }
  [[nodiscard]] BlockPool& pool() { return pool_; }
  [[nodiscard]] const BlockPool& pool() const { return pool_; }
  [[nodiscard]] std::uint32_t block_tokens() const { return settings_.block_tokens; }
  [[nodiscard]] std::uint32_t state_blocks() const { return settings_.state_blocks; }
  [[nodiscard]] const PoolUsage& usage() const { return pool_.usage(); }
  Status audit() const { return pool_.audit(settings_.block_tokens); }

 private:
  friend class Sequence;

  // Gives the position of the last checkpoint in `tokens`, or 0.
  [[nodiscard]] std::uint32_t resumable(const BlockOrigin& origin, TokenSpan tokens) const;

  CacheSettings settings_;
  BlockPool pool_;
};

// One request's block table. Its blocks cannot be evicted while it lives, and stay cached afterwards.
// Each `tokens` argument is the sequence from its first token, and agrees with all earlier ones up to `length()`.
class Sequence {
 public:
  // Without a `use` it only holds blocks: it counts as no hit, and does not change their last use.
  Sequence(Cache& cache, const Hash& cache_namespace, std::optional<RequestUse> use = std::nullopt);
  // Gives a sequence without a use, which holds as much of `tokens` as the blocks under this root do.
  [[nodiscard]] static std::shared_ptr<Sequence> holding(Cache& cache, const Hash& root, TokenSpan tokens);
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  ~Sequence();

  // Skips ahead over as much of `tokens` as can be resumed from now. Never evicts.
  void resume(TokenSpan tokens);
  // Skips ahead over all that the blocks hold, checkpoint or not. This suits a sequence that only moves between tiers.
  void hold(TokenSpan tokens);
  // Makes positions [length(), end) writable, evicting if it must, and adds the copies that this may need to `copies`.
  // If the pool has no room, it changes nothing and returns false. Otherwise `commit` or the destructor must follow.
  [[nodiscard]] bool reserve(std::uint32_t end, std::vector<BlockCopy>& copies);
  // Reserves for blocks that arrive whole from another tier, so a partly filled tail is given up and not copied.
  [[nodiscard]] bool reserve_whole_blocks(std::uint32_t end);
  // Gives back what was reserved past `end`.
  void shorten_reservation(std::uint32_t end);
  // Records that all of `tokens`, up to the reserved end, are computed. From now on others can find them.
  void commit(TokenSpan tokens);

  // Adds the copies that save the state at `length()`, or returns null if the pool has no room. Call it between
  // `reserve` and the step. After the step, commit the result with `Cache::with_state` of those tokens.
  [[nodiscard]] std::shared_ptr<Sequence> copy_state(std::vector<BlockCopy>& copies) const;
  // Makes the state itself a checkpoint, which takes no room and no copy. The sequence cannot go on afterwards.
  void end_in_checkpoint(TokenSpan tokens);
  // Tells whether it has a state that has advanced since it came from a checkpoint.
  [[nodiscard]] bool has_moved_state() const { return !state_.empty() && source_.empty() && length_ > 0; }

  // Makes its session an owner of what it has computed. Only the first call counts; the destructor makes one.
  void record_owner();

  // Counts the tokens whose KV is in the blocks.
  [[nodiscard]] std::uint32_t length() const { return length_; }
  // Position p is in `blocks()[p / block_tokens]`. Valid until the next call that is not const.
  [[nodiscard]] std::span<const BlockId> blocks() const { return blocks_; }
  // This is empty until the first `reserve`.
  [[nodiscard]] std::span<const BlockId> state() const { return state_; }
  [[nodiscard]] std::size_t held_blocks() const { return blocks_.size() + state_.size() + source_.size(); }

 private:
  [[nodiscard]] BlockOrigin origin_of(std::size_t index) const;
  [[nodiscard]] bool must_copy_tail() const;
  void release_from(std::size_t index);
  void resume_at_checkpoint(TokenSpan tokens);
  void load_state(std::vector<BlockCopy>& copies);
  void release_source();

  Cache& cache_;
  Hash root_;
  std::optional<RequestUse> use_;
  bool owner_is_recorded_ = false;
  std::vector<BlockId> blocks_;
  std::uint32_t length_ = 0;
  std::uint32_t reserved_end_ = 0;
  // The sequence has the right to append to this block.
  BlockId writing_ = no_block;
  std::vector<BlockId> state_;
  // These blocks hold the state of the checkpoint that it has resumed from, until they are copied.
  std::vector<BlockId> source_;
  // If the table ends in a checkpoint, this is its position.
  std::uint32_t checkpoint_at_ = 0;
};

}  // namespace hearth::kvcache
