#pragma once

#include <optional>
#include <string>
#include <vector>

#include "session/history/history.h"
#include "session/history/indexed_conversation.h"

// Finds the stored conversation that a request continues. Most clients send no id, so this goes by content, and a
// wrong answer would show one conversation another's text. When in doubt it gives no base, which costs only time.
//
//   1. Collect (candidates.cpp). Look up the branches that hold the request's key messages, deepest first. A branch
//      is a candidate only if the request repeats its whole first request, and its session header is not another.
//   2. Weigh the evidence. Only what a conversation gained after its first request counts. A candidate drops out if
//      another shares clearly more sampled text with the request.
//   3. Choose (distance.cpp). Of those that remain, one must be clearly closest in the text that a repair would
//      leave in the context.
//   4. The winner becomes the base of a repair if it has evidence and is the same agent. Otherwise it only names
//      the session for the ledger, as do a later message's fingerprint and the session header if nothing won.
//
// For example, a shop's assistant has stored two conversations, in which hearth sampled the same greeting:
//
//   A   system "... Customer: Ann  Request: 17"    user "hi"   reply "Hello!"
//   B   system "... Customer: Bob  Request: 18"    user "hi"   reply "Hello!"
//
// A request arrives with "Customer: Ann  Request: 19", "hi", "Hello!" and "Where is my parcel?". Both are candidates,
// with equal evidence. A lacks only the request's line "Request: 19", and B lacks that and "Customer: Ann", so A is
// clearly closest. Had the request said "Customer: Cy", neither would be, and it would start a new session.
namespace hearth::session {

// What a client says of a request's place, beside its content.
struct Identity {
  std::string hint;                 // The client's own id for the conversation.
  std::optional<Hash> known_entry;  // It was reached through an id that hearth minted, which is proof.
  std::string session;              // If this is given, no other session is considered.
};

// These are stored in the ledger, and its advice depends on which one it was.
namespace doubt {
constexpr std::string_view no_evidence = "no reply proved that it is the same conversation";
constexpr std::string_view another_agent = "under half of it is as before, so it was read as another agent's";
constexpr std::string_view several_fit = "several stored conversations fitted equally well";
}  // namespace doubt

// Where a request stands in the history.
struct Match {
  std::optional<SessionRecord> session;  // A new conversation has none.
  std::vector<EntryRef> key_entries;     // They stand for the request's first key messages.
  EntryRef base;                         // The entry to go on from, if the request may be repaired.
  std::string_view doubt;                // Why there is a session but no base.
  EntryRef previous;                     // The end of the branch that the request continues or departs from.
  std::uint32_t first_request_keys = 0;  // What the request's new entries record; see `EntryRecord`.
};

[[nodiscard]] Match find_match(History& history, const IndexedConversation& request, const Identity& identity);

}  // namespace hearth::session
