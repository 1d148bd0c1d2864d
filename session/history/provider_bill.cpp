#include "session/history/provider_bill.h"

#include <algorithm>

#include "session/history/history.h"
#include "session/types/hosted_caches.h"

namespace hearth::session {
namespace {

// A repair must still be ahead after so many more turns. Few sessions last as long without a pause or a compaction,
// either of which ends the repair for nothing.
constexpr double later_turns = 100;
constexpr std::uint32_t rows_searched = 32;

// The history has only a short name for an image or a document, which takes about this many tokens at a provider.
std::uint32_t tokens_of_media(const Entry& entry) {
  constexpr std::uint32_t each = 1600;
  std::uint32_t tokens = 0;
  for (const std::string_view name : {"[image", "[input_image ", "[document ", "[input_file ", "[file "}) {
    const std::string& text = entry.message.text();
    for (std::size_t at = text.find(name); at != std::string::npos; at = text.find(name, at + 1)) {
      tokens += each;
    }
  }
  return tokens;
}

// Finds the latest request that used this head's cache. A renewal counts as one.
std::optional<LedgerRow> last_use(History& history, const SessionRecord& session, const Entry& head) {
  const auto rows =
      history.ledger().requests(session.tenant, {.session = session.id, .limit = rows_searched}).value_or({});
  for (const LedgerRow& row : rows) {
    const EntryRef reply = row.prompt_tokens > 0 ? history.find(row.reply_entry) : nullptr;
    if (reply ? reply->head().id == head.id : row.api == "keep_warm") {
      return row;
    }
  }
  return std::nullopt;
}

}  // namespace

bool has_updates(const Entry& tip) {
  return std::ranges::any_of(tip.branch(), [](const Entry* entry) { return entry->kind == EntryKind::update; });
}

ProviderBill::ProviderBill(History& history, const Match& match, const Entry& base, const CacheTerms& terms)
    : terms_(terms), previous_(match.previous) {
  const auto used = match.session && previous_ ? last_use(history, *match.session, base.head()) : std::nullopt;
  // The row of a renewal has no prompt tokens if the provider reported none.
  if (!used || used->model != terms.model || used->prompt_tokens == 0) {
    return;
  }
  // Wrongly giving up a repaired branch that is still cached costs more than wrongly keeping one. So a repaired branch
  // counts as cached until it has surely expired, and any other only while it is surely alive.
  const Duration age = terms.now - used->started_at;
  const bool is_warm = has_updates(base) ? age < terms.longest_life
                                         : age < terms.shortest_life && match.session->cache_root == terms.root;
  std::uint32_t held = used->prompt_tokens >= shortest_cached_prompt ? used->prompt_tokens : used->cached_tokens;
  held = terms.caches_only_breakpoints ? used->cached_tokens + used->written_tokens : held;
  warm_tokens_ = is_warm ? static_cast<std::uint32_t>(1.0 * previous_->paid_prefix() * held / used->prompt_tokens) : 0;
}

double ProviderBill::of(const Rendering& rendering) const {
  const std::uint32_t shared = warm_tokens_ > 0 ? previous_->tokens_shared_with(rendering.prompt) : 0;
  // The head always counts as cached: either another session has paid for it, or a later one would have to.
  const std::uint32_t cached_end = std::max(std::min(shared, warm_tokens_), rendering.tip->head().end());
  double bill = 0;
  for (const Entry* entry = rendering.tip.get(); entry != nullptr; entry = entry->above()) {
    const double cached = std::clamp(cached_end, entry->begin(), entry->end()) - entry->begin();
    const double hit_rate = entry->tokens.empty() ? 1 : cached / static_cast<double>(entry->tokens.size());
    const double price = (hit_rate * terms_.read_price) + ((1 - hit_rate) * terms_.miss_price);
    bill += static_cast<double>(entry->tokens.size() + tokens_of_media(*entry)) *
            (price + (later_turns * terms_.read_price));
  }
  return bill;
}

}  // namespace hearth::session
