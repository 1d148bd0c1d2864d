#pragma once

#include "daemon/upstream/relay/hosted_api.h"

// From a plan to the request that a provider gets.
namespace hearth::relay {

// What hearth may put into a request that some models, and some compatible servers, refuse.
struct Features {
  bool hints = false;
  bool system_updates = false;
  bool tool_changes = false;

  [[nodiscard]] bool any() const { return hints || system_updates || tool_changes; }
  // Adds those of `some` that `except` lacks.
  void add(const Features& some, const Features& except);
};

[[nodiscard]] Result<Reading> read_request(const HostedApi& api, const json::Document& document,
                                           const session::ClientTable& clients);

// Tells the history what one API and model can express.
class Repairer final : public session::Provider {
 public:
  Repairer(const HostedApi& api, Features refused, bool has_signed_thinking)
      : api_(api), refused_(refused), has_signed_thinking_(has_signed_thinking) {}

  [[nodiscard]] bool can_express(const session::Changes& changes, const session::Entry& base) const override;
  [[nodiscard]] std::string write(const session::UpdateText& text, const tools::ToolChanges& tools,
                                  const session::Entry& held) const override;
  [[nodiscard]] bool has_signed_thinking() const override { return has_signed_thinking_; }

 private:
  const HostedApi& api_;
  Features refused_;
  bool has_signed_thinking_;
};

struct Drafted {
  Draft draft;
  Features features;
  bool is_repaired = false;  // it is not what the client sent
};

// Uses up the reading's items.
[[nodiscard]] Drafted make_draft(Reading& reading, const session::RelayedTurn& turn);

}  // namespace hearth::relay
