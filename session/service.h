#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

#include "base/task_queue.h"
#include "engine/api/backend.h"
#include "session/format/chat_model.h"
#include "session/history/history.h"
#include "session/keeping.h"
#include "session/turn_listener.h"
#include "session/turn_request.h"

namespace hearth::tools {
class TokenTrie;
}  // namespace hearth::tools

namespace hearth::session {

class Turn;

struct ServiceOptions {
  Stability stability = Stability::append;
  PriceList prices;
  Duration retention = std::chrono::minutes(5);
  std::map<std::string, TenantPolicy> tenants;
  std::uint32_t most_requests = 256;     // running and waiting
  std::vector<ClientFact> client_facts;  // These add to the table of known clients.

  [[nodiscard]] TenantPolicy policy_of(const std::string& tenant) const {
    const auto found = tenants.find(tenant);
    return found == tenants.end() ? TenantPolicy() : found->second;
  }
};

// The names of a session's explicit leases.
constexpr std::string_view pin_lease_name = "pin";
constexpr std::string_view breakpoint_lease_prefix = "breakpoint ";

struct TurnProgress {
  std::string request;
  std::string session;
  std::string tenant;
  Time started_at;
  std::uint32_t prompt_tokens = 0;
  std::uint32_t cached_tokens = 0;
  std::uint32_t ready_tokens = 0;
  std::uint32_t output_tokens = 0;
};

// A request under way, as the service sees it.
class RunningTurn {
 public:
  virtual ~RunningTurn() = default;
  virtual void cancel() = 0;
  [[nodiscard]] virtual TurnProgress progress() const = 0;
};

// Runs turns: from a conversation to a prompt, through the backend, into the history and the ledger. Thread-safe.
class Service {
 public:
  Service(ChatModel model, engine::Backend& backend, Store& store, const Clock& clock, ServiceOptions options);
  ~Service();
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  // Plans the prompt on the calling thread. After an error the listener hears nothing.
  Status start(TurnRequest request, std::shared_ptr<TurnListener> listener);
  // For a turn that runs by itself, from its start until it is recorded. Refused if too many are under way.
  Status admit(const std::string& request_id, std::shared_ptr<RunningTurn> turn);
  void forget(const std::string& request_id);
  // What is computed stays cached.
  void cancel(const std::string& request_id);
  // The size of the prompt that `start` would make. Changes nothing.
  [[nodiscard]] Result<std::uint32_t> count_tokens(TurnRequest request);
  // Promises to keep the branch that ends at `tip`, under this name. A time to live of zero ends the promise.
  Status promise(const SessionRecord& session, const Entry& tip, const std::string& name, Duration ttl);
  // Moves a pinned session's promise to its new tip.
  void renew_pin(const SessionRecord& session, const Entry& tip);
  // Refuses new turns, cancels those that run, and returns once they are recorded.
  void shut_down();

  [[nodiscard]] std::vector<TurnProgress> running() const;
  [[nodiscard]] const ChatModel& model() const { return model_; }
  [[nodiscard]] const engine::Backend& backend() const { return backend_; }
  [[nodiscard]] engine::Backend& backend() { return backend_; }
  [[nodiscard]] const ServiceOptions& options() const { return options_; }
  [[nodiscard]] const Clock& clock() const { return clock_; }
  [[nodiscard]] Time started_at() const { return started_at_; }
  [[nodiscard]] Store& store() { return store_; }
  [[nodiscard]] const ClientTable& clients() const { return history_.clients(); }
  [[nodiscard]] History& history() { return history_; }

 private:
  friend class Turn;

  ChatModel model_;
  std::shared_ptr<const tools::TokenTrie> token_trie_;
  engine::Backend& backend_;
  Store& store_;
  const Clock& clock_;
  ServiceOptions options_;
  Time started_at_;
  History history_;

  mutable std::mutex mutex_;
  std::condition_variable turn_ended_;
  std::map<std::string, std::shared_ptr<RunningTurn>> turns_;
  bool shutting_down_ = false;
  TaskQueue recorder_{1};
};

}  // namespace hearth::session
