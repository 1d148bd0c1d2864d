#include "base/control_group.h"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "base/platform.h"

namespace hearth {

std::vector<std::filesystem::path> control_groups(const std::filesystem::path& root) {
  std::vector<std::filesystem::path> groups{root / "sys/fs/cgroup"};
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    if (line.starts_with("0::/")) {
      for (const std::filesystem::path& name : std::filesystem::path(line.substr(4))) {
        groups.push_back(groups.back() / name);
      }
    }
  }
  return groups;
}

std::uint64_t usable_memory(const std::filesystem::path& root) {
  std::uint64_t bytes = platform::installed_memory();
  for (const std::filesystem::path& group : control_groups(root)) {
    // A limit that is not set reads "max", which is no number.
    if (std::uint64_t limit = 0; std::ifstream(group / "memory.max") >> limit) {
      bytes = std::min(bytes, limit);
    }
  }
  // These are `ulimit -v` and `ulimit -d`. Both count memory that is only reserved, as the pool of KV is at first.
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) {
      bytes = std::min<std::uint64_t>(bytes, limit.rlim_cur);
    }
  }
  return bytes;
}

}  // namespace hearth
