#include "cli/bench.h"

#include "base/text.h"
#include "base/units.h"
#include "cli/pull.h"
#include "cli/terminal.h"
#include "engine/bench/bench.h"
#include "engine/bench/shapes.h"

namespace hearth::cli {
namespace {

namespace bench = engine::bench;

// It leaves `counts` as they are if the flag was not given.
Status read_bench_counts(std::string_view flag, const std::string& text, std::uint32_t least, std::uint32_t most,
                         std::vector<std::uint32_t>& counts) {
  if (text.empty()) {
    return {};
  }
  counts.clear();
  for (const std::string_view word : split(text, ',')) {
    const Result<std::uint64_t> count = parse_count(word);
    if (!count || *count < least || *count > most) {
      return fail(ErrorCode::invalid, "{} takes counts from {} to {} with commas between them, and \"{}\" is none",
                  flag, least, most, word);
    }
    counts.push_back(static_cast<std::uint32_t>(*count));
  }
  return {};
}

json::Object bench_step_as_json(const bench::StepFigures& step) {
  const auto kernel_as_json = [](const engine::KernelTimes::value_type& kernel) {
    return json::Object()
        .set("name", kernel.first)
        .set("calls", kernel.second.calls)
        .set("seconds", kernel.second.seconds);
  };
  return json::Object()
      .set("tokens", step.tokens)
      .set("depth", step.depth)
      .set("seconds", step.seconds)
      .set("limit", bench::name_of(step.floor.bound()))
      .set("share_of_limit", step.share())
      .set("kernels", json::Array::of(step.kernels, kernel_as_json));
}

json::Object bench_model_as_json(const bench::ModelFigures& model) {
  return json::Object()
      .set("name", model.name)
      .set("description", model.description)
      .set("notes", json::Array::of(model.notes))
      .set("steps", json::Array::of(model.steps, bench_step_as_json));
}

json::Object bench_as_json(const bench::Report& report, const std::string& version) {
  const auto goal_as_json = [](const bench::Goal& goal) {
    return json::Object()
        .set("name", goal.name)
        .set("goal", goal.wanted)
        .set("lowest", goal.lowest)
        .set("where", goal.where);
  };
  return json::Object()
      .set("version", version)
      .set("machine", report.machine)
      .set("memory_bytes_per_second", report.limits.memory_bytes)
      .set("operations_per_second", report.limits.operations)
      .set("upload_bytes_per_second", report.limits.upload_bytes)
      .set("download_bytes_per_second", report.limits.download_bytes)
      .set("models", json::Array::of(report.models, bench_model_as_json))
      .set("goals", json::Array::of(bench::goals_of(report), goal_as_json));
}

}  // namespace

std::string bench_shape_choices() {
  std::string choices;
  for (const bench::Shape& shape : bench::shapes) {
    choices += fmt::format("{}{}", choices.empty() ? "" : "|", shape.name);
  }
  return choices;
}

Status run_bench(const settings::Settings& settings, const BenchOptions& options, bool as_json) {
  bench::Plan plan{.engine = settings.local, .skips_slow_steps = options.tokens.empty() || options.depths.empty()};
  HEARTH_TRY(read_bench_counts("--tokens", options.tokens, 1, bench::most_step_tokens, plan.tokens));
  HEARTH_TRY(read_bench_counts("--depths", options.depths, 0, bench::most_depth, plan.depths));
  if (options.uses_own_model) {
    HEARTH_ASSIGN(const FetchedModel model, fetch_with_progress(settings.models.front(), daemon::ModelUse::chat));
    plan.engine.model_folder = model.folder;
    plan.model_name = model.name;
  } else if (!options.shape.empty() && bench::find_shape(options.shape) == nullptr) {
    return fail(ErrorCode::invalid, "--shape is \"{}\", but must be one of {}", options.shape, bench_shape_choices());
  } else {
    plan.model_name = options.shape;
  }
  HEARTH_ASSIGN(const bench::Report report, bench::run(plan));
  if (as_json) {
    return print_json(bench_as_json(report, options.version));
  }
  fmt::print("hearth {} on {}", options.version, printable(bench::format_report(report), "\n"));
  return {};
}

}  // namespace hearth::cli
