#include "session/history/entry.h"

#include <algorithm>

namespace hearth::session {

Entry::Entry(EntryRecord record, EntryRef above, const ClientTable& clients)
    : EntryRecord(std::move(record)),
      above_(std::move(above)),
      head_(above_ ? above_->head_ : this),
      end_(begin() + static_cast<std::uint32_t>(tokens.size())),
      has_sampled_reply_(kind == EntryKind::reply || (above_ && above_->has_sampled_reply_)) {
  if (above_) {
    instructions = instructions ? instructions : above_->instructions;
    tools = tools ? tools : above_->tools;
    keys_ = is_message() ? keys_of(message, *instructions, &above_->keys_, clients) : MessageKeys();
    key_count_ = above_->key_count_ + (keys_.is_key ? 1 : 0);
  }
}

Entry::~Entry() {
  // A long branch would otherwise be freed by a recursion as deep as itself.
  EntryRef ancestor = std::move(above_);
  while (ancestor && ancestor.use_count() == 1) {
    EntryRef next = ancestor->above_;
    ancestor = std::move(next);
  }
}

std::vector<const Entry*> Entry::branch() const {
  std::vector<const Entry*> entries;
  for (const Entry* entry = this; entry != nullptr; entry = entry->above()) {
    entries.push_back(entry);
  }
  std::ranges::reverse(entries);
  return entries;
}

std::vector<const Entry*> Entry::key_entries() const {
  std::vector<const Entry*> entries = branch();
  std::erase_if(entries, [](const Entry* entry) { return !entry->keys_.is_key; });
  return entries;
}

Tokens Entry::branch_tokens() const {
  Tokens all(end_);
  for (const Entry* entry = this; entry != nullptr; entry = entry->above()) {
    std::ranges::copy(entry->tokens, all.begin() + entry->begin());
  }
  return all;
}

std::uint32_t Entry::tokens_shared_with(TokenSpan prompt) const {
  const Tokens own = branch_tokens();
  return static_cast<std::uint32_t>(std::ranges::mismatch(own, prompt).in1 - own.begin());
}

bool Entry::descends_from(const Entry& other) const {
  for (const Entry* entry = this; entry != nullptr && entry->end_ >= other.end_; entry = entry->above()) {
    if (entry->id == other.id) {
      return true;
    }
  }
  return false;
}

std::uint32_t Entry::paid_prefix() const {
  const Entry* entry = this;
  while (entry->above() != nullptr && entry->paid_tokens() <= entry->begin()) {
    entry = entry->above();
  }
  return entry->paid_tokens();
}

void Entry::note_paid(std::uint32_t count) const {
  count = std::min(count, end_);
  for (std::uint32_t known = paid_tokens_; known < count && !paid_tokens_.compare_exchange_weak(known, count);) {
  }
}

}  // namespace hearth::session
