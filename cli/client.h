#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "base/json/reader.h"
#include "daemon/settings/settings.h"

namespace hearth::cli {

// Talks to the daemon over its socket. An error reply becomes an error with the daemon's own message.
class Client {
 public:
  // Gets the data of each server-sent event. False hangs up.
  using EventHandler = std::function<bool(std::string_view data)>;

  Client(std::filesystem::path state_dir, settings::Tenant tenant)
      : state_dir_(std::move(state_dir)), tenant_(std::move(tenant)) {}

  [[nodiscard]] const std::filesystem::path& state_dir() const { return state_dir_; }
  [[nodiscard]] const std::string& tenant() const { return tenant_.name; }
  [[nodiscard]] bool finds_daemon() const;
  // Gives a client whose every request ends in a `timeout` error after this long.
  [[nodiscard]] Client with_time_limit(Duration limit) const;

  // With no daemon, what only reads the ledger is answered from the database. Anything else is a `network` error.
  [[nodiscard]] Result<json::Document> get(const std::string& path) const;
  [[nodiscard]] Result<json::Document> send(const char* method, const std::string& path, const std::string& body) const;
  Status post_for_events(const std::string& path, const std::string& body, const EventHandler& on_event) const;

 private:
  [[nodiscard]] Result<std::string> exchange(const char* method, const std::string& path, const std::string* body,
                                             const EventHandler* on_event) const;
  [[nodiscard]] Result<std::string> transfer(const char* method, const std::string& path, const std::string* body,
                                             const EventHandler* on_event) const;
  [[nodiscard]] Result<std::string> ping() const;
  Status confirm_tenant() const;
  [[nodiscard]] Result<json::Document> get_without_daemon(const std::string& path, const Error& absent) const;

  std::filesystem::path state_dir_;
  settings::Tenant tenant_;
  Duration time_limit_{};  // Zero is no limit.
};

// For an id that a user typed, inside a path.
[[nodiscard]] std::string escape_url(std::string_view text);

}  // namespace hearth::cli
