#include "session/store/texts.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <vector>

#include "base/json/skimmer.h"
#include "session/store/encoding.h"
#include "session/store/sqlite.h"

namespace hearth::session::sql::texts {
namespace {

// A random number for each byte, from SplitMix64.
constexpr std::array<std::uint64_t, 256> gears = [] {
  std::array<std::uint64_t, 256> table{};
  std::uint64_t state = 0;
  for (std::uint64_t& gear : table) {
    state += 0x9e3779b97f4a7c15;
    gear = (state ^ (state >> 30U)) * 0xbf58476d1ce4e5b9;
    gear = (gear ^ (gear >> 27U)) * 0x94d049bb133111eb;
    gear ^= gear >> 31U;
  }
  return table;
}();

// Content-defined chunking with a gear hash, which depends on the last 64 bytes only. One place in 512 is a cut. Other
// cuts would still read every stored text, but new texts would share little with the old.
std::size_t length_of_first_piece(std::string_view text) {
  constexpr std::size_t shortest = 192;
  constexpr std::size_t longest = 2000;  // Two of these fit in one of SQLite's pages.
  const std::size_t most = std::min(text.size(), longest);
  std::uint64_t rolling = 0;
  for (std::size_t at = shortest - 64; at < most; ++at) {
    rolling = (rolling << 1U) + gears.at(static_cast<unsigned char>(text[at]));
    if (at >= shortest && (rolling >> 55U) == 0) {
      return at + 1;
    }
  }
  return most;
}

// A different constant ends this hash than ends a list's, so that no bytes can have the same key as a list.
Hash key_of_bytes(std::string_view bytes) {
  return chain(hash_text(bytes), Hash{0, 0});
}

Hash key_of_list(const std::vector<Hash>& members) {
  return chain(hash_bytes(std::as_bytes(std::span(members))), Hash{1, 0});
}

// A piece of a text that is about to be stored.
struct Node {
  Hash key;
  std::string_view bytes;
  std::vector<Node> members;  // Only a list has any.
};

Node list_of(std::vector<Node> members) {
  if (members.size() == 1) {
    return std::move(members.front());
  }
  std::vector<Hash> keys;
  keys.reserve(members.size());
  for (const Node& member : members) {
    keys.push_back(member.key);
  }
  return {.key = key_of_list(keys), .members = std::move(members)};
}

// A list ends at one member in eight, chosen by its key, so that lists too recur in texts that differ elsewhere.
std::vector<Node> gather_into_lists(std::vector<Node> nodes) {
  constexpr std::size_t shortest = 4;
  constexpr std::size_t longest = 48;
  std::vector<Node> lists;
  std::vector<Node> members;
  for (Node& node : nodes) {
    members.push_back(std::move(node));
    if (members.size() == longest || (members.size() >= shortest && members.back().key.low % 8 == 0)) {
      lists.push_back(list_of(std::exchange(members, {})));
    }
  }
  if (!members.empty()) {
    lists.push_back(list_of(std::move(members)));
  }
  return lists;
}

// It looks from the top down, so the time that it takes depends on what is new and not on the text's length.
Number store(Connection& database, std::string_view tenant, const Node& node) {
  std::optional<Number> known;
  database.query("SELECT piece FROM piece_uses WHERE tenant = ? AND key = ?").bind(tenant, node.key).read_first(known);
  if (known) {
    database.query("UPDATE piece_uses SET uses = uses + 1 WHERE tenant = ? AND key = ?").bind(tenant, node.key).run();
    return *known;
  }
  std::vector<Number> members;
  members.reserve(node.members.size());
  for (const Node& member : node.members) {
    members.push_back(store(database, tenant, member));
  }
  database.query("INSERT INTO pieces (tenant, key, is_list, bytes) VALUES (?, ?, ?, ?)")
      .bind(tenant, node.key, !members.empty(), Blob{members.empty() ? node.bytes : encoding::bytes_of(members)})
      .run();
  const Number number = database.last_row_number();
  database.query("INSERT INTO piece_uses VALUES (?, ?, ?, 1)").bind(tenant, node.key, number).run();
  return number;
}

struct Piece {
  Number number = 0;
  std::string tenant;
  Hash key;
  bool is_list = false;
  std::string bytes;

  void read_from(Query& query) { query.read(number, tenant, key, is_list, bytes); }
  // Tells whether the piece is undamaged. `member_keys` are the keys of its members, if it is a list.
  [[nodiscard]] bool fits_its_key(const std::vector<Hash>& member_keys) const {
    return key == (is_list ? key_of_list(member_keys) : key_of_bytes(bytes));
  }
  [[nodiscard]] std::vector<Number> members() const {
    return is_list ? encoding::numbers_of<Number>(bytes) : std::vector<Number>();
  }
};

// A list is always stored after its members, so it has a higher number. That also keeps damage from making a cycle.
std::optional<Piece> read_piece(Connection& database, Number number, Number list_above) {
  Query query = database.query("SELECT * FROM pieces WHERE number = ?");
  if (number >= list_above || !query.bind(number).next()) {
    database.note_damage("a piece of a stored text is missing");
    return std::nullopt;
  }
  Piece piece;
  piece.read_from(query);
  return piece;
}

// Gives the key of what it appended.
Hash append_piece(Connection& database, Number number, Number list_above, std::string& text) {
  const std::optional<Piece> piece = read_piece(database, number, list_above);
  if (!piece) {
    return {};
  }
  std::vector<Hash> keys;
  for (const Number member : piece->members()) {
    keys.push_back(append_piece(database, member, number, text));
  }
  text.append(piece->is_list ? std::string_view() : piece->bytes);
  // SQLite does not notice a changed byte inside a value.
  if (!piece->fits_its_key(keys)) {
    database.note_damage("a stored text has changed");
  }
  return piece->key;
}

void release_piece(Connection& database, Number number, Number list_above) {
  const std::optional<Piece> piece = read_piece(database, number, list_above);
  if (!piece) {
    return;
  }
  database.query("UPDATE piece_uses SET uses = uses - 1 WHERE tenant = ? AND key = ? AND uses > 1")
      .bind(piece->tenant, piece->key)
      .run();
  if (database.changed_rows() > 0) {
    return;
  }
  database.query("DELETE FROM piece_uses WHERE tenant = ? AND key = ?").bind(piece->tenant, piece->key).run();
  database.query("DELETE FROM pieces WHERE number = ?").bind(number).run();
  for (const Number member : piece->members()) {
    release_piece(database, member, number);
  }
}

}  // namespace

Number put(Connection& database, std::string_view tenant, std::span<const std::string_view> segments) {
  std::vector<Node> nodes;
  for (std::string_view rest : segments) {
    while (!rest.empty()) {
      const std::string_view bytes = rest.substr(0, length_of_first_piece(rest));
      nodes.push_back({key_of_bytes(bytes), bytes});
      rest.remove_prefix(bytes.size());
    }
  }
  while (nodes.size() > 1) {
    nodes = gather_into_lists(std::move(nodes));
  }
  if (nodes.empty()) {
    nodes.push_back({key_of_bytes("")});
  }
  return store(database, tenant, nodes.front());
}

Number put(Connection& database, std::string_view tenant, std::string_view text) {
  return put(database, tenant, std::span(&text, 1));
}

std::optional<Number> put_if_set(Connection& database, std::string_view tenant,
                                 const std::optional<std::string>& text) {
  return text ? std::optional(put(database, tenant, *text)) : std::nullopt;
}

std::vector<std::string_view> segments_of_json(std::string_view text, std::size_t skipped) {
  constexpr std::size_t long_string = 512;
  constexpr std::size_t long_member = 2048;
  std::vector<std::size_t> cuts{0, text.size()};
  std::size_t member_begin = 0;
  int depth = 0;
  for (std::size_t at = skipped; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '"') {
      const std::size_t begin = at + 1;
      at = std::min(json::closing_quote(text, at), text.size());
      if (at - begin >= long_string) {
        cuts.insert(cuts.end(), {begin, at});
      }
    } else if (byte == '{' || byte == '[') {
      member_begin = ++depth == 2 ? at : member_begin;
    } else if ((byte == '}' || byte == ']') && --depth == 1 && at - member_begin >= long_member) {
      cuts.insert(cuts.end(), {member_begin, at + 1});
    }
  }
  std::ranges::sort(cuts);
  std::vector<std::string_view> segments;
  for (std::size_t i = 1; i < cuts.size(); ++i) {
    segments.push_back(text.substr(cuts[i - 1], cuts[i] - cuts[i - 1]));
  }
  return segments;
}

std::string get(Connection& database, Number text) {
  std::string whole;
  append_piece(database, text, INT64_MAX, whole);
  return whole;
}

void release(Connection& database, Number text) {
  release_piece(database, text, INT64_MAX);
}

std::unordered_set<Number> find_whole(Connection& database) {
  std::unordered_map<Number, Hash> keys;
  Query query = database.query("SELECT * FROM pieces ORDER BY number");
  for (Piece piece; query.next();) {
    piece.read_from(query);
    std::vector<Hash> member_keys;
    for (const Number member : piece.members()) {
      member_keys.push_back(keys.contains(member) ? keys[member] : Hash());
    }
    if (piece.fits_its_key(member_keys)) {
      keys[piece.number] = piece.key;
    }
  }
  std::unordered_set<Number> whole;
  for (const auto& [number, key] : keys) {
    whole.insert(number);
  }
  return whole;
}

void count_uses(Connection& database) {
  std::unordered_map<Number, std::int64_t> uses;
  Query users = database.query("SELECT text FROM text_users WHERE text IS NOT NULL");
  for (Number text = 0; users.next();) {
    users.read(text);
    ++uses[text];
  }
  database.query("DELETE FROM piece_uses").run();
  Query pieces = database.query("SELECT * FROM pieces ORDER BY number DESC");
  for (Piece piece; pieces.next();) {
    piece.read_from(pieces);
    if (const auto used = uses.find(piece.number); used != uses.end()) {
      database.query("INSERT INTO piece_uses VALUES (?, ?, ?, ?)")
          .bind(piece.tenant, piece.key, piece.number, used->second)
          .run();
      for (const Number member : piece.members()) {
        ++uses[member];
      }
    }
  }
  database.query("DELETE FROM pieces WHERE number NOT IN (SELECT piece FROM piece_uses)").run();
}

}  // namespace hearth::session::sql::texts
