#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "kvcache/lease_table.h"
#include "kvcache/tiers/block_store.h"

// The file of leases is a signature and then records, each with its length and a checksum. The first record lists all
// leases, and each later one lists what has changed since. A record that was cut short is ignored.
namespace hearth::kvcache {

// Each model's folder has one file of this name.
constexpr std::string_view lease_file_name = "leases";

// What the disk held of a lease when that was saved. If it holds less now, files were lost.
struct HeldOnDisk {
  std::uint32_t tokens = 0;
  std::uint32_t resumable = 0;
  // Its session had a checkpoint that was yet to be written. If the file still says so at a start, hearth was killed.
  bool awaits_checkpoint = false;

  bool operator==(const HeldOnDisk&) const = default;
};

struct SavedLease {
  Lease lease;
  HeldOnDisk held;
};

// Remembers what a file of leases says, and works out the least that must be written to bring it up to date.
class LeaseJournal {
 public:
  using HeldOf = std::function<HeldOnDisk(const Lease&)>;

  // The file gets every promise, and those other leases from `weakest` up for which the disk holds or awaits something.
  // The result has no bytes if the file is up to date. If it cannot be written, call `start_over`.
  [[nodiscard]] LeaseWrite next_write(const LeaseTable& leases, const HeldOf& held_of, Claim weakest);
  // Makes the next write replace the whole file.
  void start_over() { *this = {}; }
  // Old records keep a session's id and some of its tokens, so erasing one that they name takes a new file.
  void forget(const std::string& owner);

 private:
  struct Written {
    Time until;
    HeldOnDisk held;
    std::size_t checkpoints = 0;
    std::uint64_t seen_in_round = 0;
  };

  std::unordered_map<std::uint64_t, Written> written_;  // The key is the lease's number.
  std::unordered_set<Hash, HashHasher> written_keys_;
  std::set<std::string> named_owners_;
  std::uint64_t round_ = 0;
  std::size_t first_record_bytes_ = 0;  // It is 0 until the file has been written.
  std::size_t appended_bytes_ = 0;
};

// It also reads the older layout, in which the whole file was one record.
[[nodiscard]] Result<std::vector<SavedLease>> decode_leases(std::string_view file);
// Appending to a file that is not there fails with `not_found`.
Status write_lease_file(const std::filesystem::path& path, const LeaseWrite& write);
// Brings the file up to date at once, for a folder that has no thread of its own.
Status update_lease_file(const std::filesystem::path& path, LeaseJournal& journal, const LeaseTable& leases,
                         const LeaseJournal::HeldOf& held_of);

}  // namespace hearth::kvcache
