#pragma once

#include "session/ledger/explanation.h"

namespace hearth::session {

// For a session's first request: compares its head with those of the agent's earlier sessions, and says why it was not
// all taken from the cache. That is no miss, since this session had read nothing yet, but it can be as slow as one.
void explain_unshared_head(History& history, const ChatModel& model, const LedgerRow& row, const Entry& head,
                           std::string_view client, Explanation& explanation);

}  // namespace hearth::session
