#include "kvcache/tiers/disk_cache.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "base/log.h"
#include "base/units.h"
#include "kvcache/tiers/closed_folder.h"
#include "kvcache/tiers/slot_folder.h"

namespace hearth::kvcache {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t gibibyte = 1U << 30U;
constexpr std::uint64_t largest_default_cap = 32 * gibibyte;
constexpr std::uint64_t default_share_divisor = 4;
// The name of a folder of slot files begins with this.
constexpr std::string_view slots_prefix = "slots-";

// hearth leaves this much of the disk free for other programs.
std::uint64_t reserve_of(const fs::space_info& space) {
  return std::min<std::uint64_t>(2 * gibibyte, space.capacity / 20);
}

// A model's folder is named after its identity. Anything else is not hearth's, and is left alone.
bool is_model_folder(const fs::directory_entry& entry) {
  std::string name = entry.path().filename().string();
  name.erase(0, name.starts_with(slots_prefix) ? slots_prefix.size() : 0);
  std::error_code ignored;
  return entry.is_directory(ignored) && !entry.is_symlink(ignored) &&
         std::min(name.size(), name.find_first_not_of("0123456789abcdef")) == Hash().hex().size();
}

// A model's name is hashed, since it may hold any character.
std::string suffix_for(const std::string& name) {
  return name.empty() ? "" : "-" + hash_text(name).hex().substr(0, 16);
}

std::uint64_t left_of(std::uint64_t bytes, std::uint64_t taken) {
  return bytes - std::min(bytes, taken);
}

}  // namespace

// Keeps the account of all folders. Its public methods take the lock, and its private ones need it.
class DiskCache::Folders {
 public:
  Folders(fs::path root, std::optional<std::uint64_t> cap_bytes, std::uint32_t most_open, const Clock& clock,
          MeasureSpace measure_space)
      : root_(std::move(root)),
        configured_cap_(cap_bytes),
        most_open_(most_open),
        clock_(clock),
        measure_space_(std::move(measure_space)) {}

  [[nodiscard]] std::optional<std::uint64_t> configured_cap() const { return configured_cap_; }

  // The stem is the identity, with the prefix for slot files.
  [[nodiscard]] fs::path path_of(const std::string& stem, const std::string& name) const {
    return root_ / (stem + suffix_for(name));
  }

  void reserve_name(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    reserved_suffixes_.insert(suffix_for(name));
  }

  // The result's `store` is left empty, for the caller to fill in.
  Result<OpenedDisk> open(const BlockFolder& files) {
    const std::scoped_lock lock(mutex_);
    HEARTH_TRY(prepare(files.path, files.format.identity.hex(), disk_bytes_for(files.format, 1)));
    HEARTH_ASSIGN(const std::uint64_t quota_bytes, settle_quota(files.path, disk_bytes_for(files.format, 1)));
    const std::uint32_t quota = disk_blocks_in(files.format, quota_bytes);
    std::vector<Hash> damaged;
    if (const auto own = closed_.extract(files.path)) {
      damaged = dynamic_cast<const ClosedFolder&>(*own.mapped()).damaged();
    }
    opened_before_.insert(files.path);
    formats_[files.path] = files.format;
    StoreContents contents = files.load();
    contents.damaged.insert(contents.damaged.end(), damaged.begin(), damaged.end());
    // Writing the leases back proves that the folder can be written.
    if (const Status written = files.put_leases({.bytes = contents.leases, .replaces_file = true}); !written) {
      has_unread_folders_ = true;
      return written.error();
    }
    open_[files.path] = {.quota = disk_bytes_for(files.format, quota),
                         .bytes = disk_bytes_for(files.format, contents.blocks.size())};
    make_room(Claim::automatic);
    return OpenedDisk{.blocks = quota, .contents = std::move(contents)};
  }

  // Gives the quota and the files.
  Result<std::pair<std::uint64_t, std::unique_ptr<SlotFolder>>> open_slots(const fs::path& folder,
                                                                           const std::string& stem) {
    constexpr std::uint64_t least_bytes = 1U << 20U;
    const std::scoped_lock lock(mutex_);
    HEARTH_TRY(prepare(folder, stem, least_bytes));
    HEARTH_ASSIGN(const std::uint64_t quota, settle_quota(folder, least_bytes));
    auto own = closed_.extract(folder);
    std::unique_ptr<SlotFolder> files(own ? dynamic_cast<SlotFolder*>(own.mapped().release()) : new SlotFolder(folder));
    opened_before_.insert(folder);
    open_[folder] = {.quota = quota, .bytes = files->bytes()};
    make_room(Claim::automatic);
    return std::pair(quota, std::move(files));
  }

  void close(const fs::path& folder) {
    const std::scoped_lock lock(mutex_);
    open_.erase(folder);
    has_unread_folders_ = true;
  }

  // This needs no lock.
  Status check_space(std::uint64_t bytes) const {
    const fs::space_info space = measure_space_(root_);
    if (left_of(space.available, bytes) < reserve_of(space)) {
      return fail(ErrorCode::io, "the disk of {} has only {} free, and hearth leaves {} to others", root_.string(),
                  format_size(space.available), format_size(reserve_of(space)));
    }
    return {};
  }

  // Makes room for a file that is about to be written.
  Status grow(const fs::path& folder, std::uint64_t bytes) {
    HEARTH_TRY(check_space(bytes));
    const std::scoped_lock lock(mutex_);
    OpenFolder& own = open_.at(folder);
    // A model stays within its quota. The count could pass it only if someone else has deleted files.
    own.bytes = std::min(own.bytes + bytes, own.quota);
    refresh();
    make_room(Claim::automatic);
    return {};
  }

  void shrink(const fs::path& folder, std::uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    OpenFolder& own = open_.at(folder);
    own.bytes = left_of(own.bytes, bytes);
  }

  std::uint64_t bytes_in(const fs::path& folder) {
    const std::scoped_lock lock(mutex_);
    return open_.at(folder).bytes;
  }

  std::vector<LeaseInfo> leases(const std::optional<std::string>& owner) {
    const std::scoped_lock lock(mutex_);
    refresh();
    std::vector<LeaseInfo> found;
    for (const auto& [path, folder] : closed_) {
      folder->list_leases(owner, found);
    }
    return found;
  }

  void change_closed(const std::function<void(CacheFolder&)>& change) {
    const std::scoped_lock lock(mutex_);
    refresh();
    for (auto& [path, folder] : closed_) {
      change(*folder);
    }
  }

 private:
  struct OpenFolder {
    std::uint64_t quota = 0;
    std::uint64_t bytes = 0;
  };

  [[nodiscard]] std::unique_ptr<CacheFolder> read_closed(const fs::path& path) {
    if (path.filename().native().starts_with(slots_prefix)) {
      return std::make_unique<SlotFolder>(path);
    }
    return std::make_unique<ClosedFolder>(
        BlockFolder{path, formats_.contains(path) ? formats_[path] : find_format(path)});
  }

  // Takes the first steps of opening a folder, which needs at least so many bytes to be of use.
  Status prepare(const fs::path& folder, const std::string& stem, std::uint64_t least_bytes) {
    if (open_.contains(folder)) {
      return fail(ErrorCode::io, "another loaded model with the same weights and name has {}", folder.string());
    }
    refresh();
    inherit_folder(folder, stem);
    HEARTH_TRY(BlockFolder{folder}.create());
    return settle_cap(least_bytes);
  }

  // Reads the folders that have closed since the last call, and ends the leases that have run out.
  void refresh() {
    if (std::exchange(has_unread_folders_, false)) {
      for (const fs::directory_entry& entry : list_folder(root_)) {
        const fs::path& path = entry.path();
        if (is_model_folder(entry) && !open_.contains(path) && !closed_.contains(path)) {
          closed_[path] = read_closed(path);
        }
      }
    }
    for (auto& [path, folder] : closed_) {
      folder->advance_to(clock_.now());
      if (std::error_code ignored; folder->is_empty()) {
        fs::remove_all(path, ignored);
      }
    }
    std::erase_if(closed_, [](const auto& entry) { return entry.second->is_empty(); });
  }

  // A model without a folder takes over one that an earlier run left for the same identity, so that its cache survives
  // a change of name. The folders of the daemon's other models stay theirs.
  void inherit_folder(const fs::path& folder, const std::string& stem) {
    const fs::path unnamed = path_of(stem, "");
    const auto heirloom = std::ranges::find_if(closed_, [&](const auto& entry) {
      const fs::path& path = entry.first;
      return path.native().starts_with(unnamed.native()) && !opened_before_.contains(path) &&
             !reserved_suffixes_.contains(path.native().substr(unnamed.native().size()));
    });
    if (heirloom == closed_.end() || closed_.contains(folder)) {
      return;
    }
    const fs::path old_path = heirloom->first;
    closed_.erase(heirloom);
    std::error_code ignored;
    fs::rename(old_path, folder, ignored);
    has_unread_folders_ = true;
    refresh();
  }

  // The cap is settled once, when the first model opens, so that it cannot shrink under a promise.
  Status settle_cap(std::uint64_t least_bytes) {
    if (cap_bytes_ != 0) {
      return {};
    }
    const fs::space_info space = measure_space_(root_);
    const std::uint64_t spare = left_of(space.available + used_bytes(), reserve_of(space));
    const std::uint64_t wanted = configured_cap_.value_or(std::min(largest_default_cap, spare / default_share_divisor));
    if (wanted > spare) {
      log::warning("--disk-cache is {}, but the disk can spare only {}", format_size(wanted), format_size(spare));
    }
    if (std::min(wanted, spare) < least_bytes) {
      return fail(ErrorCode::io, "the disk of {} is full", root_.string());
    }
    cap_bytes_ = std::min(wanted, spare);
    // A cap that is lower than in the last run is the only thing that can cost a promise its files.
    make_room(Claim::promised);
    return {};
  }

  // Gives the model an equal part of the room that is not spoken for, or more if its promises need that, and evicts
  // what its folder holds beyond it.
  Result<std::uint64_t> settle_quota(const fs::path& own_path, std::uint64_t least_bytes) {
    std::uint64_t promised = 0;
    for (const auto& [path, folder] : closed_) {
      promised += path == own_path ? 0 : folder->promised_bytes();
    }
    std::uint64_t room = left_of(cap_bytes_, promised);
    for (const auto& [path, folder] : open_) {
      room = left_of(room, folder.quota);
    }
    const std::uint64_t share = room / std::max<std::uint64_t>(left_of(most_open_, open_.size()), 1);
    const auto own = closed_.find(own_path);
    const std::uint64_t own_promises = own == closed_.end() ? 0 : own->second->promised_bytes();
    std::uint64_t quota = std::clamp(own_promises, share, room);
    if (own != closed_.end() && (quota >= least_bytes || own_promises > 0)) {
      while (own->second->bytes() > quota && own->second->evict(Claim::automatic)) {
      }
      quota = std::max(quota, own->second->bytes());
    }
    if (quota < least_bytes) {
      return fail(ErrorCode::overloaded,
                  "the cap of {} leaves this model no room: {} is promised by models that are not loaded, and the rest "
                  "is divided among {} that can be; raise --disk-cache",
                  format_size(cap_bytes_), format_size(promised), most_open_);
    }
    return quota;
  }

  [[nodiscard]] std::uint64_t used_bytes() const {
    std::uint64_t bytes = 0;
    for (const auto& [path, folder] : open_) {
      bytes += folder.bytes;
    }
    for (const auto& [path, folder] : closed_) {
      bytes += folder->bytes();
    }
    return bytes;
  }

  // Evicts from closed folders until all is within the cap. Weaker claims go first, and among equal claims the blocks
  // of the model that was used longest ago.
  void make_room(Claim strongest_victim) {
    std::multimap<Time, CacheFolder*> by_age;
    for (auto& [path, folder] : closed_) {
      by_age.emplace(folder->last_used(), folder.get());
    }
    for (const Claim claim : {Claim::none, Claim::one_off, Claim::automatic, Claim::promised}) {
      for (const auto& [time, folder] : by_age) {
        while (claim <= strongest_victim && used_bytes() > cap_bytes_ && folder->evict(claim)) {
        }
      }
    }
  }

  const fs::path root_;
  const std::optional<std::uint64_t> configured_cap_;
  const std::uint32_t most_open_;
  const Clock& clock_;
  const MeasureSpace measure_space_;

  std::mutex mutex_;
  std::uint64_t cap_bytes_ = 0;  // It is 0 until it is settled.
  std::map<fs::path, OpenFolder> open_;
  std::map<fs::path, std::unique_ptr<CacheFolder>> closed_;
  std::set<fs::path> opened_before_;
  std::map<fs::path, BlockFormat> formats_;  // These are known from opening the folders in this run.
  std::set<std::string> reserved_suffixes_;
  bool has_unread_folders_ = true;
};

// A loaded model's folder. It reads and writes files without the lock, so one model's transfers never delay another's.
class DiskCache::Store final : public BlockStore {
 public:
  Store(std::shared_ptr<Folders> folders, BlockFolder files) : folders_(std::move(folders)), files_(std::move(files)) {}
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store() override { folders_->close(files_.path); }

  Status put(const BlockLabel& label, std::span<const std::byte> bytes) override {
    HEARTH_TRY(folders_->grow(files_.path, block_bytes()));
    Status written = files_.put(label, bytes);
    if (!written) {
      folders_->shrink(files_.path, block_bytes());
    }
    return written;
  }

  Status get(const Hash& key, std::span<std::byte> into) override { return files_.get(key, into); }

  void remove(const Hash& key) override {
    if (files_.remove(key)) {
      folders_->shrink(files_.path, block_bytes());
    }
  }

  Status put_leases(const LeaseWrite& write) override { return files_.put_leases(write); }

  Status probe() override {
    HEARTH_TRY(folders_->check_space(block_bytes()));
    return files_.probe();
  }

 private:
  [[nodiscard]] std::uint64_t block_bytes() const {
    return disk_bytes_for(files_.format, 1) - disk_bytes_for(files_.format, 0);
  }

  std::shared_ptr<Folders> folders_;
  BlockFolder files_;
};

class DiskCache::Slots final : public SlotRoom {
 public:
  Slots(std::shared_ptr<Folders> folders, std::unique_ptr<SlotFolder> files, std::uint64_t quota)
      : folders_(std::move(folders)), files_(std::move(files)), path_(files_->path()), quota_(quota) {}
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;
  ~Slots() override {
    files_.reset();
    folders_->close(path_);
  }

  [[nodiscard]] SlotFolder& files() override { return *files_; }
  [[nodiscard]] std::uint64_t quota_bytes() const override { return quota_; }

  Status resize(std::uint64_t bytes) override {
    const std::uint64_t before = folders_->bytes_in(path_);
    if (bytes <= before) {
      folders_->shrink(path_, before - bytes);
      return {};
    }
    // People delete cache folders under running programs.
    HEARTH_TRY(BlockFolder{path_}.create());
    return folders_->grow(path_, bytes - before);
  }

 private:
  std::shared_ptr<Folders> folders_;
  std::unique_ptr<SlotFolder> files_;
  fs::path path_;
  std::uint64_t quota_;
};

fs::space_info space_at(const fs::path& folder) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  // If the space cannot be measured, a write will say what is wrong.
  constexpr std::uint64_t plenty = std::uint64_t{1} << 60U;
  return error ? fs::space_info{plenty, plenty, plenty} : space;
}

DiskCache::DiskCache(fs::path folder, std::optional<std::uint64_t> cap_bytes, std::uint32_t most_open,
                     const Clock& clock, MeasureSpace measure_space)
    : folders_(std::make_shared<Folders>(std::move(folder), cap_bytes, most_open, clock, std::move(measure_space))) {}

std::vector<LeaseInfo> DiskCache::leases(const std::optional<std::string>& owner) const {
  return configured_cap() == 0 ? std::vector<LeaseInfo>() : folders_->leases(owner);
}

void DiskCache::erase(const std::string& owner) {
  folders_->change_closed([&](CacheFolder& folder) { folder.erase(owner); });
}

void DiskCache::release(const std::string& owner, const std::string& lease_name) {
  folders_->change_closed([&](CacheFolder& folder) { folder.release(owner, lease_name); });
}

void DiskCache::reserve_name(const std::string& name) {
  folders_->reserve_name(name);
}

Result<OpenedDisk> DiskCache::open(const BlockFormat& format, const std::string& name) {
  BlockFolder files{.path = folders_->path_of(format.identity.hex(), name), .format = format};
  HEARTH_ASSIGN(OpenedDisk disk, folders_->open(files));
  disk.store = std::make_unique<Store>(folders_, std::move(files));
  return disk;
}

Result<std::unique_ptr<SlotRoom>> DiskCache::open_slots(const Hash& identity, const std::string& name) {
  const std::string stem = std::string(slots_prefix) + identity.hex();
  HEARTH_ASSIGN(auto opened, folders_->open_slots(folders_->path_of(stem, name), stem));
  return std::unique_ptr<SlotRoom>(std::make_unique<Slots>(folders_, std::move(opened.second), opened.first));
}

std::optional<std::uint64_t> DiskCache::configured_cap() const {
  return folders_->configured_cap();
}

}  // namespace hearth::kvcache
