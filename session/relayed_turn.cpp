#include "session/relayed_turn.h"

#include <algorithm>

#include "session/filing.h"
#include "session/history/branch_builder.h"
#include "session/ledger/diagnosis.h"
#include "session/ledger/pricing.h"

namespace hearth::session {
namespace {

constexpr std::uint32_t requests_searched = 16;
// Most hosted models cache no shorter prompt.
constexpr std::uint32_t shortest_cached = 1024;

}  // namespace

void charge_usage(const ProviderUsage& usage, const Prices& prices, LedgerRow& row) {
  row.computed_tokens = usage.prompt_tokens - usage.cached_tokens.value_or(0);
  row.written_tokens = usage.written_tokens;
  row.long_written_tokens = usage.long_written_tokens;
  row.output_tokens = usage.output_tokens;
  row.reasoning_tokens = usage.reasoning_tokens;
  charge(prices, row);
}

RelayedTurn::RelayedTurn(Service& service, TurnRequest request, ProviderFacts facts)
    : service_(service),
      request_(std::move(request)),
      facts_(std::move(facts)),
      indexed_(request_.origin.tenant, request_.conversation, service.clients()),
      identity_{.hint = request_.origin.session_hint},
      row_(open_row(request_.origin, facts_.model, service.clock().now())) {
  if (facts_.continues.empty()) {
    return;
  }
  if (const auto earlier = service.store().request_with_upstream_id(row_.tenant, facts_.continues); earlier.ok()) {
    identity_.session = earlier->session;
    home_ = earlier->upstream;
  }
}

Stability RelayedTurn::stability() const {
  return request_.origin.stability.value_or(service_.options().stability);
}

Hash RelayedTurn::cache_root() const {
  return chain(facts_.settings, cache_namespace_of(row_.tenant, request_.origin.cache_salt));
}

void RelayedTurn::plan(const Provider& provider, Stability stability) {
  plan_ = make_plan(service_.history(), service_.model(), indexed_,
                    {.identity = identity_,
                     .stability = stability,
                     .context_tokens = service_.backend().info().context_tokens,
                     .provider = &provider});
  row_.session = plan_.session;
  row_.previous_entry = plan_.match.previous ? plan_.match.previous->id : Hash();
  home_ = plan_.match.session ? plan_.match.session->upstream : home_;
}

std::vector<Line> RelayedTurn::lines() const {
  std::vector<Line> lines;
  std::size_t next = 0;  // the first of the request's messages that may still be wanted
  for (const Entry* entry : plan_.tip->branch()) {
    if (entry->kind == EntryKind::head) {
      continue;
    }
    Line line{.held = entry};
    if (entry->keys().is_key) {
      line.message = indexed_.key_places.at(entry->key_count() - 1);
    } else if (entry->kind != EntryKind::update) {
      for (std::size_t index = next; index < indexed_.keys.size() && !indexed_.keys[index].is_key; ++index) {
        if (!line.message && indexed_.keys[index].exact == entry->keys().exact) {
          line.message = index;
        }
      }
    }
    if (line.message) {
      next = *line.message + 1;
      // Replies always go as the client sent them: they may hold signed thinking.
      const MessageKeys& sent = indexed_.keys[*line.message];
      const bool as_sent = entry->message.role == Role::assistant || sent.exact == entry->keys().exact ||
                           (entry->message.role == Role::tool && sent.content == entry->keys().content);
      line.held = as_sent ? nullptr : entry;
    }
    lines.push_back(line);
  }
  return lines;
}

std::optional<LedgerRow> RelayedTurn::repeated_request() const {
  const auto rows = service_.store().requests(row_.tenant, {.session = plan_.session, .limit = requests_searched});
  for (const LedgerRow& row : rows.ok() ? *rows : std::vector<LedgerRow>()) {
    const EntryRef reply = row.prompt_tokens > 0 ? service_.history().find(row.reply_entry) : nullptr;
    if (reply && plan_.tip->descends_from(*reply->above())) {
      return row;
    }
  }
  return std::nullopt;
}

void RelayedTurn::settle(const ProviderUsage& usage, Duration lifetime) {
  const std::optional<LedgerRow> before = plan_.match.session ? repeated_request() : std::nullopt;
  std::optional<std::uint32_t> paid;
  if (before && facts_.caches_only_marked && before->cached_tokens + before->written_tokens > 0) {
    paid = before->cached_tokens + before->written_tokens;
  } else if (before && (before->prompt_tokens >= shortest_cached || before->cached_tokens > 0)) {
    paid = before->prompt_tokens;
  }
  row_.prompt_tokens = usage.prompt_tokens;
  const Diagnosis diagnosis(plan_, service_.model(), service_.history(),
                            CacheFacts{.model = facts_.model,
                                       .cache_root = cache_root(),
                                       .stability = stability(),
                                       .now = row_.started_at,
                                       .retention = lifetime,
                                       .remote = true});
  diagnosis.settle_in_their_tokens({.cached_tokens = usage.cached_tokens.value_or(0),
                                    .upstream = row_.upstream,
                                    .reported = usage.cached_tokens.has_value()},
                                   paid, row_);
  const std::vector<Hash>& digests = facts_.echo_digests;
  if (row_.cause == Cause::upstream && before && before->echo_digest != Hash() &&
      std::ranges::find(digests, before->echo_digest) == digests.end()) {
    row_.cause = Cause::messages_changed;
    row_.reason = "an earlier reply came back in another form, such as without its thinking";
  }
  // Harmless differences in a reply are sent on, so there was nothing to repair.
  std::erase(row_.repairs, "reply");
  row_.saved_tokens = row_.repairs.empty() ? 0 : row_.saved_tokens;
}

Status RelayedTurn::record(const ProviderReply& reply, Duration lifetime) {
  const Time now = service_.clock().now();
  row_.outcome = reply.outcome;
  row_.upstream = reply.upstream;
  row_.upstream_id = reply.id;
  row_.echo_digest = facts_.echo_digests.empty() ? Hash() : facts_.echo_digests.back();
  row_.total_seconds = seconds();
  if (reply.first_byte_seconds) {
    row_.first_token_seconds = reply.first_byte_seconds;
    row_.prefill_seconds = *row_.first_token_seconds;
    row_.decode_seconds = row_.total_seconds - row_.prefill_seconds;
  }
  if (reply.usage) {
    settle(*reply.usage, lifetime);
  } else if (reply.first_byte_seconds) {
    row_.notes.emplace_back("the upstream reported no usage");
  }
  charge_usage(reply.usage.value_or(ProviderUsage()), service_.options().prices.of(row_.model), row_);

  PromptText text;
  service_.model().format->write_assistant(plan_.tip->open_turn, reply.message, text);
  const EntryRef entry =
      make_reply_entry(service_.history(), plan_.tip, reply.message, text.encode(*service_.model().tokenizer));
  row_.reply_entry = entry->id;
  Commit commit{.session = session_after(plan_, request_, row_, now, service_.clients()), .row = row_};
  SessionRecord& session = commit.session;
  session.cache_root = cache_root();
  session.cache_namespace = cache_namespace_of(row_.tenant, request_.origin.cache_salt);
  session.stability = stability();
  session.tip = entry->id;
  session.context_tokens = reply.usage ? row_.prompt_tokens + row_.output_tokens : session.context_tokens;
  // A provider caches a reply only when it comes back in the next prompt.
  return service_.history().save(std::move(commit), entry, reply.first_byte_seconds ? plan_.tip->end() : 0);
}

}  // namespace hearth::session
