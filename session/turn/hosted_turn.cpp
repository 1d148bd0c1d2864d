#include "session/turn/hosted_turn.h"

#include <algorithm>

#include "session/history/branch_builder.h"
#include "session/types/hosted_caches.h"

namespace hearth::session {
namespace {

constexpr std::uint32_t requests_searched = 16;

}  // namespace

void ProviderUsage::count_in(LedgerRow& row) const {
  row.prompt_tokens = prompt_tokens;
  row.cached_tokens = cached_tokens.value_or(0);
  row.computed_tokens = prompt_tokens - row.cached_tokens;
  row.written_tokens = written_tokens;
  row.long_written_tokens = long_written_tokens;
  row.output_tokens = output_tokens;
  row.reasoning_tokens = reasoning_tokens;
}

HostedTurn::HostedTurn(Pipeline& pipeline, const ChatModel& model, TurnRequest asked, ProviderFacts facts)
    : Turn(pipeline, model, facts.model, facts.settings, std::move(asked)),
      history_(pipeline.history),
      transcript_(model),
      facts_(std::move(facts)) {
  if (facts_.continues.empty()) {
    return;
  }
  if (const auto earlier = history_.ledger().request_with_upstream_id(result.row.tenant, facts_.continues)) {
    identity.session = earlier->session;
    home_ = earlier->upstream;
  }
}

void HostedTurn::plan_for(const Provider& provider, Stability stability, std::uint32_t context_tokens) {
  adopt(make_plan({.stability = stability, .context_tokens = context_tokens, .provider = &provider}));
}

bool HostedTurn::expects_next_turn_within(Duration lifetime, bool is_agent) const {
  // A write costs a quarter more, and a read saves nine tenths.
  constexpr double break_even = 0.28;
  constexpr std::uint32_t pauses_counted = 8;
  const auto rows =
      history_.ledger().requests(result.row.tenant, {.session = plan().session, .limit = pauses_counted}).value_or({});
  // Before there is a pause to go by, an agent may well come back with a tool's result, and any other client may not.
  double short_pauses = is_agent ? 0.5 : 0.25;
  double pauses = 1;
  Time later = result.row.started_at;
  EntryRef later_tip = plan().tip;
  for (const LedgerRow& row : rows) {
    // A turn that came in time still read nothing if it had changed the prompt before it.
    const EntryRef reply = history_.find(row.reply_entry);
    const bool was_kept = !reply || later_tip->descends_from(*reply->above());
    short_pauses += was_kept && later - row.started_at < lifetime ? 1 : 0;
    later = row.started_at;
    later_tip = reply ? reply : later_tip;
    ++pauses;
  }
  return short_pauses / pauses > break_even;
}

std::vector<Line> HostedTurn::lines() const {
  std::vector<Line> lines;
  std::size_t next = 0;  // The request's messages before this one have been dealt with.
  for (const Entry* entry : plan().tip->branch()) {
    if (entry->kind == EntryKind::head) {
      continue;
    }
    Line line{.held = entry};
    if (entry->keys().is_key) {
      line.message = indexed().key_places.at(entry->key_count() - 1);
    } else if (entry->kind != EntryKind::update) {
      for (std::size_t index = next; index < indexed().keys.size() && !indexed().keys[index].is_key; ++index) {
        if (!line.message && indexed().keys[index].exact == entry->keys().exact) {
          line.message = index;
        }
      }
    }
    if (line.message) {
      next = *line.message + 1;
      // Replies always go as the client sent them: they may hold signed thinking.
      const MessageKeys& sent = indexed().keys[*line.message];
      const bool as_sent = entry->message.role == Role::assistant || sent.exact == entry->keys().exact ||
                           (entry->message.role == Role::tool && sent.content == entry->keys().content);
      line.held = as_sent ? nullptr : entry;
    }
    lines.push_back(line);
  }
  return lines;
}

std::optional<LedgerRow> HostedTurn::repeated_request() const {
  const auto rows = history_.ledger()
                        .requests(result.row.tenant, {.session = plan().session, .limit = requests_searched})
                        .value_or({});
  for (const LedgerRow& row : rows) {
    const EntryRef reply = row.prompt_tokens > 0 ? history_.find(row.reply_entry) : nullptr;
    if (reply && plan().tip->descends_from(*reply->above())) {
      return row;
    }
  }
  return std::nullopt;
}

void HostedTurn::settle(const ProviderUsage& usage, Duration lifetime) {
  LedgerRow& row = result.row;
  const std::optional<LedgerRow> before = plan().match.session ? repeated_request() : std::nullopt;
  std::optional<std::uint32_t> paid;
  if (before && facts_.caches_only_breakpoints && before->cached_tokens + before->written_tokens > 0) {
    paid = before->cached_tokens + before->written_tokens;
  } else if (before && (before->prompt_tokens >= shortest_cached_prompt || before->cached_tokens > 0)) {
    paid = before->prompt_tokens;
  }
  usage.count_in(row);
  const Diagnosis diagnosis = diagnose({.retention = lifetime, .remote = true});
  diagnosis.settle_in_their_tokens({.prompt = {.cached_tokens = usage.cached_tokens.value_or(0)},
                                    .upstream = row.upstream,
                                    .cache_reported = usage.cached_tokens.has_value()},
                                   paid, row);
  const std::vector<Hash>& digests = facts_.echo_digests;
  if (row.cause == Cause::upstream && before && before->echo_digest != Hash() &&
      std::ranges::find(digests, before->echo_digest) == digests.end()) {
    row.cause = Cause::messages_changed;
    row.reason = "an earlier reply came back in another form, such as without its thinking";
  }
  // Harmless differences in a reply are sent on, so there was nothing to repair.
  std::erase(row.repairs, "reply");
  row.saved_tokens = row.repairs.empty() ? 0 : row.saved_tokens;
}

Status HostedTurn::record(const ProviderReply& reply, Duration lifetime) {
  LedgerRow& row = result.row;
  row.outcome = reply.outcome;
  row.upstream = reply.upstream;
  row.upstream_id = reply.id;
  row.echo_digest = facts_.echo_digests.empty() ? Hash() : facts_.echo_digests.back();
  if (reply.first_byte_seconds) {
    row.first_token_seconds = reply.first_byte_seconds;
    row.prefill_seconds = *row.first_token_seconds;
    row.decode_seconds = seconds() - row.prefill_seconds;
  }
  if (reply.usage) {
    settle(*reply.usage, lifetime);
  } else if (reply.first_byte_seconds) {
    row.notes.emplace_back("the upstream reported no usage");
  }
  PromptText text;
  transcript_.format->write_assistant(plan().tip->open_turn, reply.message, text);
  // A provider caches a reply only when it comes back in the next prompt.
  HEARTH_TRY(commit({.entry = make_reply_entry(history_, plan().tip, reply.message, transcript_.encode(text)),
                     .paid_tokens = reply.first_byte_seconds ? plan().tip->end() : 0,
                     .context_tokens = row.prompt_tokens + row.output_tokens}));
  return {};
}

}  // namespace hearth::session
