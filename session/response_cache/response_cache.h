#pragma once

#include <optional>

#include "engine/api/embedder.h"
#include "session/response_cache/vector_index.h"
#include "session/store/cached_replies.h"
#include "session/types/conversation.h"
#include "session/types/ledger_row.h"
#include "tools/search/pattern.h"

namespace hearth::session {

// A request that the response cache may answer.
struct Question {
  std::string tenant;
  std::string tag;
  Hash scope;
  Hash key;
  std::string text;
  bool opens_conversation = false;  // nothing but instructions comes before it
};

// Nothing for a request with tools, or one that does not end with the user's words.
// `settings` stands for the model and for all else in the request that bears on the reply.
[[nodiscard]] std::optional<Question> question_of(const Conversation& conversation, std::string tenant, std::string tag,
                                                  const Hash& settings);

struct ResponseCacheOptions {
  Duration ttl{};
  std::uint64_t most_bytes = 0;
  float threshold = 1;
  std::vector<tools::Pattern> excluded;
  std::unique_ptr<engine::Embedder> embedder;  // null for exact matches only
  double price_per_token = 0;                  // of embeddings
  double price_per_second = 0;
};

// What looking for a question found, and what it took.
struct Search {
  CacheAnswer answer = CacheAnswer::miss;
  std::optional<CachedReply> reply;
  std::vector<float> vector;
  double embedding_seconds = 0;
  double embedding_cost = 0;
};

// Gives stored replies again. It never fails: whatever goes wrong is logged, and is a miss. Thread-safe.
class ResponseCache {
 public:
  // A damaged file is set aside, and a new one begun.
  [[nodiscard]] static Result<std::unique_ptr<ResponseCache>> open(const std::filesystem::path& file,
                                                                   ResponseCacheOptions options, const Clock& clock);
  // `open_cache` is null if the cache is off. The file may still hold text from a time when it was on.
  static Status erase_sessions(ResponseCache* open_cache, const std::filesystem::path& file,
                               std::span<const std::string> sessions);
  ResponseCache(std::unique_ptr<CachedReplies> store, ResponseCacheOptions options, const Clock& clock);

  [[nodiscard]] bool excludes(const Conversation& conversation) const;
  // With `fresh` it finds nothing, and only prepares for `remember`.
  [[nodiscard]] Search search(const Question& question, const std::string& request_id, bool fresh = false);
  // `reply` has its text. The rest is taken from the row.
  void remember(const Question& question, const Search& search, CachedReply reply, const LedgerRow& row);
  [[nodiscard]] Result<std::size_t> erase(std::span<const ReplyFilter> filters);
  [[nodiscard]] Result<std::size_t> erase(const ReplyFilter& filter) { return erase(std::span(&filter, 1)); }

  [[nodiscard]] CachedReplies& store() { return *store_; }

 private:
  [[nodiscard]] bool is_usable(const Result<CachedReply>& reply, const Question& question);
  void embed(const Question& question, Search& search);
  void search_by_meaning(const Question& question, const std::string& request_id, Search& search);
  void report(const Error& error);

  std::unique_ptr<CachedReplies> store_;
  ResponseCacheOptions options_;
  const Clock& clock_;
  std::atomic<Time> reported_at_{};
  std::atomic<Time> embedder_failed_at_{};
  VectorIndex index_;
};

}  // namespace hearth::session
