#include "session/history/withdrawn_text.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>

#include "base/text.h"
#include "session/instructions/line_diff.h"

namespace hearth::session {
namespace {

using Phrases = std::initializer_list<std::string_view>;

// The text in lower case, with a blank before and after each word and nothing else between them.
std::string as_words(std::string_view text) {
  std::string words = " ";
  for (const char letter : to_lower_ascii(text)) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0) {
      words += letter;
    } else if (words.back() != ' ') {
      words += ' ';
    }
  }
  return words.back() == ' ' ? words : words + ' ';
}

bool says_any(std::string_view text, Phrases phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) { return contains(text, phrase); });
}

bool is_pruning_note(std::string_view note) {
  constexpr std::size_t longest = 300;
  if (note.size() > longest || contains(note, "\n") || contains(note, "=") || sounds_like_redaction(note)) {
    return false;
  }
  const std::string words = as_words(note);
  const bool names_a_result =
      says_any(words, {" result ", " results ", " output ", " outputs ", " content ", " contents ", " read ",
                       " observation ", " response "});
  const bool says_it_is_gone = says_any(words, {" cleared ", " pruned ", " elided ", " omitted ", " removed ",
                                                " dropped ", " truncated ", " trimmed ", " compacted ", " evicted ",
                                                " superseded "});
  const bool gives_room = says_any(words, {" save ", " free ", " reduce ", " conserve ", " fit "}) &&
                          says_any(words, {" context ", " space ", " room ", " tokens "});
  const bool gives_size = says_any(words, {" context window ", " context limit ", " context length ", " token budget ",
                                           " token limit ", " brevity ", " too long ", " too large "});
  const bool gives_age = says_any(words, {" old ", " older ", " stale ", " outdated ", " age "});
  const bool gives_duplication = says_any(words, {" duplicate", " newer ", " superseded ", " identical ", " latest "});
  // "Removed 3 files to free space" is what a tool prints, so a note without brackets must say what it replaces.
  const bool is_bracketed = note.find_first_of("[(<") == 0 && contains("])>", note.substr(note.size() - 1));
  const bool gives_reason = gives_room || gives_size || gives_age || gives_duplication;
  return says_it_is_gone && (names_a_result ? gives_reason : is_bracketed && (gives_room || gives_size));
}

// "password: hunter22", "API_KEY=...", or a word that begins as vendors' keys do.
bool holds_credential(std::string_view line) {
  constexpr std::size_t shortest_value = 6;
  const std::string lower = to_lower_ascii(line);
  if (says_any(as_words(line), {" sk ", " ghp ", " xoxb ", " akia", " bearer ", " begin rsa ", " private key "})) {
    return true;
  }
  for (const std::string_view name : {"password", "passwd", "passphrase", "secret", "credential", "token", "key"}) {
    const std::size_t at = lower.find(name);
    std::string_view rest = at == std::string::npos ? "" : std::string_view(lower).substr(at + name.size());
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of("\"' ")));
    if (rest.starts_with(':') || rest.starts_with('=') || rest.starts_with("is ")) {
      // A value with brackets is code, as in `key = names[0]`.
      const std::string_view value = trim(rest.substr(rest.front() == 'i' ? 2 : 1));
      if (value.size() >= shortest_value && value.find_first_of("([{") == std::string_view::npos) {
        return true;
      }
    }
  }
  return false;
}

bool marks_redaction(std::string_view line) {
  const std::string lower = to_lower_ascii(line);
  return says_any(lower, {"redacted", "omitted", "withheld", "censored", "removed]", "removed>", "removed)", "hidden]",
                          "hidden>", "hidden)", "masked]", "masked>", "****", "xxxx", "█"});
}

}  // namespace

bool sounds_like_redaction(std::string_view text) {
  return says_any(as_words(text), {" redact", " secret", " key ", " keys ", " password", " credential", " secur",
                                   " priva", " sensitive ", " confidential ", " personal ", " pii ", " policy ",
                                   " withheld ", " wrong ", " incorrect ", " unsafe ", " malicious ", " injection "});
}

bool is_pruned(std::string_view original, std::string_view now, const ClientTable& clients) {
  now = trim(now);
  if (clients.matches(Habit::pruned_results, now) || (is_pruning_note(now) && !contains(original, now))) {
    return true;
  }
  const std::vector<Hunk> hunks = diff_lines(trim(original), now);
  return !hunks.empty() && std::ranges::all_of(hunks, [&](const Hunk& hunk) {
    return !hunk.removed.empty() && hunk.added.size() == 1 && clients.matches(Habit::pruned_results, hunk.added[0]);
  });
}

bool hides_something(std::string_view before, std::string_view after) {
  return std::ranges::any_of(diff_lines(before, after), [&](const Hunk& hunk) {
    const auto is_withdrawn_credential = [&](std::string_view line) {
      return holds_credential(line) && !contains(after, trim(line));
    };
    return std::ranges::any_of(hunk.removed, is_withdrawn_credential) ||
           (!hunk.removed.empty() && std::ranges::any_of(hunk.added, marks_redaction) &&
            std::ranges::none_of(hunk.removed, marks_redaction));
  });
}

}  // namespace hearth::session
