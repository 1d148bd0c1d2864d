#include "cli/state_checks.h"

#include <curl/curl.h>

#include <memory>

#include "base/text.h"
#include "daemon/http/sockets.h"
#include "daemon/settings/state_folder.h"
#include "session/store/repair.h"

namespace hearth::cli {
namespace {

struct StateFile {
  std::filesystem::path path;
  session::DatabaseKind kind;
  std::string_view fault_in_status;

  [[nodiscard]] Status examine() const {
    std::error_code ignored;
    return exists(path, ignored) ? session::examine_database(path, kind) : Status();
  }
};

std::vector<StateFile> databases_in(const std::filesystem::path& state_dir) {
  return {{daemon::database_path(state_dir), session::DatabaseKind::sessions, "fault"},
          {daemon::responses_path(state_dir), session::DatabaseKind::cached_replies, "response_cache_fault"}};
}

std::string list_tallies(const std::vector<session::Tally>& tallies) {
  std::vector<std::string> phrases;
  phrases.reserve(tallies.size());
  for (const session::Tally& tally : tallies) {
    phrases.push_back(fmt::format("{} {}", tally.count, tally.count == 1 ? tally.one : tally.many));
  }
  return join(phrases, ", ");
}

// The body of the answer, or nothing at all.
std::string ask_for_health(const std::string& address, std::uint16_t port) {
  constexpr long most_bytes = 4096;
  const std::string host = address == "0.0.0.0" || address == "::" ? "127.0.0.1" : address;
  const std::string url = fmt::format("http://{}:{}/health", contains(host, ":") ? "[" + host + "]" : host, port);
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(), curl_easy_cleanup);
  std::string body;
  const auto receive = +[](const char* bytes, std::size_t /*one*/, std::size_t count, void* text) {
    return static_cast<std::string*>(text)->append(bytes, count).size() < most_bytes ? count : 0;
  };
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT, 2L);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &body);
  curl_easy_perform(curl.get());
  return body;
}

}  // namespace

std::optional<Error> find_stranded_daemon(const settings::Settings& settings) {
  if (http::listen_on_port(settings.listen, settings.port).ok()) {
    return std::nullopt;
  }
  const auto answer = json::Document::parse(ask_for_health(settings.listen, settings.port));
  const std::string complaint = answer.ok() ? (*answer)["error"]["message"].string() : "";
  if (!contains(complaint, "state folder")) {
    return std::nullopt;
  }
  return fail(ErrorCode::io, "the daemon on port {} says: {}", settings.port, printable(complaint));
}

std::vector<std::string> find_state_faults(const settings::Settings& settings, const Result<json::Document>& status) {
  std::vector<std::string> faults;
  if (const std::optional<Error> stranded = status.ok() ? std::nullopt : find_stranded_daemon(settings)) {
    faults.push_back(stranded->message);
  }
  for (const StateFile& file : databases_in(settings.state_dir)) {
    if (status.ok() && (*status)["state"][file.fault_in_status].present()) {
      faults.push_back((*status)["state"][file.fault_in_status].string());
    } else if (const Status examined = file.examine(); !examined.ok()) {
      faults.push_back(examined.error().message);
    }
  }
  return faults;
}

Result<std::vector<std::string>> repair_state(const std::filesystem::path& state_dir) {
  std::vector<std::string> outcomes;
  if (std::error_code ignored; !exists(state_dir, ignored)) {
    return outcomes;
  }
  const Result<daemon::StateFolder> claim = daemon::StateFolder::claim(state_dir);
  if (!claim.ok() && claim.error().code == ErrorCode::conflict) {
    return fail(ErrorCode::conflict, "a daemon is serving from {}; run `hearth stop` before a repair",
                state_dir.string());
  }
  if (!claim.ok()) {
    return claim.error();
  }
  for (const StateFile& file : databases_in(state_dir)) {
    if (const Status examined = file.examine(); examined.ok() || examined.error().code != ErrorCode::damaged) {
      continue;
    }
    HEARTH_ASSIGN(const session::RepairReport report, session::repair_database(file.path, file.kind));
    outcomes.push_back(fmt::format("{} is repaired. Saved: {}. Known to be lost: {}. The damaged file is kept as {}",
                                   file.path.filename().string(), list_tallies(report.saved),
                                   report.lost.empty() ? "nothing" : list_tallies(report.lost),
                                   report.kept_file.string()));
  }
  return outcomes;
}

}  // namespace hearth::cli
