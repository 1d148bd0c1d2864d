#include "session/store/cached_replies.h"

#include <array>

#include "session/store/encoding.h"
#include "session/store/schema.h"

namespace hearth::session {
namespace {

constexpr std::int64_t replies_application_id = 0x48525452;  // "HRTR"
constexpr std::int64_t semantic_hits_kept = 100'000;
// What a row and its indexes take beside its text and its vector.
constexpr std::size_t row_overhead = 400;

constexpr const char* replies_version_1 = R"(
CREATE TABLE replies (
  number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, tenant TEXT NOT NULL, session TEXT NOT NULL,
  model TEXT NOT NULL, tag TEXT NOT NULL, scope BLOB NOT NULL, key BLOB NOT NULL UNIQUE, upstream TEXT NOT NULL,
  upstream_id TEXT NOT NULL, prompt_tokens INTEGER, output_tokens INTEGER, seconds REAL, cost REAL,
  created_at INTEGER NOT NULL, used_at INTEGER NOT NULL, hits INTEGER NOT NULL, bytes INTEGER NOT NULL,
  checksum BLOB NOT NULL, question TEXT NOT NULL, reasoning TEXT NOT NULL, text TEXT NOT NULL,
  stop_string TEXT NOT NULL);
CREATE INDEX replies_by_age ON replies (created_at);
CREATE INDEX replies_by_use ON replies (used_at);
CREATE INDEX replies_by_session ON replies (session);

-- 32-bit floats, in the machine's byte order.
CREATE TABLE vectors (number INTEGER PRIMARY KEY, scope BLOB NOT NULL, embedder BLOB NOT NULL, vector BLOB NOT NULL);

-- `session` and `tag` are the entry's, which the log may outlive.
CREATE TABLE semantic_hits (
  request TEXT NOT NULL, tenant TEXT NOT NULL, id TEXT NOT NULL, session TEXT NOT NULL, tag TEXT NOT NULL,
  created_at INTEGER NOT NULL, similarity REAL NOT NULL, question TEXT NOT NULL, cached_question TEXT NOT NULL);

CREATE TABLE size (bytes INTEGER NOT NULL);
INSERT INTO size VALUES (0);
CREATE TRIGGER reply_added AFTER INSERT ON replies BEGIN UPDATE size SET bytes = bytes + new.bytes; END;
CREATE TRIGGER reply_erased AFTER DELETE ON replies BEGIN
  UPDATE size SET bytes = bytes - old.bytes;
  DELETE FROM vectors WHERE number = old.number;
END;
)";

// As for the main database, a released step is never edited.
constexpr std::array replies_steps{sql::Step{replies_version_1}};

constexpr std::string_view reply_columns =
    "id, tenant, session, model, tag, scope, key, upstream, upstream_id, prompt_tokens, output_tokens, seconds, cost, "
    "created_at, used_at, hits, question, reasoning, text, stop_string";

template <typename Reply, typename Use>
void with_reply_columns(Reply& reply, const Use& use) {
  use(reply.id, reply.tenant, reply.session, reply.model, reply.tag, reply.scope, reply.key, reply.upstream,
      reply.upstream_id, reply.prompt_tokens, reply.output_tokens, reply.seconds, reply.cost, reply.created_at,
      reply.used_at, reply.hits, reply.question, reply.reasoning, reply.text, reply.stop_string);
}

// SQLite does not notice a changed byte inside a value.
Hash checksum_of(const CachedReply& reply) {
  Hash sum = chain(reply.scope, reply.key);
  for (const std::string* text : {&reply.tenant, &reply.question, &reply.reasoning, &reply.text, &reply.stop_string}) {
    sum = chain(sum, *text);
  }
  return sum;
}

// A query on the rows that a filter chooses. `pattern` has {} for the condition, whose parameters are ?1 to ?5.
class Filtered {
 public:
  Filtered(sql::Connection& database, std::string_view pattern, const ReplyFilter& filter)
      : query(database.query(fmt::format(fmt::runtime(pattern), condition(filter)))) {
    query.bind(filter.tenant, filter.tag, filter.id, filter.session, filter.created_before);
  }

  sql::Query query;

 private:
  static std::string condition(const ReplyFilter& filter) {
    return fmt::format(
        "(?1 IS NULL OR tenant = ?1) AND (?2 IS NULL OR tag = ?2) AND (?3 IS NULL OR substr(id, 1, length(?3)) = ?3) "
        "AND {} AND (?5 IS NULL OR created_at < ?5)",
        filter.session ? "session = ?4" : "?4 IS NULL");
  }
};

std::vector<CachedReply> read_replies(sql::Query& query) {
  std::vector<CachedReply> replies;
  while (query.next()) {
    CachedReply reply;
    Hash checksum;
    query.read(reply.number, checksum);
    with_reply_columns(reply, [&](auto&... members) { query.read(members...); });
    if (checksum == checksum_of(reply)) {
      replies.push_back(std::move(reply));
    }
  }
  return replies;
}

template <typename Key>
Result<CachedReply> find_reply(sql::Connection& database, std::string_view column, const Key& key) {
  sql::Query query =
      database.query(fmt::format("SELECT number, checksum, {} FROM replies WHERE {} = ?", reply_columns, column));
  std::vector<CachedReply> found = read_replies(query.bind(key));
  HEARTH_TRY(database.take_status());
  if (found.empty()) {
    return fail(ErrorCode::not_found, "there is no such reply");
  }
  return std::move(found.front());
}

void read_places(sql::Query& query, CachedReplies::Places& places) {
  while (query.next()) {
    ReplyPlace& place = places.emplace_back();
    query.read(place.scope, place.number);
  }
}

std::uint64_t stored_bytes(sql::Connection& database) {
  std::uint64_t bytes = 0;
  database.query("SELECT bytes FROM size").read_first(bytes);
  return bytes;
}

}  // namespace

sql::Format sql::replies_format() {
  return {replies_application_id, replies_steps};
}

Result<std::unique_ptr<CachedReplies>> CachedReplies::open(const std::filesystem::path& file) {
  HEARTH_ASSIGN(auto connection, sql::open_versioned(file, sql::replies_format()));
  return std::make_unique<CachedReplies>(std::move(connection));
}

CachedReplies::CachedReplies(std::unique_ptr<sql::Connection> connection) : connection_(std::move(connection)) {}

CachedReplies::~CachedReplies() = default;

sql::FileWatch& CachedReplies::watch() const {
  return *connection_->watch();
}

Status CachedReplies::check_file() {
  const std::scoped_lock lock(mutex_);
  return connection_->check_file();
}

Result<CachedReply> CachedReplies::find(const Hash& key) const {
  const std::scoped_lock lock(mutex_);
  return find_reply(*connection_, "key", key);
}

Result<CachedReply> CachedReplies::find(std::int64_t number) const {
  const std::scoped_lock lock(mutex_);
  return find_reply(*connection_, "number", number);
}

Result<CachedReplies::Places> CachedReplies::add(CachedReply& reply, const Hash& embedder,
                                                 std::span<const float> vector, Time expired_before,
                                                 std::uint64_t most_bytes) {
  const std::size_t bytes =
      row_overhead + reply.question.size() + reply.reasoning.size() + reply.text.size() + vector.size_bytes();
  if (bytes > most_bytes) {
    return fail(ErrorCode::too_large, "the reply is larger than the response cache");
  }
  const std::scoped_lock lock(mutex_);
  sql::Connection& database = *connection_;
  Places gone;
  HEARTH_TRY(database.transact([&] {
    read_places(database.query("DELETE FROM replies WHERE key = ? OR created_at < ? RETURNING scope, number")
                    .bind(reply.key, expired_before),
                gone);
    for (std::size_t before = SIZE_MAX; gone.size() != before && stored_bytes(database) + bytes > most_bytes;) {
      before = gone.size();
      sql::Query oldest = database.query(
          "DELETE FROM replies WHERE number = (SELECT number FROM replies ORDER BY used_at LIMIT 1) "
          "RETURNING scope, number");
      read_places(oldest, gone);
    }
    sql::Query insert = database.query(
        fmt::format("INSERT INTO replies (bytes, checksum, {}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
                    "?, ?, ?, ?, ?, ?) RETURNING number",
                    reply_columns));
    insert.bind(bytes, checksum_of(reply));
    with_reply_columns(reply, [&](const auto&... members) { insert.bind(members...); });
    while (insert.next()) {
      insert.read(reply.number);
    }
    if (!vector.empty()) {
      const sql::Blob blob{{reinterpret_cast<const char*>(vector.data()), vector.size_bytes()}};
      database.query("INSERT INTO vectors VALUES (?, ?, ?, ?)").bind(reply.number, reply.scope, embedder, blob).run();
    }
  }));
  return gone;
}

Status CachedReplies::note_hit(std::int64_t number, Time now, const std::optional<SemanticHit>& semantic) {
  const std::scoped_lock lock(mutex_);
  sql::Connection& database = *connection_;
  return database.transact([&] {
    database.query("UPDATE replies SET used_at = ?, hits = hits + 1 WHERE number = ?").bind(now, number).run();
    if (semantic) {
      database
          .query(
              "INSERT INTO semantic_hits SELECT ?, tenant, id, session, tag, ?, ?, ?, question FROM replies "
              "WHERE number = ?")
          .bind(semantic->request, now, semantic->similarity, semantic->question, number)
          .run();
      database.query("DELETE FROM semantic_hits WHERE rowid <= last_insert_rowid() - ?").bind(semantic_hits_kept).run();
    }
  });
}

Result<CachedReplies::Places> CachedReplies::erase(std::span<const ReplyFilter> filters) {
  const std::scoped_lock lock(mutex_);
  Places gone;
  HEARTH_TRY(connection_->transact([&] {
    for (const ReplyFilter& filter : filters) {
      Filtered replies(*connection_, "DELETE FROM replies WHERE {} RETURNING scope, number", filter);
      read_places(replies.query, gone);
      Filtered(*connection_, "DELETE FROM semantic_hits WHERE {}", filter).query.run();
    }
  }));
  HEARTH_TRY(connection_->empty_log());
  return gone;
}

Status CachedReplies::for_each_vector(
    const Hash& embedder, const std::function<void(const ReplyPlace&, std::span<const float>)>& visit) const {
  const std::scoped_lock lock(mutex_);
  sql::Query query = connection_->query("SELECT scope, number, vector FROM vectors WHERE embedder = ?");
  query.bind(embedder);
  for (std::string bytes; query.next();) {
    ReplyPlace place;
    query.read(place.scope, place.number, bytes);
    if (const std::vector<float> vector = encoding::numbers_of<float>(bytes); !vector.empty()) {
      visit(place, vector);
    }
  }
  return connection_->take_status();
}

Result<std::vector<CachedReply>> CachedReplies::list(const ReplyFilter& filter, std::uint32_t limit) const {
  const std::scoped_lock lock(mutex_);
  Filtered rows(
      *connection_,
      fmt::format("SELECT number, checksum, {} FROM replies WHERE {{}} ORDER BY number DESC LIMIT ?6", reply_columns),
      filter);
  std::vector<CachedReply> replies = read_replies(rows.query.bind(limit));
  return connection_->checked(std::move(replies));
}

Result<std::vector<SemanticHit>> CachedReplies::semantic_hits(const ReplyFilter& filter, std::uint32_t limit) const {
  const std::scoped_lock lock(mutex_);
  Filtered rows(*connection_,
                "SELECT request, tenant, id, created_at, similarity, question, cached_question FROM semantic_hits "
                "WHERE {} ORDER BY rowid DESC LIMIT ?6",
                filter);
  rows.query.bind(limit);
  std::vector<SemanticHit> hits;
  while (rows.query.next()) {
    SemanticHit& hit = hits.emplace_back();
    rows.query.read(hit.request, hit.tenant, hit.entry, hit.at, hit.similarity, hit.question, hit.cached_question);
  }
  return connection_->checked(std::move(hits));
}

Result<ReplyCounts> CachedReplies::count(const ReplyFilter& filter) const {
  const std::scoped_lock lock(mutex_);
  Filtered sums(*connection_,
                "SELECT count(*), total(EXISTS (SELECT 1 FROM vectors WHERE vectors.number = replies.number)), "
                "total(bytes), total(hits) FROM replies WHERE {}",
                filter);
  ReplyCounts counts;
  sums.query.read_first(counts.entries, counts.embedded, counts.bytes, counts.hits);
  return connection_->checked(counts);
}

}  // namespace hearth::session
