#pragma once

#include <optional>
#include <string>
#include <vector>

#include "session/history/entry.h"
#include "session/history/indexed_conversation.h"
#include "session/instructions/text_edits.h"

namespace hearth::session {

// An owned block that the client rewrote, or added to an earlier message.
struct BlockChange {
  Role role = Role::user;
  std::string tag;
  std::vector<TextEdit> edits;
  std::string added;  // The whole block, if it is new.
};

struct FileChange {
  ListedFile file;  // As it is now. Its text is empty if it has left the repository map.
  bool is_new = false;
  std::vector<PlacedLine> unchanged;  // Lines that it lost and other files keep, which a model may confuse.
};

// A change that no update can be trusted to carry, so that the model has to read the text anew.
struct Obstacle {
  std::string_view reason;
  // How many key messages come before the change. A branch can be kept that far, unless this is 0.
  std::size_t keys_before = 0;
};

// How the past, as a request tells it, differs from a branch that holds the same key messages.
struct Changes {
  bool instructions = false;
  std::vector<TextEdit> instruction_edits;
  std::vector<TextEdit> earlier_edits;  // Among many updates, a model loses track of those that are not repeated.
  tools::ToolChanges tools;
  std::vector<BlockChange> blocks;  // Only those that the model must be told of.
  std::vector<SlotEdit> slot_edits;
  std::vector<FileChange> files;
  bool pruned_results = false;
  bool pruned_result_has_new_id = false;  // A provider would find no call for the original.
  std::optional<Obstacle> obstacle;

  std::optional<std::uint32_t> first_edited;  // The first token of the earliest message that changed.
  // These two are estimates. The first counts what these changes make obsolete, the second the whole branch.
  std::uint32_t withdrawn_tokens = 0;
  std::uint32_t omitted_thinking_tokens = 0;
  std::size_t outdated_file_bytes = 0;

  [[nodiscard]] bool empty() const { return !instructions && tools.empty() && slot_edits.empty() && files.empty(); }
};

// `base` and the entries above it must stand for the request's first key messages.
[[nodiscard]] Changes find_changes(const Entry& base, const IndexedConversation& request, const ClientTable& clients);

// What the model has been told of one slot: its first content, or the latest edit.
struct Slot {
  std::vector<OwnedBlock> blocks;
  bool result_pruned = false;
  std::uint32_t begin = 0;
  const Entry* key_entry = nullptr;
};

// One slot for each key message of the branch.
[[nodiscard]] std::vector<Slot> slots_of(const Entry& tip);
// The listed files, as the model was last told of them.
[[nodiscard]] FileTexts files_of(const Entry& tip);

// For budgets, where tokenising would cost more than the precision is worth.
[[nodiscard]] inline std::uint32_t estimate_tokens(std::size_t bytes) {
  return static_cast<std::uint32_t>(bytes / 4);
}

}  // namespace hearth::session
