#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/json/writer.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/agents.h"
#include "cli/commands.h"
#include "cli/figures.h"
#include "cli/process.h"
#include "cli/state_checks.h"
#include "daemon/http/sockets.h"
#include "daemon/llama/program.h"
#include "daemon/settings/state_folder.h"
#include "engine/api/load.h"

namespace hearth::cli {
namespace {

enum class Verdict : std::uint8_t { ok, warning, problem };

struct Finding {
  std::string topic;
  Verdict verdict = Verdict::ok;
  std::string text;
};

using Findings = std::vector<Finding>;

Finding check_state_folder(const std::filesystem::path& folder) {
  using std::filesystem::perms;
  constexpr std::uint64_t little_space = std::uint64_t{2} << 30U;
  std::error_code failure;
  const std::filesystem::file_status status = std::filesystem::status(folder, failure);
  if (!exists(status)) {
    return {"state", Verdict::ok, fmt::format("{} will be made on first start", folder.string())};
  }
  if (!is_directory(status) || access(folder.c_str(), W_OK) != 0) {
    return {"state", Verdict::problem,
            fmt::format("{} is not a folder that you can write to; choose another --state-dir", folder.string())};
  }
  const std::uint64_t free = std::filesystem::space(folder, failure).available;
  if ((status.permissions() & (perms::group_write | perms::others_write)) != perms::none) {
    return {"state", Verdict::warning, fmt::format("others can write to {0}; run chmod 700 {0}", folder.string())};
  }
  return {"state", free < little_space ? Verdict::warning : Verdict::ok,
          fmt::format("{}, with {} free", folder.string(), format_size(free))};
}

Finding check_gpu(const Result<json::Document>& status, engine::DeviceChoice choice) {
  // A second process would only compete with the daemon for the card's memory.
  if (status.ok() && (*status)["gpu"].present()) {
    const json::Field fault = (*status)["cache"]["tiers"]["device"]["fault"];
    return fault.present() ? Finding{"gpu", Verdict::problem, fault.string()}
                           : Finding{"gpu", Verdict::ok, (*status)["gpu"]["name"].string() + ", in use"};
  }
  const Result<std::string> card = engine::examine_gpu();
  if (card.ok()) {
    return {"gpu", Verdict::ok, *card + ", passes the self-check"};
  }
  const bool unwanted = choice == engine::DeviceChoice::cpu || card.error().code == ErrorCode::not_found;
  const Verdict without_one = unwanted ? Verdict::ok : Verdict::warning;
  return {"gpu", choice == engine::DeviceChoice::cuda ? Verdict::problem : without_one,
          "none can be used: " + card.error().message};
}

void check_engine(const json::Field& status, Findings& findings) {
  const bool portable = status["kernels"].text() == "portable";
  findings.push_back({"kernels", portable ? Verdict::warning : Verdict::ok,
                      portable ? "portable, which is many times slower than a processor's vector kernels"
                               : status["kernels"].string()});
  const json::Field disk = status["cache"]["tiers"]["disk"];
  if (disk["fault"].present()) {
    findings.push_back({"disk tier", Verdict::problem, disk["fault"].string()});
  } else if (disk["capacity_tokens"].number() == 0) {
    findings.push_back(
        {"disk tier", Verdict::warning, "off, so a restart loses every session's cache; set --disk-cache"});
  } else {
    findings.push_back({"disk tier", Verdict::ok, fmt::format("room for {} tokens", count(disk["capacity_tokens"]))});
  }
}

void check_choice_of_engine(const json::Field& model, Findings& findings) {
  const json::Field engine = model["engine"];
  if (!engine.present()) {
    return;
  }
  const bool is_llama = engine["name"].text() == "llama";
  findings.push_back(
      {"engine", contains(engine["reason"].text(), "might use") ? Verdict::warning : Verdict::ok,
       fmt::format("{} for {}, because {}", is_llama ? "llama-server " + engine["version"].string() : "built-in",
                   model["name"].text(), engine["reason"].text())});
  if (const json::Field fault = model["cache"]["tiers"]["device"]["fault"]; is_llama && fault.present()) {
    findings.push_back({"engine", Verdict::problem, fault.string()});
  }
}

Finding check_llama_server(const settings::ModelSettings& model) {
  const Result<llama::Program> program = llama::find_llama_server(model.llama_server, false);
  if (!program) {
    const bool is_optional =
        program.error().code == ErrorCode::not_found && model.engine != settings::EngineChoice::llama;
    return {"llama", is_optional ? Verdict::ok : Verdict::problem, program.error().message};
  }
  return {"llama", Verdict::ok,
          fmt::format("{}, version {}, with {}", program->path.string(), program->version,
                      program->gpus.empty() ? "no GPU" : "the " + program->gpus.front().name)};
}

void check_format(const json::Field& model, Findings& findings) {
  const json::Field format = model["format"];
  if (!format.present()) {
    return;
  }
  const bool is_guess = contains(format["reason"].text(), "guess");
  findings.push_back(
      {"format", is_guess ? Verdict::warning : Verdict::ok,
       fmt::format("{} for {}: {}", format["name"].text(), model["name"].text(), format["reason"].text())});
  findings.push_back(format["calls"].present()
                         ? Finding{"calls", Verdict::ok, format["calls"].string()}
                         : Finding{"calls", Verdict::warning,
                                   "none, because of the chat template: " + format["trouble_with_tools"].string()});
  findings.push_back({"thinking", Verdict::ok,
                      format["thinking"].present()
                          ? fmt::format("{} by default{}", format["thinking"].text(),
                                        format["has_efforts"].flag() ? ", with levels of effort" : "")
                          : "the template shows none"});
  findings.push_back(
      {"repairs", Verdict::ok,
       fmt::format("all{}, with updates as {} messages", format["calls"].present() ? "" : " but those of tools",
                   format["updates_as"].text())});
}

void check_daemon(const json::Field& status, Findings& findings) {
  // Claude Code's first request alone is about 13,000 tokens.
  constexpr std::int64_t agent_context = 32'768;
  findings.push_back({"daemon", Verdict::ok,
                      fmt::format("{} on the {}, up {}", status["model"].text(), status["device"].text(),
                                  seconds(status["uptime_seconds"]))});
  const json::Field first = status["models"].item(0);
  if (first["context_tokens"].present()) {
    const bool small = first["context_tokens"].integer() < agent_context;
    findings.push_back(
        {"context", small ? Verdict::warning : Verdict::ok,
         count(first["context_tokens"]) +
             (small ? " tokens, too few for most agents; choose another --model or a larger --context" : " tokens")});
  }
  if (first["kind"].text() == "local" && first["state"].text() == "loaded") {
    check_engine(status, findings);
  }
  for (const json::Field& model : status["models"].items()) {
    check_choice_of_engine(model, findings);
    check_format(model, findings);
    if (model["error"].present()) {
      findings.push_back(
          {"model", Verdict::problem, fmt::format("{}: {}", model["name"].text(), model["error"].text())});
    }
    for (const json::Field& upstream : model["upstreams"].items()) {
      const json::Field fault = upstream["fault"];
      findings.push_back({"upstream", fault.present() ? Verdict::problem : Verdict::ok,
                          fmt::format("{}: {}", upstream["name"].text(), fault.text("no fault"))});
    }
  }
}

void check_ledger(const Client& client, Findings& findings) {
  const Result<json::Document> report = client.get("/hearth/v1/report?by=cause&since=7d");
  if (!report.ok()) {
    if (report.error().code != ErrorCode::network && report.error().code != ErrorCode::overloaded) {
      findings.push_back({"ledger", Verdict::problem, report.error().message});
    }
    return;
  }
  const json::Field totals = (*report)["totals"];
  findings.push_back({"ledger", Verdict::ok,
                      fmt::format("{} requests in the last week, hit rate {}", count(totals["requests"]),
                                  percent(totals["hit_rate"]))});
  for (const json::Field& advice : (*report)["advice"].items()) {
    findings.push_back({"misses", Verdict::warning, advice.string()});
  }
}

Finding check_settings(const settings::Settings& settings) {
  const Status checked = check_for_serving(settings);
  return checked.ok() ? Finding{"settings", Verdict::ok, "flags, variables and config.toml are valid"}
                      : Finding{"settings", Verdict::problem, checked.error().message};
}

Finding check_agents() {
  std::vector<std::string> found;
  for (const Agent& agent : known_agents()) {
    if (find_program(agent.name)) {
      found.emplace_back(agent.name);
    }
  }
  return {"agents", Verdict::ok,
          found.empty() ? "none in PATH" : join(found, ", ") + "; start one with `hearth launch`"};
}

void repair(const std::filesystem::path& state_dir, Findings& findings) {
  const Result<std::vector<std::string>> outcomes = repair_state(state_dir);
  if (!outcomes.ok()) {
    findings.push_back({"repair", Verdict::problem, outcomes.error().message});
    return;
  }
  if (outcomes->empty()) {
    findings.push_back({"repair", Verdict::ok, "no database is damaged, so nothing was changed"});
  }
  for (const std::string& outcome : *outcomes) {
    findings.push_back({"repair", Verdict::warning, outcome});
  }
}

// Returns whether they are sound.
bool check_databases(const settings::Settings& settings, const Result<json::Document>& status, Findings& findings) {
  const std::vector<std::string> faults = find_state_faults(settings, status);
  for (const std::string& fault : faults) {
    findings.push_back({"database", Verdict::problem, fault});
  }
  if (std::error_code ignored; faults.empty() && exists(daemon::database_path(settings.state_dir), ignored)) {
    findings.push_back({"database", Verdict::ok, "every page can be read"});
  }
  return faults.empty();
}

Findings examine(const settings::Settings& settings, bool repairs) {
  const Client client(settings.state_dir, settings.tenants.front());
  Findings findings{check_settings(settings), check_state_folder(settings.state_dir)};
  if (repairs) {
    repair(settings.state_dir, findings);
  }
  const Result<json::Document> status = client.get("/hearth/v1/status");
  const bool is_sound = check_databases(settings, status, findings);
  if (status.ok() ? (*status)["upstreams"].size() == 0 : settings.models.front().upstreams.empty()) {
    findings.push_back(check_gpu(status, settings.local.device));
  }
  if (status.ok()) {
    check_daemon(status->root(), findings);
  } else {
    if (const settings::ModelSettings& model = settings.models.front();
        model.upstreams.empty() && model.engine != settings::EngineChoice::hearth) {
      findings.push_back(check_llama_server(model));
    }
    findings.push_back({"daemon", Verdict::warning, status.error().message});
    if (const auto port = http::listen_on_port(settings.listen, settings.port);
        !port.ok() && status.error().code == ErrorCode::network) {
      findings.push_back({"port", Verdict::problem, port.error().message});
    }
  }
  if (is_sound) {
    check_ledger(client, findings);
  }
  findings.push_back(check_agents());
  return findings;
}

}  // namespace

Status run_doctor(const Result<settings::Settings>& settings, bool repairs, bool as_json) {
  constexpr std::array<std::pair<std::string_view, Style>, 3> looks{
      {{"ok", Style::good}, {"warning", Style::bold}, {"problem", Style::bad}}};
  const Findings findings =
      settings.ok() ? examine(*settings, repairs) : Findings{{"settings", Verdict::problem, settings.error().message}};
  Table table({"", "", ""});
  json::Array list;
  for (const Finding& finding : findings) {
    const auto& [word, style] = looks.at(static_cast<std::size_t>(finding.verdict));
    table.add({{word, style}, {finding.topic, Style::dim}, finding.text});
    list.add(json::Object().set("topic", finding.topic).set("verdict", word).set("text", finding.text));
  }
  fmt::print("{}", as_json ? json::Object().set("findings", list).str() + "\n" : table.render());
  if (const auto problems = std::ranges::count(findings, Verdict::problem, &Finding::verdict); problems > 0) {
    return fail(ErrorCode::invalid, "found {} problem{}", problems, problems == 1 ? "" : "s");
  }
  return {};
}

}  // namespace hearth::cli
