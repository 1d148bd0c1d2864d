#include <algorithm>

#include "base/utf8.h"
#include "daemon/api/errors.h"
#include "daemon/api/logprobs.h"
#include "daemon/editor_api/completions.h"

namespace hearth::api::editor {
namespace {

class OpenAiResponder final : public TurnResponder {
 public:
  OpenAiResponder(const Call& call, const json::Field& body)
      : TurnResponder(call, body["stream"].flag()),
        include_usage_(body["stream_options"]["include_usage"].flag()),
        gives_logprobs_(read_chat_logprobs(body).has_value()) {}

 protected:
  [[nodiscard]] json::Object whole_reply(const session::TurnResult& result) const override {
    const session::ReplyPart part = result.parts.empty() ? session::ReplyPart() : result.parts.front();
    std::size_t offset = 0;
    return chunk(part.text, logprobs(part.logprobs, offset), finish_reason(result)).set("usage", openai_usage(result));
  }

  void stream_start(const session::TurnResult& /*expected*/) override {}
  void stream_keep_alive() override { send_event("", chunk("", nullptr, "").str()); }
  void stream_part_begin(const session::ReplyPart& /*part*/) override {}
  void stream_part_end(const session::ReplyPart& /*part*/) override {}

  void stream_part_delta(const session::ReplyPart& part, std::string_view text) override {
    send_event("", chunk(text, logprobs(new_logprobs(part), streamed_characters_), "").str());
  }

  void stream_finish(const session::TurnResult& result) override {
    send_event("", chunk("", nullptr, finish_reason(result)).str());
    if (include_usage_) {
      send_event("", envelope(json::Array()).set("usage", openai_usage(result)).str());
    }
    send_event("", "[DONE]");
  }

  void stream_error(const Error& error) override {
    send_event("", error_body(Vendor::openai, error, request_id()).str());
  }

 private:
  static std::string_view finish_reason(const session::TurnResult& result) {
    return result.row.outcome == session::Outcome::length ? "length" : "stop";
  }

  [[nodiscard]] json::Object envelope(const json::Array& choices) const {
    return json::Object()
        .set("id", wire_id("cmpl-", request_id()))
        .set("object", "text_completion")
        .set("created", created())
        .set("model", model_name())
        .set("choices", choices);
  }

  [[nodiscard]] json::Object chunk(std::string_view text, const json::Text& logprobs, std::string_view reason) const {
    return envelope(json::Array().add(json::Object()
                                          .set("index", 0)
                                          .set("text", text)
                                          .set("logprobs", logprobs)
                                          .set("finish_reason", json::Text::or_null(reason))));
  }

  // `offset` counts the characters of the reply before the first entry, and is moved past the last.
  [[nodiscard]] json::Text logprobs(std::span<const session::LogprobEntry> entries, std::size_t& offset) const {
    if (!gives_logprobs_) {
      return nullptr;
    }
    json::Array tokens;
    json::Array values;
    json::Array alternatives;
    json::Array offsets;
    for (const auto& [sampled, top] : entries) {
      json::Object likeliest;
      for (const session::TokenLogprob& other : top) {
        likeliest.set(other.bytes, finite_logprob(other.logprob));
      }
      tokens.add(sampled.bytes);
      values.add(finite_logprob(sampled.logprob));
      alternatives.add(likeliest);
      offsets.add(offset);
      offset += count_characters(sampled.bytes);
    }
    return json::Object()
        .set("tokens", tokens)
        .set("token_logprobs", values)
        .set("top_logprobs", alternatives)
        .set("text_offset", offsets);
  }

  bool include_usage_;
  bool gives_logprobs_;
  std::size_t streamed_characters_ = 0;
};

}  // namespace

std::shared_ptr<TurnResponder> make_openai_responder(const Call& call, const json::Field& body) {
  return std::make_shared<OpenAiResponder>(call, body);
}

}  // namespace hearth::api::editor
