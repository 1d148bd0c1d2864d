#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "session/history/message_keys.h"

namespace hearth::session {

class Entry;
using EntryRef = std::shared_ptr<const Entry>;

// A record in its place in the tree. It keeps its ancestors alive, and only `paid_tokens` ever changes.
class Entry : public EntryRecord, public std::enable_shared_from_this<Entry> {
 public:
  // Null instructions and tools are taken from `above`, which is null for a head.
  Entry(EntryRecord record, EntryRef above, const ClientTable& clients);
  ~Entry();
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  [[nodiscard]] const Entry* above() const { return above_.get(); }
  // Its tokens are [begin, end) of the prompt.
  [[nodiscard]] std::uint32_t begin() const { return above_ ? above_->end() : 0; }
  [[nodiscard]] std::uint32_t end() const { return end_; }
  [[nodiscard]] const MessageKeys& keys() const { return keys_; }
  // The number of key messages in the branch up to and with this entry.
  [[nodiscard]] std::uint32_t key_count() const { return key_count_; }
  // Whether the branch up to and with this entry holds a reply that hearth sampled.
  [[nodiscard]] bool has_sampled_reply() const { return has_sampled_reply_; }
  // Whether the branch up to and with this entry holds all of the conversation's first request.
  [[nodiscard]] bool holds_first_request() const { return has_sampled_reply_ || key_count_ >= first_request_keys; }
  // Whether other instructions, or other tools, are in force from this entry on. A head sets both.
  [[nodiscard]] bool sets_instructions() const { return !above_ || instructions != above_->instructions; }
  [[nodiscard]] bool sets_tools() const { return !above_ || tools != above_->tools; }
  [[nodiscard]] bool is_message() const { return kind == EntryKind::message || kind == EntryKind::reply; }

  // From the head down to this entry.
  [[nodiscard]] std::vector<const Entry*> branch() const;
  // Only the key messages among those.
  [[nodiscard]] std::vector<const Entry*> key_entries() const;
  [[nodiscard]] Tokens branch_tokens() const;
  // How many leading tokens the branch has in common with `prompt`.
  [[nodiscard]] std::uint32_t tokens_shared_with(TokenSpan prompt) const;
  [[nodiscard]] const Entry& head() const { return *head_; }
  [[nodiscard]] bool descends_from(const Entry& other) const;

  // How much of the branch up to `end` has ever been computed. Less than `end` after a cancelled prefill.
  [[nodiscard]] std::uint32_t paid_tokens() const { return paid_tokens_; }
  // The same for a branch whose last entries may be new, and so know nothing of what was paid above them.
  [[nodiscard]] std::uint32_t paid_prefix() const;
  void note_paid(std::uint32_t count) const;

 private:
  EntryRef above_;
  const Entry* head_;
  MessageKeys keys_;
  std::uint32_t end_;
  std::uint32_t key_count_ = 0;
  bool has_sampled_reply_;
  mutable std::atomic<std::uint32_t> paid_tokens_ = 0;
};

}  // namespace hearth::session
