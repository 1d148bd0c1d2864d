#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/units.h"
#include "daemon/native/native.h"
#include "daemon/native/views.h"

namespace hearth::api::native {
namespace {

using session::Cause;
using session::Grouping;
using session::ReportRow;

constexpr std::array<std::string_view, 5> groupings{"day", "session", "model", "cause", "time"};

Result<Duration> read_duration(const View& view, std::string_view name, const std::string& fallback) {
  auto duration = parse_duration(view.request.query_value(name).value_or(fallback));
  if (!duration.ok()) {
    return fail(ErrorCode::invalid, "{}: {}", name, duration.error().message);
  }
  return duration;
}

Result<session::ReportFilter> read_filter(const View& view) {
  const std::string by = to_lower_ascii(view.request.query_value("by").value_or("day"));
  const auto* const grouping = std::ranges::find(groupings, by);
  if (grouping == groupings.end()) {
    return fail(ErrorCode::invalid, "by: expected day, session, model, cause or time");
  }
  HEARTH_ASSIGN(const Duration period, read_duration(view, "since", "30d"));
  HEARTH_ASSIGN(const Duration step, read_duration(view, "step", "1h"));
  return session::ReportFilter{static_cast<Grouping>(grouping - groupings.begin()), view.now - period,
                               std::max<Duration>(step, std::chrono::seconds(1))};
}

Cause cause_of(const ReportRow& row) {
  return static_cast<Cause>(parse_count(row.key).value_or(0));
}

std::string time_in_words(double seconds) {
  return format_duration(std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds)));
}

json::Object repeats_object(const session::Repeats& repeats) {
  return json::Object().set("calls", repeats.calls).set("seconds", repeats.seconds).set("cost", repeats.cost);
}

// What the response cache would have saved beyond what it did, with its default time to live.
Result<json::Object> estimate_response_cache(const View& view, Time since, std::int64_t requests) {
  constexpr Duration ttl = std::chrono::hours(24);
  // Under this share of the requests, it is not worth the risk of a stale answer.
  constexpr double worthwhile = 0.05;
  HEARTH_ASSIGN(const session::Repeats exact, view.ledger().repeats(view.tenant, since, ttl, false));
  HEARTH_ASSIGN(const session::Repeats reworded, view.ledger().repeats(view.tenant, since, ttl, true));
  const bool would_pay =
      reworded.calls > 0 && static_cast<double>(reworded.calls) >= worthwhile * static_cast<double>(requests);
  const auto saving = [](const session::Repeats& repeats) {
    return fmt::format("{} calls, {}{}", repeats.calls, time_in_words(repeats.seconds),
                       repeats.cost > 0 ? fmt::format(" and ${:.4f}", repeats.cost) : "");
  };
  return json::Object()
      .set("eligible_requests", exact.eligible)
      .set("exact", repeats_object(exact))
      .set("semantic", repeats_object(reworded))
      .set("would_pay", would_pay)
      .set("verdict", would_pay ? fmt::format("--response-cache exact would have saved {}, and semantic about {}.",
                                              saving(exact), saving(reworded))
                                : fmt::format("A response cache would gain little: {} of {} requests repeated a "
                                              "question and went to the model.",
                                              reworded.calls, requests));
}

// One paragraph for each cause, the dearest first. Its advice is that for the cause's latest miss.
Result<json::Array> advice_from(const View& view, std::vector<ReportRow> by_cause) {
  std::erase_if(by_cause, [](const ReportRow& row) { return row.totals.misses == 0; });
  std::ranges::sort(by_cause, std::greater(), [](const ReportRow& row) { return row.totals.recomputed_tokens; });
  json::Array advice;
  for (const ReportRow& row : by_cause) {
    const session::TokenTotals& lost = row.totals;
    HEARTH_ASSIGN(const auto latest,
                  view.ledger().requests(view.tenant, {.misses_only = true, .limit = 1, .cause = cause_of(row)}));
    advice.add(fmt::format(
        "{} tokens{} {}{} were lost in {} `{}` {}. {}",
        format_count(static_cast<std::uint64_t>(lost.recomputed_tokens)), lost.lost_cost > 0 ? "," : " and",
        time_in_words(lost.lost_seconds), lost.lost_cost > 0 ? fmt::format(" and ${:.4f}", lost.lost_cost) : "",
        lost.misses, name_of(cause_of(row)), lost.misses == 1 ? "miss" : "misses",
        latest.empty() ? "" : advice_for(view.history, latest.front(), view.circumstances_of(latest.front()))));
  }
  return advice;
}

}  // namespace

Result<json::Object> show_report(const View& view) {
  HEARTH_ASSIGN(const session::ReportFilter filter, read_filter(view));
  HEARTH_ASSIGN(const std::vector<ReportRow> groups, view.ledger().report(view.tenant, filter));
  session::TokenTotals totals;
  json::Array rows;
  for (const ReportRow& group : groups) {
    totals += group.totals;
    const std::string_view cause = cause_of(group) == Cause::none ? "none" : name_of(cause_of(group));
    json::Object row;
    row.set("key", filter.by == Grouping::cause ? cause : group.key);
    if (filter.by == Grouping::session) {
      const auto session = view.ledger().session(view.tenant, group.key);
      row.set("title", session.ok() ? session->title : "");
    }
    rows.add(row.extend(to_json(group.totals)));
  }
  const bool needs_causes = filter.by != Grouping::cause && totals.misses > 0;
  HEARTH_ASSIGN(const std::vector<ReportRow> by_cause,
                needs_causes ? view.ledger().report(view.tenant, {Grouping::cause, filter.since}) : groups);
  HEARTH_ASSIGN(const json::Array advice, advice_from(view, by_cause));
  // The dashboard asks by time, and often.
  HEARTH_ASSIGN(const json::Object estimate, filter.by == Grouping::time
                                                 ? json::Object()
                                                 : estimate_response_cache(view, filter.since, totals.requests));
  HEARTH_ASSIGN(const auto idle_work, view.ledger().idle_work(view.tenant, filter.since));
  return json::Object()
      .set("response_cache", estimate)
      .set("by", groupings.at(static_cast<std::size_t>(filter.by)))
      .set("since", to_unix_seconds(filter.since))
      .set("rows", rows)
      .set("totals", to_json(totals))
      .set("cached_seconds", view.cached_seconds(totals))
      .set("idle_work", to_json(idle_work))
      .set("advice", advice);
}

}  // namespace hearth::api::native
