#include "daemon/llama/save_timing.h"

#include <algorithm>

#include "kvcache/tiers/waiting_checkpoints.h"

namespace hearth::llama {

Duration pause_before_saving(const UnsavedSlot& slot) {
  // A busy session is saved once its unsaved tokens are an eighth of it, and took a hundred times as long as a save.
  constexpr int work_for_a_save = 100;
  constexpr std::uint32_t unsaved_share_divisor = 8;
  if (slot.unsaved_work >= slot.time_to_save * work_for_a_save &&
      slot.unsaved_tokens * unsaved_share_divisor >= slot.tokens) {
    return {};
  }
  // An agent pauses for each tool that it runs. Writing a large file in each such pause would wear the disk for little.
  constexpr std::uint64_t large_file_bytes = std::uint64_t{32} << 20U;
  const bool can_wait = slot.file_bytes >= large_file_bytes && slot.unsaved_tokens <= kvcache::most_unwritten_tokens;
  // The slot must be idle for this many times as long as its save will take, so that the next turn seldom arrives
  // during the save.
  constexpr int pause_for_a_save = 20;
  return std::clamp<Duration>(slot.time_to_save * pause_for_a_save,
                              can_wait ? kvcache::session_idle_time : std::chrono::seconds(1), std::chrono::minutes(2));
}

}  // namespace hearth::llama
