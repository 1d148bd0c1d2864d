#include "cli/audit.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "cli/audit_screen.h"
#include "cli/process.h"
#include "cli/progress_bar.h"
#include "cli/terminal.h"
#include "session/audit/agent_logs.h"
#include "session/audit/findings.h"

namespace hearth::cli {
namespace {

Result<std::vector<audit::LogFile>> logs_to_audit(const AuditOptions& options) {
  std::vector<std::filesystem::path> places(options.paths.begin(), options.paths.end());
  if (options.paths.empty()) {
    places = audit::usual_log_folders(Environment::current());
  }
  const std::vector<std::string> names(places.begin(), places.end());
  std::erase_if(places, [&](const std::filesystem::path& place) {
    std::error_code ignored;
    return options.paths.empty() && !exists(place, ignored);
  });
  HEARTH_ASSIGN(std::vector<audit::LogFile> files, audit::find_logs(places));
  if (files.empty()) {
    return fail(ErrorCode::not_found, "there are no session logs (*.jsonl) in {}", join(names, ", "));
  }
  return files;
}

audit::Requests read_with_progress(const std::vector<audit::LogFile>& files) {
  hub::Progress progress{.file = "session logs"};
  for (const audit::LogFile& file : files) {
    progress.total_bytes += file.bytes;
  }
  // Smaller logs are read so quickly that they need no progress bar.
  constexpr std::uint64_t worth_a_bar = std::uint64_t{32} << 20U;
  ProgressBar bar(stderr, system_clock());
  return audit::read_agent_logs(files, [&](std::uint64_t bytes) {
    // A log may grow while it is read, and the bar ends only once.
    if (progress.total_bytes >= worth_a_bar && progress.done_bytes < progress.total_bytes) {
      progress.done_bytes = std::min(progress.done_bytes + bytes, progress.total_bytes);
      bar.show(progress);
    }
  });
}

// Writes the findings as the JSON from which the table and the CSV are printed too.
class AuditWriter {
 public:
  AuditWriter(const audit::Requests& requests, const session::PriceList& prices, const AuditOptions& options)
      : requests_(requests), findings_(audit::examine(requests, prices)) {
    for (const auto& [flag, value] : options.flags) {
      flags_ += fmt::format(" --{} {}", flag, shell_word(value));
    }
  }

  [[nodiscard]] json::Object write() const {
    const auto skipped = json::Object()
                             .set("lines", requests_.skipped_lines)
                             .set("repeated_entries", requests_.repeated_entries)
                             .set("files_without_requests", requests_.files_without_requests)
                             .set("file_errors", json::Array::of(requests_.file_errors));
    return json::Object()
        .set("files", requests_.files)
        .set("skipped", skipped)
        .set("totals", figures_of(findings_.totals))
        .set("unpriced_models", json::Array::of(findings_.unpriced_models))
        .set("by_day", rows_of(findings_.by_day, false))
        .set("by_project", rows_of(findings_.by_project, true))
        .set("by_cause", rows_of(findings_.by_cause, true))
        .set("dearest_misses", json::Array::of(findings_.dearest, [&](const auto& miss) { return describe(miss); }))
        .set("remedies", remedies())
        .set("estimates",
             json::Array::of(std::array{"recomputed_tokens", "misses", "cause", "cost", "lost_cost", "remedies"}));
  }

 private:
  [[nodiscard]] bool has_prices() const { return findings_.totals.unpriced_requests < findings_.totals.requests; }

  static json::Text dollars_if(bool is_known, double amount) { return is_known ? json::Text(amount) : nullptr; }

  static json::Object figures_of(const audit::Totals& totals) {
    const bool is_priced = totals.unpriced_requests < totals.requests;
    const auto prompt = static_cast<double>(totals.prompt_tokens);
    return json::Object()
        .set("requests", totals.requests)
        .set("prompt_tokens", totals.prompt_tokens)
        .set("cached_tokens", totals.cached_tokens)
        .set("written_tokens", totals.written_tokens)
        .set("output_tokens", totals.output_tokens)
        .set("recomputed_tokens", totals.recomputed_tokens)
        .set("misses", totals.misses)
        .set("hit_rate", prompt > 0 ? json::Text(static_cast<double>(totals.cached_tokens) / prompt) : nullptr)
        .set("cost", dollars_if(is_priced, totals.cost))
        .set("lost_cost", dollars_if(is_priced, totals.lost_cost))
        .set("unpriced_requests", totals.unpriced_requests);
  }

  static json::Array rows_of(const std::map<std::string, audit::Totals>& groups, bool dearest_first) {
    std::vector<std::pair<std::string, audit::Totals>> rows(groups.begin(), groups.end());
    if (dearest_first) {
      std::ranges::stable_sort(rows, std::greater(), [](const auto& row) {
        return std::pair(row.second.lost_cost, row.second.recomputed_tokens);
      });
    }
    return json::Array::of(
        rows, [](const auto& row) { return json::Object().set("key", row.first).extend(figures_of(row.second)); });
  }

  [[nodiscard]] json::Object describe(const audit::Miss& miss) const {
    return json::Object()
        .set("time", to_unix_seconds(miss.request->time))
        .set("day", audit::local_day(miss.request->time))
        .set("agent", name_of(miss.request->agent))
        .set("project", requests_.names[miss.request->project])
        .set("session", requests_.names[miss.request->session])
        .set("model", requests_.names[miss.request->model])
        .set("cause", name_of(miss.cause))
        .set("pause_seconds", to_seconds(miss.pause))
        .set("recomputed_tokens", miss.totals.recomputed_tokens)
        .set("lost_cost", dollars_if(miss.totals.unpriced_requests == 0, miss.totals.lost_cost));
  }

  // Remedies are compared in dollars if every request has a price, and otherwise in tokens.
  [[nodiscard]] double gain_of(const audit::Remedy& remedy) const {
    return findings_.totals.unpriced_requests == 0 ? remedy.saved.dollars - remedy.spent.dollars
                                                   : remedy.saved.tokens - remedy.spent.tokens;
  }

  [[nodiscard]] json::Object describe(audit::Agent agent, std::string_view setting, const audit::Remedy& remedy,
                                      const audit::Remedy& other, const std::string& command) const {
    return json::Object()
        .set("agent", name_of(agent))
        .set("setting", setting)
        .set("avoided_misses", remedy.avoided_misses)
        .set("saved_tokens", std::llround(remedy.saved.tokens))
        .set("spent_tokens", std::llround(remedy.spent.tokens))
        .set("saved_cost", dollars_if(has_prices(), remedy.saved.dollars))
        .set("spent_cost", dollars_if(has_prices(), remedy.spent.dollars))
        .set("is_best", gain_of(remedy) > 0 && gain_of(remedy) >= gain_of(other))
        .set("command", command);
  }

  [[nodiscard]] json::Array remedies() const {
    json::Array all;
    for (const auto& [agent, found] : findings_.remedies) {
      const std::string launch = fmt::format("hearth launch {} --upstream {}", name_of(agent),
                                             agent == audit::Agent::claude ? "anthropic" : "openai");
      // Pi has long retention of its own.
      all.add(describe(agent, "long_retention", found.long_retention, found.keep_warm,
                       agent == audit::Agent::pi ? "PI_CACHE_RETENTION=long pi" : launch + " --cache-retention long"));
      if (found.keep_warm.spent.tokens > 0) {
        const std::string command = found.daily_cap > 0
                                        ? fmt::format("{} --keep-warm {}{}", launch, std::ceil(found.daily_cap), flags_)
                                        : launch + " --keep-warm DOLLARS --price-list FILE";
        all.add(describe(agent, "keep_warm", found.keep_warm, found.long_retention, command));
      }
    }
    return all;
  }

  const audit::Requests& requests_;
  audit::Findings findings_;
  std::string flags_;
};

}  // namespace

Status run_audit(const settings::Settings& settings, const AuditOptions& options, bool as_json) {
  HEARTH_ASSIGN(const std::vector<audit::LogFile> files, logs_to_audit(options));
  const audit::Requests requests = read_with_progress(files);
  if (requests.all.empty() && !requests.file_errors.empty()) {
    return fail(ErrorCode::io, "{}", requests.file_errors.front());
  }
  HEARTH_ASSIGN(const json::Document audit,
                json::Document::parse(AuditWriter(requests, settings.policy.prices, options).write().str()));
  if (as_json) {
    return print_json(audit);
  }
  options.as_csv ? print_audit_csv(audit.root()) : print_audit(audit.root());
  return {};
}

}  // namespace hearth::cli
