#include "session/store/salvage.h"

#include <algorithm>
#include <ranges>

#include "session/store/page_scan.h"

namespace hearth::session::sql {
namespace {

struct ColumnShape {
  std::string name;
  std::string type;
  bool is_required = false;  // It is NOT NULL.
  bool has_default = false;
  bool is_row_number = false;  // It is an INTEGER PRIMARY KEY, for which a row holds null.

  [[nodiscard]] bool can_hold(const RawValue& value) const {
    using Type = RawValue::Type;
    if (value.type == Type::null || is_row_number) {
      return value.type == Type::null && !is_required;
    }
    if (value.type == Type::integer || value.type == Type::real) {
      return type == "REAL" || (type == "INTEGER" && value.type == Type::integer);
    }
    return type == (value.type == Type::text ? "TEXT" : "BLOB");
  }
};

struct TableShape {
  std::string name;
  std::vector<ColumnShape> columns;

  // A row lacks the columns that were added after it was written.
  [[nodiscard]] bool can_hold(const RawRow& row) const {
    constexpr std::size_t most_added = 3;
    if (row.values.empty() || row.values.size() > columns.size() || row.values.size() + most_added < columns.size()) {
      return false;
    }
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const ColumnShape& column = columns[i];
      if (i < row.values.size() ? !column.can_hold(row.values[i]) : column.is_required && !column.has_default) {
        return false;
      }
    }
    return true;
  }
};

// A raw row does not name its table. But no two tables of one format version have the same column types, so the types
// identify it. The tables with the fewest columns come first, since a short row may also fit a wider table.
std::vector<TableShape> shapes_of(Connection& database) {
  std::vector<TableShape> tables;
  Query query = database.query(
      "SELECT tables.name, columns.name, columns.type, \"notnull\", dflt_value IS NOT NULL, "
      "pk = 1 AND columns.type = 'INTEGER' FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns "
      "WHERE tables.type = 'table' AND tables.name NOT IN ('sqlite_sequence', 'piece_uses') "
      "ORDER BY tables.name, cid");
  for (std::string table; query.next();) {
    ColumnShape column;
    query.read(table, column.name, column.type, column.is_required, column.has_default, column.is_row_number);
    if (tables.empty() || tables.back().name != table) {
      tables.push_back({table});
    }
    tables.back().columns.push_back(std::move(column));
  }
  std::ranges::stable_sort(tables, {}, [](const TableShape& table) { return table.columns.size(); });
  return tables;
}

const TableShape* table_for(const RawRow& row, const std::vector<TableShape>& tables) {
  const auto found = std::ranges::find_if(tables, [&](const TableShape& table) { return table.can_hold(row); });
  return found == tables.end() ? nullptr : &*found;
}

void insert_raw(Connection& database, const TableShape& table, const RawRow& row) {
  std::string names = "rowid";
  std::string placeholders = "?";
  const std::size_t first = table.columns.front().is_row_number ? 1 : 0;
  for (std::size_t i = first; i < row.values.size(); ++i) {
    names += ", " + table.columns[i].name;
    placeholders += ", ?";
  }
  Query query =
      database.query(fmt::format("INSERT OR IGNORE INTO {} ({}) VALUES ({})", table.name, names, placeholders));
  query.bind(row.number);
  for (const RawValue& value : std::span(row.values).subspan(first)) {
    switch (value.type) {
      case RawValue::Type::null:
        query.bind(std::optional<std::int64_t>());
        break;
      case RawValue::Type::integer:
        query.bind(value.integer);
        break;
      case RawValue::Type::real:
        query.bind(value.real);
        break;
      case RawValue::Type::text:
        query.bind(value.bytes);
        break;
      case RawValue::Type::blob:
        query.bind(Blob{value.bytes});
        break;
    }
  }
  query.run();
}

// Gives the format version that the file's header states. If the header is damaged, it gives the version whose tables
// fit the most rows, and the newest one in a tie.
Result<std::size_t> version_of(const std::filesystem::path& damaged, const Format& format) {
  HEARTH_ASSIGN(const auto empty, Connection::open(":memory:", true));
  std::vector<std::vector<TableShape>> versions;
  for (const Step& step : format.steps) {
    step.apply_to(*empty);
    versions.push_back(shapes_of(*empty));
  }
  HEARTH_TRY(empty->take_status());
  std::vector<std::uint64_t> fitting(versions.size());
  HEARTH_ASSIGN(const std::size_t stated, scan_pages(damaged, [&](const RawRow& row) {
                  for (std::size_t i = 0; i < versions.size(); ++i) {
                    fitting[i] += table_for(row, versions[i]) != nullptr ? 1 : 0;
                  }
                }));
  if (stated >= 1 && stated <= versions.size()) {
    return stated;
  }
  const auto newest_first = std::views::reverse(fitting);
  return static_cast<std::size_t>(newest_first.end() - std::ranges::max_element(newest_first));
}

Status copy_rows(const std::filesystem::path& damaged, const std::filesystem::path& fresh, const Format& format) {
  HEARTH_ASSIGN(const auto database, open_versioned(fresh, format));
  const std::vector<TableShape> tables = shapes_of(*database);
  Result<std::uint32_t> scan = 0U;
  HEARTH_TRY(database->transact([&] {
    scan = scan_pages(damaged, [&](const RawRow& row) {
      if (const TableShape* table = table_for(row, tables)) {
        insert_raw(*database, *table, row);
      }
    });
  }));
  return scan.ok() ? Status() : scan.error();
}

}  // namespace

Result<std::unique_ptr<Connection>> salvage(const std::filesystem::path& damaged, const std::filesystem::path& fresh,
                                            const Format& format) {
  HEARTH_ASSIGN(const std::size_t version, version_of(damaged, format));
  HEARTH_TRY(copy_rows(damaged, fresh, {format.application_id, format.steps.first(version)}));
  return open_versioned(fresh, format);
}

}  // namespace hearth::session::sql
