#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

// For the tests that go by what a line says in English.
namespace hearth::session {

// The text in lower case, with one blank before and after each word and nothing else between them. So " old " finds a
// whole word in it, and " redact" finds a stem.
[[nodiscard]] std::string as_words(std::string_view text);

[[nodiscard]] bool says_any(std::string_view text, std::initializer_list<std::string_view> phrases);

}  // namespace hearth::session
