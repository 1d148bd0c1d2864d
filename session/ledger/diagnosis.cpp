#include "session/ledger/diagnosis.h"

#include <algorithm>

#include "base/units.h"
#include "session/instructions/line_diff.h"
#include "session/ledger/difference.h"

namespace hearth::session {
namespace {

// Other servers cache whole blocks only, so a hit that ends this close to what was paid for is no miss.
constexpr std::uint32_t remote_slack = 128;
// LMCache and HiCache share KV between servers in pieces of up to this size.
constexpr std::uint32_t shared_cache_slack = 256;

std::string describe(const tools::ToolChanges& changes) {
  if (changes.empty()) {
    return "the tools came in another order";
  }
  return fmt::format("tools changed: {} added, {} reworded, {} removed", changes.added.size(), changes.reworded.size(),
                     changes.removed.size());
}

// A client that switches back to an earlier mode gets a new head with text from a branch before the last one.
std::vector<EntryRef> branches_left_behind(const Plan& plan, History& history) {
  constexpr std::uint32_t requests_searched = 8;
  std::vector<EntryRef> ends{plan.match.previous};
  if (plan.tip->head().id != ends.front()->head().id) {
    const auto rows = history.ledger()
                          .requests(plan.match.session->tenant, {.session = plan.session, .limit = requests_searched})
                          .value_or({});
    for (const LedgerRow& row : rows) {
      ends.push_back(history.find(row.reply_entry));
    }
  }
  return ends;
}

// An agent's side request to another model leaves that model's name on the session. If the branch that this request
// goes on from was made by this request's model, then no model has changed for it.
SessionRecord as_this_branch_left_it(const Plan& plan, const History& history, const CacheFacts& facts) {
  constexpr std::uint32_t requests_searched = 16;
  SessionRecord session = *plan.match.session;
  if (session.model == facts.model) {
    return session;
  }
  const auto rows =
      history.ledger().requests(session.tenant, {.session = session.id, .limit = requests_searched}).value_or({});
  for (const LedgerRow& row : rows) {
    if (row.reply_entry == plan.match.previous->id && row.model == facts.model) {
      session.model = row.model;
      session.cache_root = facts.cache_root;
      session.upstream = row.upstream;
      session.used_at = row.started_at + std::chrono::round<Duration>(std::chrono::duration<double>(row.total_seconds));
      break;
    }
  }
  return session;
}

// A summary takes the place of the first messages, and the conversation comes out shorter by more than a turn.
bool is_compaction(const Plan& plan) {
  const Entry& previous = *plan.match.previous;
  const std::size_t shared = plan.match.key_entries.size();
  return !plan.match.base && shared < plan.tip->key_count() && shared * 2 < previous.key_count() &&
         plan.tip->key_count() + 2 < previous.key_count() && plan.prompt.size() < previous.end() &&
         is_same_agent(*previous.instructions, *plan.tip->instructions);
}

}  // namespace

Diagnosis::Diagnosis(const Plan& plan, const ChatModel& model, History& history, const CacheFacts& facts)
    : prompt_tokens_(static_cast<std::uint32_t>(plan.prompt.size())),
      repairs_(plan.repairs),
      stability_(facts.stability),
      remote_(facts.remote) {
  const EntryRef& previous = plan.match.previous;
  if (!previous || !plan.match.session) {
    return;
  }
  read_before_ = find_text_read_before(branches_left_behind(plan, history), *plan.tip, model);
  unchanged_ = plan.tip->paid_prefix();
  const SessionRecord session = as_this_branch_left_it(plan, history, facts);
  loss_ = find_loss(session, facts);
  home_ = session.upstream;
  if (previous->render_id != plan.tip->render_id) {
    const bool same_model = session.model == facts.model;
    change_ = same_model ? Finding{Cause::settings_changed, "the chat format or the tokenizer changed"} : loss_;
  } else if (!plan.tip->descends_from(*previous)) {
    const std::uint32_t common = previous->tokens_shared_with(plan.prompt);
    unchanged_ = std::max(unchanged_, std::min(common, previous->paid_tokens()));
    // A retry goes back to a prompt that the session has had, so nothing changed.
    change_ = previous->descends_from(*plan.tip) ? Finding() : find_change(plan, history.clients(), facts);
  }
}

Diagnosis::Finding Diagnosis::find_change(const Plan& plan, const ClientTable& clients, const CacheFacts& facts) {
  if (is_compaction(plan)) {
    return {Cause::compacted, "the client replaced the history with a shorter one"};
  }
  const Entry& previous = *plan.match.previous;
  const Difference difference = find_difference(previous, *plan.tip, facts.stability, clients);
  // An edit of the past is the cause even if it also made repairing the rest pointless.
  if (!plan.rebase_reason.empty() && difference.part != Difference::Part::message) {
    return {Cause::rebased, std::string(plan.rebase_reason)};
  }
  std::string_view why = plan.obstacle.empty() ? plan.match.doubt : plan.obstacle;
  why = facts.stability == Stability::exact ? "" : why;
  const std::string unrepaired = why.empty() ? "" : fmt::format("; not repaired, because {}", why);
  const bool stability_changed = plan.match.session->stability != facts.stability;
  switch (difference.part) {
    case Difference::Part::instructions:
      return {Cause::system_changed, "the system prompt changed" + unrepaired};
    case Difference::Part::tools:
      return {Cause::tools_changed, describe(compare(*previous.tools, *plan.tip->tools)) + unrepaired};
    case Difference::Part::thinking:
      return {Cause::settings_changed, "thinking or its effort changed"};
    default:
      break;
  }
  if (stability_changed) {
    return {Cause::settings_changed, "the stability setting changed"};
  }
  if (difference.part == Difference::Part::none) {
    return why.empty() ? Finding{Cause::messages_changed, "the conversation no longer goes on from its last reply"}
                       : Finding{Cause::rebased, std::string(why)};
  }
  return {Cause::messages_changed, difference.place + " is not what the session held" +
                                       (difference.part == Difference::Part::owned_text ? unrepaired : "")};
}

Diagnosis::Finding Diagnosis::find_loss(const SessionRecord& session, const CacheFacts& facts) {
  if (session.model != facts.model) {
    return {Cause::model_changed, fmt::format("the model changed from {} to {}", session.model, facts.model)};
  }
  if (session.cache_root != facts.cache_root) {
    return {Cause::settings_changed, facts.remote ? "the cache salt, or a setting that the upstream caches by, changed"
                                                  : "the weights, their type, the KV type or the cache salt changed"};
  }
  const Duration idle = std::chrono::floor<std::chrono::seconds>(facts.now - session.used_at);
  if (facts.remote && facts.now - session.used_at >= facts.retention) {
    return {Cause::expired,
            fmt::format("the session was idle for {}, and the upstream let it go", format_duration(idle))};
  }
  if (facts.remote) {
    return {Cause::upstream, "the prefix had not changed, but the upstream did not take it from its cache"};
  }
  const bool restarted = session.used_at < facts.model_loaded;
  const std::string_view break_in_service =
      session.used_at < facts.daemon_started ? "the daemon was restarted" : "the model was unloaded";
  if (restarted && !facts.has_disk_tier) {
    return {Cause::evicted, fmt::format("{}, and the disk cache is off", break_in_service)};
  }
  if (facts.retention == Duration::zero()) {
    return {Cause::expired, "the cache retention is none, so the session had no lease"};
  }
  if (facts.now - session.used_at >= facts.retention) {
    return {Cause::expired,
            fmt::format("the session was idle for {}, and {}", format_duration(idle),
                        restarted ? "these tokens were not in the disk cache" : "its blocks made room for others")};
  }
  if (restarted) {
    return {Cause::evicted, fmt::format("{}, and these tokens were not in the disk cache", break_in_service)};
  }
  return {Cause::evicted, "the KV cache was full, and the session's blocks made room for others"};
}

Diagnosis::Finding Diagnosis::loss_given(const engine::GenerationSummary& summary) const {
  if (!home_.empty() && !summary.upstream.empty() && summary.upstream != home_ && loss_.cause != Cause::model_changed) {
    return {Cause::rerouted, fmt::format("the session moved from {} to {}", home_, summary.upstream)};
  }
  if (remote_ || (loss_.cause != Cause::expired && loss_.cause != Cause::evicted)) {
    return loss_;
  }
  if (summary.engine_crashed) {
    return {Cause::evicted, "llama-server ended before these tokens were saved"};
  }
  if (summary.met_damage) {
    return {Cause::damaged, "a file of the disk cache was damaged or missing"};
  }
  if (summary.lost_checkpoint) {
    return {Cause::evicted, "hearth was killed before it had written the session's latest checkpoints to the disk"};
  }
  // The last token is never looked up.
  if (summary.matched_tokens > summary.prompt.cached_tokens && summary.matched_tokens + 1 >= unchanged_) {
    return {Cause::no_checkpoint,
            fmt::format("{} tokens matched, but the model's state was last saved after {}",
                        format_count(summary.matched_tokens), format_count(summary.prompt.cached_tokens))};
  }
  if (loss_.cause == Cause::expired && summary.leased_tokens > summary.prompt.cached_tokens) {
    return {Cause::evicted, "every tier was full, and the session's lease was revoked"};
  }
  return loss_;
}

void Diagnosis::settle(const engine::GenerationSummary& summary, LedgerRow& row) const {
  const std::uint32_t cached_tokens = summary.cache_reported ? summary.prompt.cached_tokens : 0;
  row.stability = stability_;
  row.prompt_tokens = prompt_tokens_;
  row.unreported_tokens = summary.cache_reported ? 0 : prompt_tokens_;
  row.cached_tokens = cached_tokens;
  row.cached_host_tokens = summary.restored.host;
  row.cached_disk_tokens = summary.restored.disk;
  row.cached_device_tokens = cached_tokens - summary.restored.host - summary.restored.disk;
  row.recomputed_tokens = 0;
  for (const TokenRange& range : read_before_) {
    row.recomputed_tokens += range.end - std::clamp(cached_tokens, range.begin, range.end);
  }
  const bool has_moved = !home_.empty() && !summary.upstream.empty() && summary.upstream != home_;
  const std::uint32_t slack =
      remote_ ? std::max(has_moved ? shared_cache_slack : remote_slack, summary.block_tokens) : 0;
  if (!summary.cache_reported || (change_.cause == Cause::none && row.recomputed_tokens <= slack)) {
    row.recomputed_tokens = 0;
  }
  row.missed_at = row.recomputed_tokens > 0 ? std::optional(cached_tokens) : std::nullopt;
  row.new_tokens = prompt_tokens_ - cached_tokens - row.recomputed_tokens - row.unreported_tokens;

  const bool lost = row.recomputed_tokens > 0 && (cached_tokens + slack < unchanged_ || change_.cause == Cause::none);
  const Finding finding = lost ? loss_given(summary) : change_;
  row.cause = row.recomputed_tokens > 0 ? finding.cause : Cause::none;
  row.reason = finding.reason;

  row.repairs = repairs_.kinds;
  row.update_tokens = repairs_.update_tokens;
  const std::uint32_t kept_until = std::min(cached_tokens, repairs_.to);
  const std::uint32_t computed = prompt_tokens_ - cached_tokens;
  row.saved_tokens = std::min(kept_until - std::min(kept_until, repairs_.from + repairs_.update_tokens),
                              repairs_.fresh_computed - std::min(repairs_.fresh_computed, computed));
}

void Diagnosis::settle_in_their_tokens(const engine::GenerationSummary& summary,
                                       std::optional<std::uint32_t> paid_tokens, LedgerRow& row) const {
  const std::uint32_t prompt = row.prompt_tokens;
  const std::uint32_t cached = summary.cache_reported ? summary.prompt.cached_tokens : 0;
  const double ratio = static_cast<double>(std::max(prompt, 1U)) / prompt_tokens_;
  const auto theirs = [ratio](std::uint32_t ours) { return static_cast<std::uint32_t>(ours * ratio); };
  engine::GenerationSummary scaled = summary;
  scaled.prompt.cached_tokens = std::min(prompt_tokens_, static_cast<std::uint32_t>(cached / ratio));
  settle(scaled, row);

  std::uint32_t recomputed = theirs(row.recomputed_tokens);
  Finding finding = change_;
  // An estimate can size a change, but only the provider's own counts can show that it lost something.
  if (const bool lost = paid_tokens && *paid_tokens > cached + remote_slack; lost || change_.cause == Cause::none) {
    recomputed = lost ? std::max(*paid_tokens - cached, change_.cause == Cause::none ? 0 : recomputed) : 0;
    finding = lost ? loss_given(summary) : Finding();
  }
  row.prompt_tokens = prompt;
  row.unreported_tokens = summary.cache_reported ? 0 : prompt;
  row.cached_tokens = cached;
  row.cached_device_tokens = cached;
  row.recomputed_tokens = summary.cache_reported ? std::min(recomputed, prompt - cached) : 0;
  row.new_tokens = prompt - cached - row.recomputed_tokens - row.unreported_tokens;
  row.missed_at = row.recomputed_tokens > 0 ? std::optional(cached) : std::nullopt;
  row.cause = row.recomputed_tokens > 0 ? finding.cause : Cause::none;
  row.reason = summary.cache_reported ? finding.reason : change_.reason;
  row.update_tokens = theirs(row.update_tokens);
  row.saved_tokens = std::min(cached, theirs(row.saved_tokens));
}

}  // namespace hearth::session
