#include "session/audit/log_file.h"

#include <zstd.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "base/files.h"
#include "base/text.h"

namespace hearth::audit {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t chunk_bytes = std::size_t{1} << 18U;
constexpr std::size_t longest_line = std::size_t{16} << 20U;

class LineSplitter {
 public:
  explicit LineSplitter(const LineVisitor& visitor) : visitor_(visitor) {}

  void add(std::string_view text) {
    for (std::size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
      append(text.substr(0, end));
      end_line();
      text.remove_prefix(end + 1);
    }
    append(text);
  }

  void end_line() {
    const std::string_view line = trim(without_byte_order_mark(line_));
    if (!line.empty()) {
      visitor_.on_line(line);
    }
    line_.clear();
  }

 private:
  void append(std::string_view piece) { line_.append(piece.substr(0, longest_line - line_.size())); }

  const LineVisitor& visitor_;
  std::string line_;
};

// Returns zero at the end of a frame, as zstd does.
Result<std::size_t> decompress(ZSTD_DCtx& context, std::string_view chunk, LineSplitter& lines) {
  std::string text(chunk_bytes, '\0');
  ZSTD_inBuffer input{chunk.data(), chunk.size(), 0};
  while (true) {
    ZSTD_outBuffer output{text.data(), text.size(), 0};
    const std::size_t wanted = ZSTD_decompressStream(&context, &output, &input);
    if (ZSTD_isError(wanted) != 0) {
      return fail(ErrorCode::invalid, "{}", ZSTD_getErrorName(wanted));
    }
    lines.add({text.data(), output.pos});
    if (input.pos == input.size && (wanted == 0 || output.pos < output.size)) {
      return wanted;
    }
  }
}

}  // namespace

std::vector<fs::path> usual_log_folders(const Environment& environment) {
  const fs::path home = environment.get("HOME").value_or("");
  const auto folder = [&](std::string_view variable, std::string_view usual) {
    return fs::path(environment.get(variable).value_or(home / usual));
  };
  return {folder("CLAUDE_CONFIG_DIR", ".claude") / "projects", folder("XDG_CONFIG_HOME", ".config") / "claude/projects",
          folder("CODEX_HOME", ".codex") / "sessions", folder("CODEX_HOME", ".codex") / "archived_sessions",
          folder("PI_CODING_AGENT_DIR", ".pi/agent") / "sessions"};
}

Result<std::vector<LogFile>> find_logs(std::span<const fs::path> places) {
  std::vector<LogFile> files;
  // A file that has just gone, or is a pipe, has no size. Reading it tells which.
  const auto add = [&](const fs::path& path) {
    std::error_code error;
    const fs::path real = fs::canonical(path, error);
    const std::uint64_t bytes = fs::file_size(path, error);
    files.push_back({real.empty() ? path : real, error ? 0 : bytes});
  };
  for (const fs::path& place : places) {
    std::error_code error;
    if (const fs::file_status status = fs::status(place, error); !error && !is_directory(status)) {
      add(place);
      continue;
    }
    for (fs::recursive_directory_iterator entry(place, fs::directory_options::skip_permission_denied, error);
         !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (std::error_code ignored;
          (name.ends_with(".jsonl") || name.ends_with(".jsonl.zst")) && entry->is_regular_file(ignored)) {
        add(entry->path());
      }
    }
    if (error) {
      return fail(ErrorCode::io, "cannot read {}: {}", place.string(), error.message());
    }
  }
  std::ranges::sort(files, {}, [](const LogFile& file) { return std::pair(file.path.filename(), file.path); });
  const auto repeats = std::ranges::unique(files, {}, &LogFile::path);
  files.erase(repeats.begin(), repeats.end());
  return files;
}

Status read_lines(const fs::path& file, const LineVisitor& visitor) {
  std::ifstream stream(file, std::ios::binary);
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(
      file.extension() == ".zst" ? ZSTD_createDCtx() : nullptr, ZSTD_freeDCtx);
  LineSplitter lines(visitor);
  std::string chunk(chunk_bytes, '\0');
  std::size_t wanted = 0;
  while (stream.read(chunk.data(), chunk_bytes).gcount() > 0) {
    const std::string_view bytes(chunk.data(), static_cast<std::size_t>(stream.gcount()));
    visitor.on_read(bytes.size());
    if (!context) {
      lines.add(bytes);
      continue;
    }
    const Result<std::size_t> step = decompress(*context, bytes, lines);
    if (!step.ok()) {
      return fail(ErrorCode::invalid, "cannot decompress {}: {}", file.string(), step.error().message);
    }
    wanted = *step;
  }
  if (!stream.eof()) {
    return file_error("read", file);
  }
  lines.end_line();
  return wanted == 0 ? Status() : fail(ErrorCode::invalid, "cannot decompress {}: it is cut short", file.string());
}

}  // namespace hearth::audit
