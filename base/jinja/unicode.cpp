#include "base/jinja/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/jinja/budget.h"
#include "base/utf8.h"

namespace hearth::jinja {
namespace {

enum class LetterCase : std::uint8_t { lower, upper, title, folded, kept };

constexpr char32_t dotted_capital_i = 0x130;
constexpr char32_t capital_sigma = 0x3a3;

struct CharacterRange {
  char32_t first;
  char32_t last;
};

// Python counts these in a class although their Unicode category does not say so. utf8proc knows only categories.
constexpr CharacterRange other_digits[] = {
    {0xb2, 0xb3},     {0xb9, 0xb9},       {0x1369, 0x1371},   {0x19da, 0x19da},   {0x2070, 0x2070},
    {0x2074, 0x2079}, {0x2080, 0x2089},   {0x2460, 0x2468},   {0x2474, 0x247c},   {0x2488, 0x2490},
    {0x24ea, 0x24ea}, {0x24f5, 0x24fd},   {0x24ff, 0x24ff},   {0x2776, 0x277e},   {0x2780, 0x2788},
    {0x278a, 0x2792}, {0x10a40, 0x10a43}, {0x10e60, 0x10e68}, {0x11052, 0x1105a}, {0x1f100, 0x1f10a}};
constexpr CharacterRange other_numerals[] = {
    {0x3405, 0x3405},   {0x3483, 0x3483},   {0x382a, 0x382a},   {0x3b4d, 0x3b4d},   {0x4e00, 0x4e00},
    {0x4e03, 0x4e03},   {0x4e07, 0x4e07},   {0x4e09, 0x4e09},   {0x4e5d, 0x4e5d},   {0x4e8c, 0x4e8c},
    {0x4e94, 0x4e94},   {0x4e96, 0x4e96},   {0x4ebf, 0x4ec0},   {0x4edf, 0x4edf},   {0x4ee8, 0x4ee8},
    {0x4f0d, 0x4f0d},   {0x4f70, 0x4f70},   {0x5104, 0x5104},   {0x5146, 0x5146},   {0x5169, 0x5169},
    {0x516b, 0x516b},   {0x516d, 0x516d},   {0x5341, 0x5341},   {0x5343, 0x5345},   {0x534c, 0x534c},
    {0x53c1, 0x53c4},   {0x56db, 0x56db},   {0x58f1, 0x58f1},   {0x58f9, 0x58f9},   {0x5e7a, 0x5e7a},
    {0x5efe, 0x5eff},   {0x5f0c, 0x5f0e},   {0x5f10, 0x5f10},   {0x62fe, 0x62fe},   {0x634c, 0x634c},
    {0x67d2, 0x67d2},   {0x6f06, 0x6f06},   {0x7396, 0x7396},   {0x767e, 0x767e},   {0x8086, 0x8086},
    {0x842c, 0x842c},   {0x8cae, 0x8cae},   {0x8cb3, 0x8cb3},   {0x8d30, 0x8d30},   {0x9621, 0x9621},
    {0x9646, 0x9646},   {0x964c, 0x964c},   {0x9678, 0x9678},   {0x96f6, 0x96f6},   {0xf96b, 0xf96b},
    {0xf973, 0xf973},   {0xf978, 0xf978},   {0xf9b2, 0xf9b2},   {0xf9d1, 0xf9d1},   {0xf9d3, 0xf9d3},
    {0xf9fd, 0xf9fd},   {0x20001, 0x20001}, {0x20064, 0x20064}, {0x200e2, 0x200e2}, {0x20121, 0x20121},
    {0x2092a, 0x2092a}, {0x20983, 0x20983}, {0x2098c, 0x2098c}, {0x2099c, 0x2099c}, {0x20aea, 0x20aea},
    {0x20afd, 0x20afd}, {0x20b19, 0x20b19}, {0x22390, 0x22390}, {0x22998, 0x22998}, {0x23b1b, 0x23b1b},
    {0x2626d, 0x2626d}, {0x2f890, 0x2f890}};
constexpr CharacterRange other_lowercase[] = {
    {0xaa, 0xaa},     {0xba, 0xba},     {0x2b0, 0x2b8},     {0x2c0, 0x2c1},     {0x2e0, 0x2e4},     {0x345, 0x345},
    {0x37a, 0x37a},   {0x1d2c, 0x1d6a}, {0x1d78, 0x1d78},   {0x1d9b, 0x1dbf},   {0x2071, 0x2071},   {0x207f, 0x207f},
    {0x2090, 0x209c}, {0x2170, 0x217f}, {0x24d0, 0x24e9},   {0x2c7c, 0x2c7d},   {0xa69c, 0xa69d},   {0xa770, 0xa770},
    {0xa7f8, 0xa7f9}, {0xab5c, 0xab5f}, {0x10780, 0x10780}, {0x10783, 0x10785}, {0x10787, 0x107b0}, {0x107b2, 0x107ba}};
constexpr CharacterRange other_uppercase[] = {
    {0x2160, 0x216f}, {0x24b6, 0x24cf}, {0x1f130, 0x1f149}, {0x1f150, 0x1f169}, {0x1f170, 0x1f189}};

bool in_ranges(char32_t character, std::span<const CharacterRange> ranges) {
  const auto found = std::ranges::lower_bound(ranges, character, {}, &CharacterRange::last);
  return found != ranges.end() && found->first <= character;
}

bool in_categories(char32_t character, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  return category >= first && category <= last;
}

// Whether the nearest letter in one direction has a case. Marks and apostrophes do not end a word.
bool has_cased_neighbour(std::string_view text, std::size_t at, bool forward) {
  while (forward ? next_character(text, at) < text.size() : at > 0) {
    spend(1);
    at = forward ? next_character(text, at) : previous_character(text, at);
    const char32_t character = character_at(text, at);
    if (!in_categories(character, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MN) &&
        std::u32string_view(U"'.:^`\u2019").find(character) == std::u32string_view::npos) {
      return is_cased(character);
    }
  }
  return false;
}

std::string lower_character(std::string_view text, std::size_t at) {
  const char32_t character = character_at(text, at);
  if (character == dotted_capital_i) {
    return "i\u0307";
  }
  if (character == capital_sigma && has_cased_neighbour(text, at, false) && !has_cased_neighbour(text, at, true)) {
    return "\u03c2";
  }
  return encode_character(utf8proc_tolower(static_cast<utf8proc_int32_t>(character)));
}

// A letter whose capital is several letters, as "SS" is for the sharp s, also folds to several.
std::string recase_character(std::string_view text, std::size_t at, LetterCase wanted) {
  if (wanted == LetterCase::lower) {
    return lower_character(text, at);
  }
  const auto character = static_cast<utf8proc_int32_t>(character_at(text, at));
  std::array<utf8proc_int32_t, 4> parts{};
  auto count = utf8proc_decompose_char(character, parts.data(), parts.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 1 || count > 4 ||
      (wanted != LetterCase::folded && (count == 1 || is_upper(character) || wanted == LetterCase::kept))) {
    parts[0] = character;
    count = 1;
  }
  std::string changed;
  for (int i = 0; i < count; ++i) {
    if (wanted == LetterCase::upper) {
      parts[i] = utf8proc_toupper(parts[i]);
    } else if (wanted == LetterCase::title && i == 0) {
      parts[i] = utf8proc_totitle(parts[i]);
    }
    changed += encode_character(parts[i]);
  }
  return changed;
}

LetterCase case_for(Casing casing, char32_t character, char32_t previous, bool is_first) {
  switch (casing) {
    case Casing::upper:
      return LetterCase::upper;
    case Casing::folded:
      return LetterCase::folded;
    case Casing::swapped:
      if (is_upper(character)) {
        return LetterCase::lower;
      }
      return is_lower(character) ? LetterCase::upper : LetterCase::kept;
    case Casing::capitalized:
      return is_first ? LetterCase::title : LetterCase::lower;
    case Casing::title:
      return is_cased(previous) ? LetterCase::lower : LetterCase::title;
    case Casing::words:
      return is_space(previous) || std::u32string_view(U"-({[<").find(previous) != std::u32string_view::npos
                 ? LetterCase::upper
                 : LetterCase::lower;
    default:
      return LetterCase::lower;
  }
}

}  // namespace

std::size_t next_character(std::string_view text, std::size_t at) {
  do {
    ++at;
  } while (at < text.size() && continues_character(text[at]));
  return at;
}

std::size_t previous_character(std::string_view text, std::size_t at) {
  do {
    --at;
  } while (at > 0 && continues_character(text[at]));
  return at;
}

char32_t character_at(std::string_view text, std::size_t at) {
  if (static_cast<unsigned char>(text[at]) < 0x80) {
    return text[at];
  }
  utf8proc_int32_t character = 0;
  utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(&text[at]),
                   static_cast<utf8proc_ssize_t>(text.size() - at), &character);
  return character < 0 ? 0xfffd : character;
}

std::string encode_character(char32_t character) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto count = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes.data());
  return {bytes.begin(), bytes.begin() + count};
}

std::size_t count_characters(std::string_view text) {
  spend_on_bytes(2 * text.size());
  return text.empty() ? 0 : 1 + hearth::count_characters(text.substr(1));
}

std::size_t offset_of_character(std::string_view text, std::int64_t index) {
  std::size_t at = index < 0 ? text.size() : 0;
  const std::size_t start = at;
  for (; index > 0 && at < text.size(); --index) {
    at = next_character(text, at);
  }
  for (; index < 0 && at > 0; ++index) {
    at = previous_character(text, at);
  }
  spend_on_bytes(2 * (std::max(at, start) - std::min(at, start)));
  return at;
}

bool is_space(char32_t character) {
  if (character < 0x80) {
    return (character >= '\t' && character <= '\r') || (character >= 0x1c && character <= ' ');
  }
  return character == 0x85 || in_categories(character, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_line_break(char32_t character) {
  return (character >= '\n' && character <= '\r') || (character >= 0x1c && character <= 0x1e) || character == 0x85 ||
         character == 0x2028 || character == 0x2029;
}

bool is_printable(char32_t character) {
  return character == ' ' || in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_letter(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_decimal(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND);
}

bool is_digit(char32_t character) {
  return is_decimal(character) || in_ranges(character, other_digits);
}

bool is_numeric(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO) || in_ranges(character, other_numerals);
}

bool is_alphanumeric(char32_t character) {
  return is_letter(character) || is_numeric(character);
}

bool is_upper(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU) || in_ranges(character, other_uppercase);
}

bool is_lower(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL) || in_ranges(character, other_lowercase);
}

bool is_cased(char32_t character) {
  return is_lower(character) || is_upper(character) ||
         in_categories(character, UTF8PROC_CATEGORY_LT, UTF8PROC_CATEGORY_LT);
}

Text change_case(const Text& text, Casing casing) {
  const std::string_view bytes = text.str();
  Text changed;
  char32_t previous = ' ';
  for (std::size_t at = 0; at < bytes.size(); at = next_character(bytes, at)) {
    const char32_t character = character_at(bytes, at);
    const LetterCase wanted = case_for(casing, character, previous, at == 0);
    // A character that is the client's in part becomes the client's as a whole.
    bool is_client = false;
    for (std::size_t i = at, end = next_character(bytes, at); i < end; ++i) {
      is_client = is_client || text.is_client_at(i);
    }
    changed.append(recase_character(bytes, at, wanted), is_client);
    previous = character;
  }
  return changed;
}

}  // namespace hearth::jinja
