#include "kvcache/tiers/block_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <thread>

#include "base/files.h"
#include "kvcache/tiers/record.h"

namespace hearth::kvcache {
namespace {

// "hearthB1" in a dump. The digit is the version of the layout.
constexpr std::uint64_t signature = 0x3142687472616568;
constexpr std::size_t header_bytes_without_tokens = 128;

struct OpenBlock {
  FileDescriptor file;  // It is positioned at the start of the KV.
  BlockLabel label;
  Hash checksum;
};

bool read_exactly(const FileDescriptor& file, std::span<std::byte> into) {
  while (!into.empty()) {
    const ssize_t count = read(file.get(), into.data(), into.size());
    if (count == 0 || (count < 0 && errno != EINTR)) {
      return false;
    }
    into = into.subspan(count < 0 ? 0 : static_cast<std::size_t>(count));
  }
  return true;
}

int open_to_read(const std::filesystem::path& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

// A block that cannot be read is given up with all that follow it, which a passing lack of descriptors is not worth.
int open_patiently(const std::filesystem::path& path) {
  constexpr int most_tries = 100;
  int descriptor = open_to_read(path);
  for (int tries = 1; descriptor < 0 && (errno == EMFILE || errno == ENFILE) && tries < most_tries; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    descriptor = open_to_read(path);
  }
  return descriptor;
}

Result<OpenBlock> open_block(const std::filesystem::path& path, const BlockFormat& format,
                             int (*open_file)(const std::filesystem::path&) = open_to_read) {
  OpenBlock block{.file = FileDescriptor(open_file(path))};
  struct stat status{};
  if (!block.file.valid() || fstat(block.file.get(), &status) != 0) {
    return file_error("open", path);
  }
  if (std::cmp_not_equal(status.st_size, format.file_bytes())) {
    return fail(ErrorCode::damaged, "{} has {} bytes instead of {}", path.string(), status.st_size,
                format.file_bytes());
  }
  std::string header(format.header_bytes(), '\0');
  if (!read_exactly(block.file, std::as_writable_bytes(std::span(header)))) {
    return file_error("read", path);
  }
  RecordReader reader(header);
  if (reader.get<std::uint64_t>() != signature || reader.get<Hash>() != format.identity) {
    return fail(ErrorCode::damaged, "the header of {} is damaged, or of another version or model", path.string());
  }
  BlockLabel& label = block.label;
  block.checksum = reader.get<Hash>();
  label.root = reader.get<Hash>();
  label.before = reader.get<Hash>();
  label.use.session = reader.get<Hash>();
  label.use.kind = reader.get<SessionKind>();
  label.use.type = reader.get<TokenType>();
  label.use.at = reader.get<Time>();
  label.tokens = reader.get_list<Tokens>();
  label.key = block_key(label.before, label.tokens);
  if (!reader.ok() || label.tokens.empty() || label.tokens.size() > format.block_tokens) {
    return fail(ErrorCode::damaged, "the header of {} is damaged", path.string());
  }
  return block;
}

}  // namespace

std::size_t BlockFormat::header_bytes() const {
  return header_bytes_without_tokens + (block_tokens * sizeof(Token));
}

Status replace_file(const std::filesystem::path& path, std::string_view header, std::span<const std::byte> body) {
  const std::filesystem::path draft = path.string() + ".draft";
  const FileDescriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  const std::string_view body_text(reinterpret_cast<const char*>(body.data()), body.size());
  if (file.valid() && file.write_all(header) && file.write_all(body_text) && rename(draft.c_str(), path.c_str()) == 0) {
    return {};
  }
  const Error error = file_error("write", path);
  unlink(draft.c_str());
  return error;
}

Status write_block_file(const std::filesystem::path& path, const BlockFormat& format, const BlockLabel& label,
                        std::span<const std::byte> bytes) {
  RecordWriter writer;
  writer.put(signature);
  writer.put(format.identity);
  writer.put(hash_bytes(bytes));
  writer.put(label.root);
  writer.put(label.before);
  writer.put(label.use.session);
  writer.put(label.use.kind);
  writer.put(label.use.type);
  writer.put(label.use.at);
  writer.put_list(label.tokens);
  const std::string header = std::move(writer).seal(format.header_bytes());
  HEARTH_CHECK(header.size() == format.header_bytes());
  return replace_file(path, header, bytes);
}

Result<BlockLabel> read_block_label(const std::filesystem::path& path, const BlockFormat& format) {
  HEARTH_ASSIGN(OpenBlock block, open_block(path, format));
  return std::move(block.label);
}

// A header does not state its length, so each length is tried until the header's checksum fits.
Result<BlockFormat> read_block_format(const std::filesystem::path& path) {
  constexpr std::uint32_t most_block_tokens = 256;
  HEARTH_ASSIGN(const std::string content, read_file(path));
  for (BlockFormat format{.block_tokens = 1};
       format.block_tokens <= most_block_tokens && format.header_bytes() < content.size(); ++format.block_tokens) {
    RecordReader reader(std::string_view(content).substr(0, format.header_bytes()));
    if (reader.get<std::uint64_t>() != signature) {
      continue;
    }
    format.identity = reader.get<Hash>();
    format.block_bytes = content.size() - format.header_bytes();
    if (reader.get<Hash>() == hash_bytes(std::as_bytes(std::span(content)).last(format.block_bytes))) {
      return format;
    }
  }
  return fail(ErrorCode::damaged, "{} is not a sound block file of this version", path.string());
}

Status read_block_file(const std::filesystem::path& path, const BlockFormat& format, const Hash& key,
                       std::span<std::byte> into) {
  HEARTH_ASSIGN(const OpenBlock block, open_block(path, format, open_patiently));
  if (block.label.key != key) {
    return fail(ErrorCode::damaged, "{} holds another block than its name says", path.string());
  }
  if (!read_exactly(block.file, into) || hash_bytes(into) != block.checksum) {
    return fail(ErrorCode::damaged, "the KV in {} does not match its checksum", path.string());
  }
  return {};
}

}  // namespace hearth::kvcache
