#include "base/text.h"
#include "session/templates/study.h"

namespace hearth::session {
namespace {

Variables set_to_word(const char* name, std::string_view word) {
  return {{name, jinja::Value::string({word, false})}};
}

// It is empty if the template refuses the variables.
std::string prompt_with(const TemplateCutter& cutter, const Variables& variables) {
  TemplateMessages messages{stub::said(Role::user, stub::subject)};
  if (cutter.takes_instructions) {
    messages.insert(messages.begin(), stub::said(Role::system, stub::instructions));
  }
  const auto text = cutter.runner.render(messages, {}, variables, true);
  return text.ok() ? text->str() : "";
}

// Each pair is a way to switch thinking on and off. The first that changes the prompt is the template's.
std::vector<std::pair<Variables, Variables>> possible_switches() {
  std::vector<std::pair<Variables, Variables>> pairs;
  for (const char* name : {"enable_thinking", "thinking", "enable_reasoning", "reasoning"}) {
    pairs.emplace_back(Variables{{name, jinja::Value::boolean(true)}}, Variables{{name, jinja::Value::boolean(false)}});
  }
  pairs.emplace_back(set_to_word("thinking_mode", "enabled"), set_to_word("thinking_mode", "disabled"));
  pairs.emplace_back(set_to_word("thinking_mode", "thinking"), set_to_word("thinking_mode", "chat"));
  pairs.emplace_back(Variables{{"thinking_budget", jinja::Value::integer(-1)}},
                     Variables{{"thinking_budget", jinja::Value::integer(0)}});
  return pairs;
}

// Each effort has the words that may stand for it, with the nearest first.
const std::map<Effort, std::vector<std::string_view>>& effort_words() {
  static const std::map<Effort, std::vector<std::string_view>> words{
      {Effort::minimal, {"minimal", "low", "high"}}, {Effort::low, {"low", "minimal", "high"}},
      {Effort::medium, {"medium", "high"}},          {Effort::high, {"high", "xhigh"}},
      {Effort::xhigh, {"xhigh", "max", "high"}},     {Effort::max, {"max", "xhigh", "high"}}};
  return words;
}

void find_efforts(const TemplateCutter& cutter, const char* name, ThinkingSwitches& switches) {
  const auto prompt_for = [&](std::string_view word) {
    Variables variables = switches.on;
    variables.push_back(set_to_word(name, word).front());
    return prompt_with(cutter, variables);
  };
  // The template is rendered with a nonsense word to learn which efforts it knows. If it prints that word, it would
  // print any, and the model is assumed to know low, medium and high. Otherwise a word is known if its prompt differs
  // from that for nonsense. "high" and "max" need not differ, since an unknown word may mean the highest effort.
  const std::string for_nonsense = prompt_for(stub::thought);
  const bool prints_any = contains(to_lower_ascii(for_nonsense), stub::thought);
  const auto knows = [&](std::string_view word, bool may_be_default) {
    const std::string prompt = prompt_for(word);
    return prints_any ? word == "low" || word == "medium" || word == "high"
                      : !prompt.empty() && (may_be_default || prompt != for_nonsense);
  };
  for (const auto& [effort, words] : effort_words()) {
    for (const std::string_view word : words) {
      if (knows(word, word == "high" || word == "max")) {
        switches.efforts.try_emplace(effort, set_to_word(name, word));
      }
    }
  }
  if (!switches.off.empty() || !switches.efforts.contains(Effort::high)) {
    return;
  }
  // This template has efforts but no switch, so its lowest effort stands in for turning thinking off. If that effort is
  // its default, the prompt equals that for nonsense, so the word also counts when the reply opens differently from one
  // with high effort.
  const auto opening_for = [&](std::string_view word) {
    const std::string prompt = prompt_for(word);
    return prompt.substr(std::min(prompt.size(), prompt.find(stub::subject)));
  };
  for (const std::string_view word : {"none", "no_think", "minimal", "low"}) {
    const std::string prompt = prompt_for(word);
    if (prompt != prompt_for("high") && knows(word, opening_for(word) != opening_for("high"))) {
      switches.off = set_to_word(name, word);
      switches.on = prompt == prompt_with(cutter, {}) ? switches.efforts.at(Effort::high) : Variables();
      return;
    }
  }
}

}  // namespace

Variables ThinkingSwitches::variables_for(std::optional<bool> thinking, Effort effort) const {
  if (thinking == false) {
    return off;
  }
  // A client that names an effort wants thinking.
  Variables variables = thinking || effort != Effort::usual ? on : Variables();
  if (const auto found = efforts.find(effort); found != efforts.end()) {
    variables.insert(variables.end(), found->second.begin(), found->second.end());
  }
  return variables;
}

ThinkingSwitches find_thinking_switches(const TemplateCutter& cutter) {
  ThinkingSwitches switches;
  for (auto& [on, off] : possible_switches()) {
    if (!cutter.runner.code.reads(on.front().first)) {
      continue;
    }
    if (const std::string with = prompt_with(cutter, on), without = prompt_with(cutter, off);
        !with.empty() && !without.empty() && with != without) {
      switches = {.on = std::move(on), .off = std::move(off)};
      break;
    }
  }
  for (const char* name : {"reasoning_effort", "reasoning_strength", "thinking_effort"}) {
    if (switches.efforts.empty() && cutter.runner.code.reads(name)) {
      find_efforts(cutter, name, switches);
    }
  }
  switches.is_on_by_default = switches.off.empty() || prompt_with(cutter, {}) != prompt_with(cutter, switches.off);
  return switches;
}

}  // namespace hearth::session
