#include "kvcache/tiers/stored_index.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <utility>

namespace hearth::kvcache {

BlockId index_block(BlockPool& pool, const BlockOrigin& origin, const BlockLabel& label) {
  if (pool.index().closest(origin, label.tokens).tokens == label.tokens.size()) {
    return no_block;
  }
  const BlockId id = pool.allocate();
  pool.fill(id, origin, label.tokens);
  pool.set_use(id, label.use);
  return pool.publish(id);
}

std::vector<Hash> rebuild_index(BlockPool& pool, StoreContents contents,
                                const std::function<void(const Hash&)>& remove) {
  // The longest blocks come first, so that a tail is dropped if a longer one covers it.
  std::ranges::sort(contents.blocks, std::ranges::greater(),
                    [](const BlockLabel& label) { return label.tokens.size(); });
  std::unordered_map<Hash, std::vector<const BlockLabel*>, HashHasher> followers;
  std::vector<std::pair<BlockOrigin, Hash>> to_visit;
  for (const BlockLabel& label : contents.blocks) {
    std::vector<const BlockLabel*>& siblings = followers[label.before];
    if (siblings.empty() && label.before == label.root) {
      to_visit.emplace_back(BlockOrigin{.root = label.root}, label.root);
    }
    siblings.push_back(&label);
  }

  std::vector<BlockId> loaded;
  while (!to_visit.empty()) {
    const auto [origin, key] = to_visit.back();
    to_visit.pop_back();
    for (const BlockLabel* label : std::exchange(followers[key], {})) {
      if (const BlockId id = index_block(pool, origin, *label); id != no_block) {
        loaded.push_back(id);
        to_visit.emplace_back(BlockOrigin{.root = origin.root, .parent = id}, label->key);
      } else {
        remove(label->key);
      }
    }
  }
  for (const auto& [before, orphans] : followers) {
    for (const BlockLabel* orphan : orphans) {
      contents.damaged.push_back(before);
      remove(orphan->key);
    }
  }

  // Writing a block used all blocks before it, so each parent takes the latest time of its children.
  for (const BlockId id : std::views::reverse(loaded)) {
    const Block& block = pool[id];
    if (block.children == 0) {
      pool.add_owner(id, block.use.session);
    }
    if (const BlockId parent = block.origin.parent; parent != no_block && pool[parent].use.at < block.use.at) {
      BlockUse use = pool[parent].use;
      use.at = block.use.at;
      pool.set_use(parent, use);
    }
  }
  std::ranges::reverse(loaded);
  std::ranges::stable_sort(loaded, {}, [&](BlockId id) { return pool[id].use.at; });
  for (const BlockId id : loaded) {
    pool.release(id);
  }
  return contents.damaged;
}

}  // namespace hearth::kvcache
