#include "session/history/file_lists.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "session/instructions/structure.h"

namespace hearth::session {
namespace {

constexpr std::size_t not_there = std::string_view::npos;

// What closes the fence that this line opens, or nothing. Aider falls back on tags when a file holds backticks.
std::string closing_of(std::string_view line) {
  if (line.size() >= 3 && line.find_first_not_of('`') == not_there) {
    return std::string(line);
  }
  const std::string_view tag = opening_tag(line);
  return !tag.empty() && line.size() == tag.size() + 2 ? "</" + std::string(tag) + ">" : "";
}

std::string_view second_line(std::string_view text) {
  return first_line(text.substr(std::min(text.size(), first_line(text).size() + 1)));
}

// Cuts the text at each blank line for which `begins_file(all before, all after)` holds.
template <typename Test>
std::vector<ListedFile> cut_into_files(std::string_view text, FileList list, const Test& begins_file) {
  std::vector<ListedFile> files;
  std::set<std::string_view> names{""};
  std::string_view name;
  std::size_t begin = 0;
  for (std::size_t gap = text.find("\n\n"); gap != not_there; gap = text.find("\n\n", gap + 1)) {
    const std::string_view rest = text.substr(gap + 2);
    if (!rest.starts_with('\n') && begins_file(trim(text.substr(begin, gap - begin)), rest)) {
      files.push_back({list, std::string(name), std::string(trim(text.substr(begin, gap - begin)))});
      begin = gap + 2;
      name = first_line(rest);
      name.remove_suffix(name.ends_with(':') ? 1 : 0);
      if (!names.insert(name).second) {
        return {};
      }
    }
  }
  files.push_back({list, std::string(name), std::string(text.substr(begin))});
  return files;
}

}  // namespace

std::vector<ListedFile> read_fenced_files(std::string_view text, FileList list) {
  text = trim(text);
  std::string_view fence;
  const auto begins_file = [&](std::string_view before, std::string_view rest) {
    if (!fence.empty()) {
      return second_line(rest) == fence && before.ends_with(closing_of(fence));
    }
    fence = closing_of(second_line(rest)).empty() ? "" : second_line(rest);
    return !fence.empty();
  };
  std::vector<ListedFile> files = cut_into_files(text, list, begins_file);
  // Words after the last fence may be the user's, which no update may stand in for.
  return fence.empty() || text.ends_with(closing_of(fence)) ? files : std::vector<ListedFile>();
}

std::vector<ListedFile> read_file_list(std::string_view text, const ClientTable& clients) {
  const std::string_view opening = first_line(text);
  if (clients.matches(Habit::file_lists, opening)) {
    return read_fenced_files(text, FileList::editable);
  }
  if (clients.matches(Habit::read_only_lists, opening)) {
    return read_fenced_files(text, FileList::read_only);
  }
  if (clients.matches(Habit::repository_maps, opening)) {
    return cut_into_files(trim(text), FileList::repository_map, [](auto /*before*/, auto /*rest*/) { return true; });
  }
  return {};
}

void apply_files(const std::vector<ListedFile>& files, FileTexts& texts) {
  for (const ListedFile& file : files) {
    if (file.text.empty()) {
      texts.erase({file.list, file.name});
    } else {
      texts[{file.list, file.name}] = file.text;
    }
  }
}

}  // namespace hearth::session
