#include "session/instructions/structure.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "session/instructions/wording.h"

namespace hearth::session {
namespace {

using TextLines = std::vector<TextLine>;

constexpr std::size_t not_found = std::string_view::npos;

std::size_t indent_of(const TextLine& line) {
  return line.text.size() - trim_start(line.text).size();
}

// The marker that will close the fence which this line opens. Empty if it opens none.
std::string_view fence_marker(std::string_view line) {
  line = without_bullet(line);
  if (line.starts_with("<!--")) {
    return contains(line, "-->") ? "" : "-->";
  }
  if (!line.starts_with("```") && !line.starts_with("~~~") && !line.starts_with(R"(""")")) {
    return "";
  }
  const std::string_view marker = line.substr(0, line.find_first_not_of(line.front()));
  return contains(line.substr(marker.size()), marker) ? "" : marker;
}

bool closes_fence(std::string_view marker, std::string_view line) {
  line = trim(line);
  if (marker == "-->" || marker.front() == '"') {
    return contains(line, marker);
  }
  const std::size_t rest = line.find_first_not_of(marker.front());
  return line.starts_with(marker) && (rest == not_found || line.substr(rest).starts_with("</"));
}

// A fence that is never closed runs to the end, and then the result is false.
bool find_fences(TextLines& lines) {
  bool are_closed = true;
  for (std::size_t index = 0; index < lines.size(); index = lines[index].end) {
    if (const std::string_view marker = fence_marker(lines[index].text); !marker.empty()) {
      std::size_t last = index + 1;
      while (last < lines.size() && !closes_fence(marker, lines[last].text)) {
        ++last;
      }
      lines[index].kind = LineKind::fence;
      lines[index].end = std::min(last + 1, lines.size());
      are_closed = last < lines.size();
    }
  }
  return are_closed;
}

// Pairs opening and closing tags, wherever in their lines they stand. A tag that is never closed is only a mention.
class TagFinder {
 public:
  explicit TagFinder(TextLines& lines) : lines_(lines), closed_from_(lines.size(), no_line) {}

  void run() {
    for (std::size_t index = 0; index < lines_.size(); ++index) {
      // A fence's last line may close a tag as well.
      if (lines_[index].kind == LineKind::fence) {
        index = lines_[index].end - 1;
      }
      const std::string_view text = lines_[index].text;
      for (std::size_t at = text.find('<'); at != not_found; at = text.find('<', at + 1)) {
        const bool is_quoted = at > 0 && text[at - 1] == '`' && (at < 2 || text[at - 2] != '`');
        if (!is_quoted) {
          read_tag(text.substr(at), index);
        }
      }
    }
  }

 private:
  struct OpenTag {
    std::string_view name;
    std::size_t line = 0;
  };

  void read_tag(std::string_view text, std::size_t index) {
    // This bounds the time that a text full of stray tags can take.
    constexpr std::size_t deepest_search = 256;
    if (const std::string_view name = opening_tag(text); !name.empty()) {
      open_.push_back({name, index});
    } else if (text.starts_with("</")) {
      text.remove_prefix(2);
      for (std::size_t depth = open_.size(); depth > 0 && open_.size() - depth < deepest_search; --depth) {
        const OpenTag tag = open_[depth - 1];
        if (text.starts_with(tag.name) && text.substr(tag.name.size()).find_first_of("> ") == 0) {
          open_.resize(depth - 1);
          pair(tag.line, index);
          return;
        }
      }
    }
  }

  void pair(std::size_t first, std::size_t last) {
    // Two blocks that share a line, as in "</a><b>", cannot be parted and become one.
    if (first < last && closed_from_[first] != no_line) {
      first = closed_from_[first];
    }
    const std::string_view whole = trim(lines_[first].text);
    if (first < last || (whole.starts_with('<') && whole.ends_with('>') && closed_from_[first] == no_line)) {
      lines_[first].kind = LineKind::tag;
      lines_[first].end = last + 1;
    }
    closed_from_[last] = first < last ? first : closed_from_[last];
  }

  TextLines& lines_;
  std::vector<OpenTag> open_;
  std::vector<std::size_t> closed_from_;  // For each line, where the block begins that closes on it.
};

// 0 if the line is no heading. `next` is the line below it.
int heading_level(std::string_view line, std::string_view next) {
  constexpr std::size_t longest_informal = 60;
  const std::size_t hashes = line.find_first_not_of('#');
  if (hashes >= 1 && hashes <= 6 && line[hashes] == ' ') {
    return static_cast<int>(hashes);
  }
  if (line.size() > longest_informal || line.ends_with(':') || line.ends_with(":**") || line.ends_with('.')) {
    return 0;
  }
  if (next.size() >= 3 && (next.find_first_not_of('=') == not_found || next.find_first_not_of('-') == not_found)) {
    return informal_level;
  }
  const auto capitals = std::ranges::count_if(line, [](unsigned char letter) { return std::isupper(letter) != 0; });
  const bool is_shouted = capitals >= 4 && line.find_first_of("abcdefghijklmnopqrstuvwxyz0123456789:_/") == not_found;
  return is_shouted || (line.size() > 4 && line.starts_with("**") && line.ends_with("**")) ? informal_level : 0;
}

// `next` is the next line that is not blank.
bool introduces(std::string_view line, const TextLine* next) {
  if (line.ends_with(':') || line.ends_with(":**") || line.ends_with("：")) {
    return true;
  }
  if (next == nullptr) {
    return false;
  }
  if (next->kind == LineKind::fence || is_list_item(next->text)) {
    return true;
  }
  const std::string words = as_words(line);
  return says_any(words, {" the following ", " as follows ", " below "}) || words.ends_with(" these ") ||
         (next->kind == LineKind::tag && says_any(words, {" example", " these ", " following "}));
}

// Gives each line its parent. It keeps a stack of the lines that are open, innermost last.
class TreeBuilder {
 public:
  explicit TreeBuilder(TextLines& lines) : lines_(lines) {}

  void run() {
    for (std::size_t index = 0; index < lines_.size(); ++index) {
      close_blocks_before(index);
      TextLine& line = lines_[index];
      const bool is_quoted = !blocks_.empty() && lines_[blocks_.back()].kind == LineKind::fence;
      const bool closes_block = !blocks_.empty() && lines_[blocks_.back()].end == index + 1;
      if (trim(line.text).empty()) {
        line.kind = LineKind::blank;
        after_blank_ = true;
      } else if (is_quoted || closes_block) {
        line.parent = blocks_.back();
        line.kind = LineKind::text;
      } else {
        classify(index);
        place(index);
      }
    }
    for (std::size_t index = lines_.size(); index-- > 0;) {
      if (const std::size_t parent = lines_[index].parent; parent != no_line) {
        lines_[parent].end = std::max(lines_[parent].end, lines_[index].end);
      }
    }
  }

 private:
  struct Open {
    std::size_t line = 0;
    std::size_t last_child = no_line;
  };

  void close_blocks_before(std::size_t index) {
    for (; !blocks_.empty() && lines_[blocks_.back()].end <= index; blocks_.pop_back()) {
      while (!open_.empty() && open_.back().line >= blocks_.back()) {
        open_.pop_back();
      }
      after_blank_ = false;
    }
  }

  void classify(std::size_t index) {
    TextLine& line = lines_[index];
    if (line.kind != LineKind::text) {
      return;
    }
    const auto later = std::span(lines_).subspan(index + 1);
    const auto written = std::ranges::find_if(later, [](const TextLine& one) { return !trim(one.text).empty(); });
    if (is_list_item(line.text)) {
      line.kind = LineKind::item;
      return;
    }
    line.level =
        indent_of(line) < 4 ? heading_level(trim(line.text), later.empty() ? "" : trim(later.front().text)) : 0;
    if (line.level > 0) {
      line.kind = LineKind::heading;
    } else if (introduces(trim(line.text), written == later.end() ? nullptr : &*written)) {
      line.kind = LineKind::label;
    }
  }

  [[nodiscard]] bool label_holds(const Open& label, const TextLine& line) const {
    if (label.last_child == no_line) {
      return true;
    }
    const LineKind before = lines_[label.last_child].kind;
    if (line.kind == LineKind::label) {
      return false;
    }
    // A list or a row of examples goes on across blank lines, and prose ends a list.
    return line.kind == LineKind::text ? !after_blank_ && before != LineKind::item
                                       : !after_blank_ || before == line.kind;
  }

  [[nodiscard]] bool holds(const Open& open, const TextLine& line) const {
    const TextLine& outer = lines_[open.line];
    if (outer.kind == LineKind::tag || outer.kind == LineKind::heading) {
      return line.kind != LineKind::heading || outer.level < line.level;
    }
    if (line.kind == LineKind::heading) {
      return false;
    }
    return indent_of(line) > indent_of(outer) || (outer.kind == LineKind::label && label_holds(open, line));
  }

  void place(std::size_t index) {
    // Labels with nothing between them nest, and real instructions never nest this deeply.
    constexpr std::size_t deepest = 64;
    TextLine& line = lines_[index];
    while (!open_.empty() && !holds(open_.back(), line)) {
      open_.pop_back();
    }
    if (!open_.empty()) {
      line.parent = open_.back().line;
      open_.back().last_child = index;
    }
    const bool is_block = line.kind == LineKind::tag || line.kind == LineKind::fence;
    if (is_block) {
      blocks_.push_back(index);
    }
    if (open_.size() < deepest) {
      open_.push_back({index});
    }
    after_blank_ = false;
  }

  TextLines& lines_;
  std::vector<Open> open_;
  std::vector<std::size_t> blocks_;  // The open tags and fences, whose ends are known already.
  bool after_blank_ = false;
};

void mark_environment(TextLines& lines, const ClientTable& clients) {
  // A plain line such as "gitStatus: ..." opens a description that runs to the next heading or its parent's end.
  std::size_t described_until = 0;
  for (std::size_t index = 0; index < lines.size(); ++index) {
    TextLine& line = lines[index];
    const TextLine* parent = line.parent == no_line ? nullptr : &lines[line.parent];
    described_until = line.kind == LineKind::heading ? 0 : described_until;
    line.is_environment = index < described_until || (parent != nullptr && parent->is_environment);
    if (line.is_environment || (parent != nullptr && parent->kind == LineKind::fence)) {
      continue;
    }
    const bool opens = clients.matches(Habit::environment_headings, line.text);
    line.is_environment =
        opens || (line.kind == LineKind::tag && clients.matches(Habit::environment_tags, opening_tag(trim(line.text))));
    if (opens && line.kind == LineKind::text) {
      described_until = parent != nullptr ? parent->end : lines.size();
    }
  }
}

}  // namespace

std::string_view opening_tag(std::string_view text) {
  if (text.size() < 3 || text[0] != '<' || std::isalpha(static_cast<unsigned char>(text[1])) == 0) {
    return {};
  }
  const auto in_name = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains("_-:.", std::string_view(&letter, 1));
  };
  const auto end = static_cast<std::size_t>(std::find_if_not(text.begin() + 1, text.end(), in_name) - text.begin());
  return end == text.size() || text[end] == '>' || text[end] == ' ' ? text.substr(1, end - 1) : std::string_view();
}

std::string_view without_bullet(std::string_view line) {
  line = trim(line);
  for (const std::string_view bullet : {"- ", "* ", "+ ", "• "}) {
    if (line.starts_with(bullet)) {
      return trim(line.substr(bullet.size()));
    }
  }
  const std::size_t digits = line.find_first_not_of("0123456789");
  const bool is_numbered =
      digits >= 1 && digits <= 3 && (line.substr(digits).starts_with(". ") || line.substr(digits).starts_with(") "));
  return is_numbered ? trim(line.substr(digits + 2)) : line;
}

bool is_list_item(std::string_view line) {
  return without_bullet(line).size() < trim(line).size();
}

Structure::Structure(std::string_view text, const ClientTable& clients) {
  for (const std::string_view line : split(text, '\n')) {
    lines.push_back({.text = line, .end = lines.size() + 1});
  }
  const bool fences_are_closed = find_fences(lines);
  TagFinder(lines).run();
  TreeBuilder(lines).run();
  mark_environment(lines, clients);
  const auto last = std::ranges::find_if(lines.rbegin(), lines.rend(),
                                         [](const TextLine& line) { return line.kind != LineKind::blank; });
  ends_open = !fences_are_closed || (last != lines.rend() && last->kind == LineKind::label);
}

std::string_view Structure::between(std::size_t begin, std::size_t end) const {
  return {lines[begin].text.begin(), lines[end - 1].text.end()};
}

}  // namespace hearth::session
