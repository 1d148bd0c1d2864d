#include "daemon/llama/save_timing.h"

#include <doctest/doctest.h>

namespace hearth::llama {

TEST_CASE("a large slot is not written in each of an agent's pauses, unless a kill would cost much") {
  using namespace std::chrono_literals;
  UnsavedSlot slot{
      .tokens = 50'000, .unsaved_tokens = 4096, .unsaved_work = 5s, .file_bytes = 200'000'000, .time_to_save = 200ms};
  CHECK(pause_before_saving(slot) == 30s);
  ++slot.unsaved_tokens;
  CHECK(pause_before_saving(slot) == 4s);
  slot.unsaved_tokens = 10'000;
  slot.unsaved_work = 20s;
  CHECK(pause_before_saving(slot) == 0s);
  CHECK(pause_before_saving({.tokens = 100, .unsaved_tokens = 9, .file_bytes = 1'000'000, .time_to_save = 1ms}) == 1s);
}

}  // namespace hearth::llama
