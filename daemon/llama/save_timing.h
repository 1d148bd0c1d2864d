#pragma once

#include <cstdint>

#include "base/clock.h"

namespace hearth::llama {

// A slot whose turn has just ended. llama-server can only write it whole, and does nothing else meanwhile.
struct UnsavedSlot {
  std::uint32_t tokens = 0;
  std::uint32_t unsaved_tokens = 0;
  Duration unsaved_work{};  // Computing the unsaved tokens took so long.
  std::uint64_t file_bytes = 0;
  Duration time_to_save{};
};

// Tells for how long the slot must stay idle before it is saved.
[[nodiscard]] Duration pause_before_saving(const UnsavedSlot& slot);

}  // namespace hearth::llama
