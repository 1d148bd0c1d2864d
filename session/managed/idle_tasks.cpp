#include "session/managed/idle_tasks.h"

#include <algorithm>

#include "base/text.h"

namespace hearth::session {
namespace {

IdleTask task_for(IdleReason reason, const SessionRecord& session) {
  return {.reason = reason, .model = session.model, .tenant = session.tenant, .session = session.id};
}

Prefill prefill_of(IdleReason reason, const Snapshot& session, Tokens tokens) {
  return {.reason = reason,
          .tenant = session.record.tenant,
          .session = session.record.id,
          .cache_namespace = session.record.cache_namespace,
          .tokens = std::move(tokens),
          .head_tokens = session.tip->head().end()};
}

// Plans a request on behalf of a stored session. Its cache salt is not stored, but the namespace that came of it is.
Result<Prefill> plan_for(const SessionRecord& session, Model& model, TurnRequest request, IdleReason reason) {
  request.origin.tenant = session.tenant;
  request.origin.client = request.origin.client.empty() ? session.client : request.origin.client;
  request.origin.stability = session.stability;
  HEARTH_ASSIGN(Prefill work, model.plan_prefill(std::move(request), reason));
  work.session = session.id;
  work.cache_namespace = session.cache_namespace;
  return work;
}

// A transfer cannot be interrupted, and a request's own would queue behind it. So each one is kept short.
Prefill next_piece_to_restore(const Snapshot& session, const Model& model) {
  constexpr std::size_t piece_tokens = 1024;
  Tokens tokens = session.tip->branch_tokens();
  const std::size_t on_device = model.resident(session.record, tokens).device;
  for (std::size_t end = on_device; end < tokens.size();) {
    end = std::min(end + piece_tokens, tokens.size());
    const engine::TierTokens held = model.resident(session.record, TokenSpan(tokens).first(end));
    if (const std::size_t below = std::max(held.host, held.disk); below > on_device) {
      tokens.resize(below);
      return prefill_of(IdleReason::restore, session, std::move(tokens));
    }
  }
  return {};
}

Result<Prefill> plan_pin(const Snapshot& session, Model& model, Time now) {
  const Duration left = session.record.used_at + session.settings.pin.value_or(Duration::zero()) - now;
  const std::uint32_t paid = session.tip->paid_prefix();
  if (left <= Duration::zero() || paid == 0) {
    return Prefill();
  }
  if (model.chat().that_rendered(session.tip->render_id).render_id != session.tip->render_id) {
    return plan_for(session.record, model, in_session(session, {}), IdleReason::pin);
  }
  const std::vector<engine::LeaseInfo> leases = model.leases(session.record.id);
  if (std::ranges::find(leases, pin_lease_name, &engine::LeaseInfo::name) == leases.end()) {
    HEARTH_TRY(model.promise(session.record, *session.tip, pin_lease_name, left));
  }
  Tokens tokens = session.tip->branch_tokens();
  tokens.resize(paid);
  const engine::TierTokens held = model.resident(session.record, tokens);
  return std::max({held.device, held.host, held.disk}) < paid ? prefill_of(IdleReason::pin, session, std::move(tokens))
                                                              : Prefill();
}

// Clients call themselves "claude-cli", "codex_exec" or "QwenCode", and "pi" must not find "pipecat".
bool is_client(std::string_view name, std::string_view agent) {
  const bool goes_on = name.size() > agent.size() && name[agent.size()] >= 'a' && name[agent.size()] <= 'z';
  return to_lower_ascii(name).starts_with(agent) && !goes_on;
}

// An agent's latest sessions include its titles and subagents. The main one has the largest head, or nearly.
Result<Prefill> plan_launch(Pipeline& pipeline, Model& model, const IdleTask& task) {
  constexpr std::uint32_t sessions_searched = 200;
  constexpr std::size_t heads_compared = 8;
  HEARTH_ASSIGN(const auto recent, pipeline.store.ledger.sessions(task.tenant, sessions_searched));
  const SessionRecord* chosen = nullptr;
  EntryRef tip;
  std::size_t compared = 0;
  for (const SessionRecord& session : recent) {
    if (is_client(session.client, task.client) && compared++ < heads_compared) {
      if (EntryRef own = pipeline.history.find(session.tip);
          own && (!tip || own->head().end() * 0.9 > tip->head().end())) {
        chosen = &session;
        tip = std::move(own);
      }
    }
  }
  if (chosen == nullptr) {
    return Prefill();
  }
  // The head is laid out as for a new session, so it serves one after a change of model or format too.
  const Conversation head{.instructions = *tip->instructions, .tools = *tip->head().tools};
  return plan_for(*chosen, model, {.conversation = head}, IdleReason::launch);
}

}  // namespace

std::vector<IdleTask> tasks_after_loading(Pipeline& pipeline, Model& model) {
  constexpr Duration recently = std::chrono::hours(24);
  constexpr std::uint32_t sessions_searched = 32;
  constexpr std::size_t most_restored = 4;
  const Ledger& ledger = pipeline.store.ledger;
  const std::string& name = model.chat().name;
  std::vector<IdleTask> tasks;
  if (const auto pinned = ledger.pinned_sessions_on(name); pinned.ok()) {
    for (const SessionRecord& session : *pinned) {
      tasks.push_back(task_for(IdleReason::pin, session));
    }
  }
  const std::size_t most_tasks = tasks.size() + most_restored;
  // Restored blocks may have no lease, so without this limit an older session could push out a newer one.
  std::uint64_t room = model.stats().kv_capacity_tokens * 3 / 4;
  const auto recent = ledger.sessions_on(name, pipeline.clock.now() - recently, sessions_searched).value_or({});
  for (const SessionRecord& session : recent) {
    const EntryRef tip = tasks.size() < most_tasks ? pipeline.history.find(session.tip) : nullptr;
    const engine::TierTokens held = tip ? model.resident(session, tip->branch_tokens()) : engine::TierTokens();
    if (const std::uint32_t below = std::max(held.host, held.disk); below > held.device && below <= room) {
      room -= below;
      tasks.push_back(task_for(IdleReason::restore, session));
    }
  }
  return tasks;
}

Result<Prefill> plan_idle_task(Pipeline& pipeline, Model& model, const IdleTask& task) {
  if (task.reason == IdleReason::launch) {
    return plan_launch(pipeline, model, task);
  }
  HEARTH_ASSIGN(const Snapshot session, load_snapshot(pipeline.history, task.tenant, task.session));
  if (task.reason == IdleReason::restore) {
    return next_piece_to_restore(session, model);
  }
  if (task.reason == IdleReason::pin) {
    return plan_pin(session, model, pipeline.clock.now());
  }
  return session.record.tip == task.tip ? plan_for(session.record, model, *task.request, IdleReason::rebase)
                                        : Prefill();
}

}  // namespace hearth::session
