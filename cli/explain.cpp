#include "base/text.h"
#include "cli/commands.h"
#include "cli/figures.h"
#include "cli/stored_explanation.h"

namespace hearth::cli {
namespace {

void print_lines(std::string_view mark, std::string_view text, Style style) {
  constexpr std::size_t most_lines = 12;
  const std::vector<std::string_view> lines = split(text, '\n');
  for (std::size_t i = 0; i < std::min(lines.size(), most_lines) && !text.empty(); ++i) {
    fmt::print("  {}\n", Cell(fmt::format("{} {}", mark, shorten(lines[i], 200)), style).painted());
  }
  if (lines.size() > most_lines) {
    fmt::print("  {} ...\n", mark);
  }
}

void print_findings(const json::Field& row) {
  Table table({"", ""});
  table.add({{"Request", Style::dim},
             fmt::format("{} in session {}, {}", row["id"].text(), short_id(row["session"]), age(row["started_at"]))});
  table.add({{"Prompt", Style::dim},
             fmt::format("{} tokens: {} cached, {} new, {} recomputed", count(row["prompt_tokens"]),
                         count(row["cached_tokens"]), count(row["new_tokens"]), count(row["recomputed_tokens"]))});
  if (row["cause"].present()) {
    table.add({{"Cause", Style::dim}, {fmt::format("{}: {}", row["cause"].text(), row["reason"].text()), Style::bad}});
    const json::Field place = row["divergence"]["place"];
    table.add({{"Place", Style::dim},
               fmt::format("{}{}token {}", place.text(), place.present() ? ", from " : "", count(row["missed_at"]))});
    table.add({{"Lost", Style::dim}, loss_of(row)});
  } else {
    const std::string_view reason = row["reason"].text();
    table.add({{"Cause", Style::dim},
               {fmt::format("none: nothing was paid for twice{}{}", reason.empty() ? "" : ", though ", reason),
                Style::good}});
  }
  if (row["head"].present()) {
    table.add({{"Head", Style::dim}, fmt::format("not shared: {}", row["head"].text())});
  }
  if (row["repairs"].size() > 0) {
    table.add({{"Repairs", Style::dim},
               fmt::format("appended {} tokens and saved {}", count(row["update_tokens"]), saving_of(row))});
  }
  for (const json::Field& note : row["notes"].items()) {
    table.add({{"Note", Style::dim}, note.text()});
  }
  table.print();
}

void print_explanation(const json::Field& row) {
  print_findings(row);
  if (const json::Field divergence = row["divergence"]; divergence.present()) {
    fmt::print("\nWhat the {}session held (-) and what arrived (+):\n", row["head"].present() ? "earlier " : "");
    print_lines(" ", divergence["context"].text(), Style::dim);
    print_lines("-", divergence["held"].text(), Style::bad);
    print_lines("+", divergence["received"].text(), Style::good);
  }
  if (row["update"].present()) {
    fmt::print("\nWhat hearth appended:\n");
    print_lines("+", row["update"].text(), Style::good);
  }
  if (row["advice"].present()) {
    fmt::print("\n{}\n", Cell(row["advice"].text()).painted());
  }
  if (row["setting"].present()) {
    fmt::print(
        "\nIf that is safe for this client, these lines in config.toml save such tokens from the next start:\n\n");
    for (const std::string_view line : split(row["setting"].text(), '\n')) {
      fmt::print("  {}\n", Cell(line).painted());
    }
  }
}

Result<std::string> request_worth_explaining(const Client& client) {
  for (const char* query : {"limit=1&misses=true", "limit=1"}) {
    HEARTH_ASSIGN(const json::Document found, client.get(fmt::format("/hearth/v1/requests?{}", query)));
    if (found["requests"].size() > 0) {
      return found["requests"].items().front()["id"].string();
    }
  }
  return fail(ErrorCode::not_found, "there are no requests to explain yet");
}

}  // namespace

Status run_explain(const settings::Settings& settings, const Client& client, std::string request_id, bool as_json) {
  if (request_id.empty()) {
    HEARTH_ASSIGN(request_id, request_worth_explaining(client));
  }
  HEARTH_ASSIGN(json::Document row,
                client.get(fmt::format("/hearth/v1/requests/{}/explanation", escape_url(request_id))));
  if (!client.finds_daemon()) {
    if (Result<json::Document> with_diff = explain_from_store(settings, client.tenant(), row["id"].string());
        with_diff.ok()) {
      row = *std::move(with_diff);
    } else if (row["reason"].present()) {
      fmt::print(stderr, "hearth: {}\n", printable(with_diff.error().message));
    }
  }
  if (as_json) {
    return print_json(row);
  }
  print_explanation(row.root());
  return {};
}

}  // namespace hearth::cli
