#include "session/audit/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "session/types/hosted_caches.h"

namespace hearth::audit {
namespace {

using std::chrono::hours;
using std::chrono::minutes;

constexpr std::size_t misses_shown = 10;

// The worth of one token of each kind.
struct Rates {
  Amount input, read, write, long_write, output;
};

// A cache price that is not set is taken as the providers' usual multiple of the input price. As zero, or as the input
// price, it would make a dearer setting seem free.
Rates rates_of(const session::Prices& prices) {
  constexpr double million = 1e6;
  const auto rate = [&](double multiple, double price) {
    return Amount{multiple, (price > 0 ? price : multiple * prices.input) / million};
  };
  return {.input = rate(1, prices.input),
          .read = rate(0.1, prices.cache_read),
          .write = rate(1.25, prices.cache_write.value_or(0)),
          .long_write = rate(2, prices.long_cache_write.value_or(0)),
          .output = rate(0, prices.output)};
}

Amount times(double count, const Amount& rate, const Amount& less = {}) {
  return {count * (rate.tokens - less.tokens), count * (rate.dollars - less.dollars)};
}

const Amount& miss_rate(const Request& request, const Rates& rates) {
  if (request.long_written_tokens > 0) {
    return rates.long_write;
  }
  return request.written_tokens > 0 ? rates.write : rates.input;
}

// Gives the tokens that the next request could have read, had nothing changed or expired.
std::uint32_t cacheable_tokens(const Request& request) {
  const std::uint32_t held = request.cached_tokens + request.written_tokens;
  if (request.is_anthropic && held > 0) {
    return held;
  }
  return request.prompt_tokens >= session::shortest_cached_prompt ? request.prompt_tokens : 0;
}

std::uint32_t recomputed_tokens(const Request& request, const Request& previous) {
  // OpenAI caches in steps of so many tokens, so a shorter remainder is no miss.
  constexpr std::uint32_t step = 128;
  const std::uint32_t paid = std::min(cacheable_tokens(previous), request.prompt_tokens);
  return paid > request.cached_tokens + step ? paid - request.cached_tokens : 0;
}

class Examiner {
 public:
  Examiner(const Requests& requests, const session::PriceList& prices)
      : requests_(requests), prices_(prices), idle_(requests.all.size(), Duration::max()) {}

  Findings run() {
    for (const Request& request : requests_.all) {
      if (request.previous != no_request) {
        idle_[request.previous] = std::min(idle_[request.previous], pause_before(request));
      }
    }
    for (std::size_t index = 0; index < idle_.size(); ++index) {
      count(requests_.all[index], idle_[index]);
    }
    for (const auto& [key, day] : warming_by_day_) {
      double& cap = findings_.remedies[key.first].daily_cap;
      cap = std::max(cap, day.spent + day.dearest_write);
    }
    return std::move(findings_);
  }

 private:
  struct WarmingDay {
    double spent = 0;
    double dearest_write = 0;
  };

  [[nodiscard]] Duration pause_before(const Request& request) const {
    return std::max(request.time - requests_.all[request.previous].time, Duration::zero());
  }

  // The latest write says how long the provider keeps the conversation. OpenAI bills writes only where it keeps them.
  [[nodiscard]] Duration lifetime_after(const Request& request) const {
    constexpr int requests_searched = 8;
    const Request* writer = &request;
    for (int step = 0; step < requests_searched && writer->written_tokens == 0 && writer->previous != no_request;
         ++step) {
      writer = &requests_.all[writer->previous];
    }
    if (request.is_anthropic) {
      return writer->long_written_tokens > 0 ? hours(1) : minutes(5);
    }
    return minutes(writer->written_tokens > 0 ? 30 : 5);
  }

  [[nodiscard]] MissCause cause_of(const Request& request, const Request& previous) const {
    if (request.model != previous.model) {
      return MissCause::model_changed;
    }
    if (request.follows_compaction) {
      return MissCause::compaction;
    }
    if (pause_before(request) > lifetime_after(previous)) {
      return MissCause::pause;
    }
    // Anthropic's cache is dependable, so a hit that ends early means a change. OpenAI's may just have been unlucky.
    const bool has_changed = shows_a_change(request, previous) || (request.is_anthropic && request.cached_tokens > 0);
    return has_changed ? MissCause::prefix_changed : MissCause::unknown;
  }

  static bool shows_a_change(const Request& request, const Request& previous) {
    return request.has_changed_prefix || request.settings != previous.settings ||
           request.prompt_tokens < previous.prompt_tokens;
  }

  void count(const Request& request, Duration idle) {
    const session::Prices& prices = prices_.of(requests_.names[request.model]);
    const Rates rates = rates_of(prices);
    const std::uint32_t short_written = request.written_tokens - request.long_written_tokens;
    Totals totals{.requests = 1,
                  .prompt_tokens = request.prompt_tokens,
                  .cached_tokens = request.cached_tokens,
                  .written_tokens = request.written_tokens,
                  .output_tokens = request.output_tokens,
                  .unpriced_requests = prices.input > 0 ? 0U : 1U};
    totals.cost = ((request.prompt_tokens - request.cached_tokens - request.written_tokens) * rates.input.dollars) +
                  (request.cached_tokens * rates.read.dollars) + (short_written * rates.write.dollars) +
                  (request.long_written_tokens * rates.long_write.dollars) +
                  (request.output_tokens * rates.output.dollars);
    if (request.previous != no_request) {
      count_miss(request, rates, totals);
    }
    if (totals.unpriced_requests > 0) {
      findings_.unpriced_models.insert(requests_.names[request.model]);
    }
    const std::string day = local_day(request.time);
    findings_.totals += totals;
    findings_.by_day[day] += totals;
    findings_.by_project[requests_.names[request.project]] += totals;

    Remedies& remedies = findings_.remedies[request.agent];
    if (request.is_anthropic) {
      remedies.long_retention.spent += times(short_written, rates.long_write, rates.write);
    }
    // Renewals go on until the next request, or until they have cost as much as a miss.
    const double renewals = std::min(std::floor(to_seconds(idle) / renewal_seconds(request)), most_renewals(request));
    const Amount renewing = times(renewals * cacheable_tokens(request), rates.read);
    remedies.keep_warm.spent += renewing;
    WarmingDay& warming = warming_by_day_[{request.agent, day}];
    warming.spent += renewing.dollars;
    warming.dearest_write =
        std::max(warming.dearest_write, cacheable_tokens(request) * miss_rate(request, rates).dollars);
  }

  void count_miss(const Request& request, const Rates& rates, Totals& totals) {
    const Request& previous = requests_.all[request.previous];
    const std::uint32_t tokens = recomputed_tokens(request, previous);
    if (tokens == 0) {
      return;
    }
    const Amount lost = times(tokens, miss_rate(request, rates), rates.read);
    totals.recomputed_tokens = tokens;
    totals.misses = 1;
    totals.lost_cost = lost.dollars;
    const Miss miss{&request, cause_of(request, previous), pause_before(request), totals};
    findings_.by_cause[std::string(name_of(miss.cause))] += totals;
    const auto worth = [](const Miss& one) { return std::pair(one.totals.lost_cost, one.totals.recomputed_tokens); };
    std::vector<Miss>& dearest = findings_.dearest;
    dearest.insert(std::ranges::upper_bound(dearest, worth(miss), std::greater(), worth), miss);
    dearest.resize(std::min(dearest.size(), misses_shown));

    // A cache that had lasted would not have helped a prompt that had changed.
    if (miss.cause != MissCause::pause || shows_a_change(request, previous)) {
      return;
    }
    Remedies& remedies = findings_.remedies[request.agent];
    if (miss.pause < (request.is_anthropic ? hours(1) : hours(24))) {
      ++remedies.long_retention.avoided_misses;
      // The dearer write of these tokens is counted as spent, so it is saved here.
      const bool is_written = request.is_anthropic && request.written_tokens > 0;
      remedies.long_retention.saved += is_written ? times(tokens, rates.long_write, rates.read) : lost;
    }
    if (to_seconds(miss.pause - lifetime_after(previous)) < most_renewals(previous) * renewal_seconds(previous)) {
      ++remedies.keep_warm.avoided_misses;
      remedies.keep_warm.saved += lost;
    }
  }

  [[nodiscard]] double renewal_seconds(const Request& request) const {
    return 0.9 * to_seconds(lifetime_after(request));
  }

  // It follows the rules of `--keep-warm`. Pi does not reach Anthropic's API through `hearth launch`.
  [[nodiscard]] double most_renewals(const Request& request) const {
    if (request.agent == Agent::pi || request.is_subagent || (!request.is_anthropic && request.written_tokens == 0)) {
      return 0;
    }
    const Rates rates = rates_of(prices_.of(requests_.names[request.model]));
    const Amount& write = lifetime_after(request) >= hours(1) ? rates.long_write : rates.write;
    const double ratio = rates.read.dollars > 0 ? write.dollars / rates.read.dollars : write.tokens / rates.read.tokens;
    // All renewals together must cost less than the miss that they avoid, which is a write minus a read. So their
    // number is the largest integer below `ratio - 1`. The 1e-6 keeps a rounding error from allowing one more.
    return std::max(std::ceil(ratio - 1e-6) - 2, 0.0);
  }

  const Requests& requests_;
  const session::PriceList& prices_;
  std::vector<Duration> idle_;  // How long after each request its conversation went on.
  std::map<std::pair<Agent, std::string>, WarmingDay> warming_by_day_;
  Findings findings_;
};

}  // namespace

std::string local_day(Time time) {
  const auto seconds = static_cast<std::time_t>(to_unix_seconds(time));
  std::tm fields{};
  localtime_r(&seconds, &fields);
  return fmt::format("{:04}-{:02}-{:02}", fields.tm_year + 1900, fields.tm_mon + 1, fields.tm_mday);
}

std::string_view name_of(MissCause cause) {
  constexpr std::array names{"pause", "compaction", "model_changed", "prefix_changed", "unknown"};
  return names.at(static_cast<std::size_t>(cause));
}

std::string_view name_of(Agent agent) {
  constexpr std::array names{"claude", "codex", "pi"};
  return names.at(static_cast<std::size_t>(agent));
}

Totals& Totals::operator+=(const Totals& other) {
  requests += other.requests;
  prompt_tokens += other.prompt_tokens;
  cached_tokens += other.cached_tokens;
  written_tokens += other.written_tokens;
  output_tokens += other.output_tokens;
  recomputed_tokens += other.recomputed_tokens;
  misses += other.misses;
  unpriced_requests += other.unpriced_requests;
  cost += other.cost;
  lost_cost += other.lost_cost;
  return *this;
}

Amount& Amount::operator+=(const Amount& other) {
  tokens += other.tokens;
  dollars += other.dollars;
  return *this;
}

Findings examine(const Requests& requests, const session::PriceList& prices) {
  return Examiner(requests, prices).run();
}

}  // namespace hearth::audit
