#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/result.h"

// Reads rows straight from the pages of an SQLite file and its log. SQLite itself reaches a row only through the pages
// above it, so one damaged page could cost it a whole table, and a damaged first page everything.
namespace hearth::session::sql {

// hearth has never chosen another size than SQLite's default.
constexpr std::size_t page_bytes = 4096;
// The first byte of a page gives its type. These two types hold the rows of an index and of a table.
constexpr unsigned char index_leaf = 10;
constexpr unsigned char table_leaf = 13;

struct RawValue {
  enum class Type : std::uint8_t { null, integer, real, text, blob };

  Type type = Type::null;
  std::int64_t integer = 0;
  double real = 0;
  std::string bytes;
};

// A page does not say which table it belongs to, and so neither does this.
struct RawRow {
  std::int64_t number = 0;
  std::vector<RawValue> values;
};

// Visits each row of each table that has row numbers, if the row can be read whole. Nobody may be writing to the
// database. Gives its `user_version`, or zero if its header is damaged.
[[nodiscard]] Result<std::uint32_t> scan_pages(const std::filesystem::path& file,
                                               const std::function<void(const RawRow&)>& visit);

}  // namespace hearth::session::sql
