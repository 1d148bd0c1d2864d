#include "cli/trace_file.h"

#include <unistd.h>
#include <zlib.h>

#include <array>
#include <cmath>
#include <memory>

#include "base/files.h"
#include "base/json/reader.h"
#include "base/text.h"

namespace hearth::cli {
namespace {

using kvcache::ReplyEnd;
using kvcache::SessionKind;
using kvcache::Trigger;

constexpr std::size_t longest_line = std::size_t{64} << 20U;
constexpr std::int64_t most_tokens = std::int64_t{1} << 30U;
// Leaves room for Unix times, and keeps microseconds within 64 bits.
constexpr double latest_second = 1e12;
constexpr std::string_view blanks = " \t\r";

template <typename Value>
using Choice = std::pair<std::string_view, Value>;

constexpr auto reply_ends = std::to_array<Choice<ReplyEnd>>({{"tool_call", ReplyEnd::tool_call},
                                                             {"end_turn", ReplyEnd::end_turn},
                                                             {"unknown", ReplyEnd::unknown},
                                                             {"sub_tool_call", ReplyEnd::tool_call},
                                                             {"sub_end_turn", ReplyEnd::end_turn}});
constexpr auto triggers = std::to_array<Choice<Trigger>>(
    {{"text", Trigger::text}, {"tool_result", Trigger::tool_result}, {"unknown", Trigger::unknown}});
constexpr auto session_kinds = std::to_array<Choice<SessionKind>>(
    {{"one_off", SessionKind::one_off}, {"chat", SessionKind::chat}, {"agent", SessionKind::agent}});

template <typename Value, std::size_t Count>
std::optional<Value> read_choice(const json::Field& field, const std::array<Choice<Value>, Count>& choices) {
  if (!field.present()) {
    return std::nullopt;
  }
  std::string names;
  for (const auto& [name, value] : choices) {
    if (field.text() == name) {
      return value;
    }
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  }
  field.reject("must be one of " + names);
  return std::nullopt;
}

std::optional<std::uint32_t> read_tokens(const json::Field& field, std::int64_t fewest = 0) {
  return field.integer(fewest, most_tokens);
}

std::vector<kvcache::BlockRun> read_runs(const json::Field& field) {
  std::vector<kvcache::BlockRun> runs;
  for (const json::Field& run : field.items()) {
    if (run.size() != 2) {
      run.reject("must be [first, count]");
      break;
    }
    const std::vector<json::Field> pair = run.items();
    runs.push_back({.first = static_cast<std::uint64_t>(pair[0].required().integer(0).value_or(0)),
                    .count = read_tokens(pair[1].required()).value_or(0)});
  }
  return runs;
}

Result<kvcache::TraceLine> parse_line(std::string_view text) {
  if (text[text.find_first_not_of(blanks)] != '{') {
    return fail(ErrorCode::invalid, "each line must be one JSON object");
  }
  HEARTH_ASSIGN(const json::Document fields, json::Document::parse(text));
  const double seconds = fields["t"].required().number(0, latest_second).value_or(0);
  kvcache::TraceLine line{.at = Time(Duration(std::llround(seconds * 1e6))),
                          .input_tokens = read_tokens(fields["input_tokens"].required()).value_or(0),
                          .output_tokens = read_tokens(fields["output_tokens"]).value_or(0),
                          .block_tokens = read_tokens(fields["block_tokens"].required(), 1).value_or(1),
                          .blocks = read_runs(fields["blocks"].required()),
                          .reply = read_choice(fields["kind"], reply_ends).value_or(ReplyEnd::unknown),
                          .kind = read_choice(fields["session_kind"], session_kinds),
                          .head_tokens = read_tokens(fields["head_tokens"])};
  if (const json::Field session = fields["session"]; session.present()) {
    line.session = session.is_number() ? session.dump() : session.string();
  }
  line.use.trigger = read_choice(fields["trigger"], triggers).value_or(Trigger::unknown);
  line.use.subagent = line.session && line.session->find('/') != std::string::npos;
  line.use.ended = fields["ended"].flag();
  line.use.unreplayed_from = read_tokens(fields["unreplayed_from"]).value_or(line.use.unreplayed_from);
  HEARTH_TRY(fields.status());
  return line;
}

// Gathers pieces of a file into lines, and those into a trace.
class LineReader {
 public:
  Status feed(std::string_view piece) {
    for (std::size_t end = piece.find('\n'); end != std::string_view::npos; end = piece.find('\n')) {
      line_ += piece.substr(0, end);
      HEARTH_TRY(end_line());
      piece.remove_prefix(end + 1);
    }
    line_ += piece;
    if (line_.size() > longest_line) {
      return fail(ErrorCode::too_large, "it is longer than {} MiB", longest_line >> 20U);
    }
    return {};
  }

  Status end_line() {
    line_.erase(0, line_.size() - without_byte_order_mark(line_).size());
    if (line_.find_first_not_of(blanks) != std::string::npos) {
      HEARTH_ASSIGN(const kvcache::TraceLine line, parse_line(line_));
      HEARTH_TRY(builder_.add(line));
    }
    line_.clear();
    ++number_;
    return {};
  }

  [[nodiscard]] std::size_t line_number() const { return number_; }
  [[nodiscard]] kvcache::Trace finish() && { return std::move(builder_).finish(); }

 private:
  kvcache::TraceBuilder builder_;
  std::string line_;
  std::size_t number_ = 1;
};

}  // namespace

Result<kvcache::Trace> read_trace(const std::string& path) {
  const std::string name = path == "-" ? "standard input" : path;
  // zlib passes through what is not compressed.
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      path == "-" ? gzdopen(STDIN_FILENO, "rb") : gzopen(path.c_str(), "rb"), gzclose);
  if (!file) {
    return file_error("open", name);
  }
  LineReader reader;
  std::string buffer(std::size_t{1} << 16U, '\0');
  Status status;
  for (bool at_end = false; status && !at_end;) {
    const int size = gzread(file.get(), buffer.data(), static_cast<unsigned>(buffer.size()));
    int fault = Z_OK;
    gzerror(file.get(), &fault);
    if (fault == Z_ERRNO) {
      return file_error("read", name);
    }
    if (fault != Z_OK) {
      return fail(ErrorCode::damaged, "{}: its gzip data is damaged or cut short", name);
    }
    at_end = size == 0;
    status = at_end ? reader.end_line() : reader.feed({buffer.data(), static_cast<std::size_t>(size)});
  }
  if (!status) {
    return fail(status.error().code, "{}, line {}: {}", name, reader.line_number(), status.error().message);
  }
  kvcache::Trace trace = std::move(reader).finish();
  if (trace.requests.empty()) {
    return fail(ErrorCode::invalid, "{} has no requests", name);
  }
  return trace;
}

}  // namespace hearth::cli
