#include "session/store/file_watch.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "session/store/sqlite.h"

namespace hearth::session::sql {
namespace {

std::filesystem::file_time_type time_of_last_write(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::last_write_time(file, ignored);
}

}  // namespace

std::filesystem::path behind_links(const std::filesystem::path& file) {
  std::error_code failure;
  const std::filesystem::path real = canonical(file, failure);
  return failure ? file : real;
}

Error damage_error(const std::filesystem::path& file, std::string_view symptom) {
  return fail(ErrorCode::damaged, "{} is damaged ({}); with hearth stopped, run `hearth doctor --repair`",
              file.filename().string(), symptom);
}

FileWatch::FileWatch(std::filesystem::path file)
    : file_(std::move(file)),
      log_(behind_links(file_).string() + "-wal"),
      file_identity_(identity_of(file_)),
      log_identity_(identity_of(log_)),
      written_at_(time_of_last_write(file_)) {}

std::optional<FileWatch::Identity> FileWatch::identity_of(const std::filesystem::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) == 0) {
    return Identity{static_cast<std::uint64_t>(status.st_dev), status.st_ino};
  }
  return errno == ENOENT || errno == ENOTDIR ? std::optional(Identity()) : std::nullopt;
}

bool FileWatch::has_vanished() const {
  const auto differs = [](const std::optional<Identity>& before, const std::optional<Identity>& now) {
    return before && now && *before != *now;
  };
  return differs(file_identity_, identity_of(file_)) || differs(log_identity_, identity_of(log_));
}

std::optional<Error> FileWatch::fault() const {
  if (has_vanished()) {
    return fail(ErrorCode::io,
                "{} or the state folder was deleted or replaced while hearth was serving, so nothing can be stored "
                "there; stop hearth (process {}) and start it again",
                file_.filename().string(), getpid());
  }
  const std::scoped_lock lock(mutex_);
  return symptom_.empty() ? std::nullopt : std::optional(damage_error(file_, symptom_));
}

bool FileWatch::was_written() const {
  const std::scoped_lock lock(mutex_);
  return time_of_last_write(file_) != written_at_;
}

void FileWatch::check_pages(bool thorough) {
  // Any other failure, such as a lack of file descriptors, says nothing about the file.
  static_cast<void>(sql::check_pages(file_, thorough, shared_from_this()));
}

void FileWatch::note_write() {
  const std::scoped_lock lock(mutex_);
  written_at_ = time_of_last_write(file_);
}

void FileWatch::note_damage(std::string_view symptom) {
  const std::scoped_lock lock(mutex_);
  if (symptom_.empty()) {
    symptom_ = symptom;
  }
}

}  // namespace hearth::session::sql
