#include "daemon/response_cache/stage.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "daemon/api/logprobs.h"
#include "session/response_cache/agreement.h"

namespace hearth::api::response_cache {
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

std::optional<Hash> settings_of(const Call& call, const json::Field& body, const session::Model& model,
                                std::string_view api) {
  const json::Field choices = body["n"];
  if (body["tools"].size() > 0 || (choices.present() && choices.dump() != "1") ||
      body["prompt_cache_options"]["prewarm"].flag() || includes_logprobs(body)) {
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
  const session::ChatModel& chat = model.chat();
  Hash settings = chain(chain(model.info().reply_identity.value_or(model.info().identity), chat.render_id), api);
  settings = chain(chain(settings, chat.is_hosted() ? body["model"].text() : chat.name),
                   call.request.header("anthropic-beta"));
  for (const auto& [name, value] : members) {
    settings = chain(chain(settings, name), value);
  }
  return settings;
}

}  // namespace

Result<session::ResponseCacheOptions> options_from(const settings::Settings& settings) {
  const settings::ResponseCacheSettings& cache = settings.response_cache;
  if (cache.mode != settings::ResponseCacheMode::off && cache.size == 0) {
    return fail(ErrorCode::invalid, "--response-cache-size: the cache is on, so it needs a size such as 512MiB");
  }
  session::ResponseCacheOptions options{
      .ttl = cache.ttl,
      .most_bytes = cache.size,
      .threshold = static_cast<float>(cache.threshold),
      .price_per_token = cache.embedding_price / 1e6,
      .price_per_second = cache.embedding_server ? 0 : settings.policy.prices.usual.per_hour / 3600};
  for (const std::string& text : cache.exclude) {
    const Result<tools::Pattern> pattern = tools::Pattern::compile(text);
    if (!pattern.ok()) {
      return fail(ErrorCode::invalid, "--response-cache-exclude: {}: {}", text, pattern.error().message);
    }
    options.excluded.push_back(*pattern);
  }
  return options;
}

Stage::Verdict Stage::meet(const Call& call, const json::Field& body, const session::Model& model,
                           const session::Conversation& conversation, session::Origin& origin,
                           const std::function<std::shared_ptr<TurnResponder>()>& make_responder) {
  // A question is known by its text, in which every image is still the same placeholder.
  if (model.info().sees_images && !conversation.sent_images.empty()) {
    return {};
  }
  const Stopwatch stopwatch(pipeline_.clock);
  const std::optional<Hash> settings = settings_of(call, body, model, origin.api);
  const std::string tag = printable(shorten(call.request.header("hearth-cache-tag"), 200));
  const std::optional<session::Question> question =
      settings ? question_of(conversation, call.tenant, tag.empty() ? usual_tag_ : tag, *settings) : std::nullopt;
  const std::string control = to_lower_ascii(call.request.header("cache-control"));
  if (!question || contains(control, "no-store") || (cache_ != nullptr && cache_->excludes(conversation))) {
    return {};
  }
  const session::Search search = cache_ != nullptr ? cache_->search(*question, call.id, contains(control, "no-cache"))
                                                   : session::Search{.answer = session::CacheAnswer::bypass};
  constexpr std::size_t longest_gist = 2000;
  const bool has_gist = question->opens_conversation && question->text.size() <= longest_gist;
  const Hash gist = has_gist ? chain(question->scope, session::gist_of(question->text)) : question->key;
  origin.annotate_row = [search, gist, key = question->key](session::LedgerRow& row) {
    row.question_key = key;
    row.gist_key = gist;
    row.response_cache = search.answer;
    row.embedding_seconds = search.embedding_seconds;
    row.embedding_cost = search.embedding_cost;
  };
  if (search.reply) {
    session::LedgerRow row = pipeline_.open_row(origin, search.reply->model);
    row.total_seconds = stopwatch.seconds();
    answer(*search.reply, std::move(row), *make_responder());
  }
  if (search.reply || cache_ == nullptr) {
    return {.has_answered = search.reply.has_value()};
  }
  return {.after_turn = [cache = cache_, asked = *question, search](const session::TurnResult& result) {
    session::CachedReply reply{.stop_string = result.stop_string};
    for (const ReplyPart& part : result.parts) {
      (part.kind == ReplyPart::Kind::reasoning ? reply.reasoning : reply.text) += part.text;
    }
    cache->remember(asked, search, std::move(reply), result.row);
  }};
}

void Stage::answer(const session::CachedReply& reply, session::LedgerRow row, TurnResponder& responder) {
  row.session = reply.session;
  row.outcome = reply.stop_string.empty() ? session::Outcome::end_turn : session::Outcome::stop_string;
  row.upstream = reply.upstream;
  row.upstream_id = reply.upstream_id;
  row.avoided_tokens = reply.prompt_tokens + reply.output_tokens;
  row.avoided_seconds = reply.seconds;
  row.avoided_cost = reply.cost;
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
  responder.on_start(result);
  const session::Commit commit{.response = responder.response_to_store(result)};
  // A lost row of the ledger is no reason to keep the reply back, but a client relies on a stored response later.
  if (const Status saved = pipeline_.commit_turn(row, commit); !saved.ok() && commit.response) {
    responder.on_error(saved.error());
    return;
  }
  log::info("{}: {} hit on the reply to {}", row.id, name_of(row.response_cache), reply.id);
  responder.replay(result);
}

}  // namespace hearth::api::response_cache
