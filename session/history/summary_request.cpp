#include "session/history/summary_request.h"

#include "base/text.h"
#include "session/history/candidates.h"
#include "session/history/changes.h"
#include "session/history/transcript.h"
#include "session/instructions/structure.h"

namespace hearth::session {
namespace {

// These are all the words that hearth adds. bench/summaries.py measures their effect, so run it after changing any.
constexpr std::string_view no_tools_notice = "Do not call a tool in this reply.";
constexpr std::string_view history_pointer = "(See all the messages above.)";

bool asks_for_summary(std::string_view text, const ClientTable& clients) {
  return clients.matches(Habit::summary_openings, first_line(trim(text)));
}

// Puts the client's system prompt, if it is a new one, at the top of its last message. A small model would take a
// system message here for the start of another conversation, and summarise nothing of this one.
Conversation with_instructions(const Conversation& request, const Entry& base, std::vector<Message> messages) {
  Content words = request.instructions == *base.instructions ? "" : trim(request.instructions);
  words.append_block(no_tools_notice);
  words.append_block(std::move(messages.back().content));
  messages.back().content = std::move(words);
  return {.instructions = *base.instructions, .messages = std::move(messages), .prefill = request.prefill};
}

// What a request's text has beside the part of its transcript that the session holds.
struct BesideTranscript {
  std::string_view further_history;
  std::string instructions;
};

// A model that finds an empty or a short transcript in the instructions summarises just that. So the tags around the
// transcript go with it, and the messages that the session lacks are set apart, to stand right after those that it has.
BesideTranscript take_out_transcript(std::string_view text, const TranscriptMatch& covered) {
  std::string_view before = trim(text.substr(0, covered.begin));
  std::string_view after = text.substr(covered.end);
  const std::string_view last_line = before.substr(before.rfind('\n') + 1);
  const std::string closing = fmt::format("\n</{}>", opening_tag(last_line));
  std::string_view further;
  if (const std::size_t close = after.rfind(closing);
      close != std::string_view::npos && last_line == fmt::format("<{}>", opening_tag(last_line))) {
    before = trim(before.substr(0, before.size() - last_line.size()));
    further = after.substr(0, close);
    after.remove_prefix(close + closing.size());
  } else if (!before.empty() && trim(after).starts_with('[')) {
    // The instructions came first, so the transcript runs to the end.
    further = std::exchange(after, "");
  }
  std::string instructions(before);
  // Words such as "Here is the conversation:" need something to point at.
  instructions += before.empty() ? "" : fmt::format("\n{}", history_pointer);
  append_block(instructions, trim(after));
  return {trim(further), std::move(instructions)};
}

std::optional<SummaryRequest> with_messages(const IndexedConversation& request, const Match& match,
                                            const PlanOptions& options, const ClientTable& clients) {
  const Conversation& sent = request.conversation;
  if (!match.session || match.key_entries.empty() || (!match.base && match.doubt != doubt::another_agent)) {
    return std::nullopt;
  }
  const Candidate held = compare_branch(match.key_entries.back(), request, clients);
  if (!held.has_evidence) {
    return std::nullopt;
  }
  const EntryRef& base = held.key_entries[held.kept - 1];
  // Other instructions that do not ask for a summary are a new role for the model, and must be all that it reads.
  const bool is_summary = sent.instructions == *base->instructions
                              ? asks_for_summary(sent.messages.back().text(), clients) ||
                                    clients.matches(Habit::summarising_agents, options.user_agent)
                              : !held.is_same_agent && asks_for_summary(sent.instructions, clients);
  if (!is_summary || base->tools->empty()) {
    return std::nullopt;
  }
  // No update is written, so the messages must not have changed in any way that the model would have to be told of.
  const Conversation same_head{.instructions = *base->instructions, .tools = *base->tools, .messages = sent.messages};
  const Changes changes = find_changes(*base, IndexedConversation(request.tenant, same_head, clients), clients);
  if (changes.obstacle || !changes.blocks.empty() || !changes.files.empty()) {
    return std::nullopt;
  }
  const auto first_new = sent.messages.begin() + static_cast<std::ptrdiff_t>(request.messages_through(held.kept));
  return SummaryRequest{*match.session, base, with_instructions(sent, *base, {first_new, sent.messages.end()})};
}

// A client compacts the session that it has just been working in.
std::vector<SessionRecord> sessions_to_search(const History& history, std::string_view tenant,
                                              const std::string& hint) {
  constexpr std::uint32_t most_sessions = 16;
  std::vector<SessionRecord> sessions = history.ledger().sessions(tenant, most_sessions).value_or({});
  if (auto own = hint.empty() ? std::nullopt : history.ledger().session_with_hint(tenant, hint)) {
    std::erase_if(sessions, [&](const SessionRecord& other) { return other.hint != hint || other.id == own->id; });
    sessions.push_back(*std::move(own));
  }
  std::erase_if(sessions,
                [&](const SessionRecord& other) { return !hint.empty() && !other.hint.empty() && other.hint != hint; });
  return sessions;
}

std::optional<SummaryRequest> with_transcript(History& history, const IndexedConversation& request,
                                              const PlanOptions& options) {
  const Conversation& sent = request.conversation;
  const ClientTable& clients = history.clients();
  const std::string& text = sent.messages.front().text();
  // A judge or a filter is given transcripts too, and must not read them as the agent that it judges.
  if (sent.messages.front().content.has_media() ||
      !(asks_for_summary(sent.instructions.empty() ? text : sent.instructions, clients) ||
        clients.matches(Habit::summarising_agents, options.user_agent))) {
    return std::nullopt;
  }
  std::optional<SummaryRequest> best;
  TranscriptMatch covered;
  bool has_rival = false;
  for (SessionRecord& session : sessions_to_search(history, request.tenant, options.identity.hint)) {
    const EntryRef tip = history.find(session.tip);
    const auto found = tip && !tip->tools->empty() ? find_in_transcript(*tip, text, clients) : std::nullopt;
    if (found && found->end > covered.end) {
      best = SummaryRequest{
          .session = std::move(session), .base = found->last->shared_from_this(), .has_transcript = true};
      covered = *found;
      has_rival = false;
    } else if (found && found->end == covered.end) {
      // Two sessions with the same messages may differ in what the transcript leaves out, such as whose they are.
      has_rival = has_rival || found->last->branch_tokens() != covered.last->branch_tokens();
    }
  }
  if (!best || has_rival) {
    return std::nullopt;
  }
  BesideTranscript beside = take_out_transcript(text, covered);
  std::vector<Message> messages;
  if (!beside.further_history.empty()) {
    messages.push_back({.content = beside.further_history});
  }
  messages.push_back({.content = std::move(beside.instructions)});
  best->rest = with_instructions(sent, *best->base, std::move(messages));
  return best;
}

}  // namespace

std::optional<SummaryRequest> find_summary_request(History& history, const IndexedConversation& request,
                                                   const Match& match, const PlanOptions& options) {
  const Conversation& sent = request.conversation;
  if (!sent.tools.empty() || sent.messages.empty() || sent.messages.back().role != Role::user) {
    return std::nullopt;
  }
  return sent.messages.size() == 1 ? with_transcript(history, request, options)
                                   : with_messages(request, match, options, history.clients());
}

}  // namespace hearth::session
