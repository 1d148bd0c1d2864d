#include "base/json/skimmer.h"

#include <doctest/doctest.h>

#include <vector>

namespace hearth::json {

TEST_CASE("a skimmer finds the end of each value, whatever its strings hold") {
  Skimmer json(R"( {"a\"": "\\" , "b": [1, {"c": "]}\\\""}, [], {}], "": null} )");
  std::vector<std::string_view> found;
  json.members([&](std::string_view key) { found.insert(found.end(), {key, json.skip()}); });
  CHECK(json.ok());
  CHECK(found ==
        std::vector<std::string_view>{R"(a\")", R"("\\")", "b", R"([1, {"c": "]}\\\""}, [], {}])", "", "null"});
}

TEST_CASE("a skimmer gives up on a text that is cut short or too deep") {
  const std::string whole = R"({"a": ["b\"", {"c": 1}]})";
  for (std::size_t size = 1; size < whole.size(); ++size) {
    Skimmer json(std::string_view(whole).substr(0, size));
    json.skip();
    CHECK_FALSE(json.ok());
  }
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  Skimmer json(deep);
  json.skip();
  CHECK_FALSE(json.ok());
}

TEST_CASE("a string unescaped in pieces of any size is what the parser reads") {
  const std::string quoted = R"("a\\u0041\n\ud83d\ude00é☃\"\u00e9\\")";
  for (std::size_t bytes = 1; bytes < quoted.size(); ++bytes) {
    std::string text;
    for (std::string_view raw = Skimmer(quoted).raw_string(); !raw.empty();) {
      text += *take_unescaped(raw, bytes);
    }
    CHECK(text == Document::parse(quoted)->root().text());
  }
}

}  // namespace hearth::json
