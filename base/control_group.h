#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

// What a container or a service manager leaves this process. `root` is where /proc and /sys are. macOS has neither,
// and no such limits.
namespace hearth {

// The folders of its control group and of that group's parents, in the version 2 hierarchy.
[[nodiscard]] std::vector<std::filesystem::path> control_groups(const std::filesystem::path& root);

// The machine's memory in bytes, or the lowest limit of those groups and of the process itself.
[[nodiscard]] std::uint64_t usable_memory(const std::filesystem::path& root = "/");

}  // namespace hearth
