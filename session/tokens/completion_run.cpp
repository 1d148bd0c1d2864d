#include "session/tokens/completion_run.h"

#include <algorithm>

#include "base/log.h"
#include "base/stopwatch.h"
#include "base/utf8.h"
#include "session/format/token_gauge.h"
#include "session/tokens/backend_terms.h"
#include "session/tokens/completion_prompt.h"
#include "session/tokens/line_limits.h"
#include "session/tokens/stop_strings.h"
#include "session/tokens/text_logprobs.h"

namespace hearth::session {
namespace {

class CompletionRun final : public engine::GenerationSink, public std::enable_shared_from_this<CompletionRun> {
 public:
  CompletionRun(Pipeline& pipeline, const ChatModel& model, CompletionRequest request, TurnResult expected,
                Tokens stop_tokens, std::shared_ptr<TurnListener> listener, std::shared_ptr<void> use)
      : pipeline_(pipeline),
        tokenizer_(*model.tokenizer),
        request_(std::move(request)),
        result_(std::move(expected)),
        stop_tokens_(std::move(stop_tokens)),
        listener_(std::move(listener)),
        use_(std::move(use)) {}

  void on_progress(const engine::PromptProgress& /*progress*/) override { listener_->on_accepted(); }
  [[nodiscard]] bool is_backed_up() const override { return listener_->is_backed_up(); }

  bool on_token(const engine::SampledToken& token) override {
    LedgerRow& row = result_.row;
    row.first_token_seconds = row.first_token_seconds.value_or(stopwatch_.seconds());
    ++row.output_tokens;
    if (std::ranges::find(stop_tokens_, token.id) != stop_tokens_.end()) {
      return true;
    }
    const std::string_view bytes = tokenizer_.is_special(token.id) ? "" : tokenizer_.bytes(token.id);
    const std::string characters = characters_.feed(bytes);
    if (token.logprob && !bytes.empty()) {
      logprobs_.add_token(logprob_entry_of(token, tokenizer_), characters);
      logprobs_.note_text(characters, 0);
    }
    const bool is_late = request_.patience > Duration::zero() &&
                         stopwatch_.seconds() - *row.first_token_seconds > to_seconds(request_.patience);
    show(stops_.feed(lines_.feed(characters, is_late)));
    return !stops_.match() && !lines_.has_ended();
  }

  void on_finish(const engine::GenerationSummary& summary) override {
    pipeline_.recorder.post([self = shared_from_this(), summary] { self->end(summary); });
  }

 private:
  void show(const std::string& text) {
    if (text.empty()) {
      return;
    }
    if (result_.parts.empty()) {
      listener_->on_part_begin(result_.parts.emplace_back());
    }
    ReplyPart& part = result_.parts.back();
    if (request_.reply.sampling.top_logprobs) {
      logprobs_.release(text.size(), part.logprobs);
    }
    part.text += text;
    listener_->on_part_delta(part, text);
  }

  // With no session to compare it with, whatever was not cached counts as new.
  void count(const engine::GenerationSummary& summary) {
    LedgerRow& row = result_.row;
    row.cached_tokens = summary.cache_reported ? summary.prompt.cached_tokens : 0;
    row.cached_host_tokens = summary.restored.host;
    row.cached_disk_tokens = summary.restored.disk;
    row.cached_device_tokens = row.cached_tokens - row.cached_host_tokens - row.cached_disk_tokens;
    (summary.cache_reported ? row.new_tokens : row.unreported_tokens) = row.prompt_tokens - row.cached_tokens;
    add_work(summary, row);
    row.outcome = outcome_of(summary.reason, stops_.match().has_value());
    row.total_seconds = stopwatch_.seconds();
  }

  void end(const engine::GenerationSummary& summary) {
    // A character that was cut off is left out, since a mark in its place would be typed into the file.
    show(stops_.feed(lines_.flush()));
    show(stops_.flush());
    if (!result_.parts.empty()) {
      listener_->on_part_end(result_.parts.back());
    }
    result_.stop_string = stops_.match().value_or("");
    count(summary);
    LedgerRow& row = result_.row;
    // A failure is logged, and is no reason to keep the reply from the client.
    static_cast<void>(pipeline_.commit_turn(row, {}));
    log::debug("{}: a completion, {} of {} tokens cached, {} out, {:.2f} s", row.id, row.cached_tokens,
               row.prompt_tokens, row.output_tokens, row.total_seconds);
    pipeline_.running.remove(row.id);
    if (summary.error || row.outcome == Outcome::cancelled) {
      const Error cancelled = fail(ErrorCode::cancelled, "the request was cancelled");
      listener_->on_error(pipeline_.running.for_the_client(summary.error.value_or(cancelled)));
    } else {
      listener_->on_finish(result_);
    }
  }

  Pipeline& pipeline_;
  const engine::Tokenizer& tokenizer_;
  CompletionRequest request_;
  TurnResult result_;
  Tokens stop_tokens_;
  std::shared_ptr<TurnListener> listener_;
  std::shared_ptr<void> use_;
  Stopwatch stopwatch_{pipeline_.clock};
  Utf8Stream characters_;
  LineLimits lines_{request_.least_indent};
  StopStrings stops_{request_.reply.stop_strings};
  TextLogprobs logprobs_;
};

Status check_completion(const CompletionRequest& request, TokenSpan prompt, const engine::BackendInfo& info) {
  const auto is_unknown = [&](Token token) { return static_cast<std::uint32_t>(token) >= info.vocabulary_size; };
  if (prompt.empty()) {
    return fail(ErrorCode::invalid, "prompt: is empty, and this model has no token to begin a text with");
  }
  if (const auto unknown = std::ranges::find_if(prompt, is_unknown); unknown != prompt.end()) {
    return fail(ErrorCode::invalid, "prompt: {} is not a token id below {}", *unknown, info.vocabulary_size);
  }
  HEARTH_TRY(check_logit_bias(request.reply.sampling, info));
  return check_prompt_fits(prompt.size(), info.context_tokens);
}

// Other prompts pause for an urgent request, so only one that will soon be over may be urgent.
engine::Priority priority_of(const CompletionRequest& request, std::uint32_t uncached_tokens, engine::Priority usual) {
  constexpr std::uint32_t longest_prompt = 8192;
  constexpr std::uint32_t longest_reply = 1024;
  const std::uint32_t reply = request.reply.max_tokens.value_or(std::holds_alternative<Infill>(request.prompt) ? 1 : 0);
  const bool is_awaited = reply > 0 && reply <= longest_reply && uncached_tokens <= longest_prompt;
  return is_awaited && usual >= engine::Priority::normal ? engine::Priority::urgent : usual;
}

}  // namespace

Status start_completion(Pipeline& pipeline, engine::Backend& backend, const ChatModel& model, CompletionRequest request,
                        std::shared_ptr<TurnListener> listener, std::shared_ptr<void> use) {
  const engine::BackendInfo& info = backend.info();
  HEARTH_ASSIGN(CompletionPrompt prompt, make_completion_prompt(model, info.context_tokens, request));
  HEARTH_TRY(check_completion(request, prompt.tokens, info));
  if (!can_give_logprobs(info) && std::exchange(request.reply.sampling.top_logprobs, {})) {
    request.notes.emplace_back(no_logprobs_note);
  }
  const Origin& origin = request.origin;
  const auto size = static_cast<std::uint32_t>(prompt.tokens.size());
  const std::uint32_t cached = info.remote ? 0 : backend.cached_prefix(cache_namespace_of(origin), prompt.tokens);
  TurnResult expected{.row = pipeline.open_row(origin, model.name), .is_remote = info.remote};
  LedgerRow& row = expected.row;
  row.prompt_tokens = size;
  row.notes = request.notes;
  HEARTH_ASSIGN(const auto running,
                pipeline.running.add({row.id, "", row.tenant, row.model, row.started_at, size, cached, cached}));
  pipeline.completions.add(row.id, model.decode(prompt.tokens));
  listener->on_start(expected);

  engine::GenerationRequest generation{
      .prompt = std::move(prompt.tokens),
      .max_new_tokens = std::min(request.reply.max_tokens.value_or(UINT32_MAX), info.context_tokens - size),
      .sampling = request.reply.sampling.over(model.sampling),
      .stop_tokens = prompt.stop_tokens,
      .cache_namespace = cache_namespace_of(origin),
      // One owner keeps a tenant's completions in one slot of llama-server, and on one upstream. They get no lease.
      .hints = {.owner = "completions of " + origin.tenant,
                .tenant = origin.tenant,
                .resume_points = std::move(prompt.resume_points)},
      .priority = priority_of(request, size - cached, pipeline.policy.of(origin.tenant).priority)};
  const auto run = std::make_shared<CompletionRun>(pipeline, model, std::move(request), std::move(expected),
                                                   std::move(prompt.stop_tokens), std::move(listener), std::move(use));
  const engine::GenerationId id = backend.submit(std::move(generation), run);
  running->on_cancel([&backend, id] { backend.cancel(id); });
  return {};
}

}  // namespace hearth::session
