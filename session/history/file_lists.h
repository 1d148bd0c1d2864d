#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "session/clients/client_table.h"
#include "session/types/records.h"

// Aider shows the model its files and a map of the repository in user messages that it rewrites and moves as the chat
// goes on. hearth follows each file in them by its name, so that an edit costs one file and not all that follows it.
namespace hearth::session {

using FileName = std::pair<FileList, std::string_view>;
// The values point into the entries or the request that hold the files.
using FileTexts = std::map<FileName, std::string_view>;

// The introduction and the files of a message that the table calls a list. Empty if it is none, or has another shape.
[[nodiscard]] std::vector<ListedFile> read_file_list(std::string_view text, const ClientTable& clients);

// The same for a message that is taken to hold names above code fences, whatever its first line.
[[nodiscard]] std::vector<ListedFile> read_fenced_files(std::string_view text, FileList list);

// Later files replace earlier ones of the same name, and one without text is taken away.
void apply_files(const std::vector<ListedFile>& files, FileTexts& texts);

}  // namespace hearth::session
