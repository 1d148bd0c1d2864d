#pragma once

#include <map>
#include <mutex>

#include "base/json/reader.h"
#include "session/store/stored_responses.h"

namespace hearth::api::responses {

// Keeps the parsed items of the stored responses that were used last. A request with `previous_response_id` needs all
// responses that lead to that one, and with this it reads and parses only the newest. Thread-safe.
class Chains {
 public:
  // Adds the items of the responses that lead to `id` to the conversation, oldest first: each one's input, then its
  // output.
  Status read(const session::StoredResponses& store, const std::string& tenant, std::string_view id,
              session::Conversation& conversation);

 private:
  struct Link {
    std::string previous_id;
    json::Document input;
    json::Document output;
    std::size_t bytes = 0;
    std::uint64_t last_read = 0;
  };

  [[nodiscard]] Result<Link*> find(const session::StoredResponses& store, const std::string& tenant,
                                   const std::string& id);
  void make_room();

  // A document notes the mistakes that are found in it, so only one thread at a time may read it.
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, Link> links_;  // The key is the id and the tenant.
  std::size_t bytes_ = 0;
  std::uint64_t reads_ = 0;
  std::uint64_t erasures_seen_ = 0;
};

}  // namespace hearth::api::responses
