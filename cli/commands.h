#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/client.h"
#include "cli/terminal.h"

namespace hearth::cli {

// What is wrong with settings that are each well formed. Trying again does not mend it.
Status check_for_serving(const settings::Settings& settings);
Status run_serve(const settings::Settings& settings);

// This is the error for a program that cannot choose among a provider's models.
[[nodiscard]] inline Error model_not_named(std::string_view program) {
  return fail(ErrorCode::invalid, "{} must be told a model; give --model the provider's name for one", program);
}

// Returns when the daemon has ended.
Status run_stop(const Client& client);
Status run_logs(const std::filesystem::path& state_dir, unsigned lines, bool follows);

Status run_status(const settings::Settings& settings, const Client& client, bool as_json);
Status run_sessions(const Client& client, unsigned limit, bool as_json);
Status run_session(const Client& client, const std::string& id, bool as_json);
// With no id, explains the latest miss.
Status run_explain(const settings::Settings& settings, const Client& client, std::string request_id, bool as_json);

Status run_status_line(const Client& client);
Status run_top(const Client& client, bool as_json);
// `action` is pin, unpin, fork, export or delete. `argument` is a retention for the first and a place for the third.
Status run_session_action(const Client& client, const std::string& id, std::string_view action,
                          const std::string& argument, bool as_json);
// "-" reads standard input.
Status run_import(const Client& client, const std::string& file, bool as_json);
Status run_prune(const Client& client, const std::string& older_than, bool dry_run, bool as_json);
// `folder` becomes a state folder with the same sessions, ledger and cached replies.
Status run_backup(const std::filesystem::path& state_dir, const std::filesystem::path& folder);
Status run_doctor(const Result<settings::Settings>& settings, bool repairs, bool as_json);
Status run_dashboard(const Client& client, bool print_only);

struct ReportOptions {
  std::string by = "day";
  std::string since = "30d";
  bool as_csv = false;
};

Status run_report(const Client& client, const ReportOptions& options, bool as_json);

struct LaunchOptions {
  std::string client;
  std::vector<std::string> arguments;              // the client's own
  std::map<std::string, std::string> serve_flags;  // for a daemon, if one has to be started
  bool print_only = false;
};

// Becomes the client, so it returns only to print or to fail.
Status run_launch(const Client& client, const LaunchOptions& options);

struct ChatOptions {
  std::string model;  // If it is empty, the default model answers.
  std::string system;
  std::optional<unsigned> max_tokens;
  std::optional<double> temperature;
};

Status run_chat(const Client& client, const ChatOptions& options);

}  // namespace hearth::cli
