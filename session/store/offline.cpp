#include "session/store/offline.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"
#include "base/platform.h"
#include "session/store/sqlite.h"

namespace hearth::session {

Status back_up(const std::filesystem::path& database, const std::filesystem::path& copy) {
  HEARTH_ASSIGN(const auto source, sql::Connection::open(database, false));
  const std::string unfinished = copy.string() + ".unfinished";
  // SQLite fills an empty file, and leaves its mode alone.
  const FileDescriptor file(::open(unfinished.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!file.valid()) {
    return file_error("create", unfinished);
  }
  source->query("VACUUM INTO ?").bind(unfinished).run();
  Status status = source->take_status();
  if (status.ok() && (!platform::flush_to_disk(file) || rename(unfinished.c_str(), copy.c_str()) != 0)) {
    status = file_error("write", copy);
  }
  unlink(unfinished.c_str());
  return status;
}

Result<std::vector<std::uint64_t>> read_session_lengths(const std::filesystem::path& database) {
  std::vector<std::uint64_t> lengths;
  if (std::error_code ignored; !std::filesystem::exists(database, ignored)) {
    return lengths;
  }
  HEARTH_ASSIGN(const auto connection, sql::Connection::open(database, false));
  sql::Query query = connection->query(
      "SELECT max(prompt_tokens + coalesce(output_tokens, 0)) FROM requests WHERE prompt_tokens > 0 "
      "GROUP BY session ORDER BY 1");
  while (query.next()) {
    query.read(lengths.emplace_back());
  }
  return connection->checked(std::move(lengths));
}

}  // namespace hearth::session
