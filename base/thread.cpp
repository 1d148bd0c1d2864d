#include "base/thread.h"

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>

namespace hearth {
namespace {

constexpr std::size_t least_stack_bytes = std::size_t{8} << 20U;

void* run_and_delete(void* work) {
  const std::unique_ptr<std::function<void()>> owned(static_cast<std::function<void()>*>(work));
  (*owned)();
  return nullptr;
}

}  // namespace

Thread::Thread(std::function<void()> work) {
  auto* const owned = new std::function<void()>(std::move(work));
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  std::size_t usual_bytes = 0;
  pthread_attr_getstacksize(&attributes, &usual_bytes);
  pthread_attr_setstacksize(&attributes, std::max(usual_bytes, least_stack_bytes));
  pthread_t handle{};
  const int failure = pthread_create(&handle, &attributes, run_and_delete, owned);
  pthread_attr_destroy(&attributes);
  if (failure != 0) {
    delete owned;
    throw std::system_error(failure, std::generic_category(), "cannot start a thread");
  }
  handle_ = handle;
}

void Thread::join() {
  if (const std::optional<pthread_t> handle = std::exchange(handle_, std::nullopt)) {
    pthread_join(*handle, nullptr);
  }
}

void Thread::detach() {
  if (const std::optional<pthread_t> handle = std::exchange(handle_, std::nullopt)) {
    pthread_detach(*handle);
  }
}

bool sleep_unless_stopped(const std::stop_token& stop, Duration pause) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, pause, [&] { return stop.stop_requested(); });
}

}  // namespace hearth
