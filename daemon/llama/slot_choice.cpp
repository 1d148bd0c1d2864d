#include "daemon/llama/slot_choice.h"

#include <algorithm>
#include <optional>

namespace hearth::llama {
namespace {

using Kind = Move::Kind;

// Restoring a token takes roughly a sixteenth of the time that a GPU takes to compute it. A file is restored whole,
// however little of it is needed.
constexpr std::uint32_t restores_in_a_computation = 16;
// A prompt may cut so much off a slot without leaving a branch that is worth keeping.
constexpr std::uint32_t short_tail = 128;

// When a slot or its room is needed, the slot with the lowest standing is given up first.
enum class Standing : std::uint8_t { empty, unleased, side, session, main_session };

std::int64_t worth_of_restoring(std::uint32_t resumable, const SlotContents& contents) {
  return std::int64_t{resumable} - (contents.size() / restores_in_a_computation) - 1;
}

class Chooser {
 public:
  Chooser(const SlotState& state, const SlotRequest& request) : state_(state), request_(request) {
    for (const Slot& slot : state.slots) {
      newest_session_ =
          slot.is_side || slot.held.tokens.empty() ? newest_session_ : std::max(newest_session_, slot.used_at);
    }
    for (const SlotFile& file : state.files) {
      if (const std::int64_t worth = worth_of_restoring(resumable(file.contents), file.contents);
          worth > file_worth_ && file.contents.cells <= state.pool_cells) {
        file_ = &file;
        file_worth_ = worth;
      }
    }
  }

  [[nodiscard]] Move choose() const {
    const std::optional<std::size_t> home = find_home();
    const std::int64_t at_hand = std::max<std::int64_t>(file_worth_, home ? resumable(slot_at(*home).held) : 0);
    for (std::size_t index = 0; index < state_.slots.size(); ++index) {
      const Slot& slot = slot_at(index);
      if (slot.is_busy && is_about_to_save_more(slot, at_hand)) {
        return {Kind::stand_back};
      }
      // llama-server cannot copy a slot, so another session's tokens come by way of a file.
      if (!slot.is_busy && index != home && slot.must_be_saved &&
          worth_of_restoring(resumable(slot.held), slot.held) > at_hand + short_tail) {
        return {Kind::save, index};
      }
    }
    const std::optional<std::size_t> target = home ? home : find_victim(std::nullopt);
    return target ? move_into(*target, target == home) : Move{Kind::wait};
  }

 private:
  [[nodiscard]] const Slot& slot_at(std::size_t index) const { return state_.slots[index]; }

  [[nodiscard]] std::uint32_t resumable(const SlotContents& contents) const {
    return resumable_tokens(contents, request_.cache_namespace, request_.prompt, state_.needs_checkpoints);
  }

  [[nodiscard]] std::uint32_t shared(const Slot& slot) const {
    return slot.held.shared_with(request_.cache_namespace, request_.prompt);
  }

  [[nodiscard]] bool is_about_to_save_more(const Slot& slot, std::int64_t at_hand) const {
    const Tokens& prefix = slot.next_prefix;
    return slot.held.cache_namespace == request_.cache_namespace &&
           std::ssize(prefix) > at_hand + short_tail + (std::ssize(prefix) / restores_in_a_computation) &&
           std::ranges::mismatch(prefix, request_.prompt).in1 == prefix.end();
  }

  [[nodiscard]] Standing standing_of(const Slot& slot) const {
    if (slot.held.tokens.empty()) {
      return Standing::empty;
    }
    if (slot.leased_until <= state_.now) {
      return Standing::unleased;
    }
    if (slot.is_side) {
      return Standing::side;
    }
    return slot.awaits_tools || slot.used_at == newest_session_ ? Standing::main_session : Standing::session;
  }

  // Finds the idle slot that the prompt goes on from. A session's own slot is no home for a prompt that has little in
  // common with it, such as a request for a title.
  [[nodiscard]] std::optional<std::size_t> find_home() const {
    std::optional<std::size_t> home;
    std::uint32_t most = 0;
    for (std::size_t index = 0; index < state_.slots.size(); ++index) {
      const Slot& slot = slot_at(index);
      const std::uint32_t common = slot.is_busy ? 0 : shared(slot);
      const bool goes_on =
          slot.owner == request_.owner
              ? common * 2 >= slot.prompt_end
              : common == slot.held.size() || (standing_of(slot) <= Standing::side && common * 2 >= slot.held.size() &&
                                               slot.held.size() - common < short_tail);
      if (goes_on && common > most) {
        home = index;
        most = common;
      }
    }
    return home;
  }

  // Among sessions that are still leased, the smallest is the quickest to save and to restore.
  [[nodiscard]] std::optional<std::size_t> find_victim(std::optional<std::size_t> spared) const {
    std::optional<std::size_t> victim;
    std::tuple<Standing, std::uint32_t, Time> weakest;
    for (std::size_t index = 0; index < state_.slots.size(); ++index) {
      const Slot& slot = slot_at(index);
      const Standing standing = standing_of(slot);
      const std::tuple own(standing, standing >= Standing::session ? slot.held.cells : 0, slot.used_at);
      const bool can_help = !spared || (index != spared && slot.held.cells > 0);
      if (!slot.is_busy && can_help && (!victim || own < weakest)) {
        victim = index;
        weakest = own;
      }
    }
    return victim;
  }

  // A side request would rather wait for another to end than push the main session out.
  [[nodiscard]] bool must_spare(const Slot& slot) const {
    return request_.is_side && standing_of(slot) == Standing::main_session &&
           std::ranges::any_of(state_.slots, [](const Slot& other) { return other.is_busy && other.is_side; });
  }

  [[nodiscard]] Move move_into(std::size_t target, bool is_home) const {
    const Slot& slot = slot_at(target);
    if (!is_home && must_spare(slot)) {
      return {Kind::stand_back};
    }
    const bool restores = file_worth_ > resumable(slot.held);
    const std::uint32_t needed = std::max(request_.cells, restores ? file_->contents.cells : 0);
    std::uint64_t running = 0;
    std::uint64_t idle = 0;
    for (const Slot& other : state_.slots) {
      (other.is_busy ? running : idle) += &other == &slot ? 0 : other.held.cells;
    }
    if (running > 0 && running + needed > state_.pool_cells) {
      return {Kind::wait};
    }
    if (const auto victim = find_victim(target); victim && running + idle + needed > state_.pool_cells) {
      const Slot& other = slot_at(*victim);
      return must_spare(other) ? Move{Kind::stand_back} : Move{other.must_be_saved ? Kind::save : Kind::clear, *victim};
    }
    const bool keeps_its_tokens =
        is_home && !restores && slot.owner == request_.owner && shared(slot) + short_tail > slot.prompt_end;
    if (slot.must_be_saved && !keeps_its_tokens) {
      return {Kind::save, target};
    }
    if (restores) {
      return {Kind::restore, target, file_, resumable(file_->contents)};
    }
    // The server would reuse whatever matches, and how fast it answers would tell one tenant about another's prompt.
    if (slot.held.cells > 0 && slot.held.cache_namespace != request_.cache_namespace) {
      return {Kind::clear, target};
    }
    return {Kind::use, target, nullptr, resumable(slot.held)};
  }

  const SlotState& state_;
  const SlotRequest& request_;
  Time newest_session_;
  const SlotFile* file_ = nullptr;
  std::int64_t file_worth_ = 0;
};

}  // namespace

std::uint32_t resumable_tokens(const SlotContents& contents, const Hash& cache_namespace, TokenSpan prompt,
                               bool needs_checkpoints) {
  const std::uint32_t common = contents.shared_with(cache_namespace, prompt);
  // The server always computes the last token, for its logits.
  const std::uint32_t usable = common > 0 && common == prompt.size() ? common - 1 : common;
  return needs_checkpoints ? contents.checkpoint_before(usable) : usable;
}

std::uint32_t best_resumable(const SlotState& state, const Hash& cache_namespace, TokenSpan prompt) {
  std::uint32_t best = 0;
  for (const Slot& slot : state.slots) {
    best = std::max(best, resumable_tokens(slot.held, cache_namespace, prompt, state.needs_checkpoints));
  }
  for (const SlotFile& file : state.files) {
    const std::uint32_t own = resumable_tokens(file.contents, cache_namespace, prompt, state.needs_checkpoints);
    best = worth_of_restoring(own, file.contents) > 0 ? std::max(best, own) : best;
  }
  return best;
}

Move next_move(const SlotState& state, const SlotRequest& request) {
  return Chooser(state, request).choose();
}

}  // namespace hearth::llama
