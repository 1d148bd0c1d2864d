#include <algorithm>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/figures.h"
#include "cli/models.h"
#include "cli/state_checks.h"
#include "daemon/settings/state_folder.h"

namespace hearth::cli {
namespace {

constexpr std::size_t leases_shown = 8;

std::uint64_t amount(const json::Field& number) {
  return static_cast<std::uint64_t>(number.integer(0).value_or(0));
}

void add_tier(std::string_view label, const json::Field& tier, std::uint64_t token_bytes, Table& table) {
  if (amount(tier["capacity_tokens"]) > 0) {
    table.add({{label, Style::dim},
               fmt::format("{} of {} tokens ({}), {} written", count(tier["used_tokens"]),
                           count(tier["capacity_tokens"]), format_size(amount(tier["used_tokens"]) * token_bytes),
                           format_size(amount(tier["bytes_written"])))});
  }
  if (tier["fault"].present()) {
    table.add({{label, Style::dim}, {fmt::format("off: {}", tier["fault"].text()), Style::bad}});
  }
}

void add_gpu(const json::Field& status, Table& table) {
  const json::Field gpu = status["gpu"];
  if (gpu.present()) {
    table.add({{"GPU", Style::dim},
               fmt::format("{}, {}: weights {}, KV pool {}, working memory {}", gpu["name"].text(),
                           format_size(amount(gpu["memory_bytes"])), format_size(amount(status["weight_bytes"])),
                           format_size(amount(gpu["kv_bytes"])), format_size(amount(gpu["working_bytes"])))});
    if (const auto on_host = amount(gpu["host_weight_bytes"]); on_host > 0) {
      table.add({"", fmt::format("{} more of weights in host memory", format_size(on_host))});
    }
  }
  if (const json::Field fault = status["cache"]["tiers"]["device"]["fault"]; fault.present()) {
    table.add({{"Fault", Style::dim}, {fault.text(), Style::bad}});
  }
}

// What so many tokens take of the device's pool.
std::string share_of(const json::Field& tokens, const json::Field& cache) {
  return fmt::format("{} ({}%)", format_size(amount(tokens) * amount(cache["bytes_per_token"])),
                     100 * amount(tokens) / std::max<std::uint64_t>(amount(cache["capacity_tokens"]), 1));
}

void print_leases(const json::Field& leases, const json::Field& models) {
  Table table({"SESSION", "LEASE", ">TOKENS", ">DEVICE", ">OF POOL", ">HOST", ">DISK", ">ENDS IN"});
  const std::vector<json::Field> all = leases.items();
  for (const json::Field& lease : std::span(all).first(std::min(all.size(), leases_shown))) {
    const json::Field resident = lease["resident"];
    const json::Field cache = find_entry(models, lease["model"].text()).value_or(models.item(0))["cache"];
    const double left = lease["until"].number().value_or(0) - to_unix_seconds(system_clock().now());
    table.add({short_id(lease["session"]), lease["name"].text(lease["explicit"].flag() ? "promise" : "automatic"),
               count(lease["tokens"]), count(resident["device"]), share_of(resident["device"], cache),
               count(resident["host"]), count(resident["disk"]),
               format_duration(std::chrono::seconds(static_cast<std::int64_t>(std::max(left, 0.0))))});
  }
  table.print();
  if (all.size() > leases_shown) {
    fmt::print("--json lists more leases\n");
  }
}

void add_upstreams(const json::Field& status, Table& table) {
  for (const json::Field& upstream : status["upstreams"].items()) {
    table.add({{"Upstream", Style::dim},
               fmt::format("{}: {} running, {} sessions, {} requests, {} failed", upstream["name"].text(),
                           count(upstream["running"]), count(upstream["sessions"]), count(upstream["requests"]),
                           count(upstream["failures"]))});
    if (upstream["fault"].present()) {
      table.add({"", {upstream["fault"].text(), Style::bad}});
    }
  }
  table.add({{"Retention", Style::dim}, seconds(status["retention_seconds"]) + ", best effort"});
}

void add_engine(const json::Field& status, Table& table) {
  const json::Field cache = status["cache"];
  const auto held = amount(cache["active_tokens"]) + amount(cache["idle_tokens"]);
  const auto token_bytes = amount(cache["bytes_per_token"]);
  table.add({{"Engine", Style::dim},
             fmt::format("{} ({}, threads: {}), {} weights, context {}, up {}", status["device"].text(),
                         status["kernels"].text(), count(status["threads"]), status["weights"].text(),
                         count(status["context_tokens"]), seconds(status["uptime_seconds"]))});
  add_gpu(status, table);
  table.add({{"KV cache", Style::dim},
             fmt::format("{} of {} tokens ({}, {})", format_count(held), count(cache["capacity_tokens"]),
                         format_size(held * token_bytes), status["kv_type"].text())});
  add_tier("Host cache", cache["tiers"]["host"], token_bytes, table);
  add_tier("Disk cache", cache["tiers"]["disk"], token_bytes, table);
  table.add({{"Retention", Style::dim},
             fmt::format("{}; {} of {} tokens promised", seconds(status["retention_seconds"]),
                         count(cache["promised_tokens"]), count(cache["promise_capacity_tokens"]))});
}

void print_summary(const json::Field& status) {
  Table table({"", ""});
  table.add({{"Model", Style::dim}, {status["model"].text(), Style::bold}});
  if (const json::Field first = status["models"].item(0); first["state"].text("loaded") == "loaded") {
    (status["upstreams"].size() > 0 ? add_upstreams : add_engine)(status, table);
  } else {
    table.add({{"State", Style::dim},
               {first["error"].text(first["state"].text()), first["error"].present() ? Style::bad : Style::plain}});
  }
  for (const char* name : {"fault", "response_cache_fault"}) {
    if (const json::Field fault = status["state"][name]; fault.present()) {
      table.add({{"Storage", Style::dim}, {fault.text(), Style::bad}});
    }
  }
  add_totals(status, table);
  add_idle_work(status["idle_work"], table);
  for (const auto& [cause, figures] : status["causes"].members()) {
    table.add({{"Missed", Style::dim},
               {fmt::format("{} x {}: {}", count(figures["misses"]), cause, loss_of(figures)), Style::bad}});
  }
  if (const json::Field refused = status["refused"]; refused["latest"].present()) {
    table.add({{"Refused", Style::dim},
               {fmt::format("{}; the latest was {}", count(refused["total"]), refused["latest"].text()), Style::bad}});
  }
  for (const json::Field& turn : status["running"].items()) {
    if (turn["waits_for_model"].flag()) {
      table.add({{"Waiting", Style::dim},
                 {fmt::format("{}: for {} to be loaded", short_id(turn["id"]), turn["model"].text()), Style::fresh}});
      continue;
    }
    table.add({{"Running", Style::dim},
               {fmt::format("{}: read {} of {} tokens, wrote {}", short_id(turn["id"]), count(turn["ready_tokens"]),
                            count(turn["prompt_tokens"]), count(turn["output_tokens"])),
                Style::fresh}});
  }
  table.print();
}

}  // namespace

Status run_status(const settings::Settings& settings, const Client& client, bool as_json) {
  const Result<json::Document> answer = client.get("/hearth/v1/status");
  if (!answer.ok()) {
    // Trying the port could take it from a daemon that is starting, but such a one has begun its log.
    std::error_code ignored;
    const bool was_served = exists(daemon::log_path(settings.state_dir), ignored);
    return was_served ? answer.error() : find_stranded_daemon(settings).value_or(answer.error());
  }
  const json::Document& status = *answer;
  if (as_json) {
    return print_json(status);
  }
  print_summary(status.root());
  if (status["models"].size() > 1) {
    fmt::print("\n");
    models_table(status["models"]).print();
  }
  if (status["leases"].size() > 0) {
    fmt::print("\n");
    print_leases(status["leases"], status["models"]);
  }
  if (status["recent"].size() > 0) {
    fmt::print("\n");
    requests_table(status["recent"], true).print();
  }
  return {};
}

}  // namespace hearth::cli
