#pragma once

#include "daemon/api/call.h"
#include "daemon/api/refusals.h"
#include "session/managed/idle_worker.h"
#include "session/managed/janitor.h"
#include "session/managed/state_health.h"
#include "session/managed/turns.h"
#include "session/turn/recent_prompts.h"

namespace hearth::api {

class FrontStage;

// The services that routes can ask for. None of them hands out the store or a backend.
struct Host {
  const Clock& clock;
  Time started_at;
  const session::Policy& policy;
  session::History& history;
  const session::Ledger& ledger;
  session::StoredResponses& stored_responses;
  session::RunningTurns& running;
  const session::RecentPrompts& completions;
  session::ManagedSessions& sessions;
  session::ManagedTurns& managed_turns;
  session::IdleWorker& idle_worker;
  session::Janitor& janitor;
  const session::StateHealth& state_health;
  session::ModelPool& models;
  const session::SessionCaches& caches;
  Refusals& refusals;
  FrontStage* front_stage = nullptr;
  std::string url;
};

}  // namespace hearth::api
