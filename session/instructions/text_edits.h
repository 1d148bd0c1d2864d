#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "session/clients/client_table.h"

namespace hearth::session {

// A line under a heading, for telling two sections with the same line apart.
struct PlacedLine {
  std::string section;
  std::string line;
};

// One change to instructions, in a form that a model can be told of.
struct TextEdit {
  enum class Kind : std::uint8_t {
    added,
    replaced,
    restated,  // The change cannot be pointed at, so `new_text` is its whole section.
  };
  Kind kind = Kind::added;
  std::vector<std::string> place;  // The headings, labels and tags above the text, outermost first.
  std::string old_text;            // Enough of the replaced lines to point at them.
  std::string new_text;
  bool is_environment = false;
  bool is_flat = false;  // No line of `new_text` stands under another, so each can be repeated by itself.
  // When a section is restated for the sake of one line, that line. `unchanged` are its like in other sections.
  std::optional<PlacedLine> changed;
  std::vector<PlacedLine> unchanged;
};

struct TextEdits {
  std::vector<TextEdit> edits;
  std::size_t obsolete_bytes = 0;
  // Why no update can be trusted to carry this change, as in "a line was taken out". It is empty if one can.
  std::string_view obstacle;
};

// `still_sent` is the rest of the text that the client owns. No edit revokes a line that is there or in `after`.
[[nodiscard]] TextEdits find_edits(std::string_view before, std::string_view after, std::string_view still_sent,
                                   const ClientTable& clients);

}  // namespace hearth::session
