#pragma once

#include <atomic>

#include "session/store/database.h"
#include "session/types/records.h"

namespace hearth::session {

// The replies that clients can ask for again by id. A turn's commit adds them.
class StoredResponses {
 public:
  explicit StoredResponses(sql::Database& database) : database_(database) {}

  [[nodiscard]] Result<StoredResponse> find(std::string_view tenant, std::string_view id) const;
  Status erase(std::string_view tenant, std::string_view id);

  // Whoever keeps responses in memory must forget them when this number changes.
  [[nodiscard]] std::uint64_t erasures() const { return erasures_; }
  void note_erasure() { ++erasures_; }

  // A step of the caller's transaction.
  static void insert(sql::Connection& database, std::string_view session, const StoredResponse& response);

 private:
  sql::Database& database_;
  std::atomic<std::uint64_t> erasures_ = 0;
};

}  // namespace hearth::session
