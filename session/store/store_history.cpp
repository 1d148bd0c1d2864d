#include "base/log.h"
#include "session/store/encoding.h"
#include "session/store/sqlite.h"
#include "session/store/store.h"

namespace hearth::session {
namespace {

std::optional<StoredEntry> read_entry(sql::Query& query, const Hash& id) {
  StoredEntry entry{.record = {.id = id}};
  EntryRecord& record = entry.record;
  std::string message;
  std::string tokens;
  std::string slot_edits;
  std::string file_edits;
  std::optional<std::string> instructions;
  std::optional<std::string> tool_list;
  query.read(record.parent, record.session, record.kind, message, tokens, record.dialect, record.open_turn);
  query.read(instructions, tool_list, slot_edits, file_edits, record.withdrawn_tokens, record.first_request_keys);
  query.read(record.rules, entry.paid_tokens);

  record.tokens = encoding::numbers_of<Token>(tokens);
  bool whole = encoding::decode(message, record.message) && encoding::decode(slot_edits, record.slot_edits) &&
               encoding::decode(file_edits, record.file_edits);
  if (instructions) {
    record.instructions = std::make_shared<const std::string>(std::move(*instructions));
  }
  if (tool_list) {
    auto tools = std::make_shared<tools::ToolSet>();
    whole = whole && encoding::decode(*tool_list, *tools);
    record.tools = std::move(tools);
  }
  if (!whole || (record.kind == EntryKind::head && (!record.instructions || !record.tools))) {
    log::warning("an entry of session {} is damaged, and will be rendered again", record.session);
    return std::nullopt;
  }
  return entry;
}

}  // namespace

std::vector<Hash> Store::read_hashes(sql::Query& query) const {
  std::vector<Hash> hashes;
  while (query.next()) {
    query.read(hashes.emplace_back());
  }
  log_read_error();
  return hashes;
}

std::optional<StoredEntry> Store::entry(const Hash& id) const {
  const std::scoped_lock lock(read_mutex_);
  sql::Query query = reader_->query(
      "SELECT parent, entries.session, kind, message, tokens, dialect, open_turn, instructions, tools, amendments, "
      "file_edits, withdrawn_tokens, first_request_keys, rules, paid_tokens "
      "FROM entries JOIN entry_index USING (id) WHERE id = ?");
  const bool found = query.bind(id).next();
  log_read_error();
  return found ? read_entry(query, id) : std::nullopt;
}

std::vector<Hash> Store::entries_at(const PathQuery& wanted) const {
  const std::scoped_lock lock(read_mutex_);
  sql::Query query = reader_->query(fmt::format(
      "SELECT entry_index.id FROM entry_index CROSS JOIN sessions ON sessions.id = session "
      "WHERE {} = ?1 AND (?2 = '' OR hint IN ('', ?2)){} ORDER BY entry_index.rowid DESC LIMIT ?3",
      wanted.ignores_ids ? "path_without_ids" : "path", wanted.instructions_key ? " AND instructions_key = ?4" : ""));
  query.bind(wanted.ignores_ids ? wanted.path.without_ids : wanted.path.with_ids, wanted.hint, wanted.limit);
  if (wanted.instructions_key) {
    query.bind(*wanted.instructions_key);
  }
  return read_hashes(query);
}

std::vector<Hash> Store::entries_with_fingerprint(const Hash& fingerprint, std::uint32_t limit) const {
  const std::scoped_lock lock(read_mutex_);
  return read_hashes(reader_->query("SELECT id FROM entry_index WHERE fingerprint = ? ORDER BY rowid DESC LIMIT ?")
                         .bind(fingerprint, limit));
}

std::vector<Hash> Store::entries_of(std::string_view session) const {
  const std::scoped_lock lock(read_mutex_);
  return read_hashes(reader_->query("SELECT id FROM entry_index WHERE session = ? ORDER BY rowid").bind(session));
}

Hash Store::index_rules() const {
  const std::scoped_lock lock(read_mutex_);
  sql::Query query = reader_->query("SELECT digest FROM index_rules");
  const std::vector<Hash> digests = read_hashes(query);
  return digests.empty() ? Hash() : digests.front();
}

std::vector<HeadSample> Store::head_samples(std::string_view tenant) const {
  const std::scoped_lock lock(read_mutex_);
  sql::Query query =
      reader_->query("SELECT shared_part, lines, units, tools FROM head_samples WHERE tenant = ? ORDER BY rowid");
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
  log_read_error();
  return samples;
}

}  // namespace hearth::session
