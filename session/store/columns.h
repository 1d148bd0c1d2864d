#pragma once

#include <string>

#include "session/types/ledger_row.h"
#include "session/types/records.h"

// The column lists that reads and writes share.
namespace hearth::session::sql {

template <typename Row, typename Visit>
void for_each_request_column(Row& row, const Visit& visit) {
  for_each_column(row, visit);
  visit("question_key", row.question_key);
  visit("gist_key", row.gist_key);
  visit("stability", row.stability);
  visit("planned_tokens", row.planned_tokens);
  visit("echo_digest", row.echo_digest);
  visit("reply_entry", row.reply_entry);
  visit("previous_entry", row.previous_entry);
}

template <typename Session, typename Visit>
void for_each_session_column(Session& session, const Visit& visit) {
  visit("id", session.id);
  visit("tenant", session.tenant);
  visit("title", session.title);
  visit("client", session.client);
  visit("hint", session.hint);
  visit("created_at", session.created_at);
  visit("used_at", session.used_at);
  visit("model", session.model);
  visit("cache_namespace", session.cache_namespace);
  visit("cache_root", session.cache_root);
  visit("stability", session.stability);
  visit("tip", session.tip);
  visit("context_tokens", session.context_tokens);
  visit("upstream", session.upstream);
  for_each_total(session.totals, visit);
}

struct ColumnList {
  std::string names;         // "a, b"
  std::string placeholders;  // "?, ?"
  std::string sums;          // "a = a + excluded.a, b = b + excluded.b"
};

[[nodiscard]] const ColumnList& request_columns();
[[nodiscard]] const ColumnList& session_columns();
[[nodiscard]] const ColumnList& total_columns();
// What works the totals out from a group of the ledger's rows, with a comma before each.
[[nodiscard]] std::string sums_of_requests();

}  // namespace hearth::session::sql
