#pragma once

#include <cstdint>

namespace hearth::session {

// Whether hearth may repair a history by appending to it. The numbers are stored: append, never renumber.
enum class Stability : std::uint8_t { append = 0, exact = 1 };

}  // namespace hearth::session
