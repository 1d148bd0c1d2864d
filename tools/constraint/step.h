#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// A grammar is written backwards: each function here takes `then`, the step that follows it. Null stands for a step
// that cannot be taken. Every other step can be completed, so a reply never runs into a dead end.
namespace hearth::tools::grammar {

class Step;
using StepRef = std::shared_ptr<const Step>;
// The readings of the reply so far that are still possible.
using Steps = std::vector<StepRef>;

struct Traits {
  bool may_stop = false;
  bool prose = false;   // special tokens may stand here
  bool quoted = false;  // inside a string, where a tag is only text
  // Any plain text of this many characters is accepted: valid UTF-8 with no quote, backslash, '<' or control character.
  std::uint32_t plain_room = 0;

  Traits& operator|=(const Traits& other);
};

// A place in a grammar, with all that has to follow it. Immutable, so trying a token never needs undoing.
class Step : public std::enable_shared_from_this<Step> {
 public:
  virtual ~Step() = default;
  // Appends the steps that `byte` leads to: none if it is refused.
  virtual void read(unsigned char byte, Steps& next) const = 0;
  [[nodiscard]] virtual Traits traits() const { return {}; }
  // Inside thinking, the step that only lets it be closed. Null elsewhere.
  [[nodiscard]] virtual StepRef end_of_thinking() const { return nullptr; }
  // Where thinking may yet begin, the step that answers without it. Null elsewhere.
  [[nodiscard]] virtual StepRef without_thinking() const { return nullptr; }
};

// Overwrites `next`.
void advance(const Steps& steps, unsigned char byte, Steps& next);
[[nodiscard]] Steps advance(Steps steps, std::string_view bytes);
[[nodiscard]] Traits traits_of(const Steps& steps);

inline void add_step(StepRef step, Steps& steps) {
  if (step) {
    steps.push_back(std::move(step));
  }
}

[[nodiscard]] StepRef end();
[[nodiscard]] StepRef anything();
// `text` must outlive the step.
[[nodiscard]] StepRef literal(std::string_view text, StepRef then);
[[nodiscard]] StepRef byte_between(unsigned char lowest, unsigned char highest, StepRef then);
[[nodiscard]] StepRef spaces(std::uint32_t most, StepRef then);
[[nodiscard]] StepRef either(Steps options);
// Built when it is first reached, which is what lets grammars be recursive and large. `build` must not give null.
[[nodiscard]] StepRef lazily(std::function<StepRef()> build);

using AfterWord = std::function<StepRef(std::size_t index)>;
// One of `sorted`, which must outlive the step. `then` must not give null.
[[nodiscard]] StepRef one_word_of(std::span<const std::string> sorted, AfterWord then);
// The same for words in any order, which the step keeps. `then` gets a word's index in `words`.
[[nodiscard]] StepRef one_of(std::vector<std::string> words, AfterWord then);
// Follows `inner` to its end, and goes on according to the bytes that it read. Here null refuses the last of them.
[[nodiscard]] StepRef capture(StepRef inner, std::function<StepRef(const std::string&)> then);

}  // namespace hearth::tools::grammar
