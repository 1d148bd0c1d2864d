#pragma once

namespace hearth::session::sql {

class Connection;

// Fills the tables of format version 5 from those of version 4, which have been renamed to `old_*`, and drops those.
// It is a step of the caller's transaction, and logs its progress.
void move_texts_into_pieces(Connection& database);

}  // namespace hearth::session::sql
