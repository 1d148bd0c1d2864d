#pragma once

#include <optional>
#include <set>

#include "kvcache/lease_table.h"
#include "kvcache/tiers/block_folder.h"
#include "kvcache/tiers/cache_folder.h"
#include "kvcache/tiers/lease_file.h"

namespace hearth::kvcache {

// The blocks and leases of a model that is not loaded. They are indexed as a loaded model's are, so that the same rules
// decide what is evicted and what is erased. Nothing is ever added.
class ClosedFolder final : public CacheFolder {
 public:
  // Reads the header of every block file, and deletes the files that no model could use.
  explicit ClosedFolder(BlockFolder files);
  ClosedFolder(const ClosedFolder&) = delete;
  ClosedFolder& operator=(const ClosedFolder&) = delete;
  ~ClosedFolder() override;

  void advance_to(Time now) override;
  // Only a block that no other follows can go.
  bool evict(Claim strongest_victim) override;
  void release(const std::string& owner, const std::string& lease_name) override;
  void erase(const std::string& owner) override;
  void list_leases(const std::optional<std::string>& owner, std::vector<LeaseInfo>& into) const override;

  [[nodiscard]] std::uint32_t blocks() const { return pool_.usage().idle; }
  [[nodiscard]] bool is_empty() const override;
  [[nodiscard]] std::uint64_t bytes() const override {
    return is_empty() ? 0 : disk_bytes_for(files_.format, blocks());
  }
  // This also counts tokens that are not computed yet.
  [[nodiscard]] std::uint64_t promised_bytes() const override;
  [[nodiscard]] Time last_used() const override { return last_used_; }
  // Gives the keys of the blocks that were damaged or missing when it was read.
  [[nodiscard]] const std::vector<Hash>& damaged() const { return damaged_; }

 private:
  ClosedFolder(BlockFolder& files, StoreContents contents);
  void save_leases();

  BlockFolder files_;
  LeaseTable leases_;
  LeaseJournal journal_;
  std::set<std::string> cut_short_;  // These sessions lost a checkpoint in a kill, which their model is yet to learn.
  BlockPool pool_;
  std::vector<Hash> damaged_;
  Time last_used_;
  std::uint32_t blocks_when_saved_ = 0;  // It held so many when the list of leases was last written.
};

}  // namespace hearth::kvcache
