#pragma once

#include <optional>
#include <string>

#include "session/history/history.h"
#include "session/types/ledger_row.h"

namespace hearth::session {

// The running daemon's settings, so that advice never names one that is in force already.
struct Circumstances {
  std::uint32_t context_tokens = 0;
  Duration retention{};
  bool has_disk_tier = false;
};

// What would help against this row's miss, in whole sentences. It is empty if nothing was lost. With no daemon running,
// there are no circumstances.
[[nodiscard]] std::string advice_for(History& history, const LedgerRow& row,
                                     const std::optional<Circumstances>& circumstances);

}  // namespace hearth::session
