#pragma once

#include <set>
#include <vector>

#include "session/history/match.h"

namespace hearth::session {

// Sampled text of this length is taken to belong to one conversation. A shorter reply may be anybody's greeting.
constexpr std::size_t distinctive_bytes = 40;

// A stored branch, and how much of the request it holds.
struct Candidate {
  EntryRef tip;
  std::vector<EntryRef> key_entries;  // They stand for the request's first key messages.
  // This counts the key entries up to the request's last reply. Later messages are new, and so prove nothing.
  std::size_t kept = 0;
  bool has_evidence = false;  // The match goes past the first request, which other conversations may share.
  bool is_same_agent = false;
  // For each key entry: its size if hearth sampled it, and whether its calls have the ids that the request has.
  std::vector<std::size_t> sampled_bytes;
  std::vector<bool> has_same_ids;

  // The size of the sampled replies after the first `depth` key messages. An id that came back is distinctive.
  [[nodiscard]] std::size_t sampled_after(std::size_t depth) const;
  // Whether `other` holds clearly more of the request, such as distinctive sampled text. A branch that holds the same
  // text as the client's copy is not behind: it may be the conversation's own, rendered afresh.
  [[nodiscard]] bool is_clearly_behind(const Candidate& other) const;
};

struct Candidates {
  std::vector<Candidate> found;  // Deepest first, and newest first at one depth.
  bool is_incomplete = false;    // There were too many to weigh them all.
  std::set<Hash> seen;           // The entries that were looked at, whether they fitted or not.
};

[[nodiscard]] Candidate compare_branch(const EntryRef& tip, const IndexedConversation& request,
                                       const ClientTable& clients);
[[nodiscard]] Candidates collect_candidates(History& history, const IndexedConversation& request,
                                            std::string_view hint);

}  // namespace hearth::session
