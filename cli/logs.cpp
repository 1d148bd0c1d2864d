#include <cstdio>
#include <thread>

#include "base/files.h"
#include "base/log_file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "daemon/settings/state_folder.h"

namespace hearth::cli {
namespace {

std::string text_in(const std::filesystem::path& file) {
  return read_file(file).value_or("");
}

std::string_view last_lines(std::string_view text, std::size_t count) {
  std::size_t start = text.size();
  for (; count > 0 && start > 0; --count) {
    start = text.substr(0, start - 1).rfind('\n') + 1;
  }
  return text.substr(start);
}

bool show_log(std::string_view text) {
  fmt::print("{}", printable(text, "\n"));
  return std::fflush(stdout) == 0;
}

}  // namespace

Status run_logs(const std::filesystem::path& state_dir, unsigned lines, bool follows) {
  const std::filesystem::path file = daemon::log_path(state_dir);
  const Result<std::string> current = read_file(file);
  if (!current.ok() && current.error().code != ErrorCode::not_found) {
    return current.error();
  }
  if (!current.ok() && !follows) {
    return fail(ErrorCode::not_found, "no daemon has served from {} yet, so there is no log", state_dir.string());
  }
  std::size_t shown = current.ok() ? current->size() : 0;
  bool is_read = show_log(last_lines(text_in(log::older_file(file)) + current.value_or(""), lines));
  while (follows && is_read) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    if (std::error_code failure; file_size(file, failure) == shown || failure) {
      continue;
    }
    const std::string text = text_in(file);
    // A file that has shrunk is a new one, and the rest of the old one comes first.
    const std::string unseen = text.size() < shown ? text_in(log::older_file(file)) + text : text;
    is_read = show_log(std::string_view(unseen).substr(std::min(shown, unseen.size())));
    shown = text.size();
  }
  return {};
}

}  // namespace hearth::cli
