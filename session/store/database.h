#pragma once

#include <filesystem>
#include <memory>
#include <mutex>

#include "base/result.h"

namespace hearth::session::sql {

class Connection;
class FileWatch;

// The connections to hearth.db. A read never waits for a write, and a long analysis never holds up a short read.
class Database {
 public:
  // A connection that no other thread uses for as long as this lives.
  struct Held {
    std::unique_lock<std::mutex> lock;
    Connection* connection;

    Connection* operator->() const { return connection; }
    Connection& operator*() const { return *connection; }
  };

  Status open(const std::filesystem::path& file);
  [[nodiscard]] Held write() { return writer_.hold(); }
  [[nodiscard]] Held read() { return reader_.hold(); }
  [[nodiscard]] Held analyse() { return analyst_.hold(); }
  [[nodiscard]] FileWatch& watch() const { return *watch_; }

 private:
  struct Guarded {
    std::mutex mutex;
    std::shared_ptr<Connection> connection;

    Held hold() { return {std::unique_lock(mutex), connection.get()}; }
  };

  Guarded writer_;
  Guarded reader_;
  Guarded analyst_;
  std::shared_ptr<FileWatch> watch_;
};

}  // namespace hearth::session::sql
