#include "cli/commands.h"
#include "cli/figures.h"

namespace hearth::cli {

Status run_status_line(const Client& patient_client) {
  // A status bar or a prompt waits for this line.
  const Client client = patient_client.with_time_limit(std::chrono::seconds(1));
  const Result<json::Document> status = client.get("/hearth/v1/status");
  if (!status.ok()) {
    // A status bar shows the line whatever the state, so this is no error.
    const ErrorCode code = status.error().code;
    const std::string_view otherwise = code == ErrorCode::timeout ? "not answering" : "off";
    fmt::print("hearth {}\n", code == ErrorCode::overloaded ? "starting" : otherwise);
    return {};
  }
  if (const auto running = (*status)["running"].items(); !running.empty()) {
    const json::Field& turn = running.front();
    if (turn["waits_for_model"].flag()) {
      fmt::print("hearth loading {}\n", Cell(turn["model"].text()).text);
      return {};
    }
    const bool reading = turn["output_tokens"].integer() == 0;
    fmt::print("hearth {}\n",
               reading ? fmt::format("reading {} of {}", count(turn["ready_tokens"]), count(turn["prompt_tokens"]))
                       : fmt::format("writing {}", count(turn["output_tokens"])));
    return {};
  }
  HEARTH_ASSIGN(const json::Document latest, client.get("/hearth/v1/sessions?limit=1"));
  if (latest["sessions"].size() == 0 || (*status)["recent"].size() == 0) {
    fmt::print("hearth ready\n");
    return {};
  }
  const json::Field session = latest["sessions"].items().front();
  const json::Field row = (*status)["recent"].items().front();
  fmt::print("hearth {} hit{} | {} tokens | {}\n", percent(row["hit_rate"]),
             row["cause"].present() ? fmt::format(" ({})", row["cause"].text()) : "", count(session["context_tokens"]),
             warmth_of(session).text);
  return {};
}

}  // namespace hearth::cli
