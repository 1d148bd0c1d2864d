#include "base/text.h"

#include <doctest/doctest.h>

#include <random>

#include "base/utf8.h"

namespace hearth {

TEST_CASE("text is taken in pieces that end between characters") {
  std::string_view text = "abc\u20acd";
  CHECK(count_characters(text) == 5);
  CHECK(take_characters(text, 5) == "abc");
  CHECK(take_characters(text, 5) == "\u20acd");
  CHECK(text.empty());

  // Bytes in which no character starts must still be used up.
  std::string_view stray = "\x80\x80\x80\x80\x80\x80";
  CHECK(take_characters(stray, 4).size() == 2);
}

TEST_CASE("terminal escapes become visible") {
  CHECK(printable("a\x1b[2Jb\n") == "a\\x1b[2Jb\\x0a");
  CHECK(printable("a\n\xc2\x9b", "\n") == "a\n\\x9b");
  CHECK(printable("caf\xc3\xa9") == "caf\xc3\xa9");
}

TEST_CASE("shortening never cuts a character") {
  CHECK(shorten("ab\xc3\xa9z", 3) == "ab...");
  CHECK(shorten("abc", 3) == "abc");
}

TEST_CASE("ill-formed UTF-8 is replaced") {
  CHECK(to_valid_utf8("a\xffz") == "a\xef\xbf\xbdz");
  CHECK(to_valid_utf8("\xf0\x9f\x98") == "\xef\xbf\xbd");
  CHECK(to_valid_utf8("\xed\xa0\x80") == "\xef\xbf\xbd\xef\xbf\xbd\xef\xbf\xbd");
  CHECK(to_valid_utf8("\xf0\x9f\x98\x80") == "\xf0\x9f\x98\x80");
}

TEST_CASE("a stream gives the same text however it is cut") {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string bytes = "\xf0\x9f\x98\x80\xe2\x82\xac";
    for (int i = 0; i < 12; ++i) {
      bytes += static_cast<char>(random());
    }
    Utf8Stream stream;
    std::string text;
    for (const char byte : bytes) {
      const std::string piece = stream.feed(std::string(1, byte));
      REQUIRE(to_valid_utf8(piece) == piece);
      text += piece;
    }
    CHECK(text + stream.finish() == to_valid_utf8(bytes));
  }
}

}  // namespace hearth
