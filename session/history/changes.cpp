#include "session/history/changes.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "session/history/owned_text.h"
#include "session/history/withdrawn_text.h"
#include "session/instructions/line_diff.h"
#include "session/instructions/structure.h"

namespace hearth::session {
namespace {

constexpr std::string_view secret_withdrawn = "it withdrew what may be a secret";
constexpr std::string_view block_taken_out = "a block was taken out";
constexpr std::string_view old_block_edited = "a block was edited that has a newer version";
constexpr std::string_view file_taken_out = "a file was dropped";

bool is_same_kind(const OwnedBlock& one, const OwnedBlock& other) {
  return one.role == other.role && opening_tag(one.text) == opening_tag(other.text);
}

std::string_view first_version(const Entry& tip, const FileName& name) {
  FileTexts listed;
  for (const Entry* entry : tip.branch()) {
    apply_files(entry->keys().files, listed);
  }
  return listed[name];
}

// The first few lines that a file lost, and that files which did not change have too.
std::vector<PlacedLine> kept_elsewhere(std::string_view before, std::string_view after, const FileTexts& held,
                                       const FileTexts& sent) {
  constexpr std::size_t most_tried = 8;
  constexpr std::size_t most_found = 2;
  std::vector<std::string> lost;
  const std::vector<std::string_view> lines = split(after, '\n');
  std::set<std::string_view> known(lines.begin(), lines.end());
  for (const std::string_view line : split(before, '\n')) {
    // Lines such as "}" are in every file, and say nothing.
    if (lost.size() < most_tried && trim(line).size() >= 8 && line.size() <= 120 && known.insert(line).second) {
      lost.emplace_back(line);
    }
  }
  std::vector<PlacedLine> found;
  for (const auto& [name, text] : sent) {
    const bool is_unchanged = held.contains(name) && held.at(name) == text && name.first != FileList::repository_map;
    for (const std::string& line : lost) {
      if (is_unchanged && found.size() < most_found && contains(text, "\n" + line + "\n")) {
        found.push_back({std::string(name.second), line});
      }
    }
  }
  return found;
}

class ChangeFinder {
 public:
  ChangeFinder(const Entry& base, const IndexedConversation& request, const ClientTable& clients)
      : base_(base), request_(request), clients_(clients) {}

  Changes run() {
    compare_instructions();
    compare_tools();
    const std::vector<Slot> slots = slots_of(base_);
    for (std::size_t index = 0; index < slots.size(); ++index) {
      compare_slot(index, slots[index]);
    }
    compare_files();
    return std::move(changes_);
  }

 private:
  void note_obstacle(std::string_view reason, std::size_t keys_before) {
    if (!reason.empty() && (!changes_.obstacle || keys_before < changes_.obstacle->keys_before)) {
      changes_.obstacle = {reason, keys_before};
    }
  }

  // The instructions and all owned blocks of the request.
  const std::string& owned_text() {
    if (!owned_text_) {
      owned_text_ = request_.conversation.instructions;
      for (const std::vector<OwnedBlock>& slot : request_.slots) {
        for (const OwnedBlock& block : slot) {
          append_block(*owned_text_, block.text);
        }
      }
    }
    return *owned_text_;
  }

  std::vector<TextEdit> edits_between(std::string_view before, std::string_view after, std::size_t keys_before) {
    TextEdits found = find_edits(before, after, owned_text(), clients_);
    note_obstacle(hides_something(before, after) ? secret_withdrawn : found.obstacle, keys_before);
    changes_.withdrawn_tokens += estimate_tokens(found.obsolete_bytes);
    return std::move(found.edits);
  }

  void compare_instructions() {
    changes_.instructions = *base_.instructions != request_.conversation.instructions;
    if (changes_.instructions) {
      changes_.instruction_edits = edits_between(*base_.instructions, request_.conversation.instructions, 0);
    }
    if (!changes_.instruction_edits.empty() && base_.instructions != base_.head().instructions) {
      recall_earlier_edits();
    }
  }

  void recall_earlier_edits() {
    // They are repeated in every update, so they must stay short.
    constexpr std::size_t most_bytes = 300;
    std::size_t bytes = 0;
    const std::string& first = *base_.head().instructions;
    for (const TextEdit& edit : find_edits(first, request_.conversation.instructions, "", clients_).edits) {
      for (const std::string_view line :
           split(edit.kind == TextEdit::Kind::replaced && edit.is_flat ? std::string_view(edit.new_text) : "", '\n')) {
        const auto says_it = [&](const TextEdit& newer) { return contains(newer.new_text, line); };
        if (bytes + line.size() <= most_bytes && std::ranges::none_of(changes_.instruction_edits, says_it)) {
          changes_.earlier_edits.push_back({.place = edit.place, .new_text = std::string(line)});
          bytes += line.size();
        }
      }
    }
  }

  void compare_tools() {
    const tools::ToolSet sent = request_.tools_after(request_.messages_through(base_.key_count()));
    changes_.tools = compare(*base_.tools, sent);
    for (const auto* changed : {&changes_.tools.reworded, &changes_.tools.removed}) {
      for (const tools::ToolRef& tool : *changed) {
        const tools::ToolRef now = sent.find(tool->name);
        if (hides_something(base_.tools->find(tool->name)->description, now ? now->description : "")) {
          note_obstacle(secret_withdrawn, 0);
        }
      }
    }
  }

  void compare_slot(std::size_t index, const Slot& slot) {
    const Entry& held = *slot.key_entry;
    const Message& sent = request_.key_message(index);
    if (sent.reasoning.empty()) {
      changes_.omitted_thinking_tokens += estimate_tokens(held.message.reasoning.size());
    }
    const bool is_pruned = held.keys().is_result && held.keys().content != request_.key_message_keys(index).content;
    const bool is_newly_pruned = is_pruned && !slot.result_pruned;
    const bool is_rewritten = slot.blocks != request_.slots[index];
    changes_.pruned_result_has_new_id |= is_pruned && held.message.call_id != sent.call_id;
    if (is_newly_pruned) {
      changes_.pruned_results = true;
      changes_.withdrawn_tokens += static_cast<std::uint32_t>(held.tokens.size());
    }
    if (is_rewritten) {
      compare_blocks(index, slot.blocks);
    }
    if (is_newly_pruned || is_rewritten) {
      changes_.slot_edits.push_back({static_cast<std::uint32_t>(index), request_.slots[index], is_pruned});
      changes_.first_edited = changes_.first_edited.value_or(slot.begin);
    }
  }

  [[nodiscard]] bool is_environment(const OwnedBlock& block) const {
    return clients_.matches(Habit::environment_tags, opening_tag(block.text));
  }

  [[nodiscard]] bool is_version_of(const OwnedBlock& old_block, const OwnedBlock& block, double least_alike) const {
    return is_same_kind(old_block, block) &&
           (is_environment(block) || similarity(inside_tags(old_block.text), inside_tags(block.text)) >= least_alike);
  }

  // The newest version of the block in a slot after `slot`, if there is one. The model reads that one last.
  [[nodiscard]] const OwnedBlock* newer_version(std::size_t slot, const OwnedBlock& old_block) const {
    constexpr double least_alike = 0.5;
    // Clients keep such a block in the last messages, and the bound keeps long conversations quick.
    constexpr std::size_t most_compared = 32;
    std::size_t compared = 0;
    for (std::size_t later = request_.slots.size(); --later > slot && compared < most_compared;) {
      for (const OwnedBlock& block : request_.slots[later]) {
        if (is_version_of(old_block, block, least_alike)) {
          return &block;
        }
        ++compared;
      }
    }
    return nullptr;
  }

  void compare_blocks(std::size_t slot, const std::vector<OwnedBlock>& before) {
    // Below this, a block in the same place is not a new version of another but a different block.
    constexpr double least_alike = 0.3;
    std::vector<OwnedBlock> added = request_.slots[slot];
    std::vector<const OwnedBlock*> missing;
    for (const OwnedBlock& block : before) {
      if (const auto same = std::ranges::find(added, block); same != added.end()) {
        added.erase(same);
      } else {
        missing.push_back(&block);
      }
    }
    for (const OwnedBlock* block : missing) {
      const auto successor = std::ranges::find_if(
          added, [&](const OwnedBlock& other) { return is_version_of(*block, other, least_alike); });
      if (successor == added.end()) {
        drop_block(slot, *block);
        continue;
      }
      // News of an old block would be read as overriding its newer version.
      if (newer_version(slot, *block) != nullptr) {
        note_obstacle(old_block_edited, slot);
      } else {
        changes_.blocks.push_back(
            {block->role, std::string(opening_tag(block->text)), edits_between(block->text, successor->text, slot)});
      }
      added.erase(successor);
    }
    for (OwnedBlock& block : added) {
      if (!is_environment(block) || newer_version(slot, block) == nullptr) {
        changes_.blocks.push_back({.role = block.role, .added = std::move(block.text)});
      }
    }
  }

  // A block may stay in the context only if the client still says the same, or has a newer version further down.
  void drop_block(std::size_t slot, const OwnedBlock& block) {
    changes_.withdrawn_tokens += estimate_tokens(block.text.size());
    const auto has_copy = [&](const std::vector<OwnedBlock>& blocks) { return std::ranges::count(blocks, block) > 0; };
    if (contains(request_.conversation.instructions, block.text) ||
        std::ranges::any_of(std::span(request_.slots).subspan(slot), has_copy)) {
      return;
    }
    const OwnedBlock* newer = newer_version(slot, block);
    if (newer == nullptr) {
      note_obstacle(block_taken_out, slot);
    } else if (hides_something(block.text, newer->text)) {
      note_obstacle(secret_withdrawn, slot);
    } else if (!is_environment(block)) {
      // The newer version needs no update, but it cannot take a line back any better than an update could.
      note_obstacle(find_edits(block.text, newer->text, "", clients_).obstacle, slot);
    }
  }

  void compare_files() {
    const FileTexts held = files_of(base_);
    const FileTexts sent = request_.files();
    for (const auto& [name, text] : held) {
      const auto now = sent.find(name);
      if (now != sent.end() && now->second == text) {
        continue;
      }
      changes_.outdated_file_bytes += text.size();
      // A map is cut to a budget, so a summary leaves it to save room.
      if (now == sent.end() && name.first == FileList::repository_map) {
        changes_.files.push_back({{name.first, std::string(name.second)}});
      } else if (now == sent.end() || hides_something(text, now->second)) {
        note_obstacle(now == sent.end() ? file_taken_out : secret_withdrawn, 0);
      }
    }
    for (const auto& [name, text] : sent) {
      if (const auto before = held.find(name); before == held.end() || before->second != text) {
        FileChange& change = changes_.files.emplace_back(
            FileChange{{name.first, std::string(name.second), std::string(text)}, before == held.end()});
        if (!change.is_new && name.first != FileList::repository_map) {
          // The model still reads the first version too.
          const std::string versions = fmt::format("{}\n{}", first_version(base_, name), before->second);
          change.unchanged = kept_elsewhere(versions, text, held, sent);
        }
      }
    }
  }

  const Entry& base_;
  const IndexedConversation& request_;
  const ClientTable& clients_;
  Changes changes_;
  std::optional<std::string> owned_text_;
};

}  // namespace

std::vector<Slot> slots_of(const Entry& tip) {
  std::vector<Slot> slots(1);
  slots.reserve(tip.key_count() + 1);
  slots.back().begin = tip.head().end();
  for (const Entry* entry : tip.branch()) {
    for (const SlotEdit& edit : entry->slot_edits) {
      if (edit.slot < slots.size()) {
        slots[edit.slot].blocks = edit.blocks;
        slots[edit.slot].result_pruned = edit.result_pruned;
      }
    }
    const std::vector<OwnedBlock>& blocks = entry->keys().blocks;
    slots.back().blocks.insert(slots.back().blocks.end(), blocks.begin(), blocks.end());
    if (entry->keys().is_key) {
      slots.back().key_entry = entry;
      slots.push_back({.begin = entry->end()});
    }
  }
  slots.pop_back();
  return slots;
}

FileTexts files_of(const Entry& tip) {
  FileTexts texts;
  for (const Entry* entry : tip.branch()) {
    apply_files(entry->keys().files, texts);
    apply_files(entry->file_edits, texts);
  }
  return texts;
}

Changes find_changes(const Entry& base, const IndexedConversation& request, const ClientTable& clients) {
  return ChangeFinder(base, request, clients).run();
}

}  // namespace hearth::session
