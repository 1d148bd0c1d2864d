#pragma once

#include <cstdint>

namespace hearth::session {

// By the providers' published rules, no hosted model caches a prompt of fewer tokens by itself.
constexpr std::uint32_t shortest_cached_prompt = 1024;

}  // namespace hearth::session
