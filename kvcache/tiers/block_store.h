#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "kvcache/block_memory.h"

namespace hearth::kvcache {

// All that is needed to find a block's place again.
struct BlockLabel {
  Hash root;
  Hash before;  // This is its parent's key, or else the root.
  Hash key;
  Tokens tokens;
  BlockUse use;
};

// What a store held when it was opened.
struct StoreContents {
  std::vector<BlockLabel> blocks;
  std::vector<Hash> damaged;  // The blocks with these keys were unusable, and have been deleted.
  std::string leases;
};

// One change to the file of leases.
struct LeaseWrite {
  std::string bytes;
  bool replaces_file = false;  // Otherwise the bytes are appended.
};

// The bytes of a lower tier. One thread uses it at a time, and that thread may be kept waiting.
class BlockStore {
 public:
  virtual ~BlockStore() = default;
  // A store in memory lends each block's own place, so that the device can copy a whole batch with no stop on the way.
  // `put` and `get` are then given that place. Any other store lends nothing.
  virtual Result<std::span<std::byte>> lend(const Hash& /*key*/) { return std::span<std::byte>(); }
  virtual Status put(const BlockLabel& label, std::span<const std::byte> bytes) = 0;
  // Fails unless it gives exactly what was put.
  virtual Status get(const Hash& key, std::span<std::byte> into) = 0;
  virtual void remove(const Hash& key) = 0;
  // A store that outlives the process keeps this file, and gives it back as `StoreContents::leases`.
  virtual Status put_leases(const LeaseWrite& /*write*/) { return {}; }
  // After a failed write, tries whether the store would take a block again.
  virtual Status probe() { return {}; }
};

struct OpenedDisk {
  std::unique_ptr<BlockStore> store;
  std::uint32_t blocks = 0;  // The store may hold so many.
  StoreContents contents;
};

[[nodiscard]] std::unique_ptr<BlockStore> host_store(BlockMemory& memory, std::size_t block_bytes, std::size_t blocks);

}  // namespace hearth::kvcache
