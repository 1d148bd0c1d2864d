#pragma once

#include "daemon/api/call.h"

namespace hearth::api {

// Refuses a request whose prompt is plainly far too long for its model, before the body is parsed.
//
// Parsing 30 MB takes a third of a second and several times that size in memory. This only skims the body for text that
// is sure to be in the prompt. Whatever it is unsure of it lets pass, and the prompt is then gauged as it is rendered.
Status refuse_if_oversized(const Call& call);

}  // namespace hearth::api
