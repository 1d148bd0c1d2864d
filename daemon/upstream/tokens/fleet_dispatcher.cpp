#include "daemon/upstream/tokens/fleet_dispatcher.h"

#include <algorithm>
#include <numeric>

namespace hearth::upstream {
namespace {

// A slot file is worth a restore if it holds this much more than the server found by itself.
constexpr std::uint32_t worth_restoring = 128;
constexpr std::uint32_t smallest_block = 16;
constexpr std::uint32_t largest_block = 4096;

}  // namespace

FleetDispatcher::FleetDispatcher(TokenServers& servers, const engine::GenerationRequest& request,
                                 const Cancellation& cancellation)
    : servers_(servers),
      request_(request),
      cancellation_(cancellation),
      routing_{.session = request.hints.owner,
               .tenant = request.hints.tenant,
               .home = request.hints.home,
               .session_ends = request.hints.use.ended,
               .prefix = prefix_keys(request.cache_namespace, request.prompt)} {}

Completion FleetDispatcher::fitted_to(std::size_t server, Completion step) const {
  const ServerFacts facts = servers_.facts(server);
  if (facts.context_tokens != 0) {
    // SGLang wants the prompt and the reply together to be at least one token shorter than its context.
    const auto size = static_cast<std::uint32_t>(step.prompt.size());
    step.max_tokens = std::min(step.max_tokens, std::max(facts.context_tokens, size + 2) - size - 1);
  }
  if (const std::uint32_t longest = servers_.protocols[server]->longest_step(); longest != UINT32_MAX) {
    step.is_partial = step.max_tokens > longest || step.is_retry;
    step.max_tokens = std::min(step.max_tokens, longest);
  }
  // On this route llama-server saves a hybrid model's state only near the end of a prompt. A head that is new to it
  // therefore goes first by itself, so that other sessions can resume from there.
  const std::uint32_t head = shared_head_end(request_);
  // A session that the server had before hearth's own restart may still be in a slot, which this would cut short.
  const bool is_new_there = request_.hints.home != servers_.fleet.link(server).address().name;
  if (!has_sent_ && facts.slots > 0 && head > 0 && is_new_there &&
      !servers_.fleet.has_been_sent(server, routing_.prefix, head)) {
    step.cut_at(head);
  }
  step.slot = server == server_ ? next_slot_ : std::nullopt;
  return step;
}

Result<SentStep> FleetDispatcher::send(Completion& step) {
  if (const std::optional<SlotFiles::File> file = std::exchange(file_, std::nullopt)) {
    next_slot_ = servers_.slot_files.restore(link(), servers_.facts(server_), *file, cancellation_);
    from_file_ = next_slot_.has_value();
  }
  const Completion whole = step;
  HEARTH_ASSIGN(Fleet::Opened opened, servers_.fleet.open(routing_, cancellation_, [&](std::size_t server) {
    step = fitted_to(server, whole);
    return servers_.protocols[server]->write(step, servers_.facts(server));
  }));
  server_ = opened.server;
  routing_.home = link().address().name;
  has_sent_ = true;
  is_sending_head_ = step.prompt.size() < whole.prompt.size();
  return SentStep{.protocol = servers_.protocols[server_].get(),
                  .link = opened.link,
                  .facts = servers_.facts(server_),
                  .running = std::move(opened.running),
                  .transfer = std::move(opened.transfer)};
}

bool FleetDispatcher::has_better_start(std::uint32_t cached_tokens) {
  if (std::exchange(looked_for_file_, true)) {
    return false;
  }
  file_ = servers_.slot_files.find(link(), servers_.facts(server_), request_.cache_namespace, request_.prompt);
  if (file_ && file_->tokens <= cached_tokens + worth_restoring) {
    file_.reset();
  }
  return file_.has_value();
}

Status FleetDispatcher::end_step(const StepEnd& end) {
  if (!end.status.ok() && end.is_servers_fault) {
    servers_.fleet.note_failure(server_, end.status.error());
  }
  used_slot_ = end.slot;
  next_slot_ = is_sending_head_ ? end.slot : std::nullopt;
  return end.status;
}

void FleetDispatcher::complete(engine::GenerationSummary& summary) const {
  summary.upstream = has_sent_ ? link().address().name : "";
  summary.restored.disk = from_file_ ? summary.prompt.cached_tokens : 0;
  // Where a server does not say how large its blocks are, its hits show it, since each is a whole number of them.
  // llama-server has no blocks.
  const ServerFacts facts = servers_.facts(server_);
  std::atomic<std::uint32_t>& divisor = servers_.divisors_of_hits[server_];
  divisor = std::gcd(divisor.load(), summary.cache_reported ? summary.prompt.cached_tokens : 0);
  const bool is_plausible = facts.slots == 0 && divisor % smallest_block == 0 && divisor <= largest_block;
  summary.block_tokens = facts.block_tokens != 0 || !is_plausible ? facts.block_tokens : divisor.load();
}

void FleetDispatcher::keep_slot(Time until) {
  if (const ServerFacts facts = servers_.facts(server_); used_slot_ && facts.saves_slots) {
    servers_.slot_files.keep(link(), facts, *used_slot_, request_.cache_namespace, request_.prompt, routing_.session,
                             until);
  }
}

}  // namespace hearth::upstream
