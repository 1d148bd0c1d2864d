#include <algorithm>

#include "daemon/api/host.h"
#include "daemon/native/native.h"
#include "daemon/native/views.h"

namespace hearth::api::native {
namespace {

constexpr std::uint32_t recent_requests = 8;
constexpr std::size_t listed_leases = 100;

std::optional<json::Object> gpu_status(const engine::BackendInfo& backend, const engine::BackendStats& stats) {
  if (!backend.gpu) {
    return std::nullopt;
  }
  return json::Object()
      .set("name", backend.gpu->name)
      .set("memory_bytes", backend.gpu->memory_bytes)
      .set("kv_bytes", stats.kv_capacity_tokens * stats.kv_bytes_per_token)
      .set("working_bytes", backend.gpu->working_bytes)
      .set("host_weight_bytes", backend.gpu->host_weight_bytes);
}

json::Object draft_counts(const engine::DraftCounts& counts) {
  return json::Object().set("guessed_tokens", counts.drafted).set("accepted_tokens", counts.accepted);
}

json::Object speculation_status(const engine::BackendStats& stats) {
  json::Object status = draft_counts({.drafted = stats.draft_tokens, .accepted = stats.accepted_draft_tokens});
  return stats.draft_model ? status.set("draft_model", draft_counts(*stats.draft_model)) : status;
}

// Promises first, then the most recently renewed. An automatic lease with nothing left under it has been revoked.
json::Array live_leases(const Call& call) {
  std::vector<session::ModelLease> leases = call.host.caches.leases(std::nullopt);
  std::erase_if(leases, [&](const engine::LeaseInfo& lease) {
    return lease.tenant != call.tenant || (!lease.is_promise && lease.resident == engine::TierTokens{});
  });
  std::ranges::sort(leases, std::ranges::greater(),
                    [](const engine::LeaseInfo& lease) { return std::pair(lease.is_promise, lease.until); });
  return json::Array::of(
      std::span(leases).first(std::min(leases.size(), listed_leases)),
      [](const session::ModelLease& lease) { return to_json(lease).set("model", json::Text::or_null(lease.model)); });
}

json::Object refusals(const Call& call) {
  const Refusals::Counts counts = call.host.refusals.of(call.tenant);
  json::Object by_reason;
  std::uint64_t total = 0;
  for (const auto& [reason, count] : counts.by_reason) {
    by_reason.set(reason, count);
    total += count;
  }
  return json::Object()
      .set("total", total)
      .set("by_reason", by_reason)
      .set("latest", json::Text::or_null(counts.latest));
}

json::Object state_status(const session::StateFaults& faults) {
  const auto text = [](const std::optional<Error>& fault) { return json::Text::or_null(fault ? fault->message : ""); };
  return json::Object().set("fault", text(faults.database)).set("response_cache_fault", text(faults.response_cache));
}

// Status is where damage is reported, so it must not fail for it.
template <typename Figures>
Result<Figures> or_none_if_damaged(Result<Figures> figures) {
  return figures.ok() || figures.error().code != ErrorCode::damaged ? std::move(figures) : Result(Figures());
}

// The members that describe a model are about the default one, and `models` has them all.
Status status(const Call& call) {
  const Host& host = call.host;
  const std::vector<session::ModelStatus> models = host.models.statuses();
  const session::ModelStatus& first = models.front();
  const engine::BackendInfo& backend = first.info;
  HEARTH_ASSIGN(const auto by_cause, or_none_if_damaged(host.ledger.totals(call.tenant)));
  HEARTH_ASSIGN(const auto recent, or_none_if_damaged(host.ledger.requests(call.tenant, {.limit = recent_requests})));
  HEARTH_ASSIGN(const auto idle_work, or_none_if_damaged(host.ledger.idle_work(call.tenant)));
  const engine::BackendStats& stats = first.stats;
  session::TokenTotals totals;
  json::Object causes;
  for (const auto& [cause, part] : by_cause) {
    totals += part;
    if (cause != session::Cause::none) {
      causes.set(name_of(cause), to_json(part));
    }
  }
  const std::vector<session::TurnProgress> turns = call.host.running.of_tenant(call.tenant);
  return call.send(json::Object()
                       .set("version", HEARTH_VERSION)
                       .set("model", first.card.name)
                       .set("architecture", backend.architecture)
                       .set("chat_format", first.chat_format)
                       .set("device", backend.device)
                       .set("gpu", gpu_status(backend, stats))
                       .set("kernels", backend.kernels)
                       .set("threads", backend.threads)
                       .set("weights", backend.weight_type)
                       .set("weight_bytes", backend.weight_bytes)
                       .set("kv_type", backend.kv_type)
                       .set("context_tokens", first.card.context_tokens)
                       .set("stability", host.policy.stability == session::Stability::exact ? "exact" : "append")
                       .set("uptime_seconds", to_seconds(host.clock.now() - host.started_at))
                       .set("speculation", speculation_status(stats))
                       .set("cache", cache_status(stats))
                       .set("upstreams", upstream_status(stats))
                       .set("leases_are_best_effort", first.card.kind != session::ModelKind::local)
                       .set("models", to_json(models))
                       .set("max_loaded", host.models.most_loaded())
                       .set("refused", refusals(call))
                       .set("state", state_status(host.state_health.faults()))
                       .set("tenant", call.tenant)
                       .set("retention_seconds", to_seconds(host.policy.retention))
                       .set("leases", live_leases(call))
                       .set("running", json::Array::of(turns, [](const auto& turn) { return to_json(turn); }))
                       .set("totals", to_json(totals))
                       .set("cached_seconds", view_of(call).cached_seconds(totals))
                       .set("causes", causes)
                       .set("idle_work", to_json(idle_work))
                       .set("recent", to_json(recent)));
}

}  // namespace

Routes status_routes() {
  return {{"GET", "/hearth/v1/status", status, true}};
}

}  // namespace hearth::api::native
