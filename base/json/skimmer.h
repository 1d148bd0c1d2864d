#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/json/reader.h"

namespace hearth::json {

// Passes once over JSON text without building or copying anything, which is over ten times as fast as parsing it. It
// checks only as much as it needs to find its way, so it cannot tell that a text is valid.
class Skimmer {
 public:
  explicit Skimmer(std::string_view text) : rest_(text) {}

  // Gives the first character of the next value, or 0 at the end.
  [[nodiscard]] char peek();
  // Passes over the next value, and gives its text.
  std::string_view skip();
  // Passes over the next value. For a string it gives what stands between the quotes, with its escapes as they are.
  std::string_view raw_string();

  // The next value must be an array. `visit` must pass over one item each time.
  template <typename Visit>
  void items(const Visit& visit) {
    for (bool has_more = enter('[', ']'); has_more; has_more = go_on(']')) {
      visit();
    }
  }

  // The next value must be an object. `visit` is given each key as `raw_string` gives it, and must pass over its value.
  template <typename Visit>
  void members(const Visit& visit) {
    for (bool has_more = enter('{', '}'); has_more; has_more = go_on('}')) {
      const std::string_view key = raw_string();
      expect(':');
      visit(key);
    }
  }

  // Once it has lost its way, or has been told to give up, it finds nothing more.
  void give_up();
  [[nodiscard]] bool ok() const { return ok_; }

 private:
  bool take(char wanted);
  void expect(char wanted);
  bool enter(char opening, char closing);
  bool go_on(char closing);
  void skip_string();

  std::string_view rest_;
  std::size_t depth_ = 0;
  bool ok_ = true;
};

// Gives the place of the quote that ends the string which opens at `opening`, or npos.
[[nodiscard]] std::size_t closing_quote(std::string_view text, std::size_t opening);

// Takes about `bytes` off the front of a raw string, and gives them with their escapes undone.
[[nodiscard]] Result<std::string> take_unescaped(std::string_view& raw, std::size_t bytes);

}  // namespace hearth::json
