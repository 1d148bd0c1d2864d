#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "base/clock.h"
#include "base/hash.h"
#include "base/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace hearth::session::sql {

struct Blob {
  std::string_view bytes;
};

template <typename T>
concept Whole = std::integral<T> || std::is_enum_v<T>;

class Connection;
class FileWatch;

// One use of a prepared statement. Parameters are bound, and columns read, from left to right.
class Query {
 public:
  Query(Connection& connection, sqlite3_stmt* statement) : connection_(connection), statement_(statement) {}
  ~Query();
  Query(const Query&) = delete;
  Query& operator=(const Query&) = delete;

  template <typename... Values>
  Query& bind(const Values&... values) {
    (bind_one(values), ...);
    return *this;
  }

  // False after the last row, and after an error.
  [[nodiscard]] bool next();
  void run();

  template <typename... Values>
  void read(Values&... values) {
    (read_one(values), ...);
  }

  // Reads the first row into `values`, which stay as they are if there is none.
  template <typename... Values>
  void read_first(Values&... values) {
    if (next()) {
      read(values...);
    }
  }

 private:
  void bind_integer(std::int64_t value);
  void bind_null();
  void bind_one(double value);
  void bind_one(std::string_view value);
  void bind_one(Blob value);
  void bind_one(const Hash& value);
  void bind_one(const std::vector<std::string>& values);
  void bind_one(Time value) { bind_integer(value.time_since_epoch().count()); }
  template <Whole T>
  void bind_one(T value) {
    bind_integer(static_cast<std::int64_t>(value));
  }
  template <typename T>
  void bind_one(const std::optional<T>& value) {
    value ? bind_one(*value) : bind_null();
  }

  [[nodiscard]] std::int64_t read_integer();
  [[nodiscard]] bool skip_null();
  void read_one(double& value);
  void read_one(std::string& value);
  void read_one(Hash& value);
  void read_one(std::vector<std::string>& values);
  void read_one(Time& value) { value = Time(Duration(read_integer())); }
  template <Whole T>
  void read_one(T& value) {
    value = static_cast<T>(read_integer());
  }
  template <typename T>
  void read_one(std::optional<T>& value) {
    value.reset();
    if (!skip_null()) {
      read_one(value.emplace());
    }
  }

  Connection& connection_;
  sqlite3_stmt* statement_;  // null if it could not be prepared
  int parameter_ = 0;
  int column_ = 0;
};

// For one thread at a time. After an error every query does nothing, until `take_status` hands the error over.
class Connection {
 public:
  [[nodiscard]] static Result<std::unique_ptr<Connection>> open(const std::filesystem::path& file, bool writable);
  Connection() = default;
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // Statements are prepared once and kept. Only one query with the same text may be alive.
  [[nodiscard]] Query query(const std::string& text);
  // Runs a statement that gives no rows, as a transaction of its own.
  template <typename... Parameters>
  Status run(const std::string& text, const Parameters&... parameters) {
    return transact([&] { query(text).bind(parameters...).run(); });
  }
  // These two are about the last statement that wrote.
  [[nodiscard]] std::int64_t last_row_number() const;
  [[nodiscard]] int changed_rows() const;
  void run_script(const char* text);
  // Gives the first column of the query's first row, or 0 if there is no row.
  [[nodiscard]] std::int64_t read_number(const std::string& text);
  Status take_status();
  // Gives what was read, unless there has been an error.
  template <typename T>
  [[nodiscard]] Result<T> checked(T value) {
    HEARTH_TRY(take_status());
    return value;
  }
  // Deleted pages are zeroed, but older copies of them lie in the log until this empties it. If a reader is in the way,
  // `check_file` tries again.
  Status empty_log();

  // From now on the watch is told of damage, and no transaction succeeds while it knows of a fault.
  void report_to(std::shared_ptr<FileWatch> watch) { watch_ = std::move(watch); }
  [[nodiscard]] const std::shared_ptr<FileWatch>& watch() const { return watch_; }
  // For damage that SQLite cannot see. It counts as an error.
  void note_damage(std::string_view symptom);
  // Gives the watch's fault. If another program has written to the file, all of it is checked first. For the writer.
  Status check_file();

  // Runs `work` in a transaction: all of it is stored, or none.
  template <typename Work>
  Status transact(const Work& work) {
    HEARTH_TRY(check_file());
    query("BEGIN IMMEDIATE").run();
    work();
    query("COMMIT").run();
    return end_transaction();
  }

 private:
  friend class Query;
  void note_error();
  Status end_transaction();

  sqlite3* database_ = nullptr;
  std::string file_;
  std::unordered_map<std::string, sqlite3_stmt*> statements_;
  std::optional<Error> error_;
  bool log_must_be_emptied_ = false;
  std::shared_ptr<FileWatch> watch_;
};

// Reads every page of the database through a connection of its own, which has none of them cached. `thorough` also
// compares the indexes with their tables. A watch is told of any damage.
Status check_pages(const std::filesystem::path& file, bool thorough, std::shared_ptr<FileWatch> watch = nullptr);

}  // namespace hearth::session::sql
