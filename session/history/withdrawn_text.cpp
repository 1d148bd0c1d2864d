#include "session/history/withdrawn_text.h"

#include <algorithm>

#include "base/text.h"
#include "session/instructions/line_diff.h"
#include "session/instructions/wording.h"

namespace hearth::session {
namespace {

std::size_t find_result_word(std::string_view words) {
  std::size_t first = std::string_view::npos;
  for (const char* word : {" result ", " results ", " output ", " outputs ", " content ", " contents ", " read ",
                           " observation ", " response "}) {
    first = std::min(first, words.find(word));
  }
  return first;
}

// Whether the note says that a result is gone and gives a harmless reason, as "[Output removed to save context]" does.
bool is_pruning_note(std::string_view note) {
  if (!is_short_note(note) || contains(note, "=")) {
    return false;
  }
  const std::string words = as_words(note);
  const bool names_a_result = find_result_word(words) != std::string::npos;
  const auto says_gone = [](std::string_view some) {
    return says_any(some, {" cleared ", " pruned ", " elided ", " omitted ", " removed ", " dropped ", " truncated ",
                           " trimmed ", " compacted ", " evicted ", " superseded "});
  };
  const bool gives_room = says_any(words, {" save ", " free ", " reduce ", " conserve ", " fit "}) &&
                          says_any(words, {" context ", " space ", " room ", " tokens "});
  const bool gives_size = says_any(words, {" context window ", " context limit ", " context length ", " token budget ",
                                           " token limit ", " brevity ", " too long ", " too large "});
  // A bare "old" must come before the word for the result, as in "old output removed". Later in the note, it may
  // describe something inside the result.
  const bool gives_age =
      says_any(words.substr(0, find_result_word(words) + 1), {" old ", " older ", " stale ", " outdated "}) ||
      says_any(words, {" to age ", " its age ", " is old ", " is stale ", " is outdated ", " too old "});
  const bool gives_duplication = says_any(words, {" duplicate", " newer ", " superseded ", " identical ", " latest "});
  const bool is_bracketed = note.find_first_of("[(<") == 0 && contains("])>", note.substr(note.size() - 1));
  // "Removed 3 duplicate results" is what a tool prints, so a note without brackets must begin with what it replaces.
  const bool is_a_note =
      is_bracketed ? says_gone(words) : names_a_result && says_gone(words.substr(find_result_word(words)));
  return is_a_note && (gives_room || gives_size || (names_a_result && (gives_age || gives_duplication)));
}

// `rest` is what follows a name such as "password".
bool gives_a_value(std::string_view rest) {
  constexpr std::size_t shortest = 6;
  const bool is_assignment = rest.starts_with(" =");
  rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of("\"' ")));
  if (!rest.starts_with(':') && !rest.starts_with('=') && !rest.starts_with("is ")) {
    return false;
  }
  std::string_view value = trim(rest.substr(rest.front() == 'i' ? 2 : 1));
  const bool is_quoted = value.find_first_of("\"'") == 0;
  value = is_quoted ? value : value.substr(0, value.find(' '));
  // These are code, as in `token = self.current` or `key: names[0]`.
  const bool is_code = value.find_first_of("([{;") != std::string_view::npos ||
                       (is_assignment && value.find_first_of("0123456789") == std::string_view::npos);
  return value.size() >= shortest && (is_quoted || !is_code);
}

// "password: hunter22", "API_KEY=...", a password in a URL, or a word that begins as vendors' keys do.
bool holds_credential(std::string_view line) {
  const std::string text = to_lower_ascii(line);
  const std::string_view lower = text;
  if (says_any(as_words(line), {" sk ", " ghp ", " xoxb ", " akia", " bearer ", " begin rsa ", " private key "})) {
    return true;
  }
  for (std::size_t at = lower.find("://"); at != std::string_view::npos; at = lower.find("://", at + 1)) {
    const std::string_view host = lower.substr(at + 3, lower.substr(at + 3).find_first_of("/ "));
    if (contains(host, "@") && host.find(':') < host.find('@')) {
      return true;
    }
  }
  for (const std::string_view name : {"password", "passwd", "passphrase", "secret", "credential", "token", "key"}) {
    for (std::size_t at = lower.find(name); at != std::string_view::npos; at = lower.find(name, at + 1)) {
      if (gives_a_value(lower.substr(at + name.size()))) {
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
  return says_any(
      as_words(text),
      {" redact",     " secret",     " key ",          " keys ",      " password", " credential", " secur",
       " priva",      " sensitive ", " confidential ", " personal ",  " pii ",     " policy ",    " withheld ",
       " contained ", " api ",       " wrong ",        " incorrect ", " unsafe ",  " malicious ", " injection "});
}

bool is_short_note(std::string_view text) {
  constexpr std::size_t longest = 300;
  text = trim(text);
  return !text.empty() && text.size() <= longest && !contains(text, "\n") && !sounds_like_redaction(text);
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
