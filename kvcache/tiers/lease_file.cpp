#include "kvcache/tiers/lease_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "base/files.h"
#include "kvcache/tiers/block_file.h"
#include "kvcache/tiers/record.h"

namespace hearth::kvcache {
namespace {

// The digit is the version of the layout.
constexpr std::string_view lease_signature = "hearthL3";
constexpr std::string_view single_record_signature = "hearthL2";
// The file is written anew once the changes take more room than its first record does, and at least this much.
constexpr std::size_t least_appended_bytes = std::size_t{16} << 10U;

// Files store these: never renumber.
enum class LeaseChange : std::uint8_t { none = 0, added = 1, renewed = 2, ended = 3 };

using KeysBefore = std::unordered_map<Hash, Hash, HashHasher>;

// Paths share their beginnings, so each is written from the last key that an earlier one has.
void write_path(const KeyPath& path, std::unordered_set<Hash, HashHasher>& written, RecordWriter& writer) {
  std::size_t first_new = path.keys.size();
  while (first_new > 0 && written.insert(path.keys[first_new - 1]).second) {
    --first_new;
  }
  writer.put(path.root);
  writer.put(path.before(first_new));
  writer.put_list(std::span(path.keys).subspan(first_new));
  writer.put_list(path.tail);
  writer.put(path.tokens);
}

KeyPath read_path(KeysBefore& keys_before, RecordReader& reader) {
  KeyPath path{.root = reader.get<Hash>()};
  Hash last = reader.get<Hash>();
  for (const Hash& key : reader.get_list<std::vector<Hash>>()) {
    keys_before[key] = std::exchange(last, key);
  }
  for (auto link = keys_before.find(last); link != keys_before.end(); link = keys_before.find(link->second)) {
    path.keys.push_back(link->first);
  }
  std::ranges::reverse(path.keys);
  path.tail = reader.get_list<Tokens>();
  path.tokens = reader.get<std::uint32_t>();
  return path;
}

void write_lease(const Lease& lease, std::unordered_set<Hash, HashHasher>& written_keys, RecordWriter& writer) {
  writer.put(lease.claim);
  writer.put_list(lease.owner);
  writer.put_list(lease.name);
  writer.put_list(lease.tenant);
  writer.put(lease.ttl);
  write_path(lease.path, written_keys, writer);
  writer.put(static_cast<std::uint32_t>(lease.checkpoints.size()));
  for (const CheckpointKeys& checkpoint : lease.checkpoints) {
    writer.put(checkpoint.position);
    writer.put_list(checkpoint.keys);
  }
}

// Writes the part of a lease that changes while it lasts.
void write_standing(Time until, const HeldOnDisk& held, RecordWriter& writer) {
  writer.put(until);
  writer.put(held.tokens);
  writer.put(held.resumable);
  writer.put(static_cast<std::uint8_t>(held.awaits_checkpoint));
}

void read_standing(RecordReader& reader, SavedLease& saved) {
  saved.lease.until = reader.get<Time>();
  saved.held.tokens = reader.get<std::uint32_t>();
  saved.held.resumable = reader.get<std::uint32_t>();
  saved.held.awaits_checkpoint = reader.get<std::uint8_t>() != 0;
}

// Both layouts have these two runs of fields.
Lease read_terms(Claim claim, RecordReader& reader) {
  Lease lease{.claim = claim};
  lease.owner = reader.get_list<std::string>();
  lease.name = reader.get_list<std::string>();
  lease.tenant = reader.get_list<std::string>();
  lease.ttl = reader.get<Duration>();
  return lease;
}

void read_keys(KeysBefore& keys_before, RecordReader& reader, Lease& lease) {
  lease.path = read_path(keys_before, reader);
  for (auto left = reader.get<std::uint32_t>(); left > 0 && reader.ok(); --left) {
    CheckpointKeys& checkpoint = lease.checkpoints.emplace_back();
    checkpoint.position = reader.get<std::uint32_t>();
    checkpoint.keys = reader.get_list<std::vector<Hash>>();
  }
}

Error damaged_leases() {
  return fail(ErrorCode::damaged, "the disk cache's list of leases is damaged or of another version");
}

Result<std::vector<SavedLease>> decode_single_record(std::string_view file) {
  std::vector<SavedLease> all;
  RecordReader reader(file);
  static_cast<void>(reader.get<std::uint64_t>());
  KeysBefore keys_before;
  for (auto claim = reader.get<Claim>(); claim != Claim::none; claim = reader.get<Claim>()) {
    SavedLease& saved = all.emplace_back(SavedLease{.lease = read_terms(claim, reader)});
    saved.lease.until = reader.get<Time>();
    saved.held.tokens = reader.get<std::uint32_t>();
    read_keys(keys_before, reader, saved.lease);
    saved.held.resumable = reader.get<std::uint32_t>();
  }
  if (!reader.ok()) {
    return damaged_leases();
  }
  return all;
}

// Takes a record and its length off the front. What is cut short comes out empty, which no checksum fits.
std::string_view take_record(std::string_view& rest) {
  std::uint32_t length = 0;
  if (rest.size() < sizeof(length)) {
    return {};
  }
  std::memcpy(&length, rest.data(), sizeof(length));
  rest.remove_prefix(sizeof(length));
  const std::string_view record = rest.substr(0, length <= rest.size() ? length : 0);
  rest.remove_prefix(record.size());
  return record;
}

// Returns false if the record is not sound.
bool apply_record(std::string_view record, KeysBefore& keys_before, std::map<std::uint64_t, SavedLease>& by_number) {
  RecordReader reader(record);
  for (auto change = reader.get<LeaseChange>(); change != LeaseChange::none; change = reader.get<LeaseChange>()) {
    const auto number = reader.get<std::uint64_t>();
    if (change == LeaseChange::added) {
      const auto claim = reader.get<Claim>();
      Lease& lease = by_number[number].lease = read_terms(claim, reader);
      read_keys(keys_before, reader, lease);
    }
    const auto saved = by_number.find(number);
    if (saved == by_number.end()) {
      return false;
    }
    if (change == LeaseChange::ended) {
      by_number.erase(saved);
    } else {
      read_standing(reader, saved->second);
    }
  }
  return reader.ok();
}

}  // namespace

LeaseWrite LeaseJournal::next_write(const LeaseTable& leases, const HeldOf& held_of, Claim weakest) {
  if (appended_bytes_ > std::max(first_record_bytes_, least_appended_bytes)) {
    start_over();
  }
  ++round_;
  RecordWriter writer;
  bool has_changes = false;
  const auto begin_change = [&](LeaseChange change, std::uint64_t number) {
    writer.put(change);
    writer.put(number);
    has_changes = true;
  };
  for (const Lease& lease : leases.all()) {
    const HeldOnDisk held = held_of(lease);
    if (lease.claim < weakest || (lease.claim != Claim::promised && held.tokens == 0 && !held.awaits_checkpoint)) {
      continue;
    }
    Written& written = written_[lease.number];
    if (written.seen_in_round == 0 || written.checkpoints != lease.checkpoints.size()) {
      begin_change(LeaseChange::added, lease.number);
      write_lease(lease, written_keys_, writer);
      write_standing(lease.until, held, writer);
      named_owners_.insert(lease.owner);
    } else if (written.until != lease.until || written.held != held) {
      begin_change(LeaseChange::renewed, lease.number);
      write_standing(lease.until, held, writer);
    }
    written = {lease.until, held, lease.checkpoints.size(), round_};
  }
  std::erase_if(written_, [&](const auto& entry) {
    const bool has_ended = entry.second.seen_in_round != round_;
    if (has_ended) {
      begin_change(LeaseChange::ended, entry.first);
    }
    return has_ended;
  });

  LeaseWrite write{.replaces_file = first_record_bytes_ == 0};
  if (!has_changes && !write.replaces_file) {
    return write;
  }
  writer.put(LeaseChange::none);
  const std::string record = std::move(writer).seal();
  const auto length = static_cast<std::uint32_t>(record.size());
  write.bytes = write.replaces_file ? lease_signature : "";
  write.bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(record);
  (write.replaces_file ? first_record_bytes_ : appended_bytes_) += write.bytes.size();
  return write;
}

void LeaseJournal::forget(const std::string& owner) {
  if (named_owners_.contains(owner)) {
    start_over();
  }
}

Result<std::vector<SavedLease>> decode_leases(std::string_view file) {
  std::vector<SavedLease> all;
  if (file.empty()) {
    return all;
  }
  if (file.starts_with(single_record_signature)) {
    return decode_single_record(file);
  }
  if (!file.starts_with(lease_signature)) {
    return damaged_leases();
  }
  file.remove_prefix(lease_signature.size());
  KeysBefore keys_before;
  std::map<std::uint64_t, SavedLease> by_number;
  // The first record is renamed into place whole, so no kill can have torn it.
  if (!apply_record(take_record(file), keys_before, by_number)) {
    return damaged_leases();
  }
  while (apply_record(take_record(file), keys_before, by_number)) {
  }
  all.reserve(by_number.size());
  for (auto& [number, saved] : by_number) {
    all.push_back(std::move(saved));
  }
  return all;
}

Status write_lease_file(const std::filesystem::path& path, const LeaseWrite& write) {
  if (write.replaces_file) {
    return replace_file(path, write.bytes, {});
  }
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  return file.valid() && file.write_all(write.bytes) ? Status() : file_error("write", path);
}

Status update_lease_file(const std::filesystem::path& path, LeaseJournal& journal, const LeaseTable& leases,
                         const LeaseJournal::HeldOf& held_of) {
  const LeaseWrite write = journal.next_write(leases, held_of, Claim::one_off);
  Status written = write.bytes.empty() ? Status() : write_lease_file(path, write);
  if (!written) {
    journal.start_over();
  }
  return written || write.replaces_file ? written : update_lease_file(path, journal, leases, held_of);
}

}  // namespace hearth::kvcache
