#pragma once

#include <functional>
#include <string>

#include "session/format/chat_model.h"
#include "session/history/history.h"
#include "session/history/provider.h"

namespace hearth::session {

// What all entries of one request have in common.
struct BranchSettings {
  std::string session;
  std::uint32_t first_request_keys = 0;
  const Provider* provider = nullptr;
  // These two are as in `PlanOptions`, and matter only to a head.
  std::string user_agent;
  std::function<std::uint32_t(TokenSpan)> cached_prefix;
  // Unless this is 0, a branch that is far longer is refused before it is all tokenised.
  std::uint32_t context_tokens = 0;
};

// Grows a branch in memory, one entry at a time. An entry that the history already has is taken, not rendered again.
class BranchBuilder {
 public:
  // `base` is null for a branch that begins with `add_head`.
  BranchBuilder(History& history, const ChatModel& model, BranchSettings settings, EntryRef base);

  [[nodiscard]] const EntryRef& tip() const { return tip_; }
  // What the head layout can learn from the head that was added.
  [[nodiscard]] const std::optional<HeadSample>& head_sample() const { return head_sample_; }
  // Where the varying part of a new head begins, or 0. It tokenises the head again.
  [[nodiscard]] std::uint32_t stable_head_end() const;

  // If it is set, the format could not write one of the entries or they are far too long, and the branch must not be
  // used.
  [[nodiscard]] const std::optional<Error>& refusal() const { return refusal_; }

  void add_head(const IndexedConversation& request, Stability stability, std::string_view preamble);
  // `reusable` is an entry of another branch that may hold the same message. If it does, its tokens are used.
  void add_message(const IndexedConversation& request, std::size_t index, const Entry* reusable = nullptr);

  // Brings the instructions, the tools, the slots and the files up to date. The first does so only if this very
  // update was made at this very place before.
  bool reuse_update(const IndexedConversation& request, const tools::ToolSet& tools, const Changes& changes);
  void add_update(const IndexedConversation& request, const tools::ToolSet& tools, const Changes& changes);

  // Tokenises text that follows the tip. For text that is far too long it sets `refusal`, and gives stand-in tokens.
  [[nodiscard]] Tokens encode(const PromptText& text);

 private:
  [[nodiscard]] HeadLayout choose_layout(const IndexedConversation& request, const tools::ToolSet& tools,
                                         std::string_view preamble);
  bool take_stored(const Hash& id);
  void add(EntryRecord record);
  [[nodiscard]] std::optional<Error> find_overflow(const PromptText& text) const;
  [[nodiscard]] Hash update_id(const IndexedConversation& request, const tools::ToolSet& tools,
                               const Changes& changes) const;
  [[nodiscard]] bool can_reuse(const Entry& entry, const Message& message, const MessageKeys& keys) const;
  [[nodiscard]] PromptText render(const Message& message) const;

  History& history_;
  const ChatModel& model_;
  BranchSettings settings_;
  EntryRef tip_;
  bool tip_is_stored_ = true;
  std::size_t encoded_bytes_ = 0;
  bool is_overlong_ = false;
  std::optional<Error> refusal_;
  std::optional<HeadSample> head_sample_;
  std::optional<PromptText> stable_head_;  // A new head without its varying part, if it has one.
};

// `tokens` are the reply's opening and what was sampled, without the token that ended it.
[[nodiscard]] EntryRef make_reply_entry(const History& history, const EntryRef& above, Message message, Tokens tokens);

}  // namespace hearth::session
