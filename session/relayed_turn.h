#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/stopwatch.h"
#include "session/service.h"

namespace hearth::session {

// What a provider says that a request took.
struct ProviderUsage {
  std::uint32_t prompt_tokens = 0;
  std::optional<std::uint32_t> cached_tokens;
  std::uint32_t written_tokens = 0;
  std::uint32_t long_written_tokens = 0;
  std::uint32_t output_tokens = 0;
  std::uint32_t reasoning_tokens = 0;
};

struct ProviderReply {
  Message message{.role = Role::assistant};
  Outcome outcome = Outcome::failed;
  std::optional<ProviderUsage> usage;
  std::string id;
  std::string upstream;
  std::optional<double> first_byte_seconds;
};

// What decides whether a provider's cache serves a request, beside its messages.
struct ProviderFacts {
  std::string model;
  Hash settings;
  // After each earlier reply, a digest of those replies as they are sent, with all that hearth does not read in them.
  std::vector<Hash> echo_digests;
  std::string continues;  // the provider's id of a stored reply that the request goes on from
  bool caches_only_marked = false;
};

// One message to send: the client's own, or one that the history holds in its place.
struct Line {
  std::optional<std::size_t> message;  // the request's counterpart
  const Entry* held = nullptr;         // null if the counterpart goes as it is
};

// The history's and the ledger's part in a request that a hosted API answers. The caller does the sending.
class RelayedTurn {
 public:
  RelayedTurn(Service& service, TurnRequest request, ProviderFacts facts);

  // May be called again, for a second try.
  void plan(const Provider& provider, Stability stability);
  [[nodiscard]] const Plan& planned() const { return plan_; }
  [[nodiscard]] std::vector<Line> lines() const;
  [[nodiscard]] const Conversation& conversation() const { return request_.conversation; }
  [[nodiscard]] Stability stability() const;
  // The upstream that holds the session, if any.
  [[nodiscard]] const std::string& home() const { return home_; }
  [[nodiscard]] const LedgerRow& row() const { return row_; }
  [[nodiscard]] double seconds() const { return stopwatch_.seconds(); }

  // `lifetime` is how long the provider keeps what it caches.
  Status record(const ProviderReply& reply, Duration lifetime);

 private:
  [[nodiscard]] Hash cache_root() const;
  // The latest request of the session whose whole prompt this one repeats.
  [[nodiscard]] std::optional<LedgerRow> repeated_request() const;
  void settle(const ProviderUsage& usage, Duration lifetime);

  Service& service_;
  Stopwatch stopwatch_{service_.clock()};
  TurnRequest request_;
  ProviderFacts facts_;
  IndexedConversation indexed_;
  Identity identity_;
  std::string home_;
  LedgerRow row_;
  Plan plan_;
};

// Fills in the counts that need no history, and the cost.
void charge_usage(const ProviderUsage& usage, const Prices& prices, LedgerRow& row);

}  // namespace hearth::session
