#include "session/store/page_scan.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <optional>

#include "base/files.h"
#include "session/store/byte_reader.h"

// The layouts are those of https://www.sqlite.org/fileformat2.html.
namespace hearth::session::sql {
namespace {

ByteReader reader_at(std::string_view bytes, std::uint64_t offset) {
  ByteReader reader{bytes};
  reader.take(offset);
  return reader;
}

// What cannot be read is left out.
std::string read_at(const FileDescriptor& file, std::uint64_t offset, std::size_t count) {
  std::string bytes(count, '\0');
  const ssize_t read = pread(file.get(), bytes.data(), count, static_cast<off_t>(offset));
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(read, 0)));
  return bytes;
}

// The pages of a database, with those that its log has committed laid over them.
class Pages {
 public:
  Pages(FileDescriptor file, FileDescriptor log) : file_(std::move(file)), log_(std::move(log)) {
    count_ = static_cast<std::uint64_t>(std::max<off_t>(lseek(file_.get(), 0, SEEK_END), 0)) / page_bytes;
    read_log();
  }

  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] std::string read(std::uint64_t number) const {
    if (const auto logged = logged_.find(number); logged != logged_.end()) {
      return read_at(log_, logged->second, page_bytes);
    }
    return number >= 1 && number <= count_ ? read_at(file_, (number - 1) * page_bytes, page_bytes) : "";
  }

 private:
  // A frame counts if it has the log's salt, and a commit follows. Frames with another are left from an earlier use.
  void read_log() {
    constexpr std::size_t log_header_bytes = 32;
    constexpr std::size_t frame_header_bytes = 24;
    const std::string salt = read_at(log_, 16, 8);
    std::map<std::uint64_t, std::uint64_t> uncommitted;
    for (std::uint64_t at = log_header_bytes;; at += frame_header_bytes + page_bytes) {
      const std::string frame = read_at(log_, at, frame_header_bytes + page_bytes);
      ByteReader header{frame};
      const std::uint64_t number = header.number(4);
      const std::uint64_t pages_after_commit = header.number(4);
      if (frame.size() < frame_header_bytes + page_bytes || header.take(8) != salt) {
        return;
      }
      uncommitted[number] = at + frame_header_bytes;
      if (pages_after_commit != 0) {
        for (const auto& [page, offset] : std::exchange(uncommitted, {})) {
          logged_[page] = offset;
        }
        count_ = std::min(pages_after_commit, count_ + logged_.size());
      }
    }
  }

  FileDescriptor file_;
  FileDescriptor log_;
  std::uint64_t count_ = 0;
  std::map<std::uint64_t, std::uint64_t> logged_;  // Where in the log a page's newest copy is.
};

// `cell` stands at the payload, of which a long one goes on in a chain of overflow pages.
std::optional<std::string> read_payload(const Pages& pages, ByteReader& cell, std::uint64_t size) {
  constexpr std::uint64_t most_local = page_bytes - 35;
  constexpr std::uint64_t least_local = ((page_bytes - 12) * 32 / 255) - 23;
  if (size > pages.count() * page_bytes) {
    return std::nullopt;
  }
  std::uint64_t local = size <= most_local ? size : least_local + ((size - least_local) % (page_bytes - 4));
  local = local <= most_local ? local : least_local;
  std::string payload(cell.take(local));
  for (std::uint64_t next = local < size ? cell.number(4) : 0; next != 0 && payload.size() < size;) {
    const std::string page = pages.read(next);
    ByteReader overflow{page};
    next = overflow.number(4);
    payload += overflow.take(std::min<std::uint64_t>(size - payload.size(), page_bytes - 4));
  }
  return cell.is_whole && payload.size() == size ? std::optional(std::move(payload)) : std::nullopt;
}

RawValue read_value(std::uint64_t serial_type, ByteReader& body) {
  using Type = RawValue::Type;
  constexpr std::array<std::size_t, 7> integer_bytes{0, 1, 2, 3, 4, 6, 8};
  if (serial_type >= 12) {
    return {.type = serial_type % 2 == 0 ? Type::blob : Type::text,
            .bytes = std::string(body.take((serial_type - 12) / 2))};
  }
  if (serial_type == 8 || serial_type == 9) {
    return {.type = Type::integer, .integer = serial_type == 9 ? 1 : 0};
  }
  if (serial_type == 7) {
    return {.type = Type::real, .real = std::bit_cast<double>(body.number(8))};
  }
  if (serial_type == 0 || serial_type >= integer_bytes.size()) {
    return {};
  }
  const std::size_t count = integer_bytes.at(serial_type);
  const std::uint64_t sign = std::uint64_t{1} << ((8 * count) - 1);
  return {.type = Type::integer, .integer = static_cast<std::int64_t>((body.number(count) ^ sign) - sign)};
}

std::optional<RawRow> read_cell(const Pages& pages, ByteReader cell) {
  const std::uint64_t size = cell.varint();
  RawRow row{.number = static_cast<std::int64_t>(cell.varint())};
  const std::optional<std::string> payload = read_payload(pages, cell, size);
  if (!payload) {
    return std::nullopt;
  }
  ByteReader body{*payload};
  ByteReader header{body.take(ByteReader{*payload}.varint())};
  header.varint();
  while (!header.rest.empty()) {
    row.values.push_back(read_value(header.varint(), body));
  }
  const bool is_whole = header.is_whole && body.is_whole && body.rest.empty();
  return is_whole ? std::optional(std::move(row)) : std::nullopt;
}

}  // namespace

Result<std::uint32_t> scan_pages(const std::filesystem::path& file, const std::function<void(const RawRow&)>& visit) {
  FileDescriptor database(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!database.valid()) {
    return file_error("open", file);
  }
  const Pages pages(std::move(database), FileDescriptor(open((file.string() + "-wal").c_str(), O_RDONLY | O_CLOEXEC)));
  // The first page holds only the schema. Free pages hold no rows either, since hearth has them zeroed.
  for (std::uint64_t number = 2; number <= pages.count(); ++number) {
    const std::string page = pages.read(number);
    if (ByteReader{page}.number(1) != table_leaf) {
      continue;
    }
    ByteReader places = reader_at(page, 8);
    for (std::uint64_t left = reader_at(page, 3).number(2); left > 0 && places.is_whole; --left) {
      if (const std::optional<RawRow> row = read_cell(pages, reader_at(page, places.number(2)))) {
        visit(*row);
      }
    }
  }
  const std::string first = pages.read(1);
  return static_cast<std::uint32_t>(first.starts_with("SQLite format 3") ? reader_at(first, 60).number(4) : 0);
}

}  // namespace hearth::session::sql
