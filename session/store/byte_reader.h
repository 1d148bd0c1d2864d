#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace hearth::session {

// Reads from the front of some bytes. Past their end it gives nothing, or zeros, and notes that. Numbers are in
// SQLite's forms, which are big-endian.
struct ByteReader {
  std::string_view rest;
  bool is_whole = true;

  std::string_view take(std::uint64_t count) {
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(taken.size());
    is_whole = is_whole && taken.size() == count;
    return taken;
  }

  std::uint64_t number(std::size_t count) {
    std::uint64_t value = 0;
    for (const char byte : take(count)) {
      value = (value << 8U) | static_cast<unsigned char>(byte);
    }
    return value;
  }

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (int i = 0; i < 8; ++i) {
      const std::uint64_t byte = number(1);
      value = (value << 7U) | (byte & 0x7fU);
      if (byte < 0x80) {
        return value;
      }
    }
    return (value << 8U) | number(1);
  }
};

}  // namespace hearth::session
