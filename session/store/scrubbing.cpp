#include "session/store/scrubbing.h"

#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include "session/store/page_scan.h"

namespace hearth::session::sql {
namespace {

// SQLite allocates `szOsFile` bytes for each open file. This lies in the extra bytes after the system's own structure.
struct Scrubber {
  sqlite3_io_methods methods;  // These are the system's, but for `xWrite`.
  const sqlite3_io_methods* system;
};

// A leaf has a header of 8 bytes, then 2 bytes for each row, then unused space, and then the rows.
int write_scrubbed(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
  const auto write = reinterpret_cast<const Scrubber*>(file->pMethods)->system->xWrite;
  std::array<unsigned char, page_bytes> page{};
  if (size != static_cast<int>(page.size())) {
    return write(file, bytes, size, offset);
  }
  std::memcpy(page.data(), bytes, page.size());
  const int unused_begin = 8 + (2 * ((page[3] * 256) + page[4]));
  const int unused_end = (page[5] * 256) + page[6];
  if ((page[0] == table_leaf || page[0] == index_leaf) && unused_begin < unused_end && unused_end <= size) {
    std::fill(page.begin() + unused_begin, page.begin() + unused_end, 0);
  }
  return write(file, page.data(), size, offset);
}

sqlite3_vfs& system_vfs() {
  static sqlite3_vfs* const vfs = sqlite3_vfs_find(nullptr);
  return *vfs;
}

int open_scrubbed(sqlite3_vfs* /*own*/, const char* name, sqlite3_file* file, int flags, int* opened_flags) {
  const int code = system_vfs().xOpen(&system_vfs(), name, file, flags, opened_flags);
  if (code == SQLITE_OK && (flags & SQLITE_OPEN_MAIN_DB) != 0) {
    auto* const scrubber =
        new (reinterpret_cast<char*>(file) + system_vfs().szOsFile) Scrubber{*file->pMethods, file->pMethods};
    scrubber->methods.xWrite = write_scrubbed;
    file->pMethods = &scrubber->methods;
  }
  return code;
}

}  // namespace

const char* scrubbing_vfs() {
  static const char* const name = [] {
    static sqlite3_vfs vfs = system_vfs();
    vfs.zName = "hearth";
    vfs.szOsFile += static_cast<int>(sizeof(Scrubber));
    vfs.xOpen = open_scrubbed;
    sqlite3_vfs_register(&vfs, 0);
    return vfs.zName;
  }();
  return name;
}

}  // namespace hearth::session::sql
