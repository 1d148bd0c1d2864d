#include "session/history/indexed_conversation.h"

namespace hearth::session {

IndexedConversation::IndexedConversation(std::string_view tenant_name, const Conversation& whole,
                                         const ClientTable& clients)
    : tenant(tenant_name),
      conversation(whole),
      instructions_key(hash_text(whole.instructions)),
      paths{root_path(tenant_name)},
      slots(1) {
  keys.reserve(whole.messages.size());
  for (const Message& message : whole.messages) {
    const MessageKeys& own =
        keys.emplace_back(keys_of(message, whole.instructions, keys.empty() ? nullptr : &keys.back(), clients));
    slots.back().insert(slots.back().end(), own.blocks.begin(), own.blocks.end());
    if (own.is_key) {
      key_places.push_back(keys.size() - 1);
      paths.push_back(extend_path(paths.back(), own));
      slots.emplace_back();
      answered = message.role == Role::assistant ? key_count() : answered;
    }
  }
}

tools::ToolSet IndexedConversation::tools_after(std::size_t count) const {
  tools::ToolSet tools = initial_tools(conversation);
  for (std::size_t i = 0; i < count; ++i) {
    apply_tool_changes(conversation.messages[i], tools);
  }
  return tools;
}

FileTexts IndexedConversation::files() const {
  FileTexts texts;
  for (const MessageKeys& message : keys) {
    apply_files(message.files, texts);
  }
  return texts;
}

}  // namespace hearth::session
