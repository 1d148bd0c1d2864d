#include "session/ledger/server_count.h"

#include <algorithm>

#include "engine/api/images.h"
#include "session/ledger/diagnosis.h"

namespace hearth::session {
namespace {

// The text is the same in both counts, so the rest of the server's count is the images'.
std::uint32_t tokens_of_images(std::uint32_t counted, std::uint32_t planned, std::size_t images) {
  const std::uint32_t text = planned - (static_cast<std::uint32_t>(images) * engine::image_run_tokens);
  return counted - std::min(counted, text);
}

}  // namespace

ServerCount::ServerCount(const Plan& plan, History& history, const LedgerRow& row)
    : images_(find_image_runs(plan.prompt)),
      planned_tokens_(static_cast<std::uint32_t>(plan.prompt.size())),
      known_(images_.size() + 1) {
  constexpr std::uint32_t requests_searched = 16;
  known_.front() = 0;
  if (images_.empty()) {
    return;
  }
  const auto rows =
      history.ledger().requests(row.tenant, {.session = plan.session, .limit = requests_searched}).value_or({});
  for (const LedgerRow& earlier : rows) {
    // A request that did not run to its end may hold a guess.
    if (earlier.model == row.model && earlier.outcome != Outcome::failed && earlier.outcome != Outcome::cancelled) {
      learn_from(earlier, history);
    }
  }
  has_new_images_ = !known_.back();
  const auto last =
      std::ranges::find_if(known_.rbegin(), known_.rend(), [](auto tokens) { return tokens.has_value(); });
  const auto seen = static_cast<std::uint32_t>(known_.rend() - last - 1);
  const std::uint32_t so_far = last->value_or(0);
  // An agent's screenshots are alike, so a new image is guessed to be as large as the earlier ones.
  const std::uint32_t each = seen == 0 ? engine::image_run_tokens : so_far / seen;
  known_.back() = so_far + (each * static_cast<std::uint32_t>(images_.size() - seen));
}

void ServerCount::learn_from(const LedgerRow& earlier, History& history) {
  const EntryRef reply = earlier.planned_tokens ? history.find(earlier.reply_entry) : nullptr;
  if (!reply || !earlier.planned_tokens) {
    return;
  }
  const std::vector<ImageRun> its = find_image_runs(reply->branch_tokens());
  const bool are_our_first =
      std::ranges::mismatch(its, images_, {}, &ImageRun::image, &ImageRun::image).in1 == its.end();
  if (are_our_first && !known_[its.size()]) {
    known_[its.size()] = tokens_of_images(earlier.prompt_tokens, *earlier.planned_tokens, its.size());
  }
}

void ServerCount::settle(std::uint32_t counted_tokens) {
  counted_tokens_ = counted_tokens;
  const std::uint32_t tokens = tokens_of_images(counted_tokens, planned_tokens_, images_.size());
  // The server tokenises the text again. If all images were counted before, any more tokens are in the new text.
  known_.back() = has_new_images_ ? tokens : std::min(tokens, known_.back().value_or(0));
}

std::uint32_t ServerCount::tokens_of_first(std::size_t count) const {
  std::uint32_t tokens = 0;
  for (std::size_t index = 0; index <= count; ++index) {
    tokens = std::max(tokens, known_[index].value_or(0));
  }
  return std::min(tokens, known_.back().value_or(0));
}

std::uint32_t ServerCount::position_of(std::uint32_t planned) const {
  if (counted_tokens_ && planned >= planned_tokens_) {
    return *counted_tokens_ + (planned - planned_tokens_);
  }
  // A position inside an image counts as its beginning.
  const auto whole = static_cast<std::uint32_t>(std::ranges::count_if(
      images_, [&](const ImageRun& run) { return run.position + engine::image_run_tokens <= planned; }));
  planned = whole < images_.size() ? std::min(planned, images_[whole].position) : planned;
  const std::uint32_t position = planned - (whole * engine::image_run_tokens) + tokens_of_first(whole);
  return std::min(position, counted_tokens_.value_or(position));
}

Diagnosis Diagnosis::recounted(const std::function<std::uint32_t(std::uint32_t)>& position_of) const {
  Diagnosis other = *this;
  for (std::uint32_t* position : {&other.prompt_tokens_, &other.unchanged_, &other.repairs_.from, &other.repairs_.to}) {
    *position = position_of(*position);
  }
  for (TokenRange& range : other.read_before_) {
    range = {position_of(range.begin), position_of(range.end)};
  }
  // A fresh render computes the end of the prompt, and so the images there.
  other.repairs_.fresh_computed =
      other.prompt_tokens_ - position_of(prompt_tokens_ - std::min(prompt_tokens_, repairs_.fresh_computed));
  return other;
}

}  // namespace hearth::session
