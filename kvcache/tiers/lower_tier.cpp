#include "kvcache/tiers/lower_tier.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/log.h"
#include "kvcache/tiers/stored_index.h"

namespace hearth::kvcache {
namespace {

constexpr Duration first_probe_pause = std::chrono::seconds(1);
constexpr Duration longest_probe_pause = std::chrono::minutes(1);

CacheSettings sized_for(const LowerTierSettings& settings, CacheSettings device) {
  device.blocks = std::max(settings.blocks, static_cast<std::uint32_t>(settings.contents.blocks.size()));
  return device;
}

// Finds host memory for as many moves as can go at once: all that the store lends places for, or else one.
Result<std::vector<BlockBytes>> next_batch(std::span<const TierTransfer::Move> moves, BlockStore& store,
                                           const DeviceLink& link, HostBytes& buffer) {
  HEARTH_ASSIGN(const std::span<std::byte> first, store.lend(moves.front().label.key));
  if (first.empty()) {
    if (!buffer) {
      // A device that has failed gives no memory. The copy will say so, without the blame falling on the block.
      Result<HostBytes> fastest = link.memory->allocate_host(link.block_bytes);
      buffer = fastest ? *std::move(fastest) : std::make_shared<std::byte[]>(link.block_bytes);
    }
    return std::vector<BlockBytes>{{moves.front().device_block, {buffer.get(), link.block_bytes}}};
  }
  std::vector<BlockBytes> batch;
  for (const TierTransfer::Move& move : moves) {
    const Result<std::span<std::byte>> place = store.lend(move.label.key);
    if (!place) {
      break;
    }
    batch.push_back({move.device_block, *place});
  }
  return batch;
}

void remove_outgrown(const TierTransfer::Move& move, BlockStore& store) {
  if (move.outgrown) {
    store.remove(*move.outgrown);
  }
}

Status move_batch(TierTransfer& transfer, BlockStore& store, const DeviceLink& link, HostBytes& buffer) {
  const auto moves = std::span(transfer.moves).subspan(transfer.moved);
  const auto by_device = [&](Status outcome) {
    transfer.device_failed = !outcome;
    return outcome;
  };
  HEARTH_ASSIGN(const std::vector<BlockBytes> batch, next_batch(moves, store, link, buffer));
  if (transfer.kind == TierTransfer::Kind::save) {
    HEARTH_TRY(by_device(link.memory->read_blocks(batch)));
    for (std::size_t index = 0; index < batch.size(); ++index, ++transfer.moved) {
      HEARTH_TRY(store.put(moves[index].label, batch[index].bytes));
      remove_outgrown(moves[index], store);
    }
    return {};
  }
  Status found;
  std::size_t count = 0;
  while (found && count < batch.size()) {
    found = store.get(moves[count].label.key, batch[count].bytes);
    count += found ? 1 : 0;
  }
  HEARTH_TRY(by_device(link.memory->write_blocks(std::span(batch).first(count))));
  transfer.moved += count;
  return found;
}

}  // namespace

LowerTier::LowerTier(LowerTierSettings settings, const CacheSettings& device, DeviceLink link,
                     std::unique_ptr<EvictionPolicy> policy)
    : settings_(std::move(settings)), link_(std::move(link)), cache_(sized_for(settings_, device), std::move(policy)) {
  cache_.pool().hooks().on_discard = [this](const Block& block) {
    if (publishing_ != nullptr && tier() == Tier::disk) {
      publishing_->outgrown = block.key;
    } else {
      remove_later(block.key);
    }
  };
}

BlockId LowerTier::add_block(const BlockOrigin& origin, TierTransfer::Move& move) {
  BlockPool& pool = cache_.pool();
  const BlockId id = pool.allocate();
  pool.fill(id, origin, move.label.tokens);
  pool.set_use(id, move.label.use);
  publishing_ = &move;
  const BlockId published = pool.publish(id);
  publishing_ = nullptr;
  return published;
}

void LowerTier::remove_later(const Hash& key) const {
  settings_.post([store = settings_.store, key] { store->remove(key); });
}

std::vector<Hash> LowerTier::load() {
  return rebuild_index(cache_.pool(), std::exchange(settings_.contents, {}),
                       [this](const Hash& key) { remove_later(key); });
}

bool LowerTier::make_room(const BlockOrigin& origin, TokenSpan tokens, Claim strongest_victim) {
  BlockPool& pool = cache_.pool();
  if (pool.has_room(strongest_victim)) {
    return true;
  }
  // A tail that has grown replaces its shorter version. In a tier full of promises, that may be the only room.
  const PrefixIndex::Match sibling = pool.index().closest(origin, tokens);
  const bool has_grown = sibling.tokens > 0 && sibling.tokens == pool[sibling.block].tokens.size();
  if (has_grown) {
    pool.discard_branch(sibling.block);
  }
  return has_grown;
}

std::shared_ptr<TierTransfer> LowerTier::save(std::shared_ptr<Sequence> sequence, const Hash& root, TokenSpan tokens,
                                              const RequestUse& use, Claim strongest_victim) {
  BlockPool& pool = cache_.pool();
  const std::uint32_t block_tokens = cache_.block_tokens();
  auto transfer = std::make_shared<TierTransfer>();
  std::vector<BlockId> held;
  for (std::uint32_t begin = 0; begin < tokens.size(); begin += block_tokens) {
    const TokenSpan content = tokens.subspan(begin, std::min<std::size_t>(block_tokens, tokens.size() - begin));
    const BlockOrigin origin{.root = root, .parent = held.empty() ? no_block : held.back()};
    const BlockUse block_use = use.of_block(begin, begin + block_tokens, pool.now());
    if (const PrefixIndex::Match match = pool.index().closest(origin, content); match.tokens == content.size()) {
      pool.hold(match.block);
      pool.policy().on_hit(pool[match.block], pool.now());
      pool.set_use(match.block, block_use);
      held.push_back(match.block);
      continue;
    }
    if (!takes_blocks() || !make_room(origin, content, strongest_victim)) {
      break;
    }
    const Hash before = held.empty() ? root : pool[held.back()].key;
    const BlockLabel label{.root = root,
                           .before = before,
                           .key = block_key(before, content),
                           .tokens = Tokens(content.begin(), content.end()),
                           .use = block_use};
    transfer->moves.push_back({.device_block = sequence->blocks()[held.size()], .label = label});
    held.push_back(add_block(origin, transfer->moves.back()));
    if (content.size() == block_tokens) {
      pool.policy().on_stored(pool[held.back()], pool.now());
    }
  }
  if (!held.empty()) {
    pool.add_owner(held.back(), use.session);
  }
  for (const BlockId id : std::views::reverse(held)) {
    pool.release(id);
  }
  if (transfer->moves.empty()) {
    return nullptr;
  }
  transfer->sequence = std::move(sequence);
  return start(transfer);
}

std::shared_ptr<TierTransfer> LowerTier::restore(std::shared_ptr<Sequence> sequence, const Hash& root,
                                                 TokenSpan tokens) {
  const std::vector<BlockId> path = cache_.follow({.root = root}, tokens).blocks;
  auto transfer = std::make_shared<TierTransfer>();
  transfer->kind = TierTransfer::Kind::restore;
  for (std::size_t index = sequence->length() / cache_.block_tokens(); index < path.size(); ++index) {
    transfer->moves.push_back(
        {.device_block = sequence->blocks()[index], .label = {.key = cache_.pool()[path[index]].key}});
  }
  transfer->sequence = std::move(sequence);
  transfer->tokens.assign(tokens.begin(), tokens.end());
  return start(transfer);
}

std::shared_ptr<TierTransfer> LowerTier::save_leases(LeaseWrite write) const {
  return start(TierTransfer::Kind::leases,
               [write = std::move(write)](BlockStore& store) { return store.put_leases(write); });
}

bool LowerTier::is_probe_due() const {
  return !takes_blocks() && !is_probing_ && std::chrono::abs(cache_.pool().now() - failed_at_) >= probe_pause_;
}

std::shared_ptr<TierTransfer> LowerTier::probe() {
  is_probing_ = true;
  probe_pause_ = std::min(2 * probe_pause_, longest_probe_pause);
  return start(TierTransfer::Kind::probe, &BlockStore::probe);
}

void LowerTier::settle_probe(const Status& outcome) {
  is_probing_ = false;
  failed_at_ = cache_.pool().now();
  stats_.fault = outcome ? "" : outcome.error().message;
  if (outcome) {
    log::info("the {} cache is on again", name_of(tier()));
  }
}

std::shared_ptr<TierTransfer> LowerTier::start(TierTransfer::Kind kind, std::function<Status(BlockStore&)> work) const {
  auto transfer = std::make_shared<TierTransfer>();
  transfer->kind = kind;
  transfer->tier = tier();
  settings_.post([transfer, store = settings_.store, work = std::move(work), wake = link_.wake] {
    transfer->outcome = work(*store);
    transfer->done = true;
    wake();
  });
  return transfer;
}

std::shared_ptr<TierTransfer> LowerTier::start(std::shared_ptr<TierTransfer> transfer) {
  transfer->tier = tier();
  settings_.post([transfer, store = settings_.store, buffer = buffer_, link = link_] {
    try {
      while (transfer->outcome && transfer->moved < transfer->moves.size()) {
        transfer->outcome = move_batch(*transfer, *store, link, *buffer);
      }
    } catch (const std::exception& failure) {
      transfer->outcome = fail(ErrorCode::internal, "a block could not be moved: {}", failure.what());
    }
    // The index has forgotten these tails, so an erasure would never find their files.
    for (const TierTransfer::Move& move : std::span(transfer->moves).subspan(transfer->moved)) {
      remove_outgrown(move, *store);
    }
    transfer->done = true;
    link.wake();
  });
  return transfer;
}

void LowerTier::settle(const TierTransfer& transfer) {
  if (transfer.kind == TierTransfer::Kind::probe) {
    settle_probe(transfer.outcome);
    return;
  }
  const bool is_read = transfer.kind == TierTransfer::Kind::restore;
  (is_read ? stats_.bytes_read : stats_.bytes_written) += transfer.moved * link_.block_bytes;
  if (transfer.outcome && transfer.kind == TierTransfer::Kind::save && takes_blocks()) {
    probe_pause_ = {};
  }
  if (transfer.outcome || (is_read && transfer.device_failed)) {
    return;
  }
  // Someone has deleted the file of leases, which only means that it must be written whole.
  if (transfer.kind == TierTransfer::Kind::leases && transfer.outcome.error().code == ErrorCode::not_found) {
    return;
  }
  const std::string& reason = transfer.outcome.error().message;
  if (is_read) {
    ++stats_.damaged_blocks;
    log::warning("{}; its tokens are computed again", reason);
  } else if (takes_blocks() && !transfer.device_failed) {
    stats_.fault = reason;
    failed_at_ = cache_.pool().now();
    probe_pause_ = std::max(probe_pause_, first_probe_pause);
    log::warning("the {} cache is off until it can be written again: {}", name_of(tier()), reason);
  }
  if (transfer.moved < transfer.moves.size()) {
    if (const BlockId id = cache_.pool().index().find(transfer.moves[transfer.moved].label.key); id != no_block) {
      cache_.pool().discard_branch(id);
    }
  }
}

}  // namespace hearth::kvcache
