#include "daemon/llama/slot_store.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/units.h"

namespace hearth::llama {
namespace {

using kvcache::Claim;
using kvcache::Lease;

// This is for a file's label, and for llama-server's own notes on each token.
constexpr std::uint64_t overhead_per_file = 32U << 10U;
constexpr std::uint64_t overhead_per_token = 32;

// A prefix is saved for other prompts to fork from, so it takes the place of none of its session's files.
std::vector<std::string> files_replaced_by(const kvcache::SlotFile& file, const std::string& owner,
                                           const kvcache::SlotFolder& folder) {
  return file.is_prefix ? std::vector<std::string>() : folder.outgrown_by(file.contents, owner);
}

}  // namespace

SlotStore::SlotStore(std::unique_ptr<kvcache::SlotRoom> room, std::string fault, std::uint64_t kv_bytes_per_token)
    : room_(std::move(room)),
      only_leases_(room_ ? nullptr : std::make_unique<kvcache::SlotFolder>("")),
      lasting_fault_(std::move(fault)),
      bytes_per_token_(kv_bytes_per_token) {
  if (const auto& files = folder().files(); !files.empty()) {
    learn_size(*std::ranges::max_element(files, {}, &kvcache::SlotFile::used_at));
  }
}

void SlotStore::learn_size(const kvcache::SlotFile& file) {
  const std::uint64_t cells = std::max(file.contents.cells, 1U);
  // A slot that was cut off in mid-reply holds fewer cells than hearth has set aside for it.
  bytes_per_token_ = std::min(bytes_per_token_, 1 + (file.checksum.bytes / std::max(file.contents.size(), 1U)));
  fixed_bytes_ = file.checksum.bytes - std::min(file.checksum.bytes, bytes_per_token_ * cells);
}

std::uint64_t SlotStore::bytes_for(std::uint32_t cells) const {
  return overhead_per_file + fixed_bytes_ + ((bytes_per_token_ + overhead_per_token) * cells);
}

Duration SlotStore::time_to_save(std::uint32_t cells) const {
  return Duration(static_cast<std::int64_t>(1e6 * static_cast<double>(bytes_for(cells)) / bytes_per_second_));
}

std::uint64_t SlotStore::promised_bytes(const std::function<bool(const Lease&)>& counts) const {
  // A session's next file will hold its longest promise, and replace the files that it outgrows.
  struct Need {
    std::set<const kvcache::SlotFile*> files;
    std::uint32_t longest = 0;
  };
  std::map<std::string_view, Need> by_owner;
  for (const Lease& lease : folder().leases().all()) {
    if (lease.claim == Claim::promised && counts(lease)) {
      Need& need = by_owner[lease.owner];
      need.files.insert(folder().file_for(lease));
      need.longest = std::max(need.longest, lease.path.tokens);
    }
  }
  std::uint64_t total = 0;
  std::set<const kvcache::SlotFile*> counted{nullptr};
  for (const auto& [owner, need] : by_owner) {
    std::uint64_t saved = 0;
    std::uint32_t longest_saved = 0;
    for (const kvcache::SlotFile* file : need.files) {
      saved += counted.insert(file).second ? bytes_for(file->contents.cells) : 0;
      longest_saved = std::max(longest_saved, file == nullptr ? 0 : file->contents.size());
    }
    total += longest_saved >= need.longest ? saved : std::max(saved, bytes_for(need.longest));
  }
  return total;
}

std::uint64_t SlotStore::promised_tokens() const {
  return promised_bytes([](const Lease&) { return true; }) / (bytes_per_token_ + overhead_per_token);
}

bool SlotStore::has_room_for(std::uint32_t cells, const std::string& owner) const {
  return bytes_for(cells) + promised_bytes([&](const Lease& lease) { return lease.owner != owner; }) <= quota();
}

Result<kvcache::LeaseInfo> SlotStore::promise(const kvcache::LeaseRequest& request, Time now) {
  HEARTH_TRY(kvcache::check_lease_request(request));
  if (!takes_files()) {
    return fail(ErrorCode::overloaded, "with llama-server a promise is a file, and {}",
                lasting_fault_.empty() ? "--disk-cache is 0" : lasting_fault_);
  }
  const auto fits = [&]() -> Status {
    const auto tenant_room = static_cast<std::uint64_t>(static_cast<double>(quota()) * request.tenant_share);
    const std::string tokens = format_count(request.tokens.size());
    if (const std::uint64_t all = promised_bytes([](const Lease&) { return true; }); all > quota()) {
      return fail(ErrorCode::overloaded,
                  "with these {} tokens, {} would be promised, but there is room for {}; raise --disk-cache", tokens,
                  format_size(all), format_size(quota()));
    }
    if (const std::uint64_t own = promised_bytes([&](const Lease& lease) { return lease.tenant == request.tenant; });
        own > tenant_room) {
      return fail(ErrorCode::overloaded, "with these {} tokens, {} would be promised to this tenant, whose share is {}",
                  tokens, format_size(own), format_size(tenant_room));
    }
    return {};
  };
  const Lease lease = kvcache::promise_from(request, kvcache::slot_path(request.cache_namespace, request.tokens), now);
  HEARTH_TRY(folder().leases().put(lease, request.tokens, fits));
  folder().note_use(request.cache_namespace, request.tokens, request.owner, now);
  return lease.describe({});
}

Claim SlotStore::claim_of(const std::string& owner) const {
  Claim claim = Claim::none;
  folder().leases().for_each(owner, [&](const Lease& lease) { claim = std::max(claim, lease.claim); });
  return std::min(claim, Claim::automatic);
}

bool SlotStore::evict(Claim strongest_victim) {
  const std::uint64_t before = stats().stored_tokens;
  const bool has_evicted = folder().evict(strongest_victim);
  stats_.evicted_tokens += before - stats().stored_tokens;
  return has_evicted;
}

Status SlotStore::make_room(const kvcache::SlotFile& file, const std::string& owner) {
  const std::uint64_t needed = bytes_for(file.contents.cells);
  const Claim strongest_victim = claim_of(owner);
  const std::vector<std::string> outgrown = files_replaced_by(file, owner, folder());
  std::uint64_t staying = 0;
  std::uint64_t outgrown_bytes = 0;
  auto old = folder().files().begin();
  for (const Claim claim : folder().claims()) {
    const bool is_outgrown = std::ranges::count(outgrown, old->name) > 0;
    outgrown_bytes += is_outgrown ? old->bytes() : 0;
    staying += !is_outgrown && claim > strongest_victim ? old->bytes() : 0;
    ++old;
  }
  if (staying + needed > quota() || !has_room_for(file.contents.cells, owner)) {
    return fail(ErrorCode::overloaded,
                "a slot of {} does not fit in this model's {} of the disk cache; raise --disk-cache",
                format_size(needed), format_size(quota()));
  }
  // The files that this one replaces are kept until it is written, in case hearth crashes meanwhile. If room is short,
  // files without a claim go first, then the replaced ones, and only then files that leases claim.
  while (folder().bytes() + needed > quota() && outgrown_bytes > 0 && evict(Claim::none)) {
  }
  if (folder().bytes() + needed > quota()) {
    std::ranges::for_each(outgrown, [this](const std::string& name) { folder().remove(name); });
  }
  while (folder().bytes() + needed > quota() && evict(strongest_victim)) {
  }
  return room_->resize(folder().bytes() + needed);
}

Status SlotStore::add(kvcache::SlotFile file, const std::string& owner, Duration saving_time) {
  learn_size(file);
  // Only a large file shows how fast the disk is. Saving a small one is mostly the overhead of the request.
  constexpr std::uint64_t telling_bytes = 16U << 20U;
  if (file.checksum.bytes >= telling_bytes && saving_time > Duration::zero()) {
    bytes_per_second_ = static_cast<double>(file.checksum.bytes) / to_seconds(saving_time);
  }
  stats_.bytes_written += file.checksum.bytes;
  const std::vector<std::string> outgrown = files_replaced_by(file, owner, folder());
  HEARTH_TRY(folder().add(std::move(file)));
  std::ranges::for_each(outgrown, [this](const std::string& old) { folder().remove(old); });
  // The file may have come out larger than its estimate.
  while (folder().bytes() > quota() && evict(Claim::automatic)) {
  }
  if (folder().bytes() > quota()) {
    return fail(ErrorCode::overloaded,
                "a slot file does not fit in this model's {} of the disk cache; raise --disk-cache",
                format_size(quota()));
  }
  stats_.fault.clear();
  folder().save_leases();
  settle();
  return {};
}

void SlotStore::abandon(const std::string& name, const Error& why) {
  folder().remove(name);
  // A full cache is no fault.
  stats_.fault = why.code == ErrorCode::overloaded || why.code == ErrorCode::cancelled ? stats_.fault : why.message;
  settle();
}

void SlotStore::settle() const {
  if (room_) {
    static_cast<void>(room_->resize(folder().bytes()));
  }
}

void SlotStore::drop_damaged(const std::string& name) {
  ++stats_.damaged_blocks;
  folder().remove_damaged(name);
  settle();
}

kvcache::TierStats SlotStore::stats() const {
  kvcache::TierStats stats = stats_;
  const std::uint64_t token_bytes = bytes_per_token_ + overhead_per_token;
  stats.capacity_tokens = room_ ? room_->quota_bytes() / token_bytes : 0;
  stats.used_tokens = folder().bytes() / token_bytes;
  for (const kvcache::SlotFile& file : folder().files()) {
    stats.stored_tokens += file.contents.size();
  }
  stats.fault = lasting_fault_.empty() ? stats.fault : lasting_fault_;
  return stats;
}

}  // namespace hearth::llama
