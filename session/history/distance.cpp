#include "session/history/distance.h"

#include <algorithm>
#include <iterator>

#include "base/text.h"
#include "session/instructions/structure.h"
#include "session/instructions/wording.h"

namespace hearth::session {
namespace {

// A line may begin with the date and go on about a person, so every word after its label must be part of a date or
// time.
bool only_tells_the_time(std::string_view line, const ClientTable& clients) {
  constexpr std::string_view known =
      " today s current date time and is of at am pm utc gmt t z st nd rd th monday tuesday wednesday thursday friday "
      "saturday sunday january february march april may june july august september october november december ";
  if (!clients.matches(Habit::clock_lines, without_bullet(line))) {
    return false;
  }
  std::string letters(line.substr(std::min(line.size(), line.find_first_of(":>"))));
  std::ranges::replace_if(letters, [](char letter) { return letter >= '0' && letter <= '9'; }, ' ');
  const std::string words = as_words(letters);
  return std::ranges::all_of(split(words, ' '),
                             [&](std::string_view word) { return contains(known, " " + std::string(word)); });
}

struct LineGatherer {
  void add_text(std::string_view text) {
    for (const std::string_view line : split(text, '\n')) {
      if (trim(line).empty() || only_tells_the_time(line, clients)) {
        continue;
      }
      lines.insert(hash_text(trim(line)).low);
      // Each word is hashed too. If a line such as "Customer: Ann Request: 17" changes at every turn, only the word
      // "Ann" still shows whose conversation it is.
      for (const std::string_view word : split(trim(line), ' ')) {
        lines.insert(hash_text(word).low);
      }
    }
  }

  template <typename Parts>
  void add_parts(const Parts& parts) {
    for (const auto& part : parts) {
      add_text(part.text);
    }
  }

  void add_tools(const tools::ToolSet& tools) {
    for (const tools::ToolRef& tool : tools.all()) {
      lines.insert(tool->identity.low);
    }
  }

  void add_message(const MessageKeys& keys) {
    add_parts(keys.blocks);
    add_parts(keys.files);
    if (keys.is_result) {
      lines.insert(keys.content.low);
    }
  }

  const ClientTable& clients;
  std::set<std::uint64_t> lines;
};

}  // namespace

bool Distance::is_clearly_closer_than(const Distance& other) const {
  if (missing == other.missing) {
    return std::ranges::includes(other.foreign, foreign);
  }
  return std::ranges::includes(other.missing, missing) && foreign.size() <= other.foreign.size();
}

DistanceMeter::DistanceMeter(const IndexedConversation& request, const ClientTable& clients) : clients_(clients) {
  LineGatherer gatherer{clients};
  gatherer.add_text(request.conversation.instructions);
  gatherer.add_tools(request.conversation.tools);
  const std::size_t answered = request.messages_through(request.answered);
  for (std::size_t index = 0; index <= request.keys.size(); ++index) {
    if (index == answered) {
      past_ = gatherer.lines;
    }
    if (index < request.keys.size()) {
      gatherer.add_message(request.keys[index]);
      gatherer.add_text(request.conversation.messages[index].reasoning);
    }
  }
  whole_ = std::move(gatherer.lines);
}

Distance DistanceMeter::to(const Entry& base, std::size_t shared) const {
  LineGatherer held{clients_};
  for (const Entry* entry : base.branch()) {
    if (entry->sets_instructions()) {
      held.add_text(*entry->instructions);
    }
    if (entry->sets_tools()) {
      held.add_tools(*entry->tools);
    }
    held.add_message(entry->keys());
    held.add_text(entry->key_count() <= shared ? std::string_view(entry->message.reasoning) : "");
    held.add_parts(entry->file_edits);
    for (const SlotEdit& edit : entry->slot_edits) {
      held.add_parts(edit.blocks);
    }
  }
  Distance distance;
  std::ranges::set_difference(past_, held.lines, std::inserter(distance.missing, distance.missing.end()));
  std::ranges::set_difference(held.lines, whole_, std::inserter(distance.foreign, distance.foreign.end()));
  return distance;
}

}  // namespace hearth::session
