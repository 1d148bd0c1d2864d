#include "session/history/update_text.h"

#include <fmt/core.h>

#include "base/text.h"

namespace hearth::session {
namespace {

// Small models follow new text much better when it stands both before and after the word of what it replaces.
constexpr std::size_t longest_repeated = 160;

std::string name_of_place(const TextEdit& edit) {
  return fmt::format("Under \"{}\"", join(edit.place, "\" > \""));
}

std::string write_restatement(const TextEdit& edit) {
  std::string text;
  for (const PlacedLine& other : edit.unchanged) {
    text += fmt::format("Unchanged, for {}: {}\n", other.section, other.line);
  }
  if (!edit.unchanged.empty()) {
    text += fmt::format("Changed, for {} only: {}\n\n", edit.changed->section, edit.changed->line);
  } else if (edit.changed && edit.changed->line.size() <= longest_repeated) {
    text = fmt::format("Changed: {}\n\nThe earlier version of this section is wrong now. ", edit.changed->line);
  } else if (edit.new_text.size() <= longest_repeated) {
    text = edit.new_text + "\nThis replaces the earlier version, which is wrong now. ";
  } else {
    text = "The earlier version of this section is wrong now. ";
  }
  return fmt::format("{}From now on:\n{}", text, edit.new_text);
}

std::string write_edit(const TextEdit& edit, Role role) {
  std::string text = edit.place.empty() ? "" : name_of_place(edit) + ":\n";
  if (edit.kind == TextEdit::Kind::restated) {
    return text + write_restatement(edit);
  }
  if (edit.kind == TextEdit::Kind::added) {
    return text + (edit.is_environment || role != Role::system
                       ? fmt::format("This is new:\n{}", edit.new_text)
                       : fmt::format("New instruction:\n{}\nFollow it strictly.", edit.new_text));
  }
  text += edit.new_text.size() <= longest_repeated ? edit.new_text + "\nThis" : "What follows";
  return text + fmt::format(" replaces the earlier line \"{}\", which is wrong now. From now on:\n{}", edit.old_text,
                            edit.new_text);
}

void write_block(const BlockChange& change, PromptText& out) {
  if (!change.added.empty()) {
    out.paragraph().text("Added to an earlier message:\n").text(change.added);
  }
  for (const TextEdit& edit : change.edits) {
    // The edits of a tagged block name the tag in their place.
    out.paragraph().text(change.tag.empty() ? "In an earlier message:\n" : "").text(write_edit(edit, change.role));
  }
}

void write_files(const std::vector<FileChange>& changes, PromptText& out) {
  std::vector<std::string> unlisted;
  std::string summaries;
  for (const auto& [file, is_new, unchanged] : changes) {
    if (file.list == FileList::repository_map && !file.name.empty()) {
      file.text.empty() ? unlisted.push_back(file.name) : append_block(summaries, file.text);
    } else if (file.name.empty() && !file.text.empty()) {
      out.paragraph().text(is_new ? "" : "This replaces what I said earlier about the files:\n").text(file.text);
    } else if (!file.name.empty()) {
      const std::string_view use = file.list == FileList::read_only ? " It is read-only." : "";
      out.paragraph().text(
          is_new ? fmt::format("I have added {} to the chat.{}", file.name, use)
                 : fmt::format("{} has changed.{} Ignore its earlier contents. It now reads:", file.name, use));
      out.paragraph().text(file.text);
    }
    for (const PlacedLine& other : unchanged) {
      out.paragraph().text(fmt::format("{} has not changed, and still has:\n{}", other.section, other.line));
    }
  }
  if (!unlisted.empty()) {
    out.paragraph().text("The repository map no longer lists: ").text(join(unlisted, ", "));
  }
  if (!summaries.empty()) {
    out.paragraph().text("These summaries in the repository map are new, or replace earlier ones:\n\n").text(summaries);
  }
}

}  // namespace

UpdateText write_text_update(const Changes& changes) {
  UpdateText update;
  for (const TextEdit& edit : changes.instruction_edits) {
    update.system.paragraph().text(write_edit(edit, Role::system));
  }
  for (const TextEdit& edit : changes.earlier_edits) {
    if (&edit == &changes.earlier_edits.front()) {
      update.system.paragraph().text("These earlier changes still hold:");
    }
    update.system.text(edit.place.empty() ? "\n" : fmt::format("\n{}: ", name_of_place(edit))).text(edit.new_text);
  }
  for (const BlockChange& change : changes.blocks) {
    write_block(change, change.role == Role::system ? update.system : update.user);
  }
  write_files(changes.files, update.user);
  return update;
}

void write_tool_update(const tools::ToolSet& held, const tools::ToolChanges& changes, const ChatFormat& format,
                       PromptText& out) {
  for (const tools::ToolRef& tool : changes.removed) {
    out.paragraph().text(removal_notice(tool->name));
  }
  if (!changes.reworded.empty()) {
    format.write_tools(changes.reworded, false, out.paragraph().text("These definitions replace the earlier ones:\n"));
  }
  if (!changes.added.empty()) {
    format.write_tools(changes.added, held.empty(), out.paragraph().text(held.empty() ? "" : "# New tools\n\n"));
  }
}

// A list of the tools that remain would draw a small model to the first of them.
std::string removal_notice(std::string_view tool) {
  return fmt::format("The function {} is no longer available.", tool);
}

}  // namespace hearth::session
