#pragma once

#include <pthread.h>

#include <functional>
#include <optional>
#include <stop_token>
#include <utility>

#include "base/clock.h"

namespace hearth {

// A thread with at least 8 MiB of stack. Destroying it waits for its end.
// A `std::thread` gets 512 KiB on macOS, which the recursion of a chat template or of a JSON schema can overflow.
class Thread {
 public:
  // Throws `std::system_error`, as `std::thread` does, if the system has no thread to give.
  explicit Thread(std::function<void()> work);
  Thread(Thread&& other) noexcept : handle_(std::exchange(other.handle_, std::nullopt)) {}
  Thread& operator=(Thread&&) = delete;
  ~Thread() { join(); }

  void join();
  // Lets the thread outlive this object.
  void detach();

 private:
  std::optional<pthread_t> handle_;
};

// Sleeps for `pause`, or until a stop is requested. Returns whether the caller is to go on.
[[nodiscard]] bool sleep_unless_stopped(const std::stop_token& stop, Duration pause);

}  // namespace hearth
