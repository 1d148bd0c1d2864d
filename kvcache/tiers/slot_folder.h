#pragma once

#include <list>

#include "kvcache/lease_table.h"
#include "kvcache/tiers/cache_folder.h"
#include "kvcache/tiers/lease_file.h"
#include "kvcache/tiers/slot_file.h"

namespace hearth::kvcache {

// The slot files and leases of one model that llama-server runs. It is not thread-safe.
//
// A lease claims the one file of its session that holds most of it. The session's other files, such as those of
// branches that it has left, go before that one.
class SlotFolder final : public CacheFolder {
 public:
  // Reads the labels, and deletes whatever has no sound one. With an empty path, it only keeps leases in memory.
  explicit SlotFolder(std::filesystem::path path);
  ~SlotFolder() override { save_leases(); }
  SlotFolder(const SlotFolder&) = delete;
  SlotFolder& operator=(const SlotFolder&) = delete;

  void advance_to(Time now) override { leases_.remove_expired(now); }
  bool evict(Claim strongest_victim) override;
  void release(const std::string& owner, const std::string& lease_name) override;
  void erase(const std::string& owner) override;
  void list_leases(const std::optional<std::string>& owner, std::vector<LeaseInfo>& into) const override;
  [[nodiscard]] bool is_empty() const override { return files_.empty() && leases_.all().empty(); }
  [[nodiscard]] std::uint64_t bytes() const override;
  [[nodiscard]] std::uint64_t promised_bytes() const override;
  [[nodiscard]] Time last_used() const override;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const std::list<SlotFile>& files() const { return files_; }
  [[nodiscard]] LeaseTable& leases() { return leases_; }
  [[nodiscard]] const LeaseTable& leases() const { return leases_; }
  void save_leases();

  [[nodiscard]] LeaseInfo describe(const Lease& lease) const;
  // Gives the file that a lease claims, or null.
  [[nodiscard]] const SlotFile* file_for(const Lease& lease) const;
  // Gives the strongest claim on each file, in the order of `files`.
  [[nodiscard]] std::vector<Claim> claims() const;
  // Whether a file of the session would serve every prompt that these contents would.
  [[nodiscard]] bool holds(const SlotContents& contents, const std::string& owner) const;
  // Names the session's files that a file with these contents makes needless.
  [[nodiscard]] std::vector<std::string> outgrown_by(const SlotContents& contents, const std::string& owner) const;
  // Whether one of the session's files was found damaged or missing. It says so once.
  [[nodiscard]] bool take_damage(const std::string& owner) {
    return std::erase(damaged_owners_, session_key(owner)) > 0;
  }

  // Takes over a file that llama-server has written here.
  Status add(SlotFile file);
  void remove(const std::string& name);
  void remove_damaged(const std::string& name);
  // Counts a prompt as a use of each file that it begins with, so that those files outlive their first session.
  void note_use(const Hash& cache_namespace, TokenSpan prompt, const std::string& owner, Time now);
  // Some builds of llama-server leave the checkpoints out of a file, which shows only when it is restored.
  void forget_checkpoint(const std::string& name, std::uint32_t position);

 private:
  void load_file(const std::filesystem::path& label);
  void load_leases();
  Status write_label(const SlotFile& file) const;
  [[nodiscard]] std::uint32_t tokens_on_disk(const Lease& lease) const;

  std::filesystem::path path_;
  std::list<SlotFile> files_;
  LeaseTable leases_;
  LeaseJournal journal_;
  std::vector<Hash> damaged_owners_;
};

// Counts the leading tokens of a lease that a slot holds. Where they part, it rounds down to a key of the paths.
[[nodiscard]] std::uint32_t tokens_held(const Lease& lease, const KeyPath& path, TokenSpan tokens);

}  // namespace hearth::kvcache
