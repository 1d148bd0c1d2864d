#pragma once

// Keeps stale copies of rows out of a database's file. `secure_delete` zeroes a row when it is deleted. But when SQLite
// rearranges a page, it leaves older copies of live rows in the page's unused middle, and those would outlast the row.
namespace hearth::session::sql {

// The name of a VFS that zeroes that space in each page that it writes to the file. The log is written as it is.
[[nodiscard]] const char* scrubbing_vfs();

// A connection that uses the VFS must set this as its `max_page_count`. An overflow page begins with the number of
// another page, and a higher one would make it look like a page of rows. It allows 640 GiB.
constexpr int most_pages = 0x09ffffff;

}  // namespace hearth::session::sql
