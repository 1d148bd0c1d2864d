#include "kvcache/tiers/block_folder.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <optional>

#include "base/files.h"
#include "base/log.h"
#include "kvcache/tiers/lease_file.h"

namespace hearth::kvcache {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view block_extension = ".kv";
constexpr std::uint64_t page_bytes = 4096;
// The list of leases and the folder itself are allowed a fixed part of the cap, and a little more for each block.
constexpr std::uint64_t fixed_overhead = 8 * page_bytes;
constexpr std::uint64_t overhead_per_block = 128;
constexpr std::uint64_t most_blocks = 1U << 26U;

std::uint64_t bytes_per_block(const BlockFormat& format) {
  return ((format.file_bytes() + page_bytes - 1) / page_bytes * page_bytes) + overhead_per_block;
}

fs::path file_of(const fs::path& folder, const Hash& key) {
  return folder / key.hex().append(block_extension);
}

std::optional<Hash> key_in_name(const fs::path& path) {
  const std::string stem = path.stem().string();
  Hash key;
  if (path.extension() != block_extension || stem.size() != 32) {
    return std::nullopt;
  }
  std::from_chars(stem.data(), stem.data() + 16, key.high, 16);
  std::from_chars(stem.data() + 16, stem.data() + 32, key.low, 16);
  return key.hex() == stem ? std::optional(key) : std::nullopt;
}

void load_block(const fs::path& path, const BlockFormat& format, StoreContents& contents) {
  if (const std::optional<Hash> key = key_in_name(path)) {
    Result<BlockLabel> label = read_block_label(path, format);
    if (label && label->key == *key) {
      contents.blocks.push_back(std::move(*label));
      return;
    }
    log::debug("{}", label ? path.string() + " holds another block than its name says" : label.error().message);
    contents.damaged.push_back(*key);
  }
  // A file that is not named as a block is left over from a write that was cut short.
  std::error_code ignored;
  fs::remove(path, ignored);
}

// People delete cache folders under running programs, so a write that misses its folder creates it and tries again.
Status write_into(const BlockFolder& folder, const std::function<Status()>& write) {
  Status written = write();
  if (written || written.error().code != ErrorCode::not_found) {
    return written;
  }
  HEARTH_TRY(folder.create());
  return write();
}

}  // namespace

std::uint64_t disk_bytes_for(const BlockFormat& format, std::uint64_t blocks) {
  return fixed_overhead + (blocks * bytes_per_block(format));
}

std::uint32_t disk_blocks_in(const BlockFormat& format, std::uint64_t bytes) {
  const std::uint64_t blocks = (bytes - std::min(bytes, fixed_overhead)) / bytes_per_block(format);
  return static_cast<std::uint32_t>(std::min(most_blocks, blocks));
}

std::vector<fs::directory_entry> list_folder(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); !error && next != fs::directory_iterator(); next.increment(error)) {
    entries.push_back(*next);
  }
  return entries;
}

BlockFormat find_format(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : list_folder(folder)) {
    if (!key_in_name(entry.path()) || !entry.is_regular_file(ignored)) {
      continue;
    }
    // A folder's name starts with its model's identity, so a file that strayed here from another does not count.
    const Result<BlockFormat> format = read_block_format(entry.path());
    if (format && folder.filename().string().starts_with(format->identity.hex())) {
      return *format;
    }
  }
  return {};
}

Status BlockFolder::create() const {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) {
    return fail(ErrorCode::io, "cannot create {}: {}", path.string(), error.message());
  }
  fs::permissions(path.parent_path(), fs::perms::owner_all, error);
  fs::permissions(path, fs::perms::owner_all, error);
  return {};
}

StoreContents BlockFolder::load() const {
  StoreContents contents;
  for (const fs::directory_entry& entry : list_folder(path)) {
    if (entry.path().filename() != lease_file_name) {
      load_block(entry.path(), format, contents);
    } else if (Result<std::string> leases = read_file(entry.path())) {
      contents.leases = std::move(*leases);
    }
  }
  return contents;
}

Status BlockFolder::put(const BlockLabel& label, std::span<const std::byte> bytes) const {
  return write_into(*this, [&] { return write_block_file(file_of(path, label.key), format, label, bytes); });
}

Status BlockFolder::get(const Hash& key, std::span<std::byte> into) const {
  return read_block_file(file_of(path, key), format, key, into);
}

bool BlockFolder::remove(const Hash& key) const {
  std::error_code ignored;
  return fs::remove(file_of(path, key), ignored);
}

fs::path BlockFolder::leases_path() const {
  return path / lease_file_name;
}

Status BlockFolder::put_leases(const LeaseWrite& write) const {
  return write_into(*this, [&] { return write_lease_file(leases_path(), write); });
}

Status BlockFolder::probe() const {
  const fs::path file = path / "probe";
  HEARTH_TRY(write_into(*this, [&] { return replace_file(file, std::string(page_bytes, '\0'), {}); }));
  std::error_code ignored;
  fs::remove(file, ignored);
  return {};
}

}  // namespace hearth::kvcache
