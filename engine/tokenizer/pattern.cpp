#include "engine/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <limits>
#include <new>
#include <string>

namespace hearth::engine::bpe {
namespace {

// Only a repeated group needs stack. Its maximum counts against `ulimit -v` and `-d` even while it is untouched, so a
// thread keeps a small one, and a large one is made only for a match that needs it.
constexpr std::size_t usual_stack_bytes = std::size_t{1} << 20U;
constexpr std::size_t largest_stack_bytes = std::size_t{256} << 20U;

// What one thread needs in order to match.
class Workspace {
 public:
  explicit Workspace(std::size_t stack_bytes)
      : stack_(pcre2_jit_stack_create(32U << 10U, stack_bytes, nullptr), pcre2_jit_stack_free) {
    // Backing out of a long run of spaces takes a step for each, which the default limit would call a runaway.
    pcre2_set_match_limit(context.get(), std::numeric_limits<std::uint32_t>::max());
    pcre2_jit_stack_assign(context.get(), nullptr, stack_.get());
  }

  [[nodiscard]] bool has_stack() const { return stack_ != nullptr; }

  std::shared_ptr<pcre2_match_data> match{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::shared_ptr<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};

 private:
  std::shared_ptr<pcre2_jit_stack> stack_;
};

// The patterns are written for Oniguruma, whose \s is Unicode's White_Space. PCRE2's also takes U+180E.
std::string with_unicode_spaces(std::string_view source) {
  constexpr std::string_view spaces = R"(\t-\r\x{85}\p{Z})";
  std::string translated;
  bool in_class = false;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (source[i] != '\\') {
      in_class = source[i] == '[' || (in_class && source[i] != ']');
      translated += source[i];
      continue;
    }
    const std::string_view escape = source.substr(i++, 2);
    if (escape == R"(\s)") {
      translated += in_class ? std::string(spaces) : fmt::format("[{}]", spaces);
    } else if (escape == R"(\S)" && !in_class) {
      translated += fmt::format("[^{}]", spaces);
    } else {
      translated += escape;
    }
  }
  return translated;
}

}  // namespace

Result<Pattern> Pattern::compile(std::string_view source, bool literal) {
  // PCRE2 would take Oniguruma's intersection of classes for two ampersands, and split differently without a word.
  if (!literal && source.find("&&[") != std::string_view::npos) {
    return fail(ErrorCode::unsupported, "the pattern {} intersects classes with &&, which is not supported", source);
  }
  const std::string translated = literal ? std::string(source) : with_unicode_spaces(source);
  const std::uint32_t options = PCRE2_UTF | (literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE);
  int problem = 0;
  PCRE2_SIZE offset = 0;
  Pattern pattern;
  pattern.code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(), options,
                                    &problem, &offset, nullptr),
                      pcre2_code_free);
  if (!pattern.code_) {
    std::array<char, 256> reason{};
    pcre2_get_error_message(problem, reinterpret_cast<PCRE2_UCHAR*>(reason.data()), reason.size());
    return fail(ErrorCode::unsupported, "cannot compile the pattern {}: {}", source, reason.data());
  }
  pattern.has_machine_code_ = pcre2_jit_compile(pattern.code_.get(), PCRE2_JIT_COMPLETE) == 0;
  return pattern;
}

std::optional<Range> Pattern::find(std::string_view text, std::size_t from) const {
  thread_local const Workspace workspace(usual_stack_bytes);
  const auto match = has_machine_code_ ? pcre2_jit_match : pcre2_match;
  const auto match_in = [&](const Workspace& room) {
    // Checking the UTF-8 at each call would make a pass over the text quadratic.
    return match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                 PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, workspace.match.get(), room.context.get());
  };
  int outcome = match_in(workspace);
  if (outcome == PCRE2_ERROR_JIT_STACKLIMIT) {
    const Workspace roomy(largest_stack_bytes);
    // Going on without the match would give other tokens than the model's own tokenizer does.
    if (!roomy.has_stack()) {
      throw std::bad_alloc();
    }
    outcome = match_in(roomy);
  }
  if (outcome < 0) {
    return std::nullopt;
  }
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(workspace.match.get());
  return Range{.begin = offsets[0], .end = offsets[1]};
}

}  // namespace hearth::engine::bpe
