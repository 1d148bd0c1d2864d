#pragma once

#include <vector>

#include "session/history/file_lists.h"
#include "session/history/message_keys.h"

namespace hearth::session {

// A request's conversation with the keys that find it in the history. The conversation must outlive it.
struct IndexedConversation {
  IndexedConversation(std::string_view tenant_name, const Conversation& whole, const ClientTable& clients);

  [[nodiscard]] std::size_t key_count() const { return key_places.size(); }
  [[nodiscard]] const Message& key_message(std::size_t index) const { return conversation.messages[key_places[index]]; }
  [[nodiscard]] const MessageKeys& key_message_keys(std::size_t index) const { return keys[key_places[index]]; }
  // How many messages the first `count` key messages span.
  [[nodiscard]] std::size_t messages_through(std::size_t count) const {
    return count == 0 ? 0 : key_places[count - 1] + 1;
  }
  // The tools that the model should have after the first `count` messages.
  [[nodiscard]] tools::ToolSet tools_after(std::size_t count) const;
  // The files that the request lists, wherever it lists them.
  [[nodiscard]] FileTexts files() const;

  std::string_view tenant;
  const Conversation& conversation;
  Hash instructions_key;
  std::vector<MessageKeys> keys;        // There is one for each message.
  std::vector<std::size_t> key_places;  // These are the key messages' indexes among all messages.
  std::vector<Path> paths;              // paths[n] is the path after n key messages.
  std::vector<std::vector<OwnedBlock>> slots;
  std::size_t answered = 0;  // The key messages up to and with the last reply are the past, which repairs may keep.
};

}  // namespace hearth::session
