#pragma once

#include <filesystem>
#include <vector>

#include "kvcache/tiers/block_file.h"

namespace hearth::kvcache {

// Gives the room that a folder of so many blocks takes of the cap, with its list of leases.
[[nodiscard]] std::uint64_t disk_bytes_for(const BlockFormat& format, std::uint64_t blocks);
// Gives the most blocks that a folder can hold in so many bytes.
[[nodiscard]] std::uint32_t disk_blocks_in(const BlockFormat& format, std::uint64_t bytes);

// Lists as much of the folder as can be read.
[[nodiscard]] std::vector<std::filesystem::directory_entry> list_folder(const std::filesystem::path& folder);
// Reads the format from the first sound block file. Without one, it gives a format that no file has.
[[nodiscard]] BlockFormat find_format(const std::filesystem::path& folder);

// One model's files on the disk: a file for each block, named after its key, and one that lists the leases.
struct BlockFolder {
  std::filesystem::path path;
  BlockFormat format;

  // Creates the folder if it is missing, so that only its owner can read it.
  Status create() const;
  // Reads the header of every block file, and deletes the files that are not sound.
  [[nodiscard]] StoreContents load() const;
  Status put(const BlockLabel& label, std::span<const std::byte> bytes) const;
  Status get(const Hash& key, std::span<std::byte> into) const;
  // Returns false if there was no such file.
  [[nodiscard]] bool remove(const Hash& key) const;
  [[nodiscard]] std::filesystem::path leases_path() const;
  Status put_leases(const LeaseWrite& write) const;
  // Writes a small file, and deletes it again.
  Status probe() const;
};

}  // namespace hearth::kvcache
