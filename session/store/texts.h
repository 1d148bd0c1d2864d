#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

// Stores each tenant's texts and token runs once, however often they recur and however little they differ.
//
// A text is cut into *pieces* of about 700 bytes, at places that its content chooses, so an edit changes only the
// piece that it falls in. The numbers of those pieces are gathered into lists in the same way, and those into lists
// again, up to one piece whose number stands for the whole text. A system prompt that differs from a stored one by
// its clock so costs one new piece and a list or two. Each piece counts its uses, and is erased with the last.
//
// All of these are steps of the caller's transaction, and leave any error in the connection.
namespace hearth::session::sql {

class Connection;

namespace texts {

using Number = std::int64_t;

// Stores the segments as one text, of which the caller then holds one use. No piece spans two segments, so a segment
// shares all its pieces with the same segment of any other text.
[[nodiscard]] Number put(Connection& database, std::string_view tenant, std::span<const std::string_view> segments);
[[nodiscard]] Number put(Connection& database, std::string_view tenant, std::string_view text);
[[nodiscard]] std::optional<Number> put_if_set(Connection& database, std::string_view tenant,
                                               const std::optional<std::string>& text);

// Cuts JSON into segments, so that each long string and each long member of the outermost value is one by itself. A
// message's words are then the same pieces in its entry and in a stored request. The JSON begins after `skipped` bytes.
[[nodiscard]] std::vector<std::string_view> segments_of_json(std::string_view text, std::size_t skipped = 0);

// A piece that is missing, or does not fit its hash, counts as damage to the database. The query that gave the number
// must still be alive, so that nobody erases the text meanwhile.
[[nodiscard]] std::string get(Connection& database, Number text);

// Gives up one use.
void release(Connection& database, Number text);

// Reads all pieces, and gives the numbers of the texts that are whole.
[[nodiscard]] std::unordered_set<Number> find_whole(Connection& database);
// Counts all uses anew from the view `text_users`, and erases the pieces that have none.
void count_uses(Connection& database);

}  // namespace texts
}  // namespace hearth::session::sql
