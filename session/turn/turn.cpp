#include "session/turn/turn.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "session/history/file_lists.h"
#include "session/history/owned_text.h"
#include "session/store/file_watch.h"

namespace hearth::session {
namespace {

std::string without_images(const Content& content) {
  std::string text;
  for (const ContentPart& part : content.parts()) {
    text += part.shows_image() ? "" : part.text;
  }
  return text;
}

std::string title_of(const Conversation& conversation, const ClientTable& clients) {
  // Agents put their own blocks before the user's words, so the title is the last line that opens the conversation.
  // Aider's opens after its examples and its list of files.
  const std::vector<Message>& messages = conversation.messages;
  const auto lists_files = [&](const Message& message) { return !read_file_list(message.text(), clients).empty(); };
  std::string title;
  for (auto message = std::ranges::find_if(messages.rbegin(), messages.rend(), lists_files).base();
       message != messages.end(); ++message) {
    if (message->role == Role::assistant && !title.empty()) {
      break;
    }
    const std::string words = message->role == Role::user ? without_images(message->content) : "";
    const std::string typed = split_user_text(words, conversation.instructions, clients).typed;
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

Turn::Turn(Pipeline& pipeline, const ChatModel& model, std::string model_name, const Hash& cache_identity,
           TurnRequest asked)
    : request(std::move(asked)),
      identity{.hint = request.origin.session_hint},
      result{.row = pipeline.open_row(request.origin, std::move(model_name))},
      pipeline_(pipeline),
      model_(model),
      cache_root_(cache_root_of(cache_identity, request.origin)) {
  const Origin& origin = request.origin;
  if (!origin.session.empty()) {
    identity = {.known_entry = origin.continues, .session = origin.session};
  }
  if (!origin.previous_request.empty()) {
    const auto previous = pipeline.store.ledger.request(origin.tenant, origin.previous_request);
    result.previous_request_found = previous.ok() && previous->id == origin.previous_request;
    identity.known_entry = result.previous_request_found ? std::optional(previous->reply_entry) : std::nullopt;
  }
}

Plan Turn::make_plan(PlanOptions options) {
  options.identity = identity;
  indexed_ =
      std::make_unique<IndexedConversation>(result.row.tenant, request.conversation, pipeline_.history.clients());
  return session::make_plan(pipeline_.history, model_, *indexed_, options);
}

void Turn::adopt(Plan plan) {
  plan_ = std::move(plan);
  if (!has_replied_) {
    result.row.session = plan_.session;
    result.row.previous_entry = plan_.match.previous ? plan_.match.previous->id : Hash();
  }
}

Diagnosis Turn::diagnose(CacheFacts facts) const {
  facts.model = result.row.model;
  facts.cache_root = cache_root_;
  facts.stability = stability();
  facts.now = result.row.started_at;
  facts.daemon_started = pipeline_.started_at;
  return {plan_, model_, pipeline_.history, facts};
}

Status Turn::admit() {
  // A turn that could not be recorded is not worth computing, or paying a provider for.
  if (const std::optional<Error> fault = pipeline_.store.watch().fault()) {
    return *fault;
  }
  const LedgerRow& row = result.row;
  HEARTH_ASSIGN(running, pipeline_.running.add({row.id, row.session, row.tenant, row.model, row.started_at,
                                                row.prompt_tokens, row.cached_tokens, row.cached_tokens}));
  return {};
}

Commit Turn::changes_after(const Reply& reply, bool is_complete) {
  const Origin& origin = request.origin;
  const LedgerRow& row = result.row;
  const ClientTable& clients = pipeline_.history.clients();
  const ClientFact* known = clients.find(Habit::prompt_openings, first_line(request.conversation.instructions));
  SessionRecord session =
      plan_.match.session.value_or(SessionRecord{.id = plan_.session,
                                                 .tenant = origin.tenant,
                                                 .client = known != nullptr ? known->client : origin.client,
                                                 .created_at = row.started_at});
  session.title = session.title.empty() ? title_of(request.conversation, clients) : session.title;
  session.hint = origin.session_hint.empty() ? session.hint : origin.session_hint;
  session.used_at = pipeline_.clock.now();
  session.model = row.model;
  session.upstream = row.upstream.empty() || row.outcome == Outcome::failed ? session.upstream : row.upstream;
  session.cache_root = cache_root_;
  session.cache_namespace = cache_namespace_of(origin);
  session.stability = stability();
  if (origin.session.empty() ? !plan_.is_summary : is_complete && !origin.aside) {
    session.tip = reply.entry->id;
    session.context_tokens = reply.context_tokens > 0 ? reply.context_tokens : session.context_tokens;
  }
  return {.session = std::move(session),
          .head_sample = std::exchange(plan_.head_sample, std::nullopt),
          .image_files = request.conversation.image_files};
}

Status Turn::save_round(const Reply& reply) {
  has_replied_ = true;
  identity.known_entry = reply.entry->id;
  return pipeline_.history.save(changes_after(reply, false), reply.entry, reply.paid_tokens);
}

Result<SessionRecord> Turn::commit(const Reply& reply, TurnListener* listener) {
  LedgerRow& row = result.row;
  const bool is_complete = keeps_stopped_reply || (row.outcome != Outcome::cancelled && row.outcome != Outcome::failed);
  Commit changes = changes_after(reply, is_complete);
  changes.response = is_complete && listener != nullptr ? listener->response_to_store(result) : std::nullopt;
  row.total_seconds = seconds();
  HEARTH_TRY(pipeline_.commit_turn(row, changes, reply.entry, reply.paid_tokens));
  return std::move(changes.session);
}

void Turn::end(const Status& status) {
  const LedgerRow& row = result.row;
  pipeline_.running.remove(row.id);
  log::info(
      "{} {}: {} of {} tokens cached{}, {} out, {:.2f} s, {}", row.session, row.id,
      row.unreported_tokens > 0 ? "an unknown number" : std::to_string(row.cached_tokens), row.prompt_tokens,
      row.cause == Cause::none ? "" : fmt::format(", {} recomputed ({})", row.recomputed_tokens, name_of(row.cause)),
      row.output_tokens, row.total_seconds, status.ok() ? name_of(row.outcome) : fit_for_the_log(row, status.error()));
}

}  // namespace hearth::session
