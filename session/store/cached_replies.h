#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/hash.h"
#include "base/result.h"

namespace hearth::session {

namespace sql {
class Connection;
class FileWatch;
}  // namespace sql

// A reply that may be given again.
struct CachedReply {
  std::int64_t number = 0;  // never used twice
  std::string id;           // of the request that got it
  std::string tenant;
  std::string session;
  std::string model;
  std::string tag;
  Hash scope;  // of all that a request must share with this one's, but for its question
  Hash key;    // of that and the question
  std::string question;
  std::string reasoning;
  std::string text;
  std::string stop_string;
  std::string upstream;
  std::string upstream_id;
  std::uint32_t prompt_tokens = 0;
  std::uint32_t output_tokens = 0;
  double seconds = 0;
  double cost = 0;
  Time created_at;
  Time used_at;
  std::int64_t hits = 0;
};

struct SemanticHit {
  std::string request;
  std::string tenant;
  std::string entry;
  Time at;
  double similarity = 0;
  std::string question;
  std::string cached_question;
};

// Each member that is set narrows the choice.
struct ReplyFilter {
  std::optional<std::string> tenant;
  std::optional<std::string> tag;
  std::optional<std::string> id;  // or its beginning
  std::optional<std::string> session;
  std::optional<Time> created_before;
};

struct ReplyCounts {
  std::int64_t entries = 0;
  std::int64_t embedded = 0;
  std::int64_t bytes = 0;
  std::int64_t hits = 0;
};

// Where an entry's vector is in the index.
struct ReplyPlace {
  Hash scope;
  std::int64_t number = 0;
};

// The response cache's database, which is a file of its own so that its damage costs nothing else. Thread-safe, and
// several processes may have it open.
class CachedReplies {
 public:
  using Places = std::vector<ReplyPlace>;

  [[nodiscard]] static Result<std::unique_ptr<CachedReplies>> open(const std::filesystem::path& file);
  explicit CachedReplies(std::unique_ptr<sql::Connection> connection);
  ~CachedReplies();
  CachedReplies(const CachedReplies&) = delete;
  CachedReplies& operator=(const CachedReplies&) = delete;

  [[nodiscard]] sql::FileWatch& watch() const;
  // As `sql::Connection::check_file`.
  Status check_file();

  // `not_found` if there is none, and also if the entry does not fit its checksum.
  [[nodiscard]] Result<CachedReply> find(const Hash& key) const;
  [[nodiscard]] Result<CachedReply> find(std::int64_t number) const;
  // Sets its number. Gives the entries that made way: one of the same key, the expired, and the least recently used.
  [[nodiscard]] Result<Places> add(CachedReply& reply, const Hash& embedder, std::span<const float> vector,
                                   Time expired_before, std::uint64_t most_bytes);
  Status note_hit(std::int64_t number, Time now, const std::optional<SemanticHit>& semantic);
  // Also erases the log of their hits, from the file too.
  [[nodiscard]] Result<Places> erase(std::span<const ReplyFilter> filters);
  [[nodiscard]] Result<Places> erase(const ReplyFilter& filter) { return erase(std::span(&filter, 1)); }

  Status for_each_vector(const Hash& embedder,
                         const std::function<void(const ReplyPlace&, std::span<const float>)>& visit) const;
  // Newest first.
  [[nodiscard]] Result<std::vector<CachedReply>> list(const ReplyFilter& filter, std::uint32_t limit) const;
  [[nodiscard]] Result<std::vector<SemanticHit>> semantic_hits(const ReplyFilter& filter, std::uint32_t limit) const;
  [[nodiscard]] Result<ReplyCounts> count(const ReplyFilter& filter) const;

 private:
  mutable std::mutex mutex_;
  std::unique_ptr<sql::Connection> connection_;
};

}  // namespace hearth::session
