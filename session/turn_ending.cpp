// What a turn does once a round of generation is over: the ledger's row, server-side calls and the history.
#include <algorithm>

#include "session/filing.h"
#include "session/history/branch_builder.h"
#include "session/ledger/pricing.h"
#include "session/turn.h"
#include "tools/search/search.h"

namespace hearth::session {
namespace {

Outcome outcome_of(engine::FinishReason reason, const ReplyAssembler& reply) {
  if (reason == engine::FinishReason::failed) {
    return Outcome::failed;
  }
  if (reason == engine::FinishReason::cancelled) {
    return Outcome::cancelled;
  }
  if (reply.stop_string()) {
    return Outcome::stop_string;
  }
  if (reason == engine::FinishReason::length) {
    return Outcome::length;
  }
  const auto for_client = [](const ReplyPart& part) {
    return part.kind == ReplyPart::Kind::call && !part.is_server_call();
  };
  return std::ranges::any_of(reply.parts(), for_client) ? Outcome::tool_calls : Outcome::end_turn;
}

void count_writes(const std::vector<CacheWrite>& writes, LedgerRow& row) {
  // Each vendor's shorter time to live is at most this.
  constexpr Duration short_promise = std::chrono::minutes(30);
  for (const CacheWrite& write : writes) {
    const std::uint32_t tokens = std::min(write.tokens, row.computed_tokens - row.written_tokens);
    row.written_tokens += tokens;
    row.long_written_tokens += write.ttl > short_promise ? tokens : 0;
  }
}

}  // namespace

void Turn::on_finish(const engine::GenerationSummary& summary) {
  service_.recorder_.post([turn = shared_from_this(), summary] {
    try {
      turn->end_round(summary);
    } catch (const std::exception& failure) {
      turn->end(fail(ErrorCode::internal, "the turn could not be recorded: {}", failure.what()));
    }
  });
}

void Turn::account_for(const engine::GenerationSummary& summary) {
  LedgerRow& row = result_.row;
  if (rounds_ == 1) {
    // A request that was cancelled while it waited has not looked at the cache.
    settle_prompt(
        {.cached_tokens = summary.prompt.ready_tokens == 0 ? plan_.expected_cached : summary.prompt.cached_tokens,
         .from_host = summary.restored.host,
         .from_disk = summary.restored.disk,
         .leased_tokens = summary.leased_tokens,
         .met_damage = summary.met_damage,
         .matched_tokens = summary.matched_tokens,
         .upstream = summary.upstream,
         .reported = summary.cache_reported});
  } else {
    const std::uint32_t grown = std::max(row.prompt_tokens, static_cast<std::uint32_t>(plan_.prompt.size()));
    (row.unreported_tokens > 0 ? row.unreported_tokens : row.new_tokens) +=
        grown - std::exchange(row.prompt_tokens, grown);
  }
  row.computed_tokens += summary.prompt.ready_tokens - summary.prompt.cached_tokens;
  row.preempted_tokens += summary.preempted_tokens;
  row.upstream = summary.upstream;
  row.reasoning_tokens += reply_->reasoning_tokens();
  row.prefill_seconds += to_seconds(summary.prefill_time);
  row.decode_seconds += to_seconds(summary.decode_time);
  row.outcome = outcome_of(summary.reason, *reply_);
  if (row.outcome == Outcome::end_turn || row.outcome == Outcome::tool_calls) {
    const auto end = row.outcome == Outcome::tool_calls ? kvcache::ReplyEnd::tool_call : kvcache::ReplyEnd::end_turn;
    service_.backend().note_reply(plan_.session, end, row.output_tokens);
  }
  result_.stop_string = reply_->stop_string().value_or("");
  result_.parts.insert(result_.parts.end(), reply_->parts().begin(), reply_->parts().end());
}

std::vector<Message> Turn::run_server_calls() {
  std::vector<Message> results;
  for (const ReplyPart& call : reply_->parts()) {
    if (!call.is_server_call()) {
      continue;
    }
    const auto found = tools::run_search(*call.tool, call.text, request_.conversation.tools.all());
    const ReplyPart& part =
        result_.parts.emplace_back(ReplyPart{.kind = ReplyPart::Kind::search_result,
                                             .text = found.ok() ? "" : found.error().message,
                                             .call_id = call.call_id,
                                             .found = found.ok() ? *found : std::vector<tools::ToolRef>()});
    listener_->on_part_begin(part);
    listener_->on_part_end(part);
    std::vector<ToolLoad> loads;
    loads.reserve(part.found.size());
    for (const tools::ToolRef& tool : part.found) {
      loads.push_back({tool->name, tool});
    }
    results.push_back(search_result(call.call_id, std::move(loads)));
  }
  return results;
}

void Turn::end_round(const engine::GenerationSummary& summary) {
  const bool ended_turn = summary.reason == engine::FinishReason::stop_token;
  reply_->finish(ended_turn);
  account_for(summary);

  Message message = reply_->message();
  Conversation& conversation = request_.conversation;
  message.text.insert(0, std::exchange(conversation.prefill, ""));
  const Tokens kept = reply_->kept_tokens();
  Tokens tokens(plan_.prompt.begin() + plan_.tip->end(), plan_.prompt.end());
  tokens.insert(tokens.end(), kept.begin(), kept.end());
  const EntryRef reply = make_reply_entry(service_.history(), plan_.tip, message, std::move(tokens));
  const auto as_sampled =
      static_cast<std::size_t>(std::ranges::mismatch(kept, reply_->sampled_tokens()).in1 - kept.begin());
  const std::uint32_t paid =
      std::min(summary.stored_tokens, static_cast<std::uint32_t>(plan_.prompt.size() + as_sampled));

  const std::vector<Message> results = ended_turn ? run_server_calls() : std::vector<Message>();
  if (!results.empty() && result_.row.outcome == Outcome::end_turn) {
    result_.row.outcome = Outcome::length;
    conversation.messages.push_back(std::move(message));
    conversation.messages.insert(conversation.messages.end(), results.begin(), results.end());
    identity_.known_entry = reply->id;
    const bool has_room =
        result_.row.output_tokens < request_.reply.max_tokens.value_or(UINT32_MAX) && rounds_ < most_rounds;
    if (has_room && save(reply, paid, false).ok() && prepare_round().ok()) {
      submit();
      return;
    }
  }
  const Status saved = save(reply, paid, true);
  if (result_.row.outcome == Outcome::cancelled) {
    end(fail(ErrorCode::cancelled, "the request was cancelled"));
  } else {
    end(summary.error ? Status(*summary.error) : saved);
  }
}

SessionRecord Turn::session_record(const Entry& tip, bool is_final) const {
  const Origin& origin = request_.origin;
  SessionRecord session = session_after(plan_, request_, result_.row, service_.clock().now(), service_.clients());
  session.cache_root = cache_root();
  session.cache_namespace = cache_namespace_;
  session.stability = stability();
  const bool completed =
      is_final && result_.row.outcome != Outcome::cancelled && result_.row.outcome != Outcome::failed;
  if (origin.session.empty() || (completed && !origin.aside)) {
    session.tip = tip.id;
    session.context_tokens = tip.end();
  }
  return session;
}

Status Turn::save(const EntryRef& reply, std::uint32_t paid_tokens, bool is_final) {
  Commit commit{.session = session_record(*reply, is_final),
                .head_sample = std::exchange(plan_.head_sample, std::nullopt)};
  if (is_final) {
    LedgerRow& row = result_.row;
    row.reply_entry = reply->id;
    row.total_seconds = stopwatch_.seconds();
    count_writes(result_.cache_writes, row);
    charge(service_.options().prices.of(row.model), row);
    commit.row = row;
    if (row.outcome != Outcome::cancelled && row.outcome != Outcome::failed) {
      commit.response = listener_->response_to_store(result_);
    }
  }
  const SessionRecord session = commit.session;
  const Status saved = service_.history().save(std::move(commit), reply, paid_tokens);
  if (saved.ok() && session.tip == reply->id) {
    service_.renew_pin(session, *reply);
  }
  return saved.ok() ? saved : fail(ErrorCode::io, "the turn could not be recorded: {}", saved.error().message);
}

void Turn::end(const Status& status) {
  const LedgerRow& row = result_.row;
  service_.forget(row.id);
  log_turn(row, status);
  if (status.ok()) {
    listener_->on_finish(result_);
  } else {
    listener_->on_error(status.error());
  }
}

}  // namespace hearth::session
