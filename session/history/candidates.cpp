#include "session/history/candidates.h"

#include <algorithm>

#include "session/instructions/line_diff.h"

namespace hearth::session {
namespace {

// This bounds the work when very many conversations open alike.
constexpr std::uint32_t most_candidates = 64;
// A conversation's own branch can be this many key messages shallower than a stranger's, if its client wrote the
// last replies itself.
constexpr std::size_t spare_depth = 4;

std::size_t size_of(const Message& reply) {
  std::size_t bytes = reply.text().size();
  for (const ToolCall& call : reply.calls) {
    bytes += call.arguments.size();
  }
  return bytes;
}

// Whether a branch that holds only `depth` key messages would lose to this candidate in any case.
bool outweighs(const Candidate& candidate, std::size_t depth) {
  return candidate.sampled_after(depth) >= distinctive_bytes || depth + spare_depth < candidate.kept;
}

class Collector {
 public:
  Collector(History& history, const IndexedConversation& request, std::string_view hint)
      : history_(history), request_(request), hint_(hint) {}

  Candidates run() {
    search(false);
    // Some clients rewrite the ids of calls, so a search that fell short is repeated without them.
    const auto holds_the_past = [&](const Candidate& one) { return one.kept == request_.answered; };
    const Path& whole = request_.paths.back();
    if (whole.with_ids != whole.without_ids && std::ranges::none_of(result_.found, holds_the_past)) {
      search(true);
    }
    consider_latest_branch();
    std::ranges::stable_sort(result_.found, std::greater(), &Candidate::kept);
    return std::move(result_);
  }

 private:
  void search(bool ignores_ids) {
    for (std::size_t depth = request_.key_count(); depth > 0; --depth) {
      const auto wins = [&](const Candidate& one) { return outweighs(one, depth); };
      // Past a side request's branch, the search goes on for the branch of the agent itself.
      const auto ends_search = [&](const Candidate& one) { return one.is_same_agent && wins(one); };
      if (std::ranges::any_of(result_.found, ends_search)) {
        return;
      }
      PathQuery query{request_.paths[depth], ignores_ids, std::nullopt, hint_, most_candidates + 1};
      std::vector<Hash> ids = history_.entries().at(query);
      if (ids.size() + loaded_ > most_candidates) {
        result_.is_incomplete = result_.is_incomplete || std::ranges::none_of(result_.found, wins);
        // There are too many branches to load, so the search narrows to those with exactly the same instructions.
        query.instructions_key = request_.instructions_key;
        ids = history_.entries().at(query);
      }
      for (const Hash& id : ids) {
        consider(id);
      }
      if (loaded_ > most_candidates) {
        return;
      }
    }
  }

  // A session that was rendered afresh many times has no rows for the middle of its latest branch (see branch_rows.h),
  // so a rewind to there finds only older branches. But the latest is the one that is cached.
  void consider_latest_branch() {
    if (result_.found.empty()) {
      return;
    }
    const Candidate& deepest = *std::ranges::max_element(result_.found, {}, &Candidate::kept);
    const auto session = history_.ledger().session(request_.tenant, deepest.tip->session);
    const EntryRef tip = session.ok() && !result_.seen.contains(session->tip) ? history_.find(session->tip) : nullptr;
    if (!tip) {
      return;
    }
    const Candidate latest = compare_branch(tip, request_, history_.clients());
    if (latest.kept < deepest.kept || latest.key_entries.empty() || history_.has_row(latest.key_entries.back()->id)) {
      return;
    }
    const Hash id = latest.key_entries.back()->id;
    consider(id);
    std::ranges::stable_partition(result_.found, [&](const Candidate& one) { return one.tip->id == id; });
  }

  void consider(const Hash& id) {
    const EntryRef tip = result_.seen.contains(id) ? nullptr : history_.find(id);
    if (!tip) {
      return;
    }
    ++loaded_;
    // An entry above this one belongs to the same conversation, and can do no better.
    for (const Entry* entry = tip.get(); entry != nullptr && result_.seen.insert(entry->id).second;) {
      entry = entry->above();
    }
    Candidate candidate = compare_branch(tip, request_, history_.clients());
    if (!candidate.key_entries.empty() && candidate.key_entries.back()->holds_first_request()) {
      std::erase_if(result_.found, [&](const Candidate& other) { return tip->descends_from(*other.tip); });
      result_.found.push_back(std::move(candidate));
    }
  }

  History& history_;
  const IndexedConversation& request_;
  std::string_view hint_;
  Candidates result_;
  std::size_t loaded_ = 0;
};

}  // namespace

std::size_t Candidate::sampled_after(std::size_t depth) const {
  std::size_t bytes = 0;
  for (std::size_t index = depth; index < kept; ++index) {
    bytes += sampled_bytes[index] > 0 && has_same_ids[index] ? distinctive_bytes : sampled_bytes[index];
  }
  return bytes;
}

bool Candidate::is_clearly_behind(const Candidate& other) const {
  for (std::size_t index = 0; index < std::min(kept, other.kept); ++index) {
    if (other.sampled_bytes[index] > 0 && other.has_same_ids[index] && !has_same_ids[index]) {
      return true;
    }
  }
  const bool was_edited = key_entries.size() < tip->key_count() && tip->session == other.tip->session;
  return outweighs(other, kept) || (was_edited && kept < other.kept);
}

Candidate compare_branch(const EntryRef& tip, const IndexedConversation& request, const ClientTable& clients) {
  Candidate candidate{.tip = tip};
  for (const Entry* entry : tip->key_entries()) {
    const std::size_t index = candidate.key_entries.size();
    if (index == request.key_count() || !stands_for(entry->message, entry->keys(), request.key_message(index),
                                                    request.key_message_keys(index), clients)) {
      break;
    }
    candidate.key_entries.push_back(entry->shared_from_this());
    const std::vector<ToolCall>& calls = entry->message.calls;
    candidate.sampled_bytes.push_back(entry->kind == EntryKind::reply ? size_of(entry->message) : 0);
    candidate.has_same_ids.push_back(!calls.empty() && calls.front().id == request.key_message(index).calls.front().id);
  }
  candidate.kept = std::min(candidate.key_entries.size(), request.answered);
  const Entry& base = candidate.kept > 0 ? *candidate.key_entries[candidate.kept - 1] : *tip;
  // A reply that hearth did not sample may be an example that the client wrote. It proves whose conversation this is
  // only if the message after it matches too.
  candidate.has_evidence =
      candidate.kept > 0 && (base.has_sampled_reply() || candidate.kept >= std::size_t{base.first_request_keys} + 2);
  candidate.is_same_agent = is_same_agent(*base.instructions, request.conversation.instructions);
  return candidate;
}

Candidates collect_candidates(History& history, const IndexedConversation& request, std::string_view hint) {
  return Collector(history, request, hint).run();
}

}  // namespace hearth::session
