#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "engine/api/backend_status.h"
#include "engine/api/images.h"
#include "engine/api/sampling.h"
#include "kvcache/use.h"

namespace hearth::engine {

// What a request tells the cache about its tokens, so that the cache can keep the right ones.
struct RetentionHints {
  std::string owner;  // The session's id.
  std::string tenant;
  Duration retention{};     // How long the automatic lease on the prompt and the reply lasts. Zero makes no lease.
  kvcache::RequestUse use;  // The backend fills in `session` from the owner.
  Tokens left_branch;       // The branch that the session was on, if this prompt leaves it.
  // The head is the same for all of an agent's sessions up to here. It is 0 if the whole head is.
  std::uint32_t stable_head_end = 0;
  // The last message ends here and the reply's opening begins, so a retry resumes here. It is 0 if unknown.
  std::uint32_t messages_end = 0;
  std::vector<std::uint32_t> resume_points;  // A later prompt is likely to leave this one at these positions too.
  std::string home;                          // The upstream that served the session last, if any.
};

struct GenerationRequest {
  Tokens prompt;
  std::uint32_t max_new_tokens = 0;  // With 0, the request only fills the cache.
  SamplingSettings sampling;
  Tokens stop_tokens;    // Sampling one of these ends the reply.
  Hash cache_namespace;  // KV is shared only between requests with equal namespaces.
  std::shared_ptr<TokenConstraint> constraint;
  std::string reply_schema;  // It is set if the constraint is no more than this JSON schema for the whole reply.
  RetentionHints hints;
  Priority priority = Priority::normal;
  std::vector<PromptImage> images;  // There is one for each run in the prompt, in order.
};

// How far the prompt has come. Both counts start at its first token.
struct PromptProgress {
  std::uint32_t cached_tokens = 0;  // These were in the cache, or another request computed them meanwhile.
  std::uint32_t ready_tokens = 0;   // These are cached or computed by now.
  // For a prompt with images, this is its length as the server counts it, and the counts above are the server's too.
  std::optional<std::uint32_t> counted_tokens;
};

enum class FinishReason : std::uint8_t { stop_token, stopped_by_sink, length, cancelled, failed };

struct GenerationSummary {
  FinishReason reason = FinishReason::length;
  PromptProgress prompt;
  TierTokens restored;              // The cached tokens that came from host memory or from the disk.
  std::uint32_t leased_tokens = 0;  // So much of the prompt was under a lease when the request arrived.
  // For a model that resumes only at checkpoints, so much of the prompt had its KV cached, with a checkpoint or not.
  std::uint32_t matched_tokens = 0;
  bool met_damage = false;             // A damaged or missing block file cut the hit short.
  std::uint32_t stored_tokens = 0;     // So many tokens are in the cache now. The last sampled one never is.
  std::uint32_t preempted_tokens = 0;  // These were computed twice, because a full pool made the request wait.
  Duration prefill_time{};             // These two are the request's share of the model's time.
  Duration decode_time{};
  std::optional<Error> error;  // It is set if the reason is `failed`.
  std::string upstream;        // The server that did the work, if it is remote.
  bool cache_reported = true;  // If this is false, `prompt.cached_tokens` means nothing.
  // A remote server caches whole blocks of this size. It is 0 if that is not known.
  std::uint32_t block_tokens = 0;
  bool engine_crashed = false;   // The engine's process has died since the session's last turn, with its unsaved KV.
  bool lost_checkpoint = false;  // hearth was killed while one of the session's checkpoints waited for the disk.
};

// Receives one request's events, in order, on the backend's thread. Its methods must be quick.
class GenerationSink {
 public:
  virtual ~GenerationSink() = default;
  // This is called after each chunk of prefill, and so always before the first token.
  virtual void on_progress(const PromptProgress& progress) = 0;
  // This is called for each sampled token, a stop token too. Returning false ends the reply after it.
  virtual bool on_token(const SampledToken& token) = 0;
  // This is called exactly once, and last. What was computed is in the cache by then, even after a cancel.
  virtual void on_finish(const GenerationSummary& summary) = 0;
  // Tells whether the client has fallen behind in reading. A backend waits for it if that costs others nothing.
  [[nodiscard]] virtual bool is_backed_up() const { return false; }
};

using GenerationId = std::uint64_t;

// Takes tokens and streams tokens. Every method is thread-safe, and none waits for the model.
// Destroying a backend cancels its requests, waits for their `on_finish`, and finishes its writes to the disk.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual const BackendInfo& info() const = 0;
  [[nodiscard]] virtual BackendStats stats() const = 0;
  // Counts the leading tokens that a request could resume from now, in any tier. It can be all of them, though a
  // request that samples always computes its last prompt token.
  [[nodiscard]] virtual std::uint32_t cached_prefix(const Hash& cache_namespace, TokenSpan tokens) const = 0;

  // The sink is never called from inside `submit` or `cancel`.
  virtual GenerationId submit(GenerationRequest request, std::shared_ptr<GenerationSink> sink) = 0;
  // Does nothing for a request that has finished.
  virtual void cancel(GenerationId id) = 0;

  // Makes a promise. If it does not fit, nothing changes and the `overloaded` error gives the figures.
  virtual Result<LeaseInfo> lease(const LeaseRequest& request) = 0;
  // Ends the owner's lease of this name, or with no name all its leases. The blocks stay until their room is needed.
  virtual void release(const std::string& owner, const std::optional<std::string>& name) = 0;
  // Lists the leases that have not expired, of one owner or of all.
  [[nodiscard]] virtual std::vector<LeaseInfo> leases(const std::optional<std::string>& owner) const = 0;
  // Ends the owner's leases, and frees in every tier the blocks that no other session has used. Its requests must have
  // finished. Files are deleted a moment later.
  virtual void erase(const std::string& owner) = 0;

  // Counts the leading tokens that each tier holds. The counts overlap. A remote backend cannot tell.
  [[nodiscard]] virtual TierTokens resident(const Hash& /*cache_namespace*/, TokenSpan /*tokens*/) const { return {}; }
  // Tells the eviction policy how the owner's latest reply ended, which only the caller can read from its tokens.
  virtual void note_reply(const std::string& /*owner*/, kvcache::ReplyEnd /*end*/, std::uint32_t /*output_tokens*/) {}
};

}  // namespace hearth::engine
