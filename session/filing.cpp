#include "session/filing.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "session/history/file_lists.h"
#include "session/history/owned_text.h"

namespace hearth::session {
namespace {

std::string title_of(const Conversation& conversation, const ClientTable& clients) {
  // Agents put their own blocks before the user's words, so the title is the last line that opens the conversation.
  // Aider's opens after its examples and its list of files.
  const std::vector<Message>& messages = conversation.messages;
  const auto lists_files = [&](const Message& message) { return !read_file_list(message.text, clients).empty(); };
  std::string title;
  for (auto message = std::ranges::find_if(messages.rbegin(), messages.rend(), lists_files).base();
       message != messages.end(); ++message) {
    if (message->role == Role::assistant && !title.empty()) {
      break;
    }
    const std::string typed =
        message->role == Role::user ? split_user_text(message->text, conversation.instructions, clients).typed : "";
    title = typed.empty() ? title : shorten(first_line(typed), 100);
  }
  return title;
}

// What follows the colon in an upstream's failure is its own words, which may quote the conversation.
std::string_view fit_for_the_log(const LedgerRow& row, const Error& error) {
  const bool may_quote = !row.upstream.empty() && row.outcome == Outcome::failed;
  return std::string_view(error.message).substr(0, may_quote ? error.message.find(": ") : std::string::npos);
}

}  // namespace

LedgerRow open_row(const Origin& origin, std::string model, Time now) {
  return {.id = origin.request_id,
          .tenant = origin.tenant,
          .api = origin.api,
          .model = std::move(model),
          .started_at = now,
          .response_cache = origin.response_cache,
          .embedding_seconds = origin.embedding_seconds,
          .embedding_cost = origin.embedding_cost,
          .question_key = origin.question_key,
          .gist_key = origin.gist_key};
}

SessionRecord session_after(const Plan& plan, const TurnRequest& request, const LedgerRow& row, Time now,
                            const ClientTable& clients) {
  const Origin& origin = request.origin;
  const ClientFact* known = clients.find(Habit::prompt_openings, first_line(request.conversation.instructions));
  SessionRecord session =
      plan.match.session.value_or(SessionRecord{.id = plan.session,
                                                .tenant = origin.tenant,
                                                .client = known != nullptr ? known->client : origin.client,
                                                .created_at = row.started_at});
  session.title = session.title.empty() ? title_of(request.conversation, clients) : session.title;
  session.hint = origin.session_hint.empty() ? session.hint : origin.session_hint;
  session.used_at = now;
  session.model = row.model;
  session.upstream = row.upstream.empty() || row.outcome == Outcome::failed ? session.upstream : row.upstream;
  return session;
}

void log_turn(const LedgerRow& row, const Status& status) {
  log::info(
      "{} {}: {} of {} tokens cached{}, {} out, {:.2f} s, {}", row.session, row.id,
      row.unreported_tokens > 0 ? "an unknown number" : std::to_string(row.cached_tokens), row.prompt_tokens,
      row.cause == Cause::none ? "" : fmt::format(", {} recomputed ({})", row.recomputed_tokens, name_of(row.cause)),
      row.output_tokens, row.total_seconds, status.ok() ? name_of(row.outcome) : fit_for_the_log(row, status.error()));
}

}  // namespace hearth::session
