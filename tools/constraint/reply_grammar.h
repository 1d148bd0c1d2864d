#pragma once

#include <map>
#include <optional>

#include "tools/constraint/schema.h"
#include "tools/constraint/state.h"
#include "tools/reply_rules.h"

namespace hearth::tools::grammar {

// The replies that keep to a set of rules. It owns the schemas, so it must outlive its states.
class ReplyGrammar {
 public:
  // An `endless` reply has no stop token, so anything may follow its end.
  ReplyGrammar(ReplyRules rules, bool endless);

  // `prefill` is the start of the reply's text that the client wrote.
  [[nodiscard]] StateRef start(std::string_view prefill);

 private:
  [[nodiscard]] bool may_call() const;
  [[nodiscard]] bool must_call() const;
  [[nodiscard]] bool has_tagged_calls() const;
  [[nodiscard]] StateRef finish() const;
  [[nodiscard]] StateRef answer();
  [[nodiscard]] StateRef free_text();
  [[nodiscard]] StateRef output_value() const;
  // These begin after the tag that opens calls or, for bare JSON, after the brace.
  [[nodiscard]] StateRef only_calls(const StateRef& then);
  [[nodiscard]] StateRef calls(const StateRef& then);
  // A call from its name on, and those that follow it before the calls are closed. `only` is the index of its tool.
  [[nodiscard]] StateRef call(std::optional<std::size_t> only, const StateRef& then);
  [[nodiscard]] StateRef json_call_members(const JsonCall& shape, std::optional<std::size_t> only,
                                           const StateRef& then);
  [[nodiscard]] StateRef tool_name(bool is_quoted, std::optional<std::size_t> only, AfterWord then) const;
  [[nodiscard]] StateRef arguments(std::size_t tool, const StateRef& then);

  // These are for a layout with channels, and begin at a message's header.
  [[nodiscard]] StateRef first_message();
  [[nodiscard]] StateRef answer_message();
  [[nodiscard]] StateRef text_of_message();
  [[nodiscard]] StateRef call_message();

  ReplyRules rules_;
  const ReplyLayout& layout_;
  const CallSyntax& calls_;
  bool endless_;
  std::optional<Schema> output_;
  std::map<std::size_t, Schema> parameters_;  // of the tools that the model has begun to call
};

}  // namespace hearth::tools::grammar
