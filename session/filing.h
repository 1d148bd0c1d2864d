#pragma once

#include "session/history/plan.h"
#include "session/turn_request.h"
#include "session/types/ledger_row.h"

// What every kind of turn does at its start and end, whoever runs the model.
namespace hearth::session {

// A row with what is known when the request arrives.
[[nodiscard]] LedgerRow open_row(const Origin& origin, std::string model, Time now);
// The planned session, new or stored, as this request leaves it. Its tip and its cache are the caller's to set.
[[nodiscard]] SessionRecord session_after(const Plan& plan, const TurnRequest& request, const LedgerRow& row, Time now,
                                          const ClientTable& clients);
void log_turn(const LedgerRow& row, const Status& status);

}  // namespace hearth::session
