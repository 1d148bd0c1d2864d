#include "daemon/editor_api/embeddings.h"

#include "session/images/base64.h"

namespace hearth::api::editor {
namespace {

// This is OpenAI's limit too.
constexpr std::size_t most_texts = 2048;
constexpr std::uint32_t most_waiting = 256;

std::vector<std::string> read_texts(const json::Field& input) {
  if (input.is_array() && (input.size() == 0 || input.size() > most_texts)) {
    input.reject(fmt::format("expected 1 to {} texts", most_texts));
    return {};
  }
  std::vector<std::string> texts;
  for (const json::Field& item : input.is_array() ? input.items() : std::vector{input}) {
    if (item.is_array() || (item.is_number() && input.is_array())) {
      item.reject("token ids are those of another tokenizer; send the text", ErrorCode::unsupported);
    }
    texts.push_back(item.required().string());
  }
  return texts;
}

json::Text write_vector(const std::vector<float>& vector, bool in_base64) {
  if (in_base64) {
    return session::to_base64({reinterpret_cast<const char*>(vector.data()), vector.size() * sizeof(float)});
  }
  return json::Array::of(vector, [](float element) { return double{element}; });
}

}  // namespace

struct Embeddings::Job {
  Call call;
  std::vector<std::string> texts;
  bool wants_base64 = false;
  std::optional<std::int64_t> dimensions;
  bool names_another_model = false;
  std::shared_ptr<std::atomic<bool>> has_left = std::make_shared<std::atomic<bool>>(false);
  std::size_t done = 0;  // So many texts have their vectors in `data`.
  json::Array data;
  std::uint64_t tokens = 0;
};

bool Embeddings::is_named(std::string_view name) const {
  return name == model_ || model_.ends_with(fmt::format("/{}", name));
}

Route Embeddings::route(bool is_by_name) {
  const auto applies = [this, is_by_name](const Call& call) {
    const Result<json::Document> body = call.body();
    return !is_by_name || (body.ok() && is_named((*body)["model"].text()));
  };
  return {"POST", "/v1/embeddings", std::bind_front(&Embeddings::accept, this), false, applies};
}

Status Embeddings::accept(const Call& call) {
  HEARTH_ASSIGN(const json::Document body, call.body());
  const std::string_view format = body["encoding_format"].text("float");
  if (format != "float" && format != "base64") {
    body["encoding_format"].reject("expected float or base64");
  }
  const auto job =
      std::make_shared<Job>(Job{.call = call,
                                .texts = read_texts(body["input"]),
                                .wants_base64 = format == "base64",
                                .dimensions = body["dimensions"].integer(1),
                                .names_another_model = body["model"].present() && !is_named(body["model"].text())});
  HEARTH_TRY(body.status());
  // A job that waits needs only its texts.
  job->call.request.body = std::string();
  job->call.request.body.shrink_to_fit();
  job->call.parsed_body.reset();
  if (waiting_ >= most_waiting) {
    return fail(ErrorCode::rate_limited, "{} requests for embeddings are waiting already", most_waiting);
  }
  ++waiting_;
  call.responder->on_disconnect([has_left = job->has_left] { *has_left = true; });
  go_on(job);
  return {};
}

void Embeddings::go_on(const std::shared_ptr<Job>& job) {
  worker_.post([this, job] {
    bool has_more = false;
    const Status status = run_guarded([&]() -> Status {
      HEARTH_TRY(embed_next(*job));
      has_more = job->done < job->texts.size();
      has_more ? go_on(job) : answer(*job);
      return {};
    });
    if (!status) {
      job->call.refuse(status.error());
    }
    waiting_ -= status && has_more ? 0 : 1;
  });
}

Status Embeddings::embed_next(Job& job) {
  if (!embedder_) {
    // `shut_down` sets its flag and then reads this one, so one of the two sees the other.
    is_loading_ = true;
    auto loaded = is_stopping_ ? fail(ErrorCode::overloaded, "hearth is stopping") : load_();
    is_loading_ = false;
    if (!loaded) {
      return fail(ErrorCode::unavailable, "the embedding model could not be loaded: {}", loaded.error().message);
    }
    embedder_ = *std::move(loaded);
  }
  if (is_stopping_ || *job.has_left) {
    return is_stopping_ ? fail(ErrorCode::overloaded, "hearth is stopping")
                        : fail(ErrorCode::cancelled, "the client has left");
  }
  const Result<engine::Embedding> embedding = embedder_->embed(job.texts.at(job.done));
  if (!embedding) {
    const bool is_too_long = embedding.error().code == ErrorCode::too_large;
    return is_too_long ? fail(ErrorCode::invalid, "input[{}]: {}", job.done, embedding.error().message)
                       : embedding.error();
  }
  if (job.dimensions && std::cmp_not_equal(*job.dimensions, embedding->vector.size())) {
    return fail(ErrorCode::unsupported, "dimensions: {} has {}", model_, embedding->vector.size());
  }
  job.tokens += embedding->tokens;
  job.data.add(json::Object()
                   .set("object", "embedding")
                   .set("index", job.done++)
                   .set("embedding", write_vector(embedding->vector, job.wants_base64)));
  return {};
}

void Embeddings::answer(const Job& job) const {
  const json::Object usage = json::Object().set("prompt_tokens", job.tokens).set("total_tokens", job.tokens);
  http::Response response{
      .headers = reply_headers(job.call.id, "application/json"),
      .body =
          json::Object().set("object", "list").set("data", job.data).set("model", model_).set("usage", usage).str()};
  if (job.names_another_model) {
    response.headers.emplace_back("hearth-notes",
                                  fmt::format("the model is {}, and not the one that was named", model_));
  }
  job.call.responder->send(std::move(response));
}

bool Embeddings::shut_down() {
  is_stopping_ = true;
  if (is_loading_) {
    return false;
  }
  worker_.wait_until_idle();
  return true;
}

}  // namespace hearth::api::editor
