#include "session/instructions/line_diff.h"

#include <algorithm>
#include <span>

#include "base/hash.h"
#include "base/text.h"

namespace hearth::session {
namespace {

using Keys = std::span<const std::uint64_t>;

// The table below has one cell for each pair of lines.
constexpr std::size_t most_cells = 4'000'000;

// Marks the lines of a longest common subsequence.
void mark_common(Keys before, Keys after, std::span<char> kept_before, std::span<char> kept_after) {
  const std::size_t width = after.size() + 1;
  if ((before.size() + 1) * width > most_cells) {
    return;
  }
  std::vector<std::uint16_t> common((before.size() + 1) * width);
  for (std::size_t i = before.size(); i-- > 0;) {
    for (std::size_t j = after.size(); j-- > 0;) {
      const std::size_t cell = (i * width) + j;
      common[cell] = before[i] == after[j] ? static_cast<std::uint16_t>(common[cell + width + 1] + 1)
                                           : std::max(common[cell + width], common[cell + 1]);
    }
  }
  for (std::size_t i = 0, j = 0; i < before.size() && j < after.size();) {
    if (before[i] == after[j]) {
      kept_before[i++] = 1;
      kept_after[j++] = 1;
    } else if (common[((i + 1) * width) + j] >= common[(i * width) + j + 1]) {
      ++i;
    } else {
      ++j;
    }
  }
}

template <typename Range>
std::pair<std::size_t, std::size_t> common_ends(const Range& before, const Range& after) {
  const std::size_t shorter = std::min(before.size(), after.size());
  std::size_t front = 0;
  while (front < shorter && before[front] == after[front]) {
    ++front;
  }
  std::size_t back = 0;
  while (front + back < shorter && before[before.size() - 1 - back] == after[after.size() - 1 - back]) {
    ++back;
  }
  return {front, back};
}

std::vector<std::uint64_t> keys_of_lines(const std::vector<std::string_view>& lines) {
  std::vector<std::uint64_t> keys(lines.size());
  std::ranges::transform(lines, keys.begin(), [](std::string_view line) { return hash_text(line).low; });
  return keys;
}

}  // namespace

std::vector<DiffSpan> diff_keys(std::span<const std::uint64_t> before, std::span<const std::uint64_t> after) {
  const auto [front, back] = common_ends(before, after);
  const Keys old_middle = before.subspan(front, before.size() - front - back);
  const Keys new_middle = after.subspan(front, after.size() - front - back);
  std::vector<char> old_kept(old_middle.size());
  std::vector<char> new_kept(new_middle.size());
  mark_common(old_middle, new_middle, old_kept, new_kept);

  std::vector<DiffSpan> spans;
  for (std::size_t i = 0, j = 0; i < old_middle.size() || j < new_middle.size(); ++i, ++j) {
    DiffSpan span{.old_begin = front + i, .new_begin = front + j};
    while (i < old_middle.size() && old_kept[i] == 0) {
      ++i;
    }
    while (j < new_middle.size() && new_kept[j] == 0) {
      ++j;
    }
    span.old_end = front + i;
    span.new_end = front + j;
    if (span.old_begin < span.old_end || span.new_begin < span.new_end) {
      spans.push_back(span);
    }
  }
  return spans;
}

std::vector<Hunk> diff_lines(std::string_view before, std::string_view after) {
  const std::vector<std::string_view> old_lines = split(before, '\n');
  const std::vector<std::string_view> new_lines = split(after, '\n');
  const auto part = [](const std::vector<std::string_view>& lines, std::size_t begin, std::size_t end) {
    const auto some = std::span(lines).subspan(begin, end - begin);
    return std::vector(some.begin(), some.end());
  };
  std::vector<Hunk> hunks;
  for (const DiffSpan& span : diff_keys(keys_of_lines(old_lines), keys_of_lines(new_lines))) {
    std::size_t above = span.new_begin;
    while (above > 0 && trim(new_lines[above - 1]).empty()) {
      --above;
    }
    hunks.push_back({above > 0 ? new_lines[above - 1] : "", part(old_lines, span.old_begin, span.old_end),
                     part(new_lines, span.new_begin, span.new_end)});
  }
  return hunks;
}

double similarity(std::string_view before, std::string_view after) {
  if (before == after) {
    return 1;
  }
  std::size_t removed = 0;
  for (const Hunk& hunk : diff_lines(before, after)) {
    for (const std::string_view line : hunk.removed) {
      removed += line.size() + 1;
    }
  }
  // A diff of lines finds nothing in common between two long one-line texts, so their common start and end count too.
  const auto [front, back] = common_ends(before, after);
  const std::size_t common = std::max(before.size() - std::min(before.size(), removed), front + back);
  return static_cast<double>(common) / static_cast<double>(std::max(before.size(), after.size()));
}

}  // namespace hearth::session
