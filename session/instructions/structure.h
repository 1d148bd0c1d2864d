#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "session/clients/client_table.h"

namespace hearth::session {

enum class LineKind : std::uint8_t {
  blank,
  text,
  label,    // It introduces the lines after it, as "NEVER run:" does.
  item,     // It begins an item of a list.
  heading,  // It holds all lines up to the next heading of its rank.
  tag,      // It opens a tagged block, which may close on the same line.
  fence,    // It opens a code fence, a quotation or a comment, inside which nothing has structure.
};

constexpr std::size_t no_line = SIZE_MAX;
// The level of a line in capitals or in bold that serves as a heading. Its true rank cannot be known.
constexpr int informal_level = 7;

struct TextLine {
  std::string_view text;
  LineKind kind = LineKind::text;
  int level = 0;                 // A heading's level is 1 for "#" and 2 for "##".
  std::size_t parent = no_line;  // The line that gives this one its meaning.
  std::size_t end = 0;           // One past the last line under this one that is not blank.
  bool is_environment = false;   // The line is part of a description of the machine.
};

// Instructions as a tree of lines. The head layout and the updates both work on it, so that neither parts a line from
// the fence, list, heading or tag that it stands in. For example:
//
//   0  # Commands        heading  parent none  end 4
//   1  NEVER run:        label    parent 0     end 4
//   2  - rm -rf data/    item     parent 1     end 3
//   3  - git push        item     parent 1     end 4
//
// Where the text allows two readings, it takes the one that binds more lines together.
struct Structure {
  // The lines point into `text`.
  Structure(std::string_view text, const ClientTable& clients);

  // The line at `index` with all that is under it.
  [[nodiscard]] std::string_view section(std::size_t index) const { return between(index, lines[index].end); }
  // The lines [begin, end), of which there must be one at least.
  [[nodiscard]] std::string_view between(std::size_t begin, std::size_t end) const;

  std::vector<TextLine> lines;
  // Whatever follows the text would fall into a fence that is never closed, or under a label that ends it.
  bool ends_open = false;
};

// "env" for "<env>..." or "<env kind=...". Empty if the text does not begin with an opening tag.
[[nodiscard]] std::string_view opening_tag(std::string_view text);
// Whether the line has a bullet or a number before its words.
[[nodiscard]] bool is_list_item(std::string_view line);
// The line without its indent, and without its bullet or number.
[[nodiscard]] std::string_view without_bullet(std::string_view line);

}  // namespace hearth::session
