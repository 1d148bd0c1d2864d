#include "session/store/entries.h"

#include "base/log.h"
#include "session/store/encoding.h"
#include "session/store/sqlite.h"
#include "session/store/texts.h"

namespace hearth::session {
namespace {

std::optional<StoredRow> read_row(sql::Connection& database, sql::Query& query, const Hash& id) {
  StoredRow row;
  EntryRecord common;
  sql::texts::Number content = 0;
  std::optional<sql::texts::Number> instructions;
  std::optional<sql::texts::Number> tool_list;
  query.read(common.parent, common.session, content, instructions, tool_list, common.render_id);
  query.read(common.first_request_keys, common.rules, row.paid_tokens);

  const std::string bytes = sql::texts::get(database, content);
  std::string_view rest = bytes;
  bool whole = true;
  while (whole && (row.entries.empty() || !rest.empty())) {
    EntryRecord& entry = row.entries.emplace_back(common);
    Hash key;
    whole = encoding::decode_next(rest, entry, key);
    entry.id = rest.empty() ? id : entry_id(entry.parent, key, entry.kind, entry.tokens);
    common.parent = entry.id;
  }
  EntryRecord& record = row.entries.back();
  if (instructions) {
    record.instructions = std::make_shared<const std::string>(sql::texts::get(database, *instructions));
  }
  if (tool_list) {
    auto tools = std::make_shared<tools::ToolSet>();
    whole = whole && encoding::decode(sql::texts::get(database, *tool_list), *tools);
    record.tools = std::move(tools);
  }
  if (!whole || (record.kind == EntryKind::head && (!record.instructions || !record.tools))) {
    log::warning("an entry of session {} is damaged, and will be rendered again", record.session);
    return std::nullopt;
  }
  return row;
}

// Binds the index's keys in the order path, path_without_ids, instructions_key, fingerprint, id.
sql::Query& bind_index_row(sql::Query& query, const IndexRow& row) {
  return query.bind(row.path ? std::optional(row.path->with_ids) : std::nullopt,
                    row.path ? std::optional(row.path->without_ids) : std::nullopt, row.instructions_key,
                    row.fingerprint, row.entry);
}

// Tells whether there was one.
bool log_read_error(sql::Connection& database) {
  const Status status = database.take_status();
  if (!status.ok()) {
    log::warning("cannot read the history: {}", status.error().message);
  }
  return !status.ok();
}

template <typename... Parameters>
std::vector<Hash> select_hashes(sql::Connection& database, const std::string& text, const Parameters&... parameters) {
  sql::Query query = database.query(text);
  query.bind(parameters...);
  std::vector<Hash> hashes;
  while (query.next()) {
    query.read(hashes.emplace_back());
  }
  log_read_error(database);
  return hashes;
}

}  // namespace

std::optional<StoredRow> EntryTable::find(const Hash& id) const {
  const auto reader = database_.read();
  sql::Query query = reader->query(
      "SELECT parent, session, content, instructions, tools, render_id, first_request_keys, rules, paid_tokens "
      "FROM entries WHERE id = ?");
  std::optional<StoredRow> row = query.bind(id).next() ? read_row(*reader, query, id) : std::nullopt;
  return log_read_error(*reader) ? std::nullopt : std::move(row);
}

std::vector<Hash> EntryTable::at(const PathQuery& wanted) const {
  const std::string text = fmt::format(
      "SELECT entries.id FROM entries CROSS JOIN sessions ON sessions.id = session "
      "WHERE {} = ?1 AND (?2 = '' OR hint IN ('', ?2)) AND {} ORDER BY entries.rowid DESC LIMIT ?4",
      wanted.ignores_ids ? "path_without_ids" : "path",
      wanted.instructions_key ? "instructions_key = ?3" : "?3 IS NULL");
  return select_hashes(*database_.read(), text, wanted.ignores_ids ? wanted.path.without_ids : wanted.path.with_ids,
                       wanted.hint, wanted.instructions_key, wanted.limit);
}

std::vector<Hash> EntryTable::with_fingerprint(const Hash& fingerprint, std::uint32_t limit) const {
  return select_hashes(*database_.read(), "SELECT id FROM entries WHERE fingerprint = ? ORDER BY rowid DESC LIMIT ?",
                       fingerprint, limit);
}

bool EntryTable::repeats(std::string_view session, const Hash& fingerprint, std::uint32_t count) const {
  // The inner limit bounds the work when very many sessions have the same message.
  return select_hashes(*database_.read(),
                       "SELECT id FROM (SELECT id, session FROM entries WHERE fingerprint = ? ORDER BY rowid DESC "
                       "LIMIT 64) WHERE session = ? LIMIT ?",
                       fingerprint, session, count)
             .size() == count;
}

std::vector<Hash> EntryTable::of_session(std::string_view session) const {
  return select_hashes(*database_.read(), "SELECT id FROM entries WHERE session = ? ORDER BY rowid", session);
}

Hash EntryTable::index_rules() const {
  const std::vector<Hash> digests = select_hashes(*database_.read(), "SELECT digest FROM index_rules");
  return digests.empty() ? Hash() : digests.front();
}

std::vector<HeadSample> EntryTable::head_samples(std::string_view tenant) const {
  const auto reader = database_.read();
  sql::Query query =
      reader->query("SELECT shared_part, lines, units, tools FROM head_samples WHERE tenant = ? ORDER BY rowid");
  query.bind(tenant);
  std::vector<HeadSample> samples;
  while (query.next()) {
    HeadSample& sample = samples.emplace_back();
    query.read(sample.shared_part);
    for (std::vector<std::uint64_t>* keys : {&sample.lines, &sample.units, &sample.tools}) {
      std::string bytes;
      query.read(bytes);
      *keys = encoding::numbers_of<std::uint64_t>(bytes);
    }
  }
  log_read_error(*reader);
  return samples;
}

void EntryTable::raise_paid_tokens(sql::Connection& database, const Hash& id, std::uint32_t tokens) {
  database.query("UPDATE entries SET paid_tokens = max(paid_tokens, ?) WHERE id = ?").bind(tokens, id).run();
}

void EntryTable::insert(sql::Connection& database, std::string_view tenant, const NewRow& row) {
  const EntryRecord& record = *row.entries.back().record;
  raise_paid_tokens(database, record.id, row.paid_tokens);
  // A request that ran at the same time may have stored the entry.
  if (database.changed_rows() > 0) {
    return;
  }
  std::vector<std::string> fields;
  fields.reserve(row.entries.size());
  std::vector<std::string_view> segments;
  for (const KeyedEntry& entry : row.entries) {
    encoding::add_segments(fields.emplace_back(encoding::encode(*entry.record, entry.key)),
                           encoding::bytes_of(entry.record->tokens), segments);
  }
  const auto instructions = row.changes_instructions ? std::optional(*record.instructions) : std::nullopt;
  const auto tools = row.changes_tools ? std::optional(encoding::encode(*record.tools)) : std::nullopt;
  sql::Query query = database.query(
      "INSERT INTO entries (path, path_without_ids, instructions_key, fingerprint, id, parent, session, content, "
      "instructions, tools, render_id, first_request_keys, rules, paid_tokens) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
  bind_index_row(query, row.index)
      .bind(row.entries.front().record->parent, record.session, sql::texts::put(database, tenant, segments))
      .bind(sql::texts::put_if_set(database, tenant, instructions))
      .bind(sql::texts::put_if_set(database, tenant, tools))
      .bind(record.render_id, record.first_request_keys, record.rules, row.paid_tokens)
      .run();
}

void EntryTable::insert(sql::Connection& database, std::string_view tenant, const HeadSample& sample) {
  database.query("INSERT INTO head_samples VALUES (?, ?, ?, ?, ?)")
      .bind(tenant, sample.shared_part, sql::Blob{encoding::bytes_of(sample.lines)})
      .bind(sql::Blob{encoding::bytes_of(sample.units)}, sql::Blob{encoding::bytes_of(sample.tools)})
      .run();
  database
      .query(
          "DELETE FROM head_samples WHERE rowid IN "
          "(SELECT rowid FROM head_samples WHERE tenant = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)")
      .bind(tenant, head_samples_kept)
      .run();
}

Status EntryTable::rewrite_index(const std::vector<IndexRow>& rows) {
  const auto writer = database_.write();
  return writer->transact([&] {
    for (const IndexRow& row : rows) {
      sql::Query query = writer->query(
          "UPDATE entries SET path = ?, path_without_ids = ?, instructions_key = ?, fingerprint = ? WHERE id = ?");
      bind_index_row(query, row).run();
    }
  });
}

Status EntryTable::set_index_rules(const Hash& digest) {
  return database_.write()->run("INSERT OR REPLACE INTO index_rules (rowid, digest) VALUES (1, ?)", digest);
}

}  // namespace hearth::session
