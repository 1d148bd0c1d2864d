#pragma once

#include <optional>

#include "daemon/api/call.h"
#include "session/turn_request.h"

// What a request says about keeping its tokens.
namespace hearth::api {

// The time to live of a block's `cache_control` or `prompt_cache_breakpoint`.
[[nodiscard]] std::optional<Duration> read_cache_mark(const json::Field& block);
// From `prompt_cache_options`, `prompt_cache_retention` and the headers that tell of a session's life.
[[nodiscard]] session::CacheWishes read_cache_wishes(const http::Request& request, const json::Field& body,
                                                     const session::ClientTable& clients);
// Only whether it is a subagent's request, and whether it is its session's last.
[[nodiscard]] session::CacheWishes read_session_role(const http::Request& request, const session::ClientTable& clients);
// The value of the first header that the table lists under this habit and the request has, or nothing.
[[nodiscard]] std::string_view known_header(const http::Request& request, session::Habit habit,
                                            const session::ClientTable& clients);

}  // namespace hearth::api
