#pragma once

#include <string>

#include "kvcache/simulate/trace.h"

namespace hearth::cli {

// Reads JSON Lines, plain or gzipped, from a file or from "-" for standard input. An error names its line.
//
// A line is one request, and must have `t`, `input_tokens`, `block_tokens` and `blocks`, as docs/sizing.md shows. The
// size of a block is the same on every line, and a block's id always follows the same ids. These fields are optional:
//
//   session          Its name; one with a "/" is a subagent. Otherwise it is the session of which the request repeats
//                    over half beyond the head, or a new one.
//   session_kind     agent, chat or one_off. Otherwise it is an agent once it has used tools, and else a chat from its
//                    second turn.
//   kind             How the reply ended: tool_call or end_turn, either with "sub_" before it, or unknown.
//   trigger          What the prompt added: text, tool_result or unknown.
//   output_tokens    The reply's length.
//   head_tokens      The length of the shared head. Otherwise that is the blocks which have passed between sessions at
//                    least twice.
//   unreplayed_from  The position at which reasoning begins that will not be replayed.
//   ended            The client said that this is the session's last request.
[[nodiscard]] Result<kvcache::Trace> read_trace(const std::string& path);

}  // namespace hearth::cli
