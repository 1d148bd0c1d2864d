#pragma once

#include <cstdint>
#include <set>

#include "session/history/entry.h"
#include "session/history/indexed_conversation.h"

namespace hearth::session {

// How far a branch is from a request, in the text that may differ between two conversations with the same key
// messages: instructions, tools, owned blocks, files, thinking and pruned results. Both sets hold hashes of lines and
// of their words. Lines that only tell the time are left out, because they say nothing of whose conversation it is.
struct Distance {
  std::set<std::uint64_t> missing;  // The request has these, and the branch never had them.
  std::set<std::uint64_t> foreign;  // The model would go on reading these, although the request does not have them.

  // Counting lines is not enough: a stranger can differ in fewer lines than the conversation's own last turn does.
  // So the closer branch must have all that the other has of the request.
  [[nodiscard]] bool is_clearly_closer_than(const Distance& other) const;
};

// The request's side of a distance, which is worked out once for all candidates.
class DistanceMeter {
 public:
  DistanceMeter(const IndexedConversation& request, const ClientTable& clients);

  // Thinking counts only in the first `shared` key messages, which all rivals hold. Otherwise a branch would seem
  // farther just for being longer.
  [[nodiscard]] Distance to(const Entry& base, std::size_t shared) const;

 private:
  const ClientTable& clients_;
  std::set<std::uint64_t> past_;   // A stored branch could have these lines.
  std::set<std::uint64_t> whole_;  // These include the lines of the messages that are not answered yet.
};

}  // namespace hearth::session
