#include "daemon/upstream/tokens/generation.h"

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"
#include "daemon/upstream/event_reader.h"

namespace hearth::upstream {
namespace {

using engine::FinishReason;

// vLLM takes little more than this many biases.
constexpr std::size_t most_biases = 1000;
// Where many tokens are allowed, the refused ones are banned one by one so often, before some allowed ones are urged.
constexpr std::size_t most_bans = 4;
// Models pad their vocabularies beyond the tokenizer's.
constexpr std::uint32_t vocabulary_padding = 1024;

class Generation {
 public:
  Generation(const engine::GenerationRequest& request, Dispatcher& dispatcher, const GenerationLimits& limits,
             const Clock& clock, engine::GenerationSink& sink, const Cancellation& cancellation)
      : request_(request),
        dispatcher_(dispatcher),
        limits_(limits),
        sink_(sink),
        cancellation_(cancellation),
        prompt_size_(static_cast<std::uint32_t>(request.prompt.size())),
        sequence_(request.prompt),
        stopwatch_(clock) {}

  engine::GenerationSummary run() {
    summary_.cache_reported = false;
    Status status;
    while (status.ok() && !finish_) {
      status = run_step();
    }
    summary_.prefill_time = first_token_after_.value_or(stopwatch_.elapsed());
    summary_.decode_time = stopwatch_.elapsed() - summary_.prefill_time;
    summary_.stored_tokens = computed_tokens();
    summary_.reason = finish_.value_or(cancellation_.cancelled() ? FinishReason::cancelled : FinishReason::failed);
    if (summary_.reason == FinishReason::failed) {
      summary_.error = status.error();
    }
    return summary_;
  }

 private:
  // One request to the server.
  struct Step {
    SentStep sent;
    std::uint32_t prompt_size = 0;
    std::uint32_t max_tokens = 0;
    bool only_computes = false;  // Its prompt has been cut short, so what the server samples is of no use.
    bool is_partial = false;
    bool is_correction = false;
    std::string refusal;  // These are the server's own words, if it has refused the step.
    StepEnd end;
  };

  [[nodiscard]] std::uint32_t output_size() const {
    return static_cast<std::uint32_t>(sequence_.size()) - prompt_size_;
  }
  [[nodiscard]] std::uint32_t counted_prompt() const { return summary_.prompt.counted_tokens.value_or(prompt_size_); }
  [[nodiscard]] std::uint32_t extra_tokens() const { return std::max(counted_prompt(), prompt_size_) - prompt_size_; }

  // The last sampled token has no KV yet.
  [[nodiscard]] std::uint32_t computed_tokens() const {
    const std::uint32_t missing = counted_prompt() - std::min(summary_.prompt.ready_tokens, counted_prompt());
    return prompt_size_ - std::min(missing, prompt_size_) + std::max(output_size(), 1U) - 1;
  }

  [[nodiscard]] Completion next_completion() const {
    const std::uint32_t wanted = refused_.empty() ? request_.max_new_tokens - output_size() : 1;
    // Not every server takes a limit of zero.
    Completion completion{.prompt = sequence_,
                          .images = request_.images,
                          .max_tokens = std::max(wanted, 1U),
                          .sampling = request_.sampling,
                          .stop_tokens = request_.stop_tokens,
                          .salt = request_.cache_namespace.hex()};
    // A server starts its random numbers anew in each step, and must not draw the same ones again.
    completion.sampling.seed += output_size();
    completion.is_retry = is_retry_;
    if (output_size() == 0 && refused_.empty() && !is_retry_) {
      completion.schema = request_.reply_schema;
    }
    if (!refused_.empty()) {
      completion.sampling.logit_bias.clear();
      completion.allowed = urged_;
      completion.banned = urged_.empty() ? refused_ : Tokens();
    }
    return completion;
  }

  Status run_step() {
    Completion completion = next_completion();
    Step step;
    HEARTH_ASSIGN(step.sent, dispatcher_.send(completion));
    step.prompt_size = static_cast<std::uint32_t>(completion.prompt.size());
    step.max_tokens = completion.max_tokens;
    step.only_computes = step.prompt_size < sequence_.size();
    step.is_partial = completion.is_partial;
    step.is_correction = !refused_.empty();
    protocol_ = step.sent.protocol;
    const bool had_grammar = protocol_->needs_grammar(completion);
    if (step.sent.transfer->status() == 200) {
      step.end.status = read_stream(step);
    } else {
      const std::string body = step.sent.transfer->read_all().value_or("");
      step.end.status = translate(step, step.sent.link->refusal(*step.sent.transfer, body), body);
    }
    // Closing the connection is what stops the server.
    step.sent.transfer.reset();
    step.end.computed = TokenSpan(sequence_).first(step.only_computes ? std::min(step.prompt_size, computed_tokens())
                                                                      : computed_tokens());
    step.end.extra_tokens = extra_tokens();
    const Status status = dispatcher_.end_step(step.end);
    // A server's grammar takes fewer schemas than hearth's constraint does.
    if (!status.ok() && !step.end.has_begun && !is_retry_ && !cancellation_.cancelled() &&
        (protocol_->learn_from_refusal(step.refusal) || (had_grammar && !step.refusal.empty()))) {
      is_retry_ = true;
      // A server that takes no bias cannot ban a token either.
      urged_ = refused_.empty() ? Tokens() : allowed_tokens();
      return {};
    }
    if (!status.ok() && status.error().code == ErrorCode::context_overflow && output_size() > 0) {
      finish_ = FinishReason::length;
    }
    // What arrives after the last token only adds to the ledger.
    return finish_ ? Status() : status;
  }

  [[nodiscard]] Error translate(Step& step, const Error& error, std::string_view body) const {
    step.refusal = error.message;
    if (error.code != ErrorCode::invalid || !says_overflow(error.message)) {
      return error;
    }
    // llama-server says how long the prompt is with its images.
    const auto said = json::Document::parse(body);
    const std::uint32_t tokens =
        said.ok() ? read_count((*said)["error"]["n_prompt_tokens"]).value_or(prompt_size_) : prompt_size_;
    const std::uint32_t known = step.sent.facts.context_tokens;
    return fail(ErrorCode::context_overflow, "prompt is too long: {} tokens > {} maximum", tokens,
                std::min(known == 0 ? UINT32_MAX : known, tokens - 1));
  }

  Result<Chunk> read_chunk(Step& step, std::string data, std::size_t received) const {
    const Link& link = *step.sent.link;
    step.sent.protocol->abridge(data);
    const auto event = json::Document::parse(data);
    if (!event.ok() || !event->root().is_object()) {
      return link.broken("sent an event that is not a JSON object");
    }
    if (const json::Field error = (*event)["error"]; error.present()) {
      if (std::optional<Tokens> stand_in = step.sent.protocol->stand_in_for(error)) {
        // After other tokens, the bytes may only be a character that the step's limit has cut. The next step shows
        // that.
        const bool is_first = sequence_.size() == step.prompt_size;
        return Chunk{.tokens = is_first ? *std::move(stand_in) : Tokens(),
                     .end = Chunk::End::interrupted,
                     .is_respelled = is_first};
      }
      step.end.is_servers_fault = false;
      const json::Field code = error.is_object() ? error["code"] : error;
      const int status = code.is_number() ? static_cast<int>(code.integer(0, 999).value_or(500)) : 500;
      return translate(step, link.refusal(status, data), data);
    }
    Chunk chunk = step.sent.protocol->read(event->root(), received);
    if (const Status sound = event->status(); !sound.ok()) {
      return link.broken("sent an event that hearth cannot use: " + sound.error().message);
    }
    const auto is_foreign = [this](Token token) {
      return std::cmp_greater_equal(token, limits_.vocabulary_size + vocabulary_padding);
    };
    return std::ranges::any_of(chunk.tokens, is_foreign)
               ? Result<Chunk>(link.broken("sent a token that the model lacks"))
               : chunk;
  }

  // Returning early drops the stream.
  Status read_stream(Step& step) {
    step.end.is_servers_fault = true;
    sink_.on_progress(summary_.prompt);
    EventReader events([&] { return step.sent.transfer->read(); });
    const bool only_computes = step.only_computes;
    Chunk::End end = Chunk::End::none;
    for (std::size_t received = 0; end == Chunk::End::none || step.sent.protocol->ends_with_done();) {
      HEARTH_TRY(wait_for_client([this] { return sink_.is_backed_up(); }, limits_.timeout, cancellation_));
      HEARTH_ASSIGN(std::optional<Event> event, events.next());
      if (!event || event->data == "[DONE]") {
        break;
      }
      if (event->data.empty()) {
        continue;
      }
      HEARTH_ASSIGN(const Chunk chunk, read_chunk(step, std::move(event->data), received));
      received = chunk.sampled.value_or(received + chunk.tokens.size());
      end = std::max(end, chunk.end);
      step.end.slot = chunk.slot;
      if (!note_progress(step, chunk) || (!only_computes && !take(chunk.tokens))) {
        return {};
      }
      // The server's KV has to be that of the tokens which the session keeps.
      if (chunk.is_respelled && !only_computes) {
        resumed_ = true;
        return {};
      }
    }
    if (end == Chunk::End::none) {
      return step.sent.link->broken("ended its reply before it was complete");
    }
    step.sent.transfer->finish();
    // llama-server keeps the ids of an unfinished character to itself.
    step.end.is_complete = only_computes || request_.max_new_tokens == 0 || finish_ == FinishReason::stop_token ||
                           sequence_.size() - step.prompt_size == step.max_tokens || end == Chunk::End::stop;
    if (!finish_ && !only_computes) {
      note_end(step, end);
    }
    return {};
  }

  // Decides whether the reply goes on, after a step that the server has ended.
  void note_end(const Step& step, Chunk::End end) {
    const bool has_advanced = sequence_.size() > step.prompt_size;
    if (end == Chunk::End::stop) {
      finish_ = FinishReason::stop_token;
    } else if (step.is_correction && !has_advanced) {
      // Its one token was the start of a character, and the server has not named it.
      accept(allowed_tokens().front());
    } else if (!has_advanced || (end == Chunk::End::length && !step.is_partial && !step.is_correction)) {
      finish_ = FinishReason::length;
    }
  }

  // False if the step should start again, from more than the server has found.
  bool note_progress(Step& step, const Chunk& chunk) {
    engine::PromptProgress& progress = summary_.prompt;
    step.end.has_begun = true;
    const bool is_whole_prompt = step.prompt_size == prompt_size_;
    if (chunk.prompt_tokens && is_whole_prompt && !request_.images.empty()) {
      progress.counted_tokens = chunk.prompt_tokens;
    }
    if (chunk.cached_tokens && !summary_.cache_reported && !resumed_) {
      if (output_size() == 0 && chunk.ready_tokens && dispatcher_.has_better_start(*chunk.cached_tokens)) {
        return false;
      }
      summary_.cache_reported = true;
      progress.cached_tokens = std::min(*chunk.cached_tokens, counted_prompt());
    }
    const std::uint32_t whole = step.prompt_size < prompt_size_ ? step.prompt_size : counted_prompt();
    const bool is_past_prompt = !chunk.tokens.empty() || chunk.end != Chunk::End::none;
    const std::uint32_t ready = is_past_prompt ? whole : std::min(chunk.ready_tokens.value_or(0), whole);
    if (ready > progress.ready_tokens || progress.cached_tokens > progress.ready_tokens) {
      progress.ready_tokens = std::max(ready, progress.cached_tokens);
      sink_.on_progress(progress);
    }
    return true;
  }

  // False if the stream is of no more use.
  bool take(const Tokens& tokens) {
    for (const Token token : tokens) {
      first_token_after_ = first_token_after_.value_or(stopwatch_.elapsed());
      if (finish_) {
        return false;
      }
      if (request_.max_new_tokens == 0) {
        finish_ = FinishReason::length;
      } else if (request_.constraint && !request_.constraint->allows(token)) {
        correct(token);
        return false;
      } else {
        accept(token);
      }
    }
    return finish_ != FinishReason::stopped_by_sink;
  }

  void accept(Token token) {
    refused_.clear();
    if (request_.constraint) {
      request_.constraint->accept(token);
    }
    sequence_.push_back(token);
    if (!sink_.on_token({token})) {
      finish_ = FinishReason::stopped_by_sink;
    } else if (std::ranges::find(request_.stop_tokens, token) != request_.stop_tokens.end()) {
      finish_ = FinishReason::stop_token;
    } else if (output_size() == request_.max_new_tokens) {
      finish_ = FinishReason::length;
    }
  }

  // Gives the first of them, and one more if there are too many to name.
  [[nodiscard]] Tokens allowed_tokens() const {
    std::vector<float> logits(limits_.vocabulary_size);
    request_.constraint->mask(logits);
    Tokens allowed;
    for (Token token = 0; std::cmp_less(token, logits.size()) && allowed.size() <= most_biases; ++token) {
      if (std::isfinite(logits[static_cast<std::size_t>(token)])) {
        allowed.push_back(token);
      }
    }
    return allowed;
  }

  void correct(Token refused) {
    resumed_ = true;
    const bool was_urged = !refused_.empty() && !urged_.empty();
    refused_.push_back(refused);
    urged_ = allowed_tokens();
    if (was_urged) {
      protocol_->give_up_biases();
    }
    // A server that ignores what it is told must not keep the reply from ending.
    if (urged_.size() == 1 || was_urged) {
      accept(urged_.front());
    } else if (urged_.size() > most_biases && refused_.size() <= most_bans && protocol_->takes_biases()) {
      urged_.clear();
    }
  }

  const engine::GenerationRequest& request_;
  Dispatcher& dispatcher_;
  GenerationLimits limits_;
  engine::GenerationSink& sink_;
  const Cancellation& cancellation_;
  std::uint32_t prompt_size_;
  Tokens sequence_;  // the prompt, and the reply so far
  Stopwatch stopwatch_;
  std::optional<Duration> first_token_after_;
  engine::GenerationSummary summary_;
  std::optional<FinishReason> finish_;

  bool resumed_ = false;  // from here on, what the server has cached is this request's own work
  Tokens refused_;        // for the next place
  Tokens urged_;          // The next token is to be one of these. If there are none, the refused ones are banned.
  const Protocol* protocol_ = nullptr;
  bool is_retry_ = false;
};

}  // namespace

std::uint32_t shared_head_end(const engine::GenerationRequest& request) {
  constexpr std::uint32_t shortest = 256;
  const engine::RetentionHints& hints = request.hints;
  const std::uint32_t end = hints.stable_head_end != 0 ? hints.stable_head_end : hints.use.head_tokens;
  const std::size_t text_end = request.images.empty() ? request.prompt.size() : request.images.front().position;
  return end >= shortest && end < text_end ? end : 0;
}

engine::GenerationSummary generate(const engine::GenerationRequest& request, Dispatcher& dispatcher,
                                   const GenerationLimits& limits, const Clock& clock, engine::GenerationSink& sink,
                                   const Cancellation& cancellation) {
  return Generation(request, dispatcher, limits, clock, sink, cancellation).run();
}

}  // namespace hearth::upstream
