#include <algorithm>
#include <ranges>
#include <utility>

#include "kvcache/cache.h"

namespace hearth::kvcache {

Sequence::Sequence(Cache& cache, const Hash& cache_namespace, std::optional<RequestUse> use)
    : cache_(cache), root_(cache.root_of(cache_namespace)), use_(use) {}

std::shared_ptr<Sequence> Sequence::holding(Cache& cache, const Hash& root, TokenSpan tokens) {
  auto sequence = std::make_shared<Sequence>(cache, Hash());
  sequence->root_ = root;
  sequence->hold(tokens);
  return sequence;
}

Sequence::~Sequence() {
  record_owner();
  release_source();
  for (const BlockId id : state_) {
    cache_.pool_.release(id);
  }
  release_from(0);
}

void Sequence::record_owner() {
  if (!use_ || std::exchange(owner_is_recorded_, true)) {
    return;
  }
  BlockPool& pool = cache_.pool_;
  const auto last =
      std::ranges::find_if(blocks_.rbegin(), blocks_.rend(), [&](BlockId id) { return !pool[id].tokens.empty(); });
  if (last != blocks_.rend()) {
    pool.add_owner(pool.publish(*last), use_->session);
  }
}

void Sequence::resume(TokenSpan tokens) {
  if (cache_.state_blocks() == 0) {
    hold(tokens);
  } else if (tokens.size() > length_) {
    resume_at_checkpoint(tokens);
  }
}

void Sequence::hold(TokenSpan tokens) {
  HEARTH_CHECK(reserved_end_ <= length_);
  if (tokens.size() <= length_) {
    return;
  }
  const std::uint32_t whole_blocks = length_ / cache_.block_tokens();
  const std::uint32_t start = whole_blocks * cache_.block_tokens();
  const Cache::Path path = cache_.follow(origin_of(whole_blocks), tokens.subspan(start));
  if (start + path.tokens <= length_) {
    return;
  }
  for (const BlockId id : path.blocks) {
    cache_.pool_.hold(id);
    if (use_) {
      cache_.pool_.policy().on_hit(cache_.pool_[id], cache_.pool_.now());
    }
  }
  release_from(whole_blocks);
  blocks_.insert(blocks_.end(), path.blocks.begin(), path.blocks.end());
  length_ = start + path.tokens;
}

bool Sequence::reserve(std::uint32_t end, std::vector<BlockCopy>& copies) {
  HEARTH_CHECK(reserved_end_ <= length_ && end > length_);
  BlockPool& pool = cache_.pool_;
  const std::size_t table_size = blocks_for(end, cache_.block_tokens());
  const bool copy_tail = must_copy_tail();
  // A tail that only this sequence holds becomes available when it is let go, so its copy needs no more room.
  const bool copy_takes_room = copy_tail && pool[blocks_.back()].holders > 1;
  const std::size_t needed =
      table_size - blocks_.size() + (copy_takes_room ? 1 : 0) + cache_.state_blocks() - state_.size();
  if (needed > pool.usage().available() || (copy_tail && pool.usage().is_overdrawn())) {
    return false;
  }

  load_state(copies);
  if (copy_tail) {
    // The source may be evicted from here on. Its bytes last, because copies run in order before other writes.
    const BlockId source = blocks_.back();
    release_from(blocks_.size() - 1);
    blocks_.push_back(pool.allocate());
    if (blocks_.back() != source) {
      copies.push_back({.from = source, .to = blocks_.back()});
    }
  }
  if (length_ % cache_.block_tokens() != 0) {
    writing_ = blocks_.back();
    pool.set_writer(writing_, true);
  }
  while (blocks_.size() < table_size) {
    blocks_.push_back(pool.allocate());
  }
  reserved_end_ = end;
  return true;
}

bool Sequence::reserve_whole_blocks(std::uint32_t end) {
  HEARTH_CHECK(reserved_end_ <= length_ && end > length_);
  BlockPool& pool = cache_.pool_;
  const std::size_t whole_blocks = length_ / cache_.block_tokens();
  const std::size_t table_size = blocks_for(end, cache_.block_tokens());
  const bool tail_frees_room = blocks_.size() > whole_blocks && pool[blocks_.back()].holders == 1;
  if (table_size - whole_blocks - (tail_frees_room ? 1 : 0) > pool.usage().available() || pool.usage().is_overdrawn()) {
    return false;
  }
  release_from(whole_blocks);
  length_ = static_cast<std::uint32_t>(whole_blocks * cache_.block_tokens());
  while (blocks_.size() < table_size) {
    blocks_.push_back(pool.allocate());
  }
  reserved_end_ = end;
  return true;
}

void Sequence::shorten_reservation(std::uint32_t end) {
  HEARTH_CHECK(end >= length_ && end <= reserved_end_);
  release_from(blocks_for(end, cache_.block_tokens()));
  reserved_end_ = end;
}

void Sequence::commit(TokenSpan tokens) {
  HEARTH_CHECK(tokens.size() == reserved_end_ && reserved_end_ > length_);
  BlockPool& pool = cache_.pool_;
  const std::size_t block_tokens = cache_.block_tokens();
  if (writing_ != no_block) {
    pool.set_writer(writing_, false);
    writing_ = no_block;
  }
  for (std::size_t index = length_ / block_tokens; index < blocks_.size(); ++index) {
    const std::size_t start = index * block_tokens;
    const TokenSpan content = tokens.subspan(start, std::min(block_tokens, tokens.size() - start));
    const BlockId own = blocks_[index];
    pool.fill(own, origin_of(index), content);
    const BlockId published = pool.publish(own);
    if (content.size() < block_tokens) {
      // The tail is kept even if another block has its tokens, since sharing would cost a copy for each further token.
      writing_ = own;
      pool.set_writer(own, true);
    } else if (published != own) {
      pool.hold(published);
      pool.release(own);
      blocks_[index] = published;
    } else {
      pool.policy().on_stored(pool[own], pool.now());
    }
  }
  length_ = reserved_end_;
}

BlockOrigin Sequence::origin_of(std::size_t index) const {
  return {.root = root_, .parent = index == 0 ? no_block : blocks_[index - 1]};
}

bool Sequence::must_copy_tail() const {
  const std::uint32_t used = length_ % cache_.block_tokens();
  if (used == 0 || blocks_.back() == writing_) {
    return false;
  }
  const Block& tail = cache_.pool_[blocks_.back()];
  return tail.has_writer || tail.tokens.size() > used;
}

void Sequence::release_from(std::size_t index) {
  BlockPool& pool = cache_.pool_;
  while (blocks_.size() > index) {
    const BlockId id = blocks_.back();
    blocks_.pop_back();
    if (id == writing_) {
      pool.set_writer(id, false);
      writing_ = no_block;
    }
    // A tail stays unpublished while a longer block starts with its tokens. If that one is gone by now, the tail is
    // published. Otherwise the use is recorded on the longer block.
    const BlockId published = pool[id].tokens.empty() ? id : pool.publish(id);
    pool.hold(published);
    if (use_) {
      const auto begin = static_cast<std::uint32_t>(blocks_.size() * cache_.block_tokens());
      // A checkpoint's blocks get the token type of the last token before it.
      const std::uint32_t end =
          std::min(begin + cache_.block_tokens(), checkpoint_at_ != 0 ? checkpoint_at_ : UINT32_MAX);
      pool.set_use(published, use_->of_block(std::min(begin, end - 1), end, pool.now()));
    }
    pool.release(published);
    pool.release(id);
  }
}

void Sequence::resume_at_checkpoint(TokenSpan tokens) {
  const std::uint32_t whole_blocks = length_ / cache_.block_tokens();
  const std::uint32_t start = whole_blocks * cache_.block_tokens();
  const std::uint32_t position = start + cache_.resumable(origin_of(whole_blocks), tokens.subspan(start));
  if (position <= length_) {
    return;
  }
  release_source();
  hold(cache_.with_state(tokens.first(position)));
  const auto first_of_state = blocks_.end() - cache_.state_blocks();
  source_.assign(first_of_state, blocks_.end());
  blocks_.erase(first_of_state, blocks_.end());
  length_ = position;
}

void Sequence::load_state(std::vector<BlockCopy>& copies) {
  while (state_.size() < cache_.state_blocks()) {
    state_.push_back(cache_.pool_.allocate());
  }
  for (std::size_t index = 0; index < source_.size(); ++index) {
    copies.push_back({.from = source_[index], .to = state_[index]});
  }
  release_source();
}

void Sequence::release_source() {
  BlockPool& pool = cache_.pool_;
  if (use_ && !source_.empty()) {
    pool.add_owner(source_.back(), use_->session);
  }
  for (const BlockId id : std::views::reverse(source_)) {
    if (use_) {
      pool.set_use(id, use_->of_block(length_ - 1, length_, pool.now()));
    }
    pool.release(id);
  }
  source_.clear();
}

std::shared_ptr<Sequence> Sequence::copy_state(std::vector<BlockCopy>& copies) const {
  const std::uint32_t block_tokens = cache_.block_tokens();
  const std::uint32_t whole_blocks = length_ / block_tokens;
  std::vector<BlockId> originals = state_;
  if (length_ % block_tokens != 0) {
    originals.insert(originals.begin(), blocks_[whole_blocks]);
  }
  if (originals.size() > cache_.usage().available()) {
    return nullptr;
  }
  auto copy = std::make_shared<Sequence>(cache_, Hash(), use_);
  copy->root_ = root_;
  for (const BlockId id : std::span(blocks_).first(whole_blocks)) {
    cache_.pool_.hold(id);
    copy->blocks_.push_back(id);
  }
  for (const BlockId id : originals) {
    copy->blocks_.push_back(cache_.pool_.allocate());
    copies.push_back({.from = id, .to = copy->blocks_.back()});
  }
  copy->length_ = whole_blocks * block_tokens;
  copy->reserved_end_ = static_cast<std::uint32_t>(copy->blocks_.size()) * block_tokens;
  copy->checkpoint_at_ = length_;
  return copy;
}

void Sequence::end_in_checkpoint(TokenSpan tokens) {
  if (!has_moved_state()) {
    return;
  }
  HEARTH_CHECK(tokens.size() == length_ && reserved_end_ == length_ && !must_copy_tail());
  blocks_.insert(blocks_.end(), state_.begin(), state_.end());
  state_.clear();
  checkpoint_at_ = length_;
  reserved_end_ = static_cast<std::uint32_t>(blocks_.size()) * cache_.block_tokens();
  commit(cache_.with_state(tokens));
}

}  // namespace hearth::kvcache
