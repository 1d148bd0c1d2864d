#include "daemon/api/reply_reuse.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/text.h"
#include "session/filing.h"
#include "session/replies/agreement.h"
#include "session/service.h"

namespace hearth::api {
namespace {

using session::ReplyPart;

// The conversation's own members, and those that have no bearing on the reply's words. Any other member has.
constexpr auto outside_the_scope = std::to_array<std::string_view>(
    {"cache_control", "diagnostics", "input", "instructions", "messages", "metadata", "model", "prompt_cache_key",
     "prompt_cache_options", "prompt_cache_retention", "safety_identifier", "store", "stream", "stream_options",
     "system", "tools", "user"});
// With these a reply depends on more than the request, or is more than one text.
constexpr auto never_cached = std::to_array<std::string_view>(
    {"audio", "background", "container", "conversation", "functions", "logprobs", "mcp_servers", "previous_response_id",
     "thread", "top_logprobs", "web_search_options"});

std::optional<Hash> settings_of(const Call& call, const json::Field& body, std::string_view api) {
  const json::Field choices = body["n"];
  if (body["tools"].size() > 0 || (choices.present() && choices.dump() != "1") ||
      body["prompt_cache_options"]["prewarm"].flag()) {
    return std::nullopt;
  }
  std::vector<std::pair<std::string_view, std::string>> members;
  for (const auto& [name, value] : body.members()) {
    if (!value.present() || std::ranges::find(outside_the_scope, name) != outside_the_scope.end()) {
      continue;
    }
    members.emplace_back(name, value.dump(json::Layout::canonical));
    if (std::ranges::find(never_cached, name) != never_cached.end() && members.back().second != "false") {
      return std::nullopt;
    }
  }
  std::ranges::sort(members);
  const session::ChatModel& model = call.service.model();
  Hash settings = chain(chain(call.service.backend().info().identity, model.dialect), api);
  settings = chain(chain(settings, model.is_hosted ? body["model"].text() : model.name),
                   call.request.header("anthropic-beta"));
  for (const auto& [name, value] : members) {
    settings = chain(chain(settings, name), value);
  }
  return settings;
}

}  // namespace

ReplyReuse::ReplyReuse(const Call& call, const json::Field& body, const session::Conversation& conversation,
                       session::Origin& origin)
    : service_(&call.service), stopwatch_(call.service.clock()), cache_(call.host->responses) {
  const std::optional<Hash> settings = settings_of(call, body, origin.api);
  const std::string tag = printable(shorten(call.request.header("hearth-cache-tag"), 200));
  std::optional<session::Question> question =
      settings ? question_of(conversation, call.tenant, tag.empty() ? call.host->response_tag : tag, *settings)
               : std::nullopt;
  const std::string control = to_lower_ascii(call.request.header("cache-control"));
  if (!question || contains(control, "no-store") || (cache_ != nullptr && cache_->excludes(conversation))) {
    return;
  }
  // The ledger keeps these even when the cache is off, to tell whether it would pay.
  constexpr std::size_t longest_gist = 2000;
  origin.question_key = question->key;
  origin.gist_key = question->opens_conversation && question->text.size() <= longest_gist
                        ? chain(question->scope, session::gist_of(question->text))
                        : question->key;
  if (cache_ != nullptr) {
    question_ = std::move(question);
    search_ = cache_->search(*question_, call.id, contains(control, "no-cache"));
    origin.response_cache = search_.answer;
    origin.embedding_seconds = search_.embedding_seconds;
    origin.embedding_cost = search_.embedding_cost;
  }
}

void ReplyReuse::answer(const session::Origin& origin, TurnResponder& responder) const {
  const session::CachedReply& reply = *search_.reply;
  session::LedgerRow row = session::open_row(origin, reply.model, service_->clock().now());
  row.session = reply.session;
  row.outcome = reply.stop_string.empty() ? session::Outcome::end_turn : session::Outcome::stop_string;
  row.upstream = reply.upstream;
  row.upstream_id = reply.upstream_id;
  row.avoided_tokens = reply.prompt_tokens + reply.output_tokens;
  row.avoided_seconds = reply.seconds;
  row.avoided_cost = reply.cost;
  row.total_seconds = stopwatch_.seconds();
  row.first_token_seconds = row.total_seconds;

  // Clients size their context by the usage, so they get the first reply's, with all of the prompt as cached.
  session::TurnResult result{.row = row, .stop_string = reply.stop_string};
  result.row.prompt_tokens = reply.prompt_tokens;
  result.row.cached_tokens = reply.prompt_tokens;
  result.row.output_tokens = reply.output_tokens;
  if (!reply.reasoning.empty()) {
    result.parts.push_back({.kind = ReplyPart::Kind::reasoning, .text = reply.reasoning});
  }
  result.parts.push_back({.kind = ReplyPart::Kind::text, .text = reply.text});
  if (const Status saved = service_->store().commit({.row = row, .response = responder.response_to_store(result)});
      !saved.ok()) {
    log::error("{} could not be recorded: {}", row.id, saved.error().message);
  }
  log::info("{}: {} hit on the reply to {}", row.id, name_of(search_.answer), reply.id);
  responder.replay(result);
}

void ReplyReuse::remember(session::CachedReply reply, const session::LedgerRow& row) const {
  if (question_) {
    cache_->remember(*question_, search_, std::move(reply), row);
  }
}

Status answer_turn(const Call& call, const json::Field& body, session::TurnRequest request, TurnResponder& responder) {
  normalise(request.conversation, call.service.clients());
  const ReplyReuse reuse(call, body, request.conversation, request.origin);
  if (reuse.is_hit()) {
    reuse.answer(request.origin, responder);
    return {};
  }
  if (reuse.will_remember()) {
    responder.before_finishing([reuse](const session::TurnResult& result) {
      session::CachedReply reply{.stop_string = result.stop_string};
      for (const ReplyPart& part : result.parts) {
        (part.kind == ReplyPart::Kind::reasoning ? reply.reasoning : reply.text) += part.text;
      }
      reuse.remember(std::move(reply), result.row);
    });
  }
  return responder.run(call.service, std::move(request));
}

}  // namespace hearth::api
