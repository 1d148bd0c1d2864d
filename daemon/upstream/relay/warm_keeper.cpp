#include "daemon/upstream/relay/warm_keeper.h"

#include <algorithm>

#include "base/log.h"
#include "base/random_id.h"
#include "session/types/ledger_row.h"

namespace hearth::relay {
namespace {

// Each holds a whole request.
constexpr std::size_t most_sessions = 64;

}  // namespace

WarmthCosts warmth_costs(const session::ProviderUsage& usage, const session::Prices& prices) {
  const std::uint32_t held = usage.cached_tokens.value_or(0) + usage.written_tokens;
  const auto cost_of = [&](const session::ProviderUsage& imagined) {
    session::LedgerRow row;
    imagined.count_in(row);
    charge(prices, row);
    return row.cost;
  };
  const double hit = cost_of({.prompt_tokens = usage.prompt_tokens, .cached_tokens = held});
  const double cold = cost_of({.prompt_tokens = usage.prompt_tokens,
                               .written_tokens = held,
                               .long_written_tokens = usage.long_written_tokens > 0 ? held : 0});
  return {.refresh = hit, .miss = cold - hit, .worst = cold};
}

void WarmKeeper::keep(const std::string& id, Session session) {
  const std::scoped_lock lock(mutex_);
  sessions_[id] = std::make_shared<Session>(std::move(session));
  if (sessions_.size() > most_sessions) {
    sessions_.erase(
        std::ranges::min_element(sessions_, {}, [](const auto& entry) { return entry.second->costs.miss; }));
  }
}

void WarmKeeper::drop(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  sessions_.erase(id);
}

bool WarmKeeper::is_worth_renewing(const Session& session) const {
  const Time now = pipeline_.clock.now();
  const Result<double> spent_today = pipeline_.store.ledger.dollars_spent_keeping_warm(now - std::chrono::hours(24));
  return now < session.renewed_at + session.lifetime && session.costs.refresh > 0 &&
         session.spent + session.costs.refresh < session.costs.miss && spent_today.ok() &&
         *spent_today + session.costs.worst <= dollars_a_day_;
}

bool WarmKeeper::renew(const std::string& id, Session& session, const upstream::Cancellation& cancellation) {
  session::LedgerRow row = pipeline_.open_row({random_id("req_"), session.tenant, "keep_warm"}, session.model);
  row.session = id;
  row.upstream = session.link->address().name;
  const auto answer = session.link->ask(session.request, cancellation);
  session::ProviderReply reply;
  if (!answer.ok() || !session.api->watch()->read_whole(answer->root(), reply) || !reply.usage) {
    log::warning("the provider did not renew {}", id);
    return false;
  }
  reply.usage->count_in(row);
  row.cached_device_tokens = row.cached_tokens;
  const bool was_lost = row.cached_tokens < row.prompt_tokens / 2;
  (was_lost ? row.recomputed_tokens : row.new_tokens) = row.prompt_tokens - row.cached_tokens;
  if (was_lost) {
    row.cause = session::Cause::upstream;
    row.reason = "the provider had dropped the session before its time";
  }
  session::Commit commit{.session = {.id = id, .used_at = row.started_at}, .only_touches_session = true};
  // Spending that cannot be recorded cannot be capped.
  const bool is_recorded = pipeline_.commit_turn(row, std::move(commit)).ok();
  session.renewed_at = row.started_at;
  session.spent += row.cost;
  if (!is_recorded || was_lost) {
    return false;
  }
  log::info("{} is kept warm, for ${:.4f}", id, row.cost);
  return true;
}

void WarmKeeper::renew_those_due(const upstream::Cancellation& cancellation) {
  std::unique_lock lock(mutex_);
  const auto all = sessions_;
  lock.unlock();
  for (const auto& [id, session] : all) {
    const bool is_due = pipeline_.clock.now() >= session->renewed_at + (session->lifetime * 9 / 10);
    if (is_due && !(is_worth_renewing(*session) && renew(id, *session, cancellation))) {
      log::info("{} is no longer kept warm, after ${:.4f}", id, session->spent);
      const std::scoped_lock ending(mutex_);
      std::erase_if(sessions_, [&](const auto& entry) { return entry.second == session; });
    }
  }
}

}  // namespace hearth::relay
