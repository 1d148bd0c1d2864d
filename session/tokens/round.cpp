#include "session/tokens/round.h"

#include <algorithm>

#include "base/text.h"
#include "session/history/branch_builder.h"
#include "session/types/call_arguments.h"
#include "tools/constraint/constraint.h"
#include "tools/search/search.h"

namespace hearth::session {
namespace {

bool was_ever_offered_tools(const Entry& tip) {
  for (const Entry* entry = &tip; entry != nullptr; entry = entry->above()) {
    if (!entry->tools->empty()) {
      return true;
    }
  }
  return false;
}

const tools::ToolSet& tools_to_parse(const Plan& plan, const tools::ReplyRules& rules) {
  static const tools::ToolSet no_tools;
  return rules.callable.empty() ? no_tools : *plan.tip->tools;
}

// Gives the bytes of `rendered`, in the tokens of `sampled` for as long as the two agree. Those are in the cache.
Tokens splice(const engine::Tokenizer& tokenizer, TokenSpan sampled, TokenSpan rendered) {
  const std::string text = tokenizer.decode(rendered);
  const std::string written = tokenizer.decode(sampled);
  const auto agreed = static_cast<std::size_t>(std::ranges::mismatch(text, written).in1 - text.begin());
  std::pair<std::size_t, std::size_t> joint;
  std::size_t own_bytes = 0;
  std::size_t other_bytes = 0;
  for (std::size_t own = 0, other = 0; own_bytes < other_bytes ? own < sampled.size() : other < rendered.size();) {
    if (own_bytes < other_bytes) {
      own_bytes += tokenizer.bytes(sampled[own++]).size();
    } else {
      other_bytes += tokenizer.bytes(rendered[other++]).size();
    }
    joint = own_bytes == other_bytes && own_bytes <= agreed ? std::pair(own, other) : joint;
  }
  Tokens tokens(sampled.begin(), sampled.begin() + static_cast<std::ptrdiff_t>(joint.first));
  tokens.insert(tokens.end(), rendered.begin() + static_cast<std::ptrdiff_t>(joint.second), rendered.end());
  return tokens;
}

}  // namespace

Result<tools::ReplyRules> rules_for(const Plan& plan, const ReplySettings& settings, bool may_search) {
  const ToolChoice& choice = settings.tool_choice;
  tools::ReplyRules rules{.syntax = plan.syntax,
                          .parallel_calls = choice.parallel,
                          .output_schema = settings.output_schema,
                          .thinking_budget = settings.thinking_budget};
  for (const tools::ToolRef& tool : plan.tip->tools->all()) {
    const bool chosen = !choice.only || std::ranges::find(*choice.only, tool->name) != choice.only->end();
    if (chosen && choice.mode != ToolChoice::Mode::none && !plan.is_summary) {
      rules.callable.push_back(tool);
    }
  }
  if (choice.mode == ToolChoice::Mode::required) {
    if (rules.callable.empty()) {
      const std::string wanted = choice.only ? printable(shorten(join(*choice.only, ", "), 200)) : "any tool";
      return fail(ErrorCode::invalid, "tool_choice: a call is required, but the model does not have {}", wanted);
    }
    rules.calls = tools::CallRule::required;
  } else if (!rules.callable.empty()) {
    rules.calls = tools::CallRule::allowed;
  } else if (was_ever_offered_tools(*plan.tip)) {
    rules.calls = tools::CallRule::forbidden;
  }
  if (!may_search) {
    std::erase_if(rules.callable, [](const tools::ToolRef& tool) { return tool->runs_on_server(); });
    rules.calls = rules.callable.empty() ? tools::CallRule::forbidden : rules.calls;
  }
  return rules;
}

Round::Round(Turn& turn, const ChatModel& model, tools::ReplyRules rules,
             std::shared_ptr<const tools::TokenTrie> token_trie, TurnListener& listener)
    : turn_(turn),
      model_(model),
      listener_(listener),
      stop_tokens_(turn.request.reply.ignore_eos ? Tokens() : model.stop_tokens),
      assembler_(*model.tokenizer, rules.syntax, tools_to_parse(turn.plan(), rules), turn.request.reply, listener) {
  const bool is_told_to_think = model.format->abilities().thinks && model.thinks(turn.request.reply.prompt);
  const bool may_think = rules.syntax.thinking == tools::Thinking::open ||
                         (rules.syntax.thinking == tools::Thinking::may_open && is_told_to_think);
  const bool is_only_json = rules.callable.empty() && !may_think && turn.request.conversation.prefill.empty();
  std::string reply_schema = is_only_json ? rules.output_schema.value_or("") : "";
  generation = {.prompt = turn.plan().prompt,
                .sampling = turn.request.reply.sampling.over(model.sampling),
                .stop_tokens = stop_tokens_,
                .cache_namespace = cache_namespace_of(turn.request.origin),
                .constraint = tools::make_constraint(std::move(rules), std::move(token_trie), stop_tokens_,
                                                     turn.request.conversation.prefill),
                .reply_schema = std::move(reply_schema)};
}

void Round::on_progress(const engine::PromptProgress& prompt) {
  listener_.on_accepted();
  turn_.running->update([&](TurnProgress& progress) {
    progress.prompt_tokens = prompt.counted_tokens.value_or(static_cast<std::uint32_t>(turn_.plan().prompt.size()));
    progress.cached_tokens = prompt.cached_tokens;
    progress.ready_tokens = prompt.ready_tokens;
  });
}

bool Round::on_token(const engine::SampledToken& token) {
  LedgerRow& row = turn_.result.row;
  if (!row.first_token_seconds) {
    row.first_token_seconds = turn_.seconds();
  }
  turn_.running->update([&](TurnProgress& progress) { progress.output_tokens = ++row.output_tokens; });
  return std::ranges::find(stop_tokens_, token.id) != stop_tokens_.end() || assembler_.add(token);
}

// A call that was cut off would stay open in every later prompt, and the model would learn from it.
Tokens Round::with_call_closed(const Message& reply, Tokens sampled) const {
  const TurnRequest& request = turn_.request;
  const ChatModel model = model_.for_request(request.reply.prompt, request.conversation.instructions);
  PromptText text;
  model.format->write_assistant(turn_.plan().tip->open_turn, reply, text);
  return text.refusal() ? std::move(sampled) : splice(*model.tokenizer, sampled, model.encode(text));
}

Reply Round::finish(const engine::GenerationSummary& summary, const History& history) {
  assembler_.finish(summary.reason == engine::FinishReason::stop_token);
  const Plan& plan = turn_.plan();
  const Tokens kept = assembler_.kept_tokens();
  Tokens sampled(plan.prompt.begin() + plan.tip->end(), plan.prompt.end());
  Tokens tokens = sampled;
  sampled.insert(sampled.end(), assembler_.sampled_tokens().begin(), assembler_.sampled_tokens().end());
  tokens.insert(tokens.end(), kept.begin(), kept.end());
  const Message message = assembler_.message(std::exchange(turn_.request.conversation.prefill, ""));
  if (!message.calls.empty() && assembler_.parts().back().kind == ReplyPart::Kind::call) {
    const std::string& arguments = message.calls.back().arguments;
    if (summary.reason != engine::FinishReason::stop_token || shown_arguments(arguments) != arguments) {
      tokens = with_call_closed(message, std::move(tokens));
    }
  }
  // The last tokens may have changed, and the cache has only those that were sampled.
  const auto as_sampled = static_cast<std::uint32_t>(std::ranges::mismatch(tokens, sampled).in1 - tokens.begin());
  const EntryRef entry = make_reply_entry(history, plan.tip, message, std::move(tokens));
  return {entry, std::min(summary.stored_tokens, plan.tip->end() + as_sampled), entry->end()};
}

std::vector<Message> Round::run_searches() {
  std::vector<Message> results;
  for (const ReplyPart& call : assembler_.parts()) {
    if (!call.is_server_call()) {
      continue;
    }
    const auto found = tools::run_search(*call.tool, call.text, turn_.request.conversation.tools.all());
    const ReplyPart& part = turn_.result.parts.emplace_back(ReplyPart{.kind = ReplyPart::Kind::search_result,
                                                                      .text = found.ok() ? "" : found.error().message,
                                                                      .call_id = call.call_id,
                                                                      .found = found.value_or({})});
    listener_.on_part_begin(part);
    listener_.on_part_end(part);
    std::vector<ToolLoad> loads;
    loads.reserve(part.found.size());
    for (const tools::ToolRef& tool : part.found) {
      loads.push_back({tool->name, tool});
    }
    results.push_back(search_result(call.call_id, std::move(loads)));
  }
  return results;
}

}  // namespace hearth::session
