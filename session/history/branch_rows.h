#pragma once

#include <span>
#include <vector>

#include "session/history/entry.h"

// Lays the history's entries out as the store's rows, and works out the keys by which those are found.
namespace hearth::session {

// The rows that store `branch` from `first` on. The entry above that one has a row already, unless it is the head. The
// branch's first `paid_tokens` have been computed.
//
// A client whose system prompt has a clock, or whose window slides, has all its messages rendered again at each turn.
// To keep that from growing with the square of the session, an entry in the middle of a long new branch gets no row of
// its own if its session has several for that message already, or if no search could lead to it anyway.
[[nodiscard]] std::vector<NewRow> rows_of_branch(const EntryTable& table, std::string_view tenant,
                                                 std::span<const Entry* const> branch, std::size_t first,
                                                 std::uint32_t paid_tokens);

// The keys of these entries, which are of one session, under the rules that they were read with.
[[nodiscard]] std::vector<IndexRow> index_rows_of(std::string_view tenant, std::span<const EntryRef> entries);

}  // namespace hearth::session
