#include "engine/tokenizer/tokenizer.h"

#include <doctest/doctest.h>

#include "base/text.h"
#include "engine/tokenizer/pattern.h"

namespace hearth::engine {
namespace {

constexpr std::string_view tiny = R"({
  "added_tokens": [{"id": 12, "content": "<a>", "special": true}, {"id": 13, "content": "<b>"},
                   {"id": 14, "content": "bbb"}],
  "normalizer": {"type": "NFC"},
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "model": {"type": "BPE", "byte_fallback": false,
            "vocab": {"a": 0, "b": 1, "Ġ": 2, "<": 3, ">": 4, "ab": 5, "Ġab": 6, "ï": 7, "¿": 8, "½": 9, "ĠĠ": 10},
            "merges": ["a b", ["Ġ", "ab"], "Ġ Ġ"]}})";

std::string edited(std::string_view from, std::string_view to) {
  std::string json(tiny);
  return json.replace(json.find(from), from.size(), to);
}

Tokens text_tokens(std::string_view text) {
  Tokens tokens;
  (*Tokenizer::parse(tiny))->encode_text(text, tokens);
  return tokens;
}

void check_refused(std::string_view json, ErrorCode code, std::string_view words) {
  const auto tokenizer = Tokenizer::parse(json);
  REQUIRE_FALSE(tokenizer.ok());
  INFO(tokenizer.error().message);
  CHECK(tokenizer.error().code == code);
  CHECK(contains(tokenizer.error().message, words));
}

TEST_CASE("a repeated group matches whole, even where that takes megabytes of stack") {
  const std::string run(1'000'000, 'a');
  const auto match = bpe::Pattern::compile("(a|bc)+", false)->find("-" + run + "-", 0);
  CHECK(match.value_or(bpe::Range()).end == run.size() + 1);
}

TEST_CASE("markup counts in a format's own text and not in a client's") {
  const auto tokenizer = *Tokenizer::parse(tiny);
  Tokens markup;
  tokenizer->encode_markup("<a>ab ab<b>bbb", markup);
  CHECK(markup == Tokens{12, 5, 6, 13, 14});
  CHECK(tokenizer->decode(markup) == "<a>ab ab<b>bbb");
  CHECK(text_tokens("<a><b>bbb") == Tokens{3, 0, 4, 3, 1, 4, 14});
}

TEST_CASE("ids describe themselves") {
  const auto tokenizer = *Tokenizer::parse(tiny);
  CHECK(tokenizer->size() == 15);
  CHECK(tokenizer->is_special(12));
  CHECK_FALSE(tokenizer->is_special(13));
  CHECK(tokenizer->find_added_token("<b>") == 13);
  CHECK_FALSE(tokenizer->find_added_token("ab").has_value());
  CHECK(tokenizer->decode(Tokens{-1, 11, 15}).empty());
  CHECK(tokenizer->identity() == (*Tokenizer::parse(edited(R"("a b")", R"(["a", "b"])")))->identity());
  CHECK(tokenizer->identity() != (*Tokenizer::parse(edited("<b>", "<c>")))->identity());
}

TEST_CASE("invalid UTF-8 is read as U+FFFD") {
  CHECK(text_tokens("a\xff \xe2\x82") == Tokens{0, 7, 8, 9, 2, 7, 8, 9});
}

TEST_CASE("millions of spaces are split like a few") {
  Tokens expected(6'000'000, 10);
  expected.push_back(6);
  CHECK((text_tokens(std::string((expected.size() * 2) - 1, ' ') + "ab") == expected));
}

TEST_CASE("damaged and unsupported files are refused by name") {
  check_refused(tiny.substr(0, 300), ErrorCode::damaged, "not valid JSON");
  check_refused("[]", ErrorCode::damaged, "no model");
  check_refused(std::string(1000, '['), ErrorCode::damaged, "nested too deeply");
  check_refused(edited(R"("a b")", R"("a c")"), ErrorCode::damaged, "model.merges[0]");
  check_refused(edited(R"("a b")", R"(["a"])"), ErrorCode::damaged, "not a pair");
  check_refused(edited(R"("b": 1)", R"("b": 0)"), ErrorCode::damaged, "the id 0");
  check_refused(edited(R"("b": 1)", R"("b": 99999999999)"), ErrorCode::damaged, "the id of 'b'");
  check_refused(edited(R"("id": 13)", R"("id": -1)"), ErrorCode::damaged, "added_tokens[1]");
  check_refused(edited(R"("NFC")", "7"), ErrorCode::damaged, "normalizer is malformed");
  check_refused(edited(R"("ByteLevel")", R"("Sequence", "pretokenizers": [{"type": "Split", "behavior": "Isolated",
      "pattern": {"Regex": "[a-z&&[^b]]"}}, {"type": "ByteLevel"}])"),
                ErrorCode::unsupported, "intersects classes");
  check_refused(edited("BPE", "Unigram"), ErrorCode::unsupported, "Unigram");
  check_refused(edited("NFC", "NFKC"), ErrorCode::unsupported, "NFKC");
  check_refused(edited("ByteLevel", "Metaspace"), ErrorCode::unsupported, "Metaspace");
  check_refused(edited(R"(fallback": false)", R"(fallback": true)"), ErrorCode::unsupported, "byte_fallback");
  CHECK(contains(Tokenizer::load("no/such/tokenizer.json").error().message, "no/such/tokenizer.json"));
}

}  // namespace
}  // namespace hearth::engine
