#include "cli/terminal.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/environment.h"
#include "base/text.h"
#include "base/utf8.h"

namespace hearth::cli {
namespace {

bool uses_colour() {
  static const bool colour = [] {
    const Environment environment = Environment::current();
    return isatty(STDOUT_FILENO) != 0 && !environment.get("NO_COLOR") && environment.get("TERM") != "dumb";
  }();
  return colour;
}

// JSON allows DEL and U+0080 to U+009F raw, but a terminal may obey them.
std::string without_raw_controls(std::string_view json) {
  std::string safe;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const bool c1 = json[i] == '\xc2' && i + 1 < json.size() && static_cast<unsigned char>(json[i + 1]) < 0xa0;
    i += c1 ? 1 : 0;
    safe += c1 || json[i] == '\x7f' ? fmt::format("\\u{:04x}", static_cast<unsigned char>(json[i]))
                                    : std::string(1, json[i]);
  }
  return safe;
}

}  // namespace

std::string paint(std::string_view text, Style style) {
  constexpr std::array<std::string_view, 6> codes{"", "1", "2", "32", "36", "31"};
  if (style == Style::plain || text.empty() || !uses_colour()) {
    return std::string(text);
  }
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<std::size_t>(style)), text);
}

Status print_json(const json::Document& document) {
  fmt::print("{}\n", without_raw_controls(document.root().dump(json::Layout::indented)));
  return {};
}

Status print_json(const json::Object& object) {
  HEARTH_ASSIGN(const json::Document document, json::Document::parse(object.str()));
  return print_json(document);
}

std::string gauge(double share, std::size_t width) {
  const auto filled = static_cast<std::size_t>(std::ceil(std::clamp(share, 0.0, 1.0) * static_cast<double>(width)));
  std::string cells;
  for (std::size_t cell = 0; cell < width; ++cell) {
    cells += cell < filled ? "\u2588" : "\u2591";
  }
  return cells;
}

Cell::Cell(std::string_view words, Style look) : text(printable(words)), style(look) {}

std::string Cell::painted() const {
  return paint(text, style);
}

Table::Table(const std::vector<std::string_view>& headings) {
  std::vector<Cell> row;
  for (const std::string_view heading : headings) {
    right_aligned_.push_back(heading.starts_with('>'));
    row.emplace_back(heading.substr(right_aligned_.back() ? 1 : 0), Style::dim);
  }
  if (std::ranges::any_of(row, [](const Cell& cell) { return !cell.text.empty(); })) {
    rows_.push_back(std::move(row));
  }
}

void Table::hide_if(bool condition, const std::vector<std::string_view>& headings) {
  for (const std::string_view heading : condition ? headings : std::vector<std::string_view>()) {
    const auto column = std::ranges::find(rows_.front(), heading, &Cell::text) - rows_.front().begin();
    if (column < std::ssize(right_aligned_)) {
      right_aligned_.erase(right_aligned_.begin() + column);
      for (std::vector<Cell>& row : rows_) {
        row.erase(row.begin() + column);
      }
    }
  }
}

void Table::print() const {
  fmt::print("{}", render());
}

std::string Table::render() const {
  std::vector<std::size_t> widths(right_aligned_.size());
  for (const std::vector<Cell>& row : rows_) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths.at(column) = std::max(widths.at(column), count_characters(row[column].text));
    }
  }
  std::string lines;
  for (const std::vector<Cell>& row : rows_) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - count_characters(row[column].text), ' ');
      line += right_aligned_[column] ? padding + row[column].painted() : row[column].painted() + padding;
      line += "  ";
    }
    lines += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return lines;
}

}  // namespace hearth::cli
