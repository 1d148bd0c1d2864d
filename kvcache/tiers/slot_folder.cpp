#include "kvcache/tiers/slot_folder.h"

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/log.h"
#include "kvcache/tiers/block_folder.h"

namespace hearth::kvcache {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view label_extension = ".label";
// A retry or a reworded reply leaves a branch this short behind, which is not worth a file of its own.
constexpr std::uint32_t negligible_branch = 64;

bool is_owner(const SlotFile& file, const Hash& key) {
  return std::ranges::find(file.owners, key) != file.owners.end();
}

fs::path label_of(const fs::path& folder, const std::string& name) {
  return folder / (name + std::string(label_extension));
}

}  // namespace

std::uint32_t tokens_held(const Lease& lease, const KeyPath& path, TokenSpan tokens) {
  if (lease.path.root != path.root) {
    return 0;
  }
  if (lease.path.is_prefix_of(path, tokens)) {
    return lease.path.tokens;
  }
  const auto keys = std::ranges::mismatch(lease.path.keys, path.keys).in1 - lease.path.keys.begin();
  return keys == 0 ? 0 : static_cast<std::uint32_t>(keys * (path.tail_start() / path.keys.size()));
}

SlotFolder::SlotFolder(fs::path path) : path_(std::move(path)) {
  const std::vector<fs::directory_entry> entries = list_folder(path_);
  for (const fs::directory_entry& entry : entries) {
    if (entry.path().extension() == label_extension) {
      load_file(entry.path());
    }
  }
  std::set<fs::path> wanted{path_ / lease_file_name};
  for (const SlotFile& file : files_) {
    wanted.insert({path_ / file.name, label_of(path_, file.name)});
  }
  for (const fs::directory_entry& entry : entries) {
    if (std::error_code ignored; !wanted.contains(entry.path())) {
      fs::remove(entry.path(), ignored);
    }
  }
  load_leases();
}

void SlotFolder::load_file(const fs::path& label) {
  const Result<std::string> record = read_file(label);
  Result<SlotFile> file = decode_slot_label(record ? *record : "");
  if (!file || file->name != label.stem()) {
    return;
  }
  if (std::error_code ignored; fs::file_size(path_ / file->name, ignored) == file->checksum.bytes) {
    files_.push_back(*std::move(file));
  } else {
    damaged_owners_.insert(damaged_owners_.end(), file->owners.begin(), file->owners.end());
  }
}

void SlotFolder::load_leases() {
  const Result<std::string> record = path_.empty() ? std::string() : read_file(path_ / lease_file_name);
  Result<std::vector<SavedLease>> saved = decode_leases(record ? *record : "");
  if (!saved) {
    log::warning("{}", saved.error().message);
    return;
  }
  for (SavedLease& entry : *saved) {
    if (tokens_on_disk(entry.lease) < entry.held.tokens) {
      damaged_owners_.push_back(session_key(entry.lease.owner));
    }
    leases_.insert(std::move(entry.lease));
  }
}

// The list also says what the disk holds of each lease, so it must be written after every eviction.
void SlotFolder::save_leases() {
  if (path_.empty()) {
    return;
  }
  const auto held_of = [this](const Lease& lease) { return HeldOnDisk{.tokens = tokens_on_disk(lease)}; };
  const Status saved = update_lease_file(path_ / lease_file_name, journal_, leases_, held_of);
  if (!saved && saved.error().code != ErrorCode::not_found) {
    log::warning("{}", saved.error().message);
  }
}

const SlotFile* SlotFolder::file_for(const Lease& lease) const {
  const Hash key = session_key(lease.owner);
  const SlotFile* best = nullptr;
  // Among files that hold equally much of it, the shortest is the one that ends where the lease does.
  std::pair<std::uint32_t, std::int64_t> best_merit{0, 0};
  for (const SlotFile& file : files_) {
    if (is_owner(file, key)) {
      const std::pair merit(tokens_held(lease, file.path, file.contents.tokens), -std::int64_t{file.contents.size()});
      best = merit > best_merit ? &file : best;
      best_merit = std::max(best_merit, merit);
    }
  }
  return best;
}

std::uint32_t SlotFolder::tokens_on_disk(const Lease& lease) const {
  const SlotFile* const file = file_for(lease);
  return file == nullptr ? 0 : tokens_held(lease, file->path, file->contents.tokens);
}

std::vector<Claim> SlotFolder::claims() const {
  std::unordered_map<const SlotFile*, Claim> by_file;
  std::unordered_map<Hash, Claim, HashHasher> by_owner;
  for (const Lease& lease : leases_.all()) {
    for (Claim* claim : {&by_file[file_for(lease)], &by_owner[session_key(lease.owner)]}) {
      *claim = std::max(*claim, lease.claim);
    }
  }
  std::vector<Claim> claims;
  for (const SlotFile& file : files_) {
    Claim& claim = claims.emplace_back(by_file[&file]);
    for (const Hash& owner : file.owners) {
      claim = std::max(claim, std::min(by_owner[owner], file.is_prefix ? Claim::automatic : Claim::one_off));
    }
  }
  return claims;
}

bool SlotFolder::evict(Claim strongest_victim) {
  const std::vector<Claim> all = claims();
  auto claim = all.begin();
  const SlotFile* victim = nullptr;
  std::pair weakest(strongest_victim, Time::max());
  for (const SlotFile& file : files_) {
    if (const std::pair own(*claim++, file.used_at); own < weakest) {
      weakest = own;
      victim = &file;
    }
  }
  if (victim != nullptr) {
    remove(std::string(victim->name));
    save_leases();
  }
  return victim != nullptr;
}

void SlotFolder::release(const std::string& owner, const std::string& lease_name) {
  if (leases_.remove_if(owner, [&](const Lease& lease) { return lease.name == lease_name; })) {
    save_leases();
  }
}

void SlotFolder::erase(const std::string& owner) {
  leases_.remove_if(owner, [](const Lease&) { return true; });
  std::vector<std::string> unowned;
  for (SlotFile& file : files_) {
    if (std::erase(file.owners, session_key(owner)) > 0 && (file.owners.empty() || !write_label(file))) {
      unowned.push_back(file.name);
    }
  }
  std::ranges::for_each(unowned, [this](const std::string& name) { remove(name); });
  journal_.forget(owner);
  save_leases();
}

LeaseInfo SlotFolder::describe(const Lease& lease) const {
  LeaseInfo info = lease.describe({});
  info.resident.disk = tokens_on_disk(lease);
  return info;
}

void SlotFolder::list_leases(const std::optional<std::string>& owner, std::vector<LeaseInfo>& into) const {
  leases_.for_each(owner, [&](const Lease& lease) { into.push_back(describe(lease)); });
}

std::uint64_t SlotFolder::bytes() const {
  std::uint64_t total = 0;
  for (const SlotFile& file : files_) {
    total += file.bytes();
  }
  return total;
}

std::uint64_t SlotFolder::promised_bytes() const {
  std::set<const SlotFile*> promised;
  for (const Lease& lease : leases_.all()) {
    promised.insert(lease.claim == Claim::promised ? file_for(lease) : nullptr);
  }
  std::uint64_t total = 0;
  for (const SlotFile* file : promised) {
    total += file == nullptr ? 0 : file->bytes();
  }
  return total;
}

Time SlotFolder::last_used() const {
  return files_.empty() ? Time() : std::ranges::max_element(files_, {}, &SlotFile::used_at)->used_at;
}

bool SlotFolder::holds(const SlotContents& contents, const std::string& owner) const {
  const Hash key = session_key(owner);
  const std::uint32_t resumes_at = contents.checkpoint_before(contents.size());
  return std::ranges::any_of(files_, [&](const SlotFile& file) {
    return is_owner(file, key) && file.contents.checkpoint_before(contents.size()) >= resumes_at &&
           file.contents.shared_with(contents.cache_namespace, contents.tokens) == contents.size();
  });
}

std::vector<std::string> SlotFolder::outgrown_by(const SlotContents& contents, const std::string& owner) const {
  const KeyPath path = slot_path(contents.cache_namespace, contents.tokens);
  const std::vector<LeaseTable::Place> own_leases = leases_.of_owner(owner);
  std::vector<std::string> names;
  for (const SlotFile& file : files_) {
    if (file.is_prefix || file.owners != std::vector{session_key(owner)}) {
      continue;
    }
    const auto needs_it = [&](LeaseTable::Place lease) {
      return lease->claim == Claim::promised &&
             tokens_held(*lease, file.path, file.contents.tokens) > tokens_held(*lease, path, contents.tokens);
    };
    const std::uint32_t shared = file.contents.shared_with(contents.cache_namespace, contents.tokens);
    if (file.contents.size() - shared <= std::min(shared, negligible_branch) &&
        std::ranges::none_of(own_leases, needs_it)) {
      names.push_back(file.name);
    }
  }
  return names;
}

Status SlotFolder::write_label(const SlotFile& file) const {
  return replace_file(label_of(path_, file.name), encode_slot_label(file), {});
}

Status SlotFolder::add(SlotFile file) {
  HEARTH_TRY(write_label(file));
  file.path = slot_path(file.contents.cache_namespace, file.contents.tokens);
  files_.push_back(std::move(file));
  return {};
}

void SlotFolder::remove(const std::string& name) {
  std::error_code ignored;
  fs::remove(label_of(path_, name), ignored);
  fs::remove(path_ / name, ignored);
  std::erase_if(files_, [&](const SlotFile& file) { return file.name == name; });
}

void SlotFolder::remove_damaged(const std::string& name) {
  if (const auto file = std::ranges::find(files_, name, &SlotFile::name); file != files_.end()) {
    damaged_owners_.insert(damaged_owners_.end(), file->owners.begin(), file->owners.end());
    remove(name);
    save_leases();
  }
}

void SlotFolder::note_use(const Hash& cache_namespace, TokenSpan prompt, const std::string& owner, Time now) {
  const Hash key = session_key(owner);
  for (SlotFile& file : files_) {
    if (file.contents.shared_with(cache_namespace, prompt) < file.contents.size()) {
      continue;
    }
    file.used_at = now;
    if (!is_owner(file, key)) {
      file.owners.push_back(key);
      static_cast<void>(write_label(file));
    }
  }
}

void SlotFolder::forget_checkpoint(const std::string& name, std::uint32_t position) {
  if (const auto file = std::ranges::find(files_, name, &SlotFile::name); file != files_.end()) {
    // The state at the end is part of every file, and all the others are kept or left out together.
    const std::uint32_t end = file->contents.size();
    std::erase_if(file->contents.checkpoints, [&](std::uint32_t own) { return (own == end) == (position == end); });
    static_cast<void>(write_label(*file));
  }
}

}  // namespace hearth::kvcache
