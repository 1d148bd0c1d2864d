#include "session/ledger/table_hint.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/json/writer.h"
#include "base/text.h"
#include "session/history/file_lists.h"
#include "session/history/withdrawn_text.h"
#include "session/instructions/structure.h"

namespace hearth::session {
namespace {

// Rows that might explain the change. Each is tried before it is offered.
std::vector<ClientFact> guesses_for(const Message& held, const Message& sent) {
  std::vector<ClientFact> guesses;
  const auto guess = [&](Habit habit, std::string pattern) { guesses.push_back({"", habit, std::move(pattern)}); };
  if (sent.role == Role::assistant && is_short_note(sent.text())) {
    guess(Habit::reply_fillers, pattern_for(sent.text()));
  }
  if (sent.role == Role::tool && is_short_note(sent.text()) && sent.text().size() < held.text().size()) {
    guess(Habit::pruned_results, pattern_for(sent.text()));
  }
  if (sent.role != Role::user) {
    return guesses;
  }
  guess(Habit::result_headers, pattern_for(first_line(sent.text())));
  constexpr std::size_t most_guesses = 16;
  for (const std::string_view text : {std::string_view(sent.text()), std::string_view(held.text())}) {
    for (const std::string_view line : split(text, '\n')) {
      if (const std::string_view tag = opening_tag(line); !tag.empty() && guesses.size() < most_guesses) {
        // A block that is gone is harmless only if a newer one replaces it, as with a description of the machine.
        guess(contains(sent.text(), fmt::format("</{}>", tag)) ? Habit::owned_tags : Habit::environment_tags,
              std::string(tag));
      }
    }
  }
  return guesses;
}

// With the row, the two must count as the same message, and the user's own words must remain part of it.
bool would_repair(const Entry& held, const Entry& sent, const ClientFact& row) {
  const ClientTable extended({row});
  const MessageKeys held_keys = keys_of(held.message, *held.instructions, nullptr, extended);
  const MessageKeys sent_keys = keys_of(sent.message, *sent.instructions, nullptr, extended);
  return sent_keys.is_key && stands_for(held.message, held_keys, sent.message, sent_keys, extended);
}

}  // namespace

std::string pattern_for(std::string_view line) {
  std::string pattern;
  std::string word;
  for (const char letter : std::string(trim(line)) + ' ') {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0) {
      word += letter;
      continue;
    }
    pattern += word.find_first_of("0123456789") == std::string::npos ? word : "*";
    pattern += letter;
    word.clear();
  }
  pattern.pop_back();
  return pattern;
}

std::string table_entry(std::string_view client, Habit habit, std::string_view pattern) {
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '-'; };
  const bool is_name = !client.empty() && std::ranges::all_of(client, is_plain);
  // JSON's strings are valid in TOML too.
  return fmt::format("[clients.{}]\n{} = [{}]", is_name ? to_lower_ascii(client) : "mine", name_of(habit),
                     json::quote(pattern));
}

std::string table_entry_for(const Difference& difference, std::string_view client) {
  if (difference.part != Difference::Part::message) {
    return "";
  }
  const Entry& held = *difference.held_entry;
  const Entry& sent = *difference.received_entry;
  for (const ClientFact& row : guesses_for(held.message, sent.message)) {
    if (row.pattern != "*" && would_repair(held, sent, row)) {
      return table_entry(client, row.habit, row.pattern);
    }
  }
  const auto has_files = [](const Entry& entry) {
    const std::vector<ListedFile> files = read_fenced_files(entry.message.text(), FileList::editable);
    return entry.message.role == Role::user && files.size() > 1;
  };
  // A list that the user typed would have been answered by the model, and this one by the client itself.
  const Entry* reply = difference.held_reply;
  if (has_files(held) && has_files(sent) && first_line(held.message.text()) == first_line(sent.message.text()) &&
      reply != nullptr && reply->kind == EntryKind::message && is_short_note(reply->message.text())) {
    return fmt::format("{}\n{} = [{}]", table_entry(client, Habit::file_lists, first_line(sent.message.text())),
                       name_of(Habit::acknowledgements), json::quote(trim(reply->message.text())));
  }
  return "";
}

}  // namespace hearth::session
