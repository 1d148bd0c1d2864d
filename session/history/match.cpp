#include "session/history/match.h"

#include <algorithm>

#include "base/text.h"
#include "session/history/candidates.h"
#include "session/history/distance.h"
#include "session/instructions/line_diff.h"

namespace hearth::session {
namespace {

// Step 2 of the overview in match.h.
void drop_the_outweighed(std::vector<Candidate>& candidates) {
  const std::vector<Candidate> all = candidates;
  std::erase_if(candidates, [&](const Candidate& one) {
    return std::ranges::any_of(all, [&](const Candidate& other) {
      // A side request's branch may be ahead of the agent's own in the same session, and that one is still wanted.
      const bool is_rival = other.is_same_agent || !one.is_same_agent || one.tip->session != other.tip->session;
      return is_rival && one.is_clearly_behind(other);
    });
  });
}

// Returns whether one of those dropped was in a session of its own. That may be the request's conversation, which has
// just changed its mode, and then the rest are strangers.
bool drop_other_agents(std::vector<Candidate>& candidates) {
  const auto others = std::ranges::stable_partition(candidates, &Candidate::is_same_agent);
  const std::span same(candidates.begin(), others.begin());
  if (same.empty()) {
    return false;
  }
  const bool drops_a_session = std::ranges::any_of(others, [&](const Candidate& other) {
    return std::ranges::none_of(same, [&](const Candidate& one) { return one.tip->session == other.tip->session; });
  });
  candidates.erase(others.begin(), others.end());
  return drops_a_session;
}

class Matcher {
 public:
  Matcher(History& history, const IndexedConversation& request, const Identity& identity)
      : history_(history), request_(request), identity_(identity) {
    match_.first_request_keys = static_cast<std::uint32_t>(request.key_count());
  }

  Match run() {
    follow_the_minted_id();
    if (!identity_.session.empty()) {
      return std::move(match_);
    }
    if (!match_.session) {
      Candidates candidates = collect_candidates(history_, request_, identity_.hint);
      choose(candidates);
      if (!match_.session || match_.doubt == doubt::no_evidence) {
        follow_a_fingerprint(candidates.seen);
      }
      follow_the_hint();
    }
    // A rewind or a changed reply departs from the session's latest branch.
    if (const EntryRef tip = match_.session ? history_.find(match_.session->tip) : nullptr;
        tip && tip->descends_from(*match_.previous)) {
      match_.previous = tip;
    }
    return std::move(match_);
  }

 private:
  // False if the entry's session is gone, or the client has given it another id.
  bool join_session_of(const EntryRef& entry) {
    auto session = history_.ledger().session(request_.tenant, entry->session);
    if (!session.ok() || (!identity_.hint.empty() && !session->hint.empty() && session->hint != identity_.hint)) {
      return false;
    }
    match_.session = *std::move(session);
    match_.previous = entry;
    match_.doubt = doubt::no_evidence;
    return true;
  }

  // Step 4.
  void take(Candidate& candidate) {
    if (!join_session_of(candidate.tip)) {
      return;
    }
    if (!candidate.is_same_agent) {
      match_.doubt = doubt::another_agent;
    } else if (candidate.has_evidence) {
      match_.base = candidate.key_entries[candidate.kept - 1];
      match_.doubt = "";
    }
    // A request that brings several replies which hearth never saw may be another conversation with more examples.
    std::size_t unseen_replies = 0;
    for (std::size_t index = candidate.key_entries.size(); index < request_.answered; ++index) {
      unseen_replies += request_.key_message(index).role == Role::assistant ? 1 : 0;
    }
    if (!candidate.key_entries.empty() && (candidate.has_evidence || unseen_replies <= 1)) {
      match_.first_request_keys = std::min(match_.first_request_keys, candidate.key_entries.back()->first_request_keys);
    }
    match_.key_entries = std::move(candidate.key_entries);
  }

  void follow_the_minted_id() {
    if (const EntryRef entry = identity_.known_entry ? history_.find(*identity_.known_entry) : nullptr) {
      Candidate candidate = compare_branch(entry, request_, history_.clients());
      candidate.has_evidence = candidate.kept > 0;
      take(candidate);
    }
  }

  // Whether all that the request shares with the candidate is a greeting such as "hi" and a stock answer to it. A
  // client may hold that exchange without hearth having seen it, unless its session header says otherwise.
  [[nodiscard]] bool shares_only_a_greeting(const Candidate& candidate) const {
    constexpr std::size_t longest_greeting = 5;
    constexpr std::size_t longest_answer = 80;
    const std::size_t opening = candidate.key_entries.back()->first_request_keys;
    if (candidate.kept != opening + 1 || candidate.has_same_ids[opening] || opening == 0 ||
        candidate.sampled_bytes[opening] > longest_answer ||
        trim(request_.key_message(opening - 1).text()).size() > longest_greeting) {
      return false;
    }
    const auto session = history_.ledger().session(request_.tenant, candidate.tip->session);
    return identity_.hint.empty() || !session.ok() || session->hint.empty();
  }

  // Step 3.
  void choose(Candidates& candidates) {
    std::vector<Candidate>& found = candidates.found;
    // A request with no reply past a candidate's first request is a first request itself, and so a retry at best.
    std::erase_if(found, [&](const Candidate& one) { return !goes_on_from(one) && !is_retry_of(one); });
    drop_the_outweighed(found);
    if (found.empty()) {
      return;
    }
    const bool has_unweighed_rivals = drop_other_agents(found) || candidates.is_incomplete;
    const bool is_weak = has_unweighed_rivals || shares_only_a_greeting(found.front());
    if (found.size() == 1 && !is_weak) {
      take(found.front());
      return;
    }
    const DistanceMeter meter(request_, history_.clients());
    // Thinking is compared only when there are rivals to tell apart. A lone candidate's thinking came from messages
    // that the request has too, so it is no sign of a stranger.
    const std::size_t shared = found.size() > 1 ? found.back().kept : 0;
    std::vector<Distance> distances;
    distances.reserve(found.size());
    for (const Candidate& one : found) {
      distances.push_back(meter.to(*one.key_entries[std::max(one.kept, std::size_t{1}) - 1], shared));
    }
    const auto size_of = [](const Distance& one) { return std::pair(one.missing.size(), one.foreign.size()); };
    const auto closest = std::ranges::min_element(distances, {}, size_of);
    const auto is_farther = [&](const Distance& other) { return closest->is_clearly_closer_than(other); };
    // A branch with no foreign text is safe to go on from, whoever it belongs to.
    const bool beats_rivals = found.size() > 1 && !has_unweighed_rivals && std::ranges::all_of(distances, is_farther);
    const auto is_in_first_session = [&](const Candidate& one) { return one.tip->session == found[0].tip->session; };
    if (closest->foreign.empty() || beats_rivals) {
      take(found[static_cast<std::size_t>(closest - distances.begin())]);
    } else if (!is_weak && std::ranges::all_of(found, is_in_first_session)) {
      is_latest_state(found) ? take(found.front()) : take_what_all_share(found);
    }
  }

  // Among branches of one session, tells whether the first is where the session stands now, and holds a whole turn of
  // the request that the others lack. They are then its earlier states, as when an agent has changed its mode since.
  [[nodiscard]] bool is_latest_state(const std::vector<Candidate>& found) const {
    const Candidate& first = found.front();
    const auto session = history_.ledger().session(request_.tenant, first.tip->session);
    const EntryRef tip = session.ok() ? history_.find(session->tip) : nullptr;
    const auto is_earlier = [&](const Candidate& other) { return other.kept + 2 <= first.kept; };
    return first.has_evidence && tip && tip->descends_from(*first.tip) &&
           std::ranges::all_of(found.begin() + 1, found.end(), is_earlier);
  }

  // Branches of one session that cannot be told apart are all safe up to where they part.
  void take_what_all_share(const std::vector<Candidate>& found) {
    std::span<const EntryRef> shared = found.front().key_entries;
    for (const Candidate& one : found) {
      const auto parting = std::ranges::mismatch(
          shared, one.key_entries, [](const EntryRef& left, const EntryRef& right) { return left->id == right->id; });
      shared = {shared.begin(), parting.in1};
    }
    if (!shared.empty()) {
      Candidate common = compare_branch(shared.back(), request_, history_.clients());
      take(common);
    } else if (join_session_of(found.front().tip)) {
      match_.doubt = doubt::several_fit;
    }
  }

  [[nodiscard]] bool goes_on_from(const Candidate& candidate) const {
    return candidate.has_evidence || request_.answered > candidate.key_entries.back()->first_request_keys;
  }

  [[nodiscard]] bool is_retry_of(const Candidate& candidate) const {
    const Entry& head = candidate.tip->head();
    const auto is_as_sent = [&](const EntryRef& entry) {
      return entry->keys().exact == request_.key_message_keys(entry->key_count() - 1).exact;
    };
    return *head.instructions == request_.conversation.instructions &&
           head.tools->identity() == initial_tools(request_.conversation).identity() &&
           std::ranges::all_of(candidate.key_entries, is_as_sent);
  }

  // After an edit near the top, a later message gives the session away if no other session has it.
  void follow_a_fingerprint(const std::set<Hash>& already_weighed) {
    constexpr std::size_t messages_tried = 16;
    constexpr std::uint32_t entries_tried = 8;
    const std::size_t first = std::max(request_.answered, messages_tried + 1) - messages_tried;
    for (std::size_t index = request_.answered; index-- > first;) {
      const Hash mark = fingerprint(request_.tenant, request_.key_message(index), request_.key_message_keys(index),
                                    request_.key_message_keys(index - 1));
      std::vector<EntryRef> entries;
      for (const Hash& id : history_.entries().with_fingerprint(mark, entries_tried)) {
        entries.push_back(history_.find(id));
      }
      const auto is_in_one_session = [&](const EntryRef& entry) {
        return entry && entry->session == entries.front()->session && !was_rejected(*entry, already_weighed);
      };
      if (!entries.empty() && std::ranges::all_of(entries, is_in_one_session) && join_session_of(entries.front())) {
        match_.key_entries = compare_branch(entries.front(), request_, history_.clients()).key_entries;
        if (!is_same_agent(*entries.front()->instructions, request_.conversation.instructions)) {
          match_.doubt = doubt::another_agent;
        }
        return;
      }
    }
  }

  // An entry that was weighed and fitted had its chance in step 3.
  [[nodiscard]] bool was_rejected(const Entry& entry, const std::set<Hash>& already_weighed) const {
    return already_weighed.contains(entry.id) &&
           compare_branch(entry.shared_from_this(), request_, history_.clients()).kept >= entry.key_count();
  }

  // After a compaction only the client's id and the head are left. A side request has the id but another head.
  void follow_the_hint() {
    const auto session = match_.session || identity_.hint.empty()
                             ? std::nullopt
                             : history_.ledger().session_with_hint(request_.tenant, identity_.hint);
    const EntryRef tip = session ? history_.find(session->tip) : nullptr;
    if (tip && is_same_agent(*tip->instructions, request_.conversation.instructions) && join_session_of(tip)) {
      match_.key_entries = compare_branch(tip, request_, history_.clients()).key_entries;
    }
  }

  History& history_;
  const IndexedConversation& request_;
  const Identity& identity_;
  Match match_;
};

}  // namespace

Match find_match(History& history, const IndexedConversation& request, const Identity& identity) {
  return Matcher(history, request, identity).run();
}

}  // namespace hearth::session
