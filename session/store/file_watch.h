#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/result.h"

namespace hearth::session::sql {

// Knows whether an open database is still sound, and still the file at its path. SQLite goes on writing to a file
// that was deleted, and reports success. All connections to one database share one of these. Thread-safe.
class FileWatch : public std::enable_shared_from_this<FileWatch> {
 public:
  // The database must be open, so that its log exists.
  explicit FileWatch(std::filesystem::path file);

  // What is wrong, with the remedy. It never waits for the database, and names no path, since anybody may be told.
  [[nodiscard]] std::optional<Error> fault() const;
  // Whether the database or its log has been deleted, or another file has taken its place.
  [[nodiscard]] bool has_vanished() const;
  // Whether the file has changed since the last `note_write`.
  [[nodiscard]] bool was_written() const;

  // As `sql::check_pages`, and it notes any damage.
  void check_pages(bool thorough);
  void note_write();
  void note_damage(std::string_view symptom);

 private:
  struct Identity {
    std::uint64_t device = 0;
    std::uint64_t inode = 0;

    bool operator==(const Identity&) const = default;
  };

  // A missing file has zeros. There is nothing if the system cannot tell.
  [[nodiscard]] static std::optional<Identity> identity_of(const std::filesystem::path& file);

  const std::filesystem::path file_;
  const std::filesystem::path log_;
  const std::optional<Identity> file_identity_;
  const std::optional<Identity> log_identity_;
  mutable std::mutex mutex_;
  std::filesystem::file_time_type written_at_;
  std::string symptom_;
};

// SQLite keeps a database's log beside this path, and not beside a symbolic link to it.
[[nodiscard]] std::filesystem::path behind_links(const std::filesystem::path& file);

// "FILE is damaged (SYMPTOM)", and the remedy.
[[nodiscard]] Error damage_error(const std::filesystem::path& file, std::string_view symptom);

}  // namespace hearth::session::sql
