#include "session/tokens/token_turn.h"

#include "session/format/token_gauge.h"
#include "session/tokens/backend_terms.h"
#include "session/tokens/prefill_run.h"
#include "session/tokens/retention.h"

namespace hearth::session {
namespace {

// A model that only ever searches loses the search tool in this round, and so has to answer.
constexpr std::uint32_t most_rounds = 8;

// A template with no place for tools is followed, as chat clients attach theirs to every request. The client is told in
// a note, as it is of anything else that a model cannot be given.
Status fit_tools(const ChatModel& model, TurnRequest& request) {
  Conversation& conversation = request.conversation;
  const FormatAbilities abilities = model.format->abilities();
  if (conversation.tools.empty() || (abilities.shows_tools && abilities.trouble_with_tools.empty())) {
    return {};
  }
  if (abilities.shows_tools || request.reply.tool_choice.mode == ToolChoice::Mode::required) {
    return fail(ErrorCode::unsupported,
                "tools: {} cannot call tools here, because of its chat template: {}; send no tools, or serve it with "
                "another --chat-template",
                model.name, abilities.shows_tools ? abilities.trouble_with_tools : "it has no place for them");
  }
  conversation.tools = {};
  for (Message& message : conversation.messages) {
    message.loads.clear();
    message.unloads.clear();
  }
  add_note("the tools were left out, because the model's chat template has no place for them", conversation);
  return {};
}

}  // namespace

TokenTurn::TokenTurn(Pipeline& pipeline, Runner runner, TurnRequest request)
    : runner_(std::move(runner)),
      pipeline_(pipeline),
      turn_(pipeline, runner_.model.chat(), runner_.model.chat().name, runner_.model.info().identity,
            std::move(request)) {
  normalise(turn_.request.conversation, pipeline.history.clients());
  tools_fit_ = fit_tools(runner_.model.chat(), turn_.request);
  image_faults_ = fit_images(turn_.request.conversation, runner_.model.info().sees_images, turn_.request.origin.tenant,
                             pipeline.store.images);
  const engine::BackendInfo& info = runner_.model.info();
  if (!can_give_logprobs(info) && std::exchange(turn_.request.reply.sampling.top_logprobs, {})) {
    add_note(std::string(no_logprobs_note), turn_.request.conversation);
  }
  turn_.result.row.notes = turn_.request.conversation.notes;
  turn_.result.is_remote = info.remote;
}

Result<Plan> TokenTurn::make_plan(Purpose purpose) {
  const TurnRequest& request = turn_.request;
  const engine::BackendInfo& info = runner_.backend.info();
  HEARTH_TRY(tools_fit_);
  HEARTH_TRY(check_limits(request.conversation.messages.size(), request.conversation.tools.all().size()));
  HEARTH_TRY(check_logit_bias(request.reply.sampling, info));
  const std::optional<std::string>& schema = request.reply.output_schema;
  PlanOptions options{.stability = turn_.stability(),
                      .append_summaries = pipeline_.policy.append_summaries,
                      .settings = request.reply.prompt,
                      .user_agent = request.origin.client,
                      .reply_tokens = request.reply.max_tokens,
                      .reply_note = schema ? "Answer with JSON that matches this schema:\n" + *schema : "",
                      .context_tokens = info.context_tokens,
                      .needs_checkpoints = info.needs_checkpoints,
                      .rebases = purpose == Purpose::rebase,
                      .counts_all = purpose == Purpose::count};
  if (!info.remote) {
    options.cached_prefix = [&](TokenSpan tokens) {
      return runner_.backend.cached_prefix(cache_namespace_of(request.origin), tokens);
    };
  }
  Plan plan = turn_.make_plan(options);
  count_ = ServerCount(plan, pipeline_.history, turn_.result.row);
  // The planner did not know how much room the images take, and may have kept more of the past than fits.
  if (const std::uint32_t size = count_.prompt_tokens(); size > info.context_tokens && size > plan.prompt.size()) {
    options.context_tokens -= std::min(info.context_tokens - 1, size - static_cast<std::uint32_t>(plan.prompt.size()));
    plan = turn_.make_plan(options);
    count_ = ServerCount(plan, pipeline_.history, turn_.result.row);
  }
  HEARTH_TRY(image_faults_.verdict(plan.match.session.has_value()));
  return plan.refusal ? Result<Plan>(*plan.refusal) : std::move(plan);
}

Result<std::uint32_t> TokenTurn::count_tokens() {
  HEARTH_TRY(make_plan(Purpose::count));
  return count_.prompt_tokens();
}

Result<Prefill> TokenTurn::plan_prefill(IdleReason reason) {
  HEARTH_ASSIGN(const Plan plan, make_plan(reason == IdleReason::rebase ? Purpose::rebase : Purpose::turn));
  HEARTH_TRY(check_prompt_fits(plan.prompt.size(), runner_.backend.info().context_tokens));
  const Origin& origin = turn_.request.origin;
  Prefill work{.reason = reason,
               .request_id = origin.request_id,
               .tenant = origin.tenant,
               .session = plan.session,
               .home = plan.match.session ? plan.match.session->upstream : "",
               .cache_namespace = cache_namespace_of(origin),
               .tokens = plan.tip->branch_tokens(),
               .head_tokens = plan.tip->head().end()};
  HEARTH_ASSIGN(work.images, images_of_prompt());
  if (reason == IdleReason::warm_up && plan.tip->kind == EntryKind::message) {
    work.resume_points = places_where_typing_goes_on(*plan.tip, runner_.model.chat());
  }
  work.resume_points.push_back(plan.stable_head_end);
  return work;
}

Result<std::vector<engine::PromptImage>> TokenTurn::images_of_prompt() {
  std::vector<engine::PromptImage> images;
  ImageFiles& files = turn_.request.conversation.image_files;
  for (const ImageRun& run : count_.images()) {
    if (!files.contains(run.image)) {
      HEARTH_ASSIGN(ImageFile stored, pipeline_.store.images.find(turn_.request.origin.tenant, run.image));
      files.emplace(run.image, std::move(stored));
    }
    images.push_back({run.position, files.at(run.image)});
  }
  return images;
}

Result<std::shared_ptr<Round>> TokenTurn::plan_round() {
  HEARTH_ASSIGN(Plan plan, make_plan());
  const std::size_t window = runner_.backend.info().context_tokens;
  HEARTH_TRY(check_prompt_fits(plan.prompt.size(), window));
  HEARTH_ASSIGN(tools::ReplyRules rules, rules_for(plan, turn_.request.reply, ++rounds_ < most_rounds));
  const auto room = static_cast<std::uint32_t>(window - plan.prompt.size());
  const std::uint32_t allowed = turn_.request.reply.max_tokens.value_or(UINT32_MAX) - turn_.result.row.output_tokens;
  turn_.result.context_full = room < allowed;
  turn_.adopt(std::move(plan));
  auto round = std::make_shared<Round>(turn_, runner_.model.chat(), std::move(rules), runner_.token_trie, *listener_);
  round->generation.max_new_tokens = std::min(allowed, room);
  HEARTH_ASSIGN(round->generation.images, images_of_prompt());
  round->generation.hints = retention_hints(turn_, pipeline_.policy);
  round->generation.priority = pipeline_.policy.of(turn_.request.origin.tenant).priority;
  return round;
}

Status TokenTurn::start(std::shared_ptr<TurnListener> listener) {
  listener_ = std::move(listener);
  HEARTH_ASSIGN(const std::shared_ptr<Round> round, plan_round());
  const kvcache::TierStats disk = runner_.backend.stats().tiers.disk;
  accounting_ = std::make_unique<Accounting>(turn_, count_,
                                             CacheFacts{.model_loaded = runner_.loaded_at,
                                                        .retention = pipeline_.policy.retention,
                                                        .has_disk_tier = disk.capacity_tokens > 0 && disk.fault.empty(),
                                                        .remote = turn_.result.is_remote});
  HEARTH_TRY(turn_.admit());
  accounting_->add_promises(make_promises(runner_.backend, turn_, pipeline_.policy));
  listener_->on_start(turn_.result);
  submit(round);
  return {};
}

void TokenTurn::submit(const std::shared_ptr<Round>& round) {
  round->on_end = [self = shared_from_this()](std::shared_ptr<Round> ended, engine::GenerationSummary summary) {
    self->post(self->pipeline_.recorder,
               [self, ended = std::move(ended), summary = std::move(summary)] { self->end_round(*ended, summary); });
  };
  // The round may end, and the next one begin, before `submit` has returned here.
  const std::scoped_lock lock(submitting_);
  const engine::GenerationId id = runner_.backend.submit(std::move(round->generation), round);
  turn_.running->on_cancel([&backend = runner_.backend, id] { backend.cancel(id); });
}

void TokenTurn::post(TaskQueue& thread, std::function<void()> step) {
  thread.post([self = shared_from_this(), step = std::move(step)] {
    try {
      step();
    } catch (const std::exception& failure) {
      self->end(fail(ErrorCode::internal, "the turn could not be recorded: {}", failure.what()));
    }
  });
}

void TokenTurn::end_round(Round& round, const engine::GenerationSummary& summary) {
  Reply reply = round.finish(summary, pipeline_.history);
  accounting_->add_round(summary, round.assembler());
  reply.context_tokens = count_.position_of(reply.context_tokens);
  LedgerRow& row = turn_.result.row;
  if (row.outcome == Outcome::end_turn || row.outcome == Outcome::tool_calls) {
    const auto how = row.outcome == Outcome::tool_calls ? kvcache::ReplyEnd::tool_call : kvcache::ReplyEnd::end_turn;
    runner_.backend.note_reply(row.session, how, row.output_tokens);
  }
  const std::vector<Message> results =
      summary.reason == engine::FinishReason::stop_token ? round.run_searches() : std::vector<Message>();
  if (!results.empty() && row.outcome == Outcome::end_turn) {
    row.outcome = Outcome::length;
    if (row.output_tokens < turn_.request.reply.max_tokens.value_or(UINT32_MAX) && rounds_ < most_rounds) {
      std::vector<Message>& messages = turn_.request.conversation.messages;
      messages.push_back(reply.entry->message);
      messages.insert(messages.end(), results.begin(), results.end());
      post(pipeline_.planner, [this, reply] { go_on(reply); });
      return;
    }
  }
  const Origin& origin = turn_.request.origin;
  turn_.keeps_stopped_reply = row.outcome == Outcome::cancelled && turn_.running->keeps_reply() &&
                              !turn_.result.parts.empty() && !origin.session.empty() && !origin.aside;
  const Status cancelled = fail(ErrorCode::cancelled, "the request was cancelled");
  const Status generated = summary.error ? Status(*summary.error) : Status();
  finish(reply, row.outcome == Outcome::cancelled && !turn_.keeps_stopped_reply ? cancelled : generated);
}

void TokenTurn::go_on(const Reply& reply) {
  const Status saved = turn_.save_round(reply);
  const Result<std::shared_ptr<Round>> round = saved.ok() ? plan_round() : saved.error();
  if (round.ok()) {
    submit(*round);
  } else if (round.error().code == ErrorCode::context_overflow) {
    // The tools that were found do not fit, so the reply ends as one does that has filled the context.
    turn_.result.context_full = true;
    finish(reply, {});
  } else {
    turn_.result.row.outcome = Outcome::failed;
    finish(reply, round.error());
  }
}

void TokenTurn::finish(const Reply& reply, const Status& status) {
  accounting_->count_writes();
  const Result<SessionRecord> session = turn_.commit(reply, listener_.get());
  if (session.ok() && session->tip == reply.entry->id) {
    runner_.model.renew_pin(pipeline_.history, *session, *reply.entry);
    if (turn_.plan().rebase_is_near) {
      pipeline_.idle.add({.reason = IdleReason::rebase,
                          .model = session->model,
                          .tenant = session->tenant,
                          .session = session->id,
                          .request = std::make_shared<const TurnRequest>(turn_.request),
                          .tip = session->tip});
    }
  }
  end(status.ok() && !session.ok() ? Status(session.error()) : status);
}

void TokenTurn::end(const Status& status) {
  turn_.end(status);
  if (status.ok()) {
    listener_->on_finish(turn_.result);
  } else {
    listener_->on_error(pipeline_.running.for_the_client(status.error()));
  }
}

}  // namespace hearth::session
