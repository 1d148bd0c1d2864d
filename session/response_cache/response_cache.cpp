#include "session/response_cache/response_cache.h"

#include <algorithm>

#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "session/response_cache/agreement.h"

namespace hearth::session {
namespace {

constexpr std::size_t candidates = 16;
// Anything longer is a document, in which an embedding overlooks too much.
constexpr std::size_t longest_embedded = 2000;
// So that a server that is down does not delay every request.
constexpr Duration embedder_rest = std::chrono::seconds(10);
constexpr Duration between_reports = std::chrono::minutes(1);

constexpr const char* damaged_suffix = ".damaged";

bool uses_tools(const Message& message) {
  return message.role == Role::tool || !message.calls.empty() || !message.loads.empty() || !message.unloads.empty();
}

}  // namespace

std::optional<Question> question_of(const Conversation& conversation, std::string tenant, std::string tag,
                                    const Hash& settings) {
  const std::vector<Message>& messages = conversation.messages;
  if (!conversation.tools.empty() || !conversation.prefill.empty() || messages.empty() ||
      messages.back().role != Role::user || std::ranges::any_of(messages, uses_tools)) {
    return std::nullopt;
  }
  Hash scope = chain(chain(chain(settings, tenant), tag), trim(conversation.instructions));
  for (const Message& earlier : std::span(messages).first(messages.size() - 1)) {
    scope = chain(chain(scope, name_of(earlier.role)), trim(earlier.text()));
  }
  const std::string_view text = trim(messages.back().text());
  return Question{std::move(tenant),  std::move(tag),    scope,
                  chain(scope, text), std::string(text), messages.size() == 1};
}

Result<std::unique_ptr<ResponseCache>> ResponseCache::open(const std::filesystem::path& file,
                                                           ResponseCacheOptions options, const Clock& clock) {
  auto store = CachedReplies::open(file);
  // Counting reads every page of the replies.
  const Result<ReplyCounts> counted = store.ok() ? (*store)->count({}) : store.error();
  if (!counted.ok() && counted.error().code == ErrorCode::damaged) {
    log::warning("{}; it is set aside, and the response cache starts empty", counted.error().message);
    store = counted.error();
    for (const char* suffix : {"", "-wal", "-shm"}) {
      std::error_code ignored;
      std::filesystem::rename(file.string() + suffix, file.string() + damaged_suffix + suffix, ignored);
    }
    store = CachedReplies::open(file);
  }
  HEARTH_ASSIGN(auto opened, std::move(store));
  return std::make_unique<ResponseCache>(std::move(opened), std::move(options), clock);
}

Status ResponseCache::erase_sessions(ResponseCache* open_cache, const std::filesystem::path& file,
                                     std::span<const std::string> sessions) {
  std::vector<ReplyFilter> filters;
  for (const std::string& session : sessions) {
    filters.push_back({.session = session});
  }
  std::error_code ignored;
  // One that was set aside, or kept by a repair, cannot be searched for the session's text.
  const std::string damaged_name = file.filename().string() + damaged_suffix;
  for (const auto& other : std::filesystem::directory_iterator(file.parent_path(), ignored)) {
    if (other.path().filename().string().starts_with(damaged_name)) {
      std::filesystem::remove(other, ignored);
    }
  }
  if (open_cache != nullptr) {
    HEARTH_TRY(open_cache->erase(filters));
  } else if (std::filesystem::exists(file, ignored)) {
    HEARTH_ASSIGN(const auto store, CachedReplies::open(file));
    HEARTH_TRY(store->erase(filters));
  }
  return {};
}

ResponseCache::ResponseCache(std::unique_ptr<CachedReplies> store, ResponseCacheOptions options, const Clock& clock)
    : store_(std::move(store)), options_(std::move(options)), clock_(clock) {
  if (!options_.embedder) {
    return;
  }
  const Status loaded = store_->for_each_vector(options_.embedder->identity(),
                                                [this](const ReplyPlace& place, std::span<const float> vector) {
                                                  index_.add(place.scope, place.number, vector);
                                                });
  if (!loaded.ok()) {
    report(loaded.error());
  }
}

void ResponseCache::report(const Error& error) {
  if (const Time now = clock_.now(); std::chrono::abs(now - reported_at_.load()) > between_reports) {
    reported_at_ = now;
    log::warning("the response cache has a fault, and misses meanwhile: {}", error.message);
  }
}

bool ResponseCache::excludes(const Conversation& conversation) const {
  return std::ranges::any_of(conversation.messages, [this](const Message& message) {
    return message.role == Role::user && std::ranges::any_of(options_.excluded, [&](const tools::Pattern& pattern) {
             const Result<bool> found = pattern.is_found_in(message.text());
             return !found.ok() || *found;
           });
  });
}

bool ResponseCache::is_usable(const Result<CachedReply>& reply, const Question& question) {
  if (!reply.ok() && reply.error().code != ErrorCode::not_found) {
    report(reply.error());
  }
  return reply.ok() && reply->scope == question.scope && reply->tenant == question.tenant &&
         clock_.now() - reply->created_at < options_.ttl;
}

void ResponseCache::embed(const Question& question, Search& search) {
  const Stopwatch stopwatch(clock_);
  if (!options_.embedder || !question.opens_conversation || question.text.size() > longest_embedded ||
      std::chrono::abs(clock_.now() - embedder_failed_at_.load()) < embedder_rest) {
    return;
  }
  Result<engine::Embedding> embedding = options_.embedder->embed(question.text);
  search.embedding_seconds = stopwatch.seconds();
  if (embedding.ok()) {
    search.embedding_cost =
        (embedding->tokens * options_.price_per_token) + (search.embedding_seconds * options_.price_per_second);
    search.vector = std::move(embedding->vector);
  } else if (const ErrorCode code = embedding.error().code; code != ErrorCode::too_large) {
    embedder_failed_at_ = code == ErrorCode::invalid ? Time() : clock_.now();
    report(embedding.error());
  }
}

void ResponseCache::search_by_meaning(const Question& question, const std::string& request_id, Search& search) {
  for (const VectorIndex::Neighbour& near : index_.nearest(question.scope, search.vector, candidates)) {
    if (!(near.similarity >= options_.threshold)) {
      continue;
    }
    Result<CachedReply> reply = store_->find(near.id);
    if (!is_usable(reply, question)) {
      // It has expired, or another process has invalidated it.
      index_.remove(question.scope, near.id);
    } else if (find_disagreement(question.text, reply->question, near.similarity).empty()) {
      // A hit that cannot be logged for review is not given.
      const SemanticHit hit{.request = request_id, .similarity = near.similarity, .question = question.text};
      if (const Status logged = store_->note_hit(near.id, clock_.now(), hit); !logged.ok()) {
        report(logged.error());
        return;
      }
      search.answer = CacheAnswer::semantic;
      search.reply = *std::move(reply);
      return;
    }
  }
}

Search ResponseCache::search(const Question& question, const std::string& request_id, bool fresh) {
  if (!fresh) {
    if (Result<CachedReply> reply = store_->find(question.key);
        is_usable(reply, question) && reply->key == question.key) {
      static_cast<void>(store_->note_hit(reply->number, clock_.now(), std::nullopt));
      return {.answer = CacheAnswer::exact, .reply = *std::move(reply)};
    }
  }
  Search search{.answer = fresh ? CacheAnswer::bypass : CacheAnswer::miss};
  embed(question, search);
  if (!fresh && !search.vector.empty()) {
    search_by_meaning(question, request_id, search);
  }
  return search;
}

void ResponseCache::remember(const Question& question, const Search& search, CachedReply reply, const LedgerRow& row) {
  const bool is_whole = row.outcome == Outcome::end_turn || !reply.stop_string.empty();
  if (!is_whole || trim(reply.text).empty()) {
    return;
  }
  reply.id = row.id;
  reply.tenant = question.tenant;
  reply.session = row.session;
  reply.model = row.model;
  reply.tag = question.tag;
  reply.scope = question.scope;
  reply.key = question.key;
  reply.question = question.text;
  reply.upstream = row.upstream;
  reply.upstream_id = row.upstream_id;
  reply.prompt_tokens = row.prompt_tokens;
  reply.output_tokens = row.output_tokens;
  reply.seconds = row.total_seconds;
  reply.cost = row.cost;
  reply.created_at = clock_.now();
  reply.used_at = reply.created_at;
  const Hash embedder = options_.embedder ? options_.embedder->identity() : Hash();
  const auto gone = store_->add(reply, embedder, search.vector, reply.created_at - options_.ttl, options_.most_bytes);
  if (!gone.ok()) {
    report(gone.error());
    return;
  }
  for (const ReplyPlace& place : *gone) {
    index_.remove(place.scope, place.number);
  }
  if (!search.vector.empty()) {
    index_.add(reply.scope, reply.number, search.vector);
  }
}

Result<std::size_t> ResponseCache::erase(std::span<const ReplyFilter> filters) {
  HEARTH_ASSIGN(const CachedReplies::Places gone, store_->erase(filters));
  for (const ReplyPlace& place : gone) {
    index_.remove(place.scope, place.number);
  }
  return gone.size();
}

}  // namespace hearth::session
