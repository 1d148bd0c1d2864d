#include "cli/pairs_file.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/json/reader.h"
#include "base/text.h"
#include "base/utf8.h"

namespace hearth::cli {
namespace {

using Cells = std::vector<std::string>;

// The names that each of the three columns goes by, without spaces, dashes and underscores.
constexpr std::array<std::string_view, 3> column_names{" a first question1 questiona q1 sentence1 text1 texta ",
                                                       " b second question2 questionb q2 sentence2 text2 textb ",
                                                       " same label isduplicate duplicate match paraphrase "};

Result<std::string> convert_to_utf8(std::string_view bytes, const char* encoding) {
  std::string input(bytes);
  std::string output(3 * input.size(), '\0');
  char* from = input.data();
  char* to = output.data();
  std::size_t from_left = input.size();
  std::size_t to_left = output.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  iconv(converter, &from, &from_left, &to, &to_left);
  iconv_close(converter);
  if (from_left > 0) {
    return fail(ErrorCode::invalid, "byte {} is not text in UTF-8 or {}", input.size() - from_left + 1, encoding);
  }
  return output.substr(0, output.size() - to_left);
}

// As UTF-8 with plain line feeds.
Result<std::string> plain_text(std::string_view bytes) {
  const bool is_wide = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const bool is_utf8 = !is_wide && to_valid_utf8(bytes) == bytes;
  HEARTH_ASSIGN(const std::string text, is_utf8 ? Result<std::string>(std::string(bytes))
                                                : convert_to_utf8(bytes, is_wide ? "UTF-16" : "WINDOWS-1252"));
  std::string plain;
  for (std::size_t at = text.size() - without_byte_order_mark(text).size(); at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') {
      plain += text[at] == '\r' ? '\n' : text[at];
    }
  }
  return plain;
}

std::optional<std::size_t> column_named(std::string_view name) {
  std::string bare = to_lower_ascii(trim(name));
  std::erase_if(bare, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  const auto* const found =
      std::ranges::find_if(column_names, [&](std::string_view names) { return contains(names, " " + bare + " "); });
  return found == column_names.end() ? std::nullopt : std::optional<std::size_t>(found - column_names.begin());
}

Result<LabelledPair> pair_from(const std::array<std::string, 3>& cells, std::string_view place) {
  const std::string label = " " + to_lower_ascii(trim(cells[2])) + " ";
  const bool same = contains(" true 1 1.0 yes y t same ", label);
  if (trim(cells[0]).empty() || trim(cells[1]).empty()) {
    return fail(ErrorCode::invalid, "{}: expected two questions and a label, named a, b and same", place);
  }
  if (!same && !contains(" false 0 0.0 no n f different ", label)) {
    return fail(ErrorCode::invalid, "{}: the label \"{}\" is neither true nor false", place, shorten(cells[2], 40));
  }
  return LabelledPair{std::string(trim(cells[0])), std::string(trim(cells[1])), same};
}

Result<LabelledPair> pair_from_object(const json::Field& object, std::string_view place) {
  std::array<std::string, 3> cells;
  for (const auto& [name, value] : object.members()) {
    if (const auto column = column_named(name); column && value.present()) {
      cells.at(*column) = value.is_string() ? value.string() : value.dump();
    }
  }
  return pair_from(cells, place);
}

Result<std::vector<LabelledPair>> parse_json_pairs(std::string_view text) {
  std::vector<LabelledPair> pairs;
  if (trim(text).starts_with('[')) {
    HEARTH_ASSIGN(const json::Document document, json::Document::parse(text));
    for (const json::Field& object : document.root().items()) {
      HEARTH_ASSIGN(LabelledPair pair, pair_from_object(object, fmt::format("item {}", pairs.size() + 1)));
      pairs.push_back(std::move(pair));
    }
    return pairs;
  }
  const std::vector<std::string_view> lines = split(text, '\n');
  for (std::size_t index = 0; index < lines.size(); ++index) {
    if (trim(lines[index]).empty()) {
      continue;
    }
    const std::string place = fmt::format("line {}", index + 1);
    const auto document = json::Document::parse(lines[index]);
    if (!document.ok()) {
      return fail(ErrorCode::invalid, "{}: {}", place, document.error().message);
    }
    HEARTH_ASSIGN(LabelledPair pair, pair_from_object(document->root(), place));
    pairs.push_back(std::move(pair));
  }
  return pairs;
}

// Takes one record off `text`, which may span lines inside quotes. A quote counts only at the start of a cell.
Result<Cells> take_record(std::string_view& text, char separator, std::size_t& line) {
  const std::size_t first_line = line;
  Cells cells(1);
  for (bool quoted = false; !text.empty() || quoted;) {
    if (text.empty()) {
      return fail(ErrorCode::invalid, "line {}: a quote is never closed", first_line);
    }
    const char letter = text.front();
    text.remove_prefix(1);
    line += letter == '\n' ? 1 : 0;
    if (letter == '"' && quoted && text.starts_with('"')) {
      cells.back() += letter;
      text.remove_prefix(1);
    } else if (letter == '"' && (quoted || trim(cells.back()).empty())) {
      quoted = !quoted;
    } else if (!quoted && letter == '\n') {
      break;
    } else if (!quoted && letter == separator) {
      cells.emplace_back();
    } else {
      cells.back() += letter;
    }
  }
  return cells;
}

// Where the three columns are, if these cells name them all.
std::optional<std::array<std::size_t, 3>> columns_in(const Cells& heading) {
  std::array<std::size_t, 3> places{SIZE_MAX, SIZE_MAX, SIZE_MAX};
  for (std::size_t index = 0; index < heading.size(); ++index) {
    if (const auto column = column_named(heading[index])) {
      places.at(*column) = index;
    }
  }
  return std::ranges::max(places) == SIZE_MAX ? std::nullopt : std::optional(places);
}

struct CsvLayout {
  char separator = ',';
  std::array<std::size_t, 3> places{0, 1, 2};
  std::size_t width = 3;
};

// Takes the heading off `text`, with any title above it. Without one, the separator is what gives three cells.
CsvLayout take_heading(std::string_view& text, std::size_t& line) {
  constexpr std::size_t most_lines_above = 10;
  CsvLayout headless;
  for (const char separator : {'|', ';', '\t', ','}) {
    std::string_view rest = text;
    for (std::size_t next = line; next <= most_lines_above && !rest.empty();) {
      const bool is_first = next == line;
      const Result<Cells> cells = take_record(rest, separator, next);
      if (const auto places = cells.ok() ? columns_in(*cells) : std::nullopt) {
        text = rest;
        line = next;
        return {separator, *places, cells->size()};
      }
      headless.separator =
          is_first && cells.ok() && cells->size() == 3 && headless.separator == ',' ? separator : headless.separator;
    }
  }
  return headless;
}

Result<std::vector<LabelledPair>> parse_csv_pairs(std::string_view text) {
  std::size_t line = 1;
  const auto [separator, places, width] = take_heading(text, line);
  std::vector<LabelledPair> pairs;
  while (!text.empty()) {
    const std::string place = fmt::format("line {}", line);
    HEARTH_ASSIGN(Cells cells, take_record(text, separator, line));
    if (trim(join(cells, "")).empty()) {
      continue;
    }
    if (cells.size() > width && !trim(join(std::span(cells).subspan(width), "")).empty()) {
      return fail(ErrorCode::invalid, "{}: expected {} columns, and there are {}", place, width, cells.size());
    }
    cells.resize(width);
    HEARTH_ASSIGN(LabelledPair pair, pair_from({cells[places[0]], cells[places[1]], cells[places[2]]}, place));
    pairs.push_back(std::move(pair));
  }
  return pairs;
}

}  // namespace

Result<std::vector<LabelledPair>> parse_pairs(std::string_view content) {
  HEARTH_ASSIGN(const std::string text, plain_text(content));
  const bool is_json = trim(text).starts_with('{') || trim(text).starts_with('[');
  return is_json ? parse_json_pairs(text) : parse_csv_pairs(text);
}

}  // namespace hearth::cli
