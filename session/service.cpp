#include "session/service.h"

#include "base/log.h"
#include "session/turn.h"
#include "tools/constraint/token_trie.h"

namespace hearth::session {

Service::Service(ChatModel model, engine::Backend& backend, Store& store, const Clock& clock, ServiceOptions options)
    : model_(std::move(model)),
      token_trie_(std::make_shared<tools::TokenTrie>(model_.tokenizer)),
      backend_(backend),
      store_(store),
      clock_(clock),
      options_(std::move(options)),
      started_at_(clock.now()),
      history_(store, ClientTable(options_.client_facts)) {
  // An outdated index finds fewer sessions, which costs a recompute and no more.
  if (const Status indexed = history_.refresh_index(); !indexed.ok()) {
    log::warning("the stored sessions could not be indexed again: {}", indexed.error().message);
  }
}

Service::~Service() {
  shut_down();
}

Status Service::start(TurnRequest request, std::shared_ptr<TurnListener> listener) {
  if (model_.is_hosted) {
    return fail(ErrorCode::unsupported,
                "a hosted API takes turns only through its own routes, with the whole conversation");
  }
  const std::string id = request.origin.request_id;
  const auto turn = std::make_shared<Turn>(*this, std::move(request), std::move(listener));
  HEARTH_TRY(turn->prepare());
  HEARTH_TRY(admit(id, turn));
  turn->begin();
  return {};
}

Status Service::admit(const std::string& request_id, std::shared_ptr<RunningTurn> turn) {
  const std::scoped_lock lock(mutex_);
  if (shutting_down_) {
    return fail(ErrorCode::overloaded, "hearth is shutting down");
  }
  if (turns_.size() >= options_.most_requests) {
    return Error{ErrorCode::rate_limited,
                 fmt::format("the queue is full: {} requests are under way (--max-requests)", turns_.size()), 1};
  }
  turns_.emplace(request_id, std::move(turn));
  return {};
}

Result<std::uint32_t> Service::count_tokens(TurnRequest request) {
  return Turn(*this, std::move(request), nullptr).count_tokens();
}

void Service::cancel(const std::string& request_id) {
  const std::scoped_lock lock(mutex_);
  if (const auto turn = turns_.find(request_id); turn != turns_.end()) {
    turn->second->cancel();
  }
}

Status Service::promise(const SessionRecord& session, const Entry& tip, const std::string& name, Duration ttl) {
  if (ttl == Duration::zero()) {
    backend_.release(session.id, name);
    return {};
  }
  const Tokens tokens = tip.branch_tokens();
  const Result<engine::LeaseInfo> lease = backend_.lease({.cache_namespace = session.cache_namespace,
                                                          .tokens = tokens,
                                                          .owner = session.id,
                                                          .name = name,
                                                          .ttl = std::max(ttl, options_.retention),
                                                          .tenant = session.tenant,
                                                          .tenant_share = options_.policy_of(session.tenant).share});
  // Trying again soon would not help, so this is not reported as overload.
  return lease.ok() ? Status() : Error{ErrorCode::conflict, lease.error().message};
}

void Service::renew_pin(const SessionRecord& session, const Entry& tip) {
  const Result<SessionSettings> settings = store_.settings(session.id);
  if (!settings.ok() || !settings->pin) {
    return;
  }
  if (const Status renewed = promise(session, tip, std::string(pin_lease_name), *settings->pin); !renewed.ok()) {
    log::warning("the pin of {} no longer reaches its end: {}", session.id, renewed.error().message);
  }
}

void Service::shut_down() {
  std::unique_lock lock(mutex_);
  shutting_down_ = true;
  for (const auto& [id, turn] : turns_) {
    turn->cancel();
  }
  turn_ended_.wait(lock, [this] { return turns_.empty(); });
  lock.unlock();
  recorder_.wait_until_idle();
}

void Service::forget(const std::string& request_id) {
  const std::scoped_lock lock(mutex_);
  turns_.erase(request_id);
  turn_ended_.notify_all();
}

std::vector<TurnProgress> Service::running() const {
  const std::scoped_lock lock(mutex_);
  std::vector<TurnProgress> progress;
  progress.reserve(turns_.size());
  for (const auto& [id, turn] : turns_) {
    progress.push_back(turn->progress());
  }
  return progress;
}

}  // namespace hearth::session
