#include "session/store/columns.h"

#include <fmt/core.h>

namespace hearth::session::sql {
namespace {

struct Collector {
  ColumnList* list;

  template <typename Member>
  void operator()(std::string_view name, const Member& /*member*/) const {
    const std::string_view comma = list->names.empty() ? "" : ", ";
    list->names += fmt::format("{}{}", comma, name);
    list->placeholders += fmt::format("{}?", comma);
    list->sums += fmt::format("{0}{1} = {1} + excluded.{1}", comma, name);
  }
};

template <typename Record, typename ForEach>
ColumnList collect(const ForEach& for_each) {
  ColumnList list;
  const Record record{};
  for_each(record, Collector{&list});
  return list;
}

// What one row adds to a total.
std::string_view term_for(std::string_view total) {
  if (total == "misses") {
    return "cause != 0";
  }
  if (total == "avoided_calls") {
    return "response_cache >= 2";
  }
  return total == "requests" ? "1" : total;
}

}  // namespace

const ColumnList& request_columns() {
  static const ColumnList list = collect<LedgerRow>(for_each_request_column<const LedgerRow, Collector>);
  return list;
}

const ColumnList& session_columns() {
  static const ColumnList list = collect<SessionRecord>(for_each_session_column<const SessionRecord, Collector>);
  return list;
}

const ColumnList& total_columns() {
  static const ColumnList list = collect<TokenTotals>(for_each_total<const TokenTotals, Collector>);
  return list;
}

std::string sums_of_requests() {
  std::string sums;
  const TokenTotals columns;
  for_each_total(columns, [&](std::string_view name, const auto& /*member*/) {
    sums += fmt::format(", total({})", term_for(name));
  });
  return sums;
}

}  // namespace hearth::session::sql
