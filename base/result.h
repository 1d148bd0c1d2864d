#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "base/check.h"

namespace hearth {

enum class ErrorCode : std::uint8_t {
  invalid,  // a request, setting or argument is wrong
  not_found,
  unauthorized,
  forbidden,
  context_overflow,
  too_large,
  overloaded,
  rate_limited,
  conflict,
  unsupported,  // valid, but not something that hearth can do
  damaged,      // a file does not hold what it claims to
  io,
  network,
  timeout,
  cancelled,
  unavailable,  // A model could not be loaded.
  internal,
};

// The message is for a person: it names the culprit and, where there is one, the way out.
struct Error {
  ErrorCode code = ErrorCode::internal;
  std::string message;
  std::uint32_t retry_after_seconds = 0;  // if it is known when trying again could help
};

template <typename... Args>
[[nodiscard]] Error fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  return Error{code, fmt::format(format, std::forward<Args>(args)...)};
}

// A value, or the reason why there is none.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  [[nodiscard]] bool ok() const { return state_.index() == 0; }
  explicit operator bool() const { return ok(); }

  T& operator*() & { return *operator->(); }
  const T& operator*() const& { return *operator->(); }
  T&& operator*() && { return std::move(*operator->()); }
  T* operator->() {
    HEARTH_CHECK(ok());
    return std::get_if<0>(&state_);
  }
  const T* operator->() const {
    HEARTH_CHECK(ok());
    return std::get_if<0>(&state_);
  }
  [[nodiscard]] T value_or(T fallback) const& { return ok() ? T(**this) : std::move(fallback); }
  [[nodiscard]] T value_or(T fallback) && { return ok() ? *std::move(*this) : std::move(fallback); }
  [[nodiscard]] const Error& error() const {
    HEARTH_CHECK(!ok());
    return *std::get_if<1>(&state_);
  }

 private:
  std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  [[nodiscard]] bool ok() const { return !error_.has_value(); }
  explicit operator bool() const { return ok(); }
  [[nodiscard]] const Error& error() const {
    HEARTH_CHECK(error_.has_value());
    return *error_;
  }

 private:
  std::optional<Error> error_;
};

using Status = Result<void>;

}  // namespace hearth

#define HEARTH_JOIN_NOW(a, b) a##b
#define HEARTH_JOIN(a, b) HEARTH_JOIN_NOW(a, b)

// Returns the error of a failed Result from the calling function.
#define HEARTH_TRY(expression)                                  \
  if (auto hearth_outcome = (expression); !hearth_outcome.ok()) \
  return hearth_outcome.error()

// HEARTH_ASSIGN(const auto text, read_file(path)); returns the error, or gives the value its name.
// NOLINTBEGIN(bugprone-macro-parentheses): the target is a declaration.
#define HEARTH_ASSIGN(target, expression)                   \
  auto HEARTH_JOIN(hearth_value_, __LINE__) = (expression); \
  if (!HEARTH_JOIN(hearth_value_, __LINE__).ok()) {         \
    return HEARTH_JOIN(hearth_value_, __LINE__).error();    \
  }                                                         \
  target = *std::move(HEARTH_JOIN(hearth_value_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
