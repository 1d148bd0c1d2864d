#include "daemon/api/refusals.h"

#include "base/log.h"

namespace hearth::api {
namespace {

struct Reason {
  std::string_view name;
  std::string_view explanation;  // If it is empty, the error's own message is safe to log.
};

// The messages of most errors may quote a field of the request, and its client has been told them anyway.
Reason reason_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::context_overflow:
      return {"context_overflow", ""};
    case ErrorCode::rate_limited:
      return {"queue_full", ""};
    case ErrorCode::overloaded:
      return {"not_ready", ""};
    case ErrorCode::unavailable:
      return {"model_failed", ""};
    case ErrorCode::unauthorized:
      return {"unauthorized", "its key was missing or wrong"};
    case ErrorCode::forbidden:
      return {"forbidden", "it came from a site or a client that may not do this"};
    case ErrorCode::too_large:
      return {"too_large", "it was over a limit of size"};
    case ErrorCode::invalid:
      return {"invalid", "it was malformed, or a field had a wrong value"};
    case ErrorCode::unsupported:
      return {"unsupported", "it asked for something that hearth cannot do"};
    case ErrorCode::not_found:
      return {"not_found", "what it named does not exist"};
    case ErrorCode::conflict:
      return {"conflict", "its session was busy, or a promise did not fit"};
    default:
      return {"internal", "hearth could not handle it"};
  }
}

}  // namespace

void Refusals::note(const std::string& tenant, const http::Request& request, std::string_view route,
                    const Error& error) {
  // Asking whether something exists is no mistake, and a client that has left was not refused. Claude Code opens its
  // connection with a HEAD request that has no key, which must not look as if its key were wrong.
  const bool is_probe = request.method == "HEAD" || (error.code == ErrorCode::not_found && request.method != "POST");
  if (is_probe || error.code == ErrorCode::cancelled) {
    return;
  }
  const Reason reason = reason_for(error.code);
  std::string line = fmt::format("{} ({}): {}", route.empty() ? "a request" : route, reason.name,
                                 reason.explanation.empty() ? error.message : reason.explanation);
  log::warning("refused {}", line);
  const std::scoped_lock lock(mutex_);
  Counts& counts = by_tenant_[tenant];
  ++counts.by_reason[reason.name];
  counts.latest = std::move(line);
}

Refusals::Counts Refusals::of(const std::string& tenant) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_tenant_.find(tenant);
  return found == by_tenant_.end() ? Counts() : found->second;
}

}  // namespace hearth::api
