#include "session/instructions/head_layout.h"

#include <algorithm>
#include <cctype>
#include <iterator>
#include <map>
#include <ranges>

#include "base/text.h"
#include "session/instructions/line_diff.h"
#include "session/instructions/structure.h"
#include "session/instructions/tool_order.h"
#include "session/instructions/wording.h"

namespace hearth::session {
namespace {

// An agent's oldest heads are forgotten, so that a section which changed once becomes stable again.
constexpr std::size_t peers_consulted = 8;

// A line at the top level, with all that is under it.
struct Unit {
  std::size_t first = 0;
  std::string_view text;
  std::size_t blanks_before = 0;
  bool is_whole = false;  // It is of a kind that may move.
  bool moves = false;
};

std::uint64_t key_of(std::string_view text) {
  return hash_text(text).low;
}

void sort_as_set(std::vector<std::uint64_t>& keys) {
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
}

// The latest heads of the same agent, newest first.
std::vector<const HeadSample*> peers_of(const HeadSample& own, const HeadSamples& samples) {
  std::vector<const HeadSample*> peers;
  for (auto other = samples.rbegin(); other != samples.rend() && peers.size() < peers_consulted; ++other) {
    std::vector<std::uint64_t> common;
    std::ranges::set_intersection(own.lines, (*other)->lines, std::back_inserter(common));
    const auto longer = static_cast<double>(std::max(own.lines.size(), (*other)->lines.size()));
    if (static_cast<double>(common.size()) >= same_agent_similarity * longer) {
      peers.push_back(other->get());
    }
  }
  return peers;
}

// The part of the instructions that comes before the first paragraph about one session. The tools can stand there
// without parting any line from its heading, list or tag. It gives nothing if that paragraph has no such place.
std::optional<std::string_view> before_session_part(std::string_view instructions, const ClientTable& clients) {
  const Structure structure(instructions, clients);
  const std::vector<TextLine>& lines = structure.lines;
  const auto is_about_session = [&](const TextLine& line) {
    return line.is_environment ||
           (line.kind == LineKind::tag && clients.matches(Habit::session_tags, opening_tag(trim(line.text))));
  };
  auto first = std::ranges::find_if(lines, is_about_session);
  if (first == lines.end()) {
    return structure.ends_open ? std::nullopt : std::optional(instructions);
  }
  while (first != lines.begin() && std::prev(first)->kind != LineKind::blank) {
    --first;
  }
  for (std::size_t above = first->parent; above != no_line; above = lines[above].parent) {
    if (lines[above].kind != LineKind::heading) {
      return std::nullopt;
    }
  }
  const auto before = std::find_if(std::make_reverse_iterator(first), lines.rend(),
                                   [](const TextLine& line) { return line.kind != LineKind::blank; });
  if (before == lines.rend() || before->kind == LineKind::heading || before->kind == LineKind::label) {
    return std::nullopt;
  }
  return instructions.substr(0, static_cast<std::size_t>(first->text.data() - instructions.data()));
}

class UnitMover {
 public:
  UnitMover(std::string_view instructions, const ClientTable& clients)
      : structure_(instructions, clients), lines_(structure_.lines), clients_(clients) {
    std::size_t end = 0;
    for (std::size_t index = 0; index < lines_.size(); ++index) {
      if (lines_[index].parent == no_line && lines_[index].kind != LineKind::blank) {
        const bool is_introduced = end > 0 && lines_[end - 1].kind == LineKind::label;
        units_.push_back({index, structure_.section(index), index - end, !is_introduced && is_whole(index)});
        end = lines_[index].end;
        ++tag_counts_[opening_tag(trim(lines_[index].text))];
      }
    }
    const auto is_heading = [](const TextLine& line) { return line.kind == LineKind::heading; };
    const auto first = std::ranges::find_if(lines_, is_heading);
    refers_to_order_ =
        says_any(as_words(instructions), {" next section", " following section", " previous section",
                                          " preceding section", " last section", " section below ", " section above "});
    has_headings_ = std::ranges::any_of(units_, [&](const Unit& unit) { return is_heading(lines_[unit.first]); });
    ranks_are_clear_ = std::ranges::none_of(lines_, [&](const TextLine& line) {
      return is_heading(line) &&
             (line.level == informal_level || (line.parent == no_line && line.level != first->level));
    });
  }

  // Descriptions of the machine are left out, or each new day would count as a new head.
  [[nodiscard]] HeadSample sample() const {
    HeadSample sample;
    for (const TextLine& line : lines_) {
      if (line.kind != LineKind::blank && !line.is_environment) {
        sample.lines.push_back(key_of(line.text));
      }
    }
    for (const Unit& unit : units_) {
      if (unit.is_whole && !lines_[unit.first].is_environment) {
        sample.units.push_back(key_of(unit.text));
      }
    }
    sort_as_set(sample.lines);
    sort_as_set(sample.units);
    return sample;
  }

  // False if nothing moves.
  bool choose(const std::vector<const HeadSample*>& peers) {
    // While all later units move too, the order of the instructions stays as it is and only the tools come earlier.
    bool keeps_order = true;
    for (Unit& unit : std::views::reverse(units_)) {
      const auto lacks_it = [key = key_of(unit.text)](const HeadSample* peer) {
        return !std::ranges::binary_search(peer->units, key);
      };
      const TextLine& line = lines_[unit.first];
      const bool varies = line.is_environment || line.kind == LineKind::text || std::ranges::any_of(peers, lacks_it) ||
                          (keeps_order && holds_environment(unit));
      unit.moves = unit.is_whole && varies && (keeps_order || (!structure_.ends_open && can_pass_others(unit)));
      keeps_order = keeps_order && unit.moves;
    }
    return !keeps_order && std::ranges::any_of(units_, &Unit::moves);
  }

  // Joins the units that move, or those that stay. Any run of blank lines between them becomes one, so that a unit
  // which moved leaves no extra gap behind.
  [[nodiscard]] std::string gather(bool moved) const {
    std::string text;
    bool parted = false;
    for (const Unit& unit : units_) {
      parted = parted || unit.blanks_before > 0;
      if (unit.moves == moved) {
        text += std::string_view("\n\n").substr(0, text.empty() ? 0 : 1 + static_cast<std::size_t>(parted));
        text += unit.text;
        parted = false;
      }
    }
    return text;
  }

 private:
  [[nodiscard]] bool is_whole(std::size_t index) const {
    const TextLine& line = lines_[index];
    const std::string_view text = trim(structure_.section(index));
    if (line.kind == LineKind::tag) {
      return !opening_tag(text).empty() && text.ends_with('>');
    }
    return line.kind == LineKind::heading ||
           (line.kind == LineKind::text && clients_.matches(Habit::standalone_lines, text));
  }

  [[nodiscard]] bool holds_environment(const Unit& unit) const {
    const auto under = std::span(lines_).subspan(unit.first, lines_[unit.first].end - unit.first);
    return std::ranges::any_of(under, &TextLine::is_environment);
  }

  // Whether the unit means the same after the units that follow it.
  [[nodiscard]] bool can_pass_others(const Unit& unit) const {
    const TextLine& line = lines_[unit.first];
    const std::string opening = to_lower_ascii(line.kind == LineKind::tag ? opening_tag(trim(line.text)) : line.text);
    if (line.kind == LineKind::text) {
      return true;
    }
    // A number in the title suggests one of several steps. Steps and examples depend on their order, so they stay.
    if (opening.find_first_of("0123456789") != std::string::npos || contains(opening, "example")) {
      return false;
    }
    // A block directly under a sentence may be what that sentence is about.
    const bool follows_prose = line.kind == LineKind::tag && unit.blanks_before == 0 && unit.first > 0 &&
                               !trim(lines_[unit.first - 1].text).ends_with('>');
    if (!line.is_environment &&
        (follows_prose || refers_to_order_ || says_any(as_words(unit.text), {" above ", " below "}))) {
      return false;
    }
    if (line.kind == LineKind::heading) {
      return ranks_are_clear_;
    }
    // A block would come to stand under the last heading, which is harmless only to a description of the machine.
    return tag_counts_.at(opening_tag(trim(line.text))) == 1 && (line.is_environment || !has_headings_);
  }

  Structure structure_;
  const std::vector<TextLine>& lines_;
  const ClientTable& clients_;
  std::vector<Unit> units_;
  std::map<std::string_view, std::size_t> tag_counts_;
  bool has_headings_ = false;
  bool refers_to_order_ = false;
  bool ranks_are_clear_ = false;  // A section that moves cannot come to stand under another.
};

std::optional<std::string_view> leading_part(std::string_view instructions, const ClientTable& clients,
                                             std::string_view user_agent) {
  return clients.matches(Habit::shared_instructions, user_agent) ? before_session_part(instructions, clients)
                                                                 : std::nullopt;
}

}  // namespace

HeadLayout lay_out_head(std::string_view instructions, const tools::ToolSet& tools, const HeadSamples& samples,
                        const ClientTable& clients, std::string_view user_agent) {
  const std::optional<std::string_view> leading = leading_part(instructions, clients, user_agent);
  const std::string_view movable = leading ? trim_end(*leading) : instructions;
  UnitMover mover(movable, clients);
  HeadSample own = mover.sample();
  const std::vector<const HeadSample*> peers = peers_of(own, samples);
  HeadLayout layout{.stable = std::string(movable),
                    .tools = order_tools(tools, peers, clients),
                    .instructions_lead = leading.has_value()};
  if (mover.choose(peers)) {
    layout.stable = mover.gather(false);
    layout.varying = mover.gather(true);
  }
  append_block(layout.varying, leading ? instructions.substr(leading->size()) : "");

  own.shared_part = chain(tools.identity(), layout.stable);
  own.tools = names_of(layout.tools);
  const auto is_known = [&](const HeadSample* peer) {
    return peer->shared_part == own.shared_part && peer->lines == own.lines;
  };
  if (std::ranges::none_of(peers, is_known)) {
    layout.sample = std::move(own);
  }
  return layout;
}

std::vector<HeadLayout> earlier_layouts(std::string_view instructions, const tools::ToolSet& tools,
                                        const HeadSamples& samples, const ClientTable& clients,
                                        std::string_view user_agent) {
  constexpr std::size_t most_layouts = 2;
  const HeadSample own =
      UnitMover(leading_part(instructions, clients, user_agent).value_or(instructions), clients).sample();
  const std::vector<std::uint64_t> names = names_of(tools.all());
  std::vector<HeadLayout> layouts;
  for (auto sample = samples.rbegin(); sample != samples.rend() && layouts.size() < most_layouts; ++sample) {
    if ((*sample)->lines == own.lines && std::ranges::is_permutation((*sample)->tools, names)) {
      // The sample itself is among them, for the order of its tools.
      layouts.push_back(
          lay_out_head(instructions, tools, HeadSamples(samples.begin(), sample.base()), clients, user_agent));
    }
  }
  return layouts;
}

}  // namespace hearth::session
