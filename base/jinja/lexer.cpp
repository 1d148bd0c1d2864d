#include "base/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/jinja/strings.h"
#include "base/jinja/unicode.h"
#include "base/text.h"

namespace hearth::jinja {
namespace {

// Jinja2 reads every line ending as a newline, and drops the one that ends the file.
std::string with_plain_newlines(std::string_view source) {
  std::string plain;
  for (std::size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) {
      plain += source[at] == '\r' ? '\n' : source[at];
    }
  }
  if (plain.ends_with('\n')) {
    plain.pop_back();
  }
  return plain;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Lexeme> run() && {
    while (!rest_.empty()) {
      std::size_t at = rest_.find('{');
      while (at != std::string_view::npos && (at + 1 == rest_.size() || !contains("{%#", rest_.substr(at + 1, 1)))) {
        at = rest_.find('{', at + 1);
      }
      if (at == std::string_view::npos) {
        add(Type::data, take(rest_.size()));
      } else {
        read_data(at);
        read_tag();
      }
    }
    add(Type::end, "");
    return std::move(lexemes_);
  }

 private:
  using Type = Lexeme::Type;

  void add(Type type, std::string_view text) { lexemes_.push_back({type, std::string(text), line_}); }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool accept(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }
  void skip_space() { take(rest_.size() - strip_view(rest_, Side::left).size()); }

  // Reads the text before the tag at `tag`, less the white space that the tag removes.
  void read_data(std::size_t tag) {
    std::string_view text = rest_.substr(0, tag);
    const std::string_view sign = rest_.substr(tag + 2, 1);
    if (sign == "-") {
      text = strip_view(text, Side::right);
    } else if (sign != "+" && rest_[tag + 1] != '{') {
      const std::size_t line_start = text.rfind('\n') + 1;
      const std::string_view before = source_.substr(0, source_.size() - rest_.size());
      if ((line_start > 0 || before.empty() || before.ends_with('\n')) &&
          strip_view(text.substr(line_start), Side::left).empty()) {
        text = text.substr(0, line_start);
      }
    }
    if (!text.empty()) {
      add(Type::data, text);
    }
    take(tag);
  }

  // The length of "{% name" with its sign and spaces at the start of `text`, or 0.
  static std::size_t match_tag(std::string_view text, std::string_view name) {
    std::string_view after = text.substr(text.starts_with("{%-") || text.starts_with("{%+") ? 3 : 2);
    after = strip_view(after, Side::left);
    if (!text.starts_with("{%") || !after.starts_with(name)) {
      return 0;
    }
    after = strip_view(after.substr(name.size()), Side::left);
    const bool closes = after.starts_with("%}") || after.starts_with("-%}") || after.starts_with("+%}");
    return closes ? text.size() - after.size() : 0;
  }

  // Takes the end of a tag, which is "%}", "#}" or "}}", with the white space that it removes.
  bool accept_close(std::string_view close) {
    if (rest_.starts_with('-') && rest_.substr(1).starts_with(close)) {
      take(3);
      skip_space();
      return true;
    }
    if (close != "}}" && rest_.starts_with('+') && rest_.substr(1).starts_with(close)) {
      take(3);
      return true;
    }
    if (!accept(close)) {
      return false;
    }
    if (close != "}}") {
      accept("\n");
    }
    return true;
  }

  void read_tag() {
    if (const std::size_t length = match_tag(rest_, "raw")) {
      take(length);
      read_raw();
      return;
    }
    const char kind = take(2)[1];
    if (!accept("-")) {
      accept("+");
    }
    if (kind == '#') {
      read_comment();
    } else {
      add(kind == '{' ? Type::open_output : Type::open_block, "");
      read_code(kind == '{' ? "}}" : "%}");
    }
  }

  void read_comment() {
    const std::size_t end = rest_.find("#}");
    if (end == std::string_view::npos) {
      refuse_at(line_, "the comment is never closed");
    }
    take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
    accept_close("#}");
  }

  void read_raw() {
    // Unlike other tags, this one keeps the newline after it.
    if (!accept("%}")) {
      accept_close("%}");
    }
    for (std::size_t at = rest_.find("{%"); at != std::string_view::npos; at = rest_.find("{%", at + 2)) {
      if (const std::size_t length = match_tag(rest_.substr(at), "endraw")) {
        read_data(at);
        take(length);
        accept_close("%}");
        return;
      }
    }
    refuse_at(line_, "'raw' is never closed");
  }

  void read_code(std::string_view close) {
    open_brackets_ = 0;
    for (skip_space(); !rest_.empty(); skip_space()) {
      const int line = line_;
      if (open_brackets_ == 0 && accept_close(close)) {
        lexemes_.push_back({Type::close, "", line});
        return;
      }
      if (rest_[0] == '"' || rest_[0] == '\'') {
        lexemes_.push_back({Type::string, take_string(), line});
      } else if (rest_[0] >= '0' && rest_[0] <= '9') {
        read_number();
      } else {
        read_name_or_symbol();
      }
    }
  }

  void read_name_or_symbol() {
    std::size_t end = 0;
    while (end < rest_.size() && (rest_[end] == '_' || is_alphanumeric(character_at(rest_, end)))) {
      end = next_character(rest_, end);
    }
    if (end > 0) {
      add(Type::name, take(end));
      return;
    }
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (accept(symbol)) {
        add(Type::symbol, symbol);
        return;
      }
    }
    const std::string_view symbol = take(next_character(rest_, 0));
    open_brackets_ += contains("([{", symbol) ? 1 : 0;
    open_brackets_ -= contains(")]}", symbol) ? 1 : 0;
    if (open_brackets_ < 0 || !contains("+-*/%~()[]{}<>=.:|,", symbol)) {
      refuse_at(line_, "unexpected '{}'", symbol);
    }
    add(Type::symbol, symbol);
  }

  // The end of the run of digits that starts at `at`. Single underscores may stand between them.
  [[nodiscard]] std::size_t digits_end(std::size_t at, std::string_view digits = "0123456789") const {
    while (has_one_of(at, digits)) {
      at += has_one_of(at + 2, digits) && rest_[at + 1] == '_' ? 2 : 1;
    }
    return at;
  }

  [[nodiscard]] bool has_one_of(std::size_t at, std::string_view choices) const {
    return at < rest_.size() && contains(choices, rest_.substr(at, 1));
  }

  void read_number() {
    const bool has_base = rest_[0] == '0' && has_one_of(1, "xXoObB");
    const std::size_t whole = has_base ? digits_end(2, "0123456789abcdefABCDEF") : digits_end(0);
    std::size_t end = whole;
    // In `rows.0.1` the numbers are indices.
    if (!has_base && source_[source_.size() - rest_.size() - 1] != '.') {
      end = has_one_of(end, ".") && digits_end(end + 1) > end + 1 ? digits_end(end + 1) : end;
      const std::size_t exponent = end + (has_one_of(end + 1, "+-") ? 2 : 1);
      end = has_one_of(end, "eE") && digits_end(exponent) > exponent ? digits_end(exponent) : end;
    }
    std::string digits = to_lower_ascii(take(end));
    std::erase(digits, '_');
    add(end == whole ? Type::integer : Type::real, digits);
  }

  std::string take_string() {
    const int line = line_;
    const std::string_view quote = take(1);
    std::string text;
    while (!accept(quote)) {
      if (rest_.empty()) {
        refuse_at(line, "the string is never closed");
      }
      text += accept("\\") && !rest_.empty() ? take_escape() : std::string(take(1));
    }
    return text;
  }

  std::string take_escape() {
    if (const std::size_t at = std::string_view("\\'\"abfnrtv").find(rest_[0]); at != std::string_view::npos) {
      take(1);
      return {"\\'\"\a\b\f\n\r\t\v"[at]};
    }
    if (accept("\n")) {
      return "";
    }
    std::uint32_t code = 0;
    if (has_one_of(0, "01234567")) {
      const std::string_view digits = rest_.substr(0, 3);
      take(std::from_chars(digits.data(), digits.data() + digits.size(), code, 8).ptr - &digits.front());
      return encode_character(code);
    }
    if (const std::size_t at = std::string_view("xuU").find(rest_[0]); at != std::string_view::npos) {
      const std::string_view digits = take(1 + (2U << at)).substr(1);
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
      if (end - digits.data() != 2U << at || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
        refuse_at(line_, "the escape with the digits '{}' is not a character", digits);
      }
      return encode_character(code);
    }
    if (rest_[0] == 'N' || static_cast<unsigned char>(rest_[0]) >= 0x80) {
      refuse_at(line_, "the escape '\\{}' is not supported", rest_.substr(0, next_character(rest_, 0)));
    }
    return "\\";
  }

  std::string_view source_;
  std::string_view rest_;
  std::vector<Lexeme> lexemes_;
  int line_ = 1;
  int open_brackets_ = 0;
};

}  // namespace

std::vector<Lexeme> tokenize(std::string_view source) {
  return Lexer(with_plain_newlines(source)).run();
}

}  // namespace hearth::jinja
