#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace hearth::session {

// The elements [old_begin, old_end) of one sequence became [new_begin, new_end) of the other.
struct DiffSpan {
  std::size_t old_begin = 0;
  std::size_t old_end = 0;
  std::size_t new_begin = 0;
  std::size_t new_end = 0;
};

// Gives the shortest edit, unless that is very long; then it gives one span from the first difference to the last.
[[nodiscard]] std::vector<DiffSpan> diff_keys(std::span<const std::uint64_t> before,
                                              std::span<const std::uint64_t> after);

// A run of lines that differs. All views point into the texts that were compared.
struct Hunk {
  std::string_view line_before;  // The last line above it that is not blank, if there is one.
  std::vector<std::string_view> removed;
  std::vector<std::string_view> added;
};

[[nodiscard]] std::vector<Hunk> diff_lines(std::string_view before, std::string_view after);

// The share of the longer text, from 0 to 1, that the two have in common.
[[nodiscard]] double similarity(std::string_view before, std::string_view after);

// Instructions that are less alike than this belong to another agent, such as a summariser.
constexpr double same_agent_similarity = 0.5;

[[nodiscard]] inline bool is_same_agent(std::string_view instructions, std::string_view others) {
  return similarity(instructions, others) >= same_agent_similarity;
}

}  // namespace hearth::session
