#include "session/templates/study.h"

#include <algorithm>

#include "base/text.h"
#include "session/templates/call_shapes.h"

namespace hearth::session {
namespace {

using stub::said;

struct AddedToken {
  std::size_t offset;
  Token id;
};

std::vector<AddedToken> added_tokens_in(std::string_view text, const engine::Tokenizer& tokenizer) {
  Tokens tokens;
  tokenizer.encode_markup(text, tokens);
  std::vector<AddedToken> added;
  std::size_t offset = 0;
  for (const Token token : tokens) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (tokenizer.find_added_token(bytes) == token && !trim(bytes).empty()) {
      offset = text.find(bytes, offset);
      added.push_back({offset, token});
      offset += bytes.size();
    }
  }
  return added;
}

std::vector<AddedToken> special_tokens_in(std::string_view text, const engine::Tokenizer& tokenizer) {
  std::vector<AddedToken> tokens = added_tokens_in(text, tokenizer);
  std::erase_if(tokens, [&](const AddedToken& token) { return !tokenizer.is_special(token.id); });
  return tokens;
}

class Student {
 public:
  Student(TemplateRunner runner, const engine::Tokenizer& tokenizer, Tokens stop_tokens)
      : tokenizer_(tokenizer), found_{.cutter = {.runner = std::move(runner)}, .stop_tokens = std::move(stop_tokens)} {}

  Result<StudiedTemplate> study() {
    HEARTH_TRY(find_habits());
    find_call_habits();
    HEARTH_TRY(find_endings());
    find_first_opening();
    found_.switches = find_thinking_switches(cutter_);
    HEARTH_TRY(find_steady_head());
    HEARTH_TRY(check_ending({said(Role::user, "One."), said(Role::assistant, "Two."), said(Role::user, "Three."),
                             said(Role::assistant, "Four."), said(Role::user, "Five.")},
                            {}));
    HEARTH_ASSIGN(found_.reply, find_reply_facts(found_, tokenizer_));
    // The check may fail only because the template numbers its calls, so it is tried again with that allowed for.
    if (!check_tools().ok()) {
      cutter_.numbers_calls = true;
      if (const Status usable = check_tools(); !usable.ok()) {
        cutter_.numbers_calls = false;
        found_.trouble_with_tools = usable.error().message;
      }
    }
    return std::move(found_);
  }

 private:
  // It is empty if the template refuses the conversation.
  [[nodiscard]] std::string text_of(const TemplateMessages& messages, bool has_tools = false,
                                    bool opens_reply = true) const {
    const auto text = cutter_.runner.render(messages, stub::tools().first(has_tools ? 1 : 0), {}, opens_reply);
    return text.ok() ? text->str() : "";
  }

  // Gives what stands between the subject's word and that of the message after it, or the end.
  [[nodiscard]] std::optional<std::string> after_subject(const TemplateMessages& messages,
                                                         bool opens_reply = true) const {
    const bool has_calls = std::ranges::any_of(messages, [](const TemplateMessage& one) { return !one.calls.empty(); });
    const std::string text = text_of(messages, has_calls, opens_reply);
    const std::size_t word = text.find(stub::subject);
    if (word == std::string::npos) {
      return std::nullopt;
    }
    const std::size_t begin = word + stub::subject.size();
    return text.substr(begin, text.find(stub::later, begin) - begin);
  }

  [[nodiscard]] TemplateMessages two_results(std::string_view first, std::string_view second) const {
    TemplateMessage both = stub::call(stub::earlier);
    both.calls.push_back(stub::call(stub::previous, stub::tool_name, stub::other_call_id).calls.front());
    return {question_, both, stub::result(first), stub::result(second, stub::tool_name, stub::other_call_id)};
  }

  Status find_habits() {
    const TemplateMessages alone{said(Role::user, stub::subject)};
    const Result<jinja::Text> first = cutter_.runner.render(alone, {}, {}, true);
    cutter_.runner.wants_tool_list = !first.ok() && !text_of(alone, true).empty();
    // A template that prints its content as it is would print a list of parts too, brackets and all. So parts are used
    // only if a plain string does not appear.
    cutter_.runner.wants_content_parts = !after_subject(alone);
    if (!after_subject(alone)) {
      return first.ok() ? fail(ErrorCode::unsupported, "it has no place for a user's message") : first.error();
    }
    cutter_.runner.wants_reasoning = !after_subject({question_, said(Role::assistant, stub::subject)});
    cutter_.takes_instructions =
        contains(text_of({said(Role::system, stub::instructions), question_}), stub::instructions);
    found_.shows_tools = contains(text_of({question_}, true), stub::tool_name);

    const tools::ToolRef bare_tool = tools::make_tool({.name = std::string(stub::tool_name)});
    cutter_.runner.wants_descriptions = !cutter_.runner.render({question_}, {&bare_tool, 1}, {}, true).ok();

    // A late system message must stay in its place, and bring no more of the template's words than a user's does.
    constexpr std::size_t slack = 32;
    const std::string late = text_of({question_, said(Role::assistant, stub::previous),
                                      said(Role::system, stub::subject), said(Role::user, stub::later)});
    const std::size_t place = late.find(stub::subject);
    const std::string usual =
        text_of({question_, said(Role::assistant, stub::previous), said(Role::user, stub::later)});
    const std::string with_tools =
        text_of({said(Role::system, stub::instructions), question_, said(Role::system, stub::subject)}, true);
    const bool repeats_tools = with_tools.find(stub::tool_name, with_tools.find(stub::subject)) != std::string::npos;
    const std::size_t user_turn = usual.find(stub::later) - usual.find(stub::previous);
    cutter_.keeps_late_system = place != std::string::npos && late.find(stub::previous) < place &&
                                place < late.find(stub::later) && late.size() <= usual.size() + user_turn + slack &&
                                !repeats_tools;
    return {};
  }

  void find_call_habits() {
    TemplateRunner& runner = cutter_.runner;
    for (const auto& [as_text, short_ids] :
         {std::pair(false, false), std::pair(false, true), std::pair(true, false), std::pair(true, true)}) {
      runner.wants_arguments_as_text = as_text;
      runner.wants_short_ids = short_ids;
      cutter_.shows_calls =
          after_subject({question_, stub::call(stub::subject), stub::result(stub::later)}).has_value();
      if (cutter_.shows_calls) {
        TemplateMessages both = two_results(stub::later, stub::later);
        both.front() = said(Role::user, stub::subject);
        const std::string text = text_of(both, true);
        cutter_.shows_several_calls = contains(text, stub::earlier) && contains(text, stub::previous);
        return;
      }
    }
    runner.wants_arguments_as_text = runner.wants_short_ids = false;
  }

  // Gives the text before the stop token, from a reply at the end of a conversation or in its middle. If the model's
  // files declare none that stands there, the special token that ends the reply becomes one.
  std::string ending_of_reply(const std::string& at_the_end, const std::string& in_the_middle) {
    Tokens& stops = found_.stop_tokens;
    for (const std::string* text : {&in_the_middle, &at_the_end}) {
      for (const AddedToken& token : added_tokens_in(*text, tokenizer_)) {
        if (std::ranges::count(stops, token.id) > 0) {
          return text->substr(0, common_prefix(text->substr(0, token.offset), in_the_middle));
        }
      }
    }
    const std::string_view shared = std::string_view(at_the_end).substr(0, common_prefix(at_the_end, in_the_middle));
    for (const std::string_view text : {shared, std::string_view(at_the_end)}) {
      if (const std::vector<AddedToken> last = special_tokens_in(text, tokenizer_); !last.empty()) {
        stops.push_back(last.back().id);
        return at_the_end.substr(0, last.back().offset);
      }
    }
    // Where nothing ends a reply, the model stops by opening the next turn.
    if (const std::vector<AddedToken> next = special_tokens_in(in_the_middle, tokenizer_); !next.empty()) {
      stops.push_back(next.front().id);
      return in_the_middle.substr(0, next.front().offset);
    }
    return std::string(trim_end(shared));
  }

  // Gives the start that all the texts share, up to the first added token.
  [[nodiscard]] std::string shared_ending(std::initializer_list<std::optional<std::string>> texts) const {
    std::string ending = texts.begin()->value_or("");
    if (const std::vector<AddedToken> added = added_tokens_in(ending, tokenizer_); !added.empty()) {
      ending.resize(added.front().offset);
    }
    for (const std::optional<std::string>& text : texts) {
      ending.resize(text ? common_prefix(ending, *text) : ending.size());
    }
    return ending.substr(0, shared_tags_length(ending, ending));
  }

  // Finds the text that the template writes after the last word of a message, for each role and for a call.
  Status find_endings() {
    const TemplateMessage reply = said(Role::assistant, stub::subject);
    const TemplateMessage next_question = said(Role::user, stub::later);
    const TemplateMessage next_reply = said(Role::assistant, stub::later);
    const std::optional<std::string> between = after_subject({question_, reply, next_question});
    if (!between) {
      return fail(ErrorCode::unsupported, "it has no place for an earlier reply");
    }
    cutter_.endings[Role::assistant] = ending_of_reply(after_subject({question_, reply}, false).value_or(""), *between);
    if (found_.stop_tokens.empty()) {
      return fail(ErrorCode::unsupported, "no token ends a reply, by the template or by the model's configuration");
    }
    const TemplateMessage earlier_reply = said(Role::assistant, stub::previous);
    for (const Role role : {Role::user, Role::system, Role::tool}) {
      TemplateMessages start{question_, role == Role::tool ? stub::call(stub::previous) : earlier_reply,
                             said(role, stub::subject)};
      const auto then = [&](const TemplateMessage& next) {
        TemplateMessages all = start;
        all.push_back(next);
        return after_subject(all);
      };
      const auto of_several =
          role == Role::tool ? after_subject(two_results(stub::subject, stub::later)) : std::nullopt;
      cutter_.endings[role] = shared_ending(
          {then(next_reply), then(next_question), after_subject(start), after_subject(start, false), of_several});
    }
    if (cutter_.shows_calls) {
      const TemplateMessage call = stub::call(stub::subject);
      cutter_.call_ending = ending_of_reply(after_subject({question_, call}, false).value_or(""),
                                            after_subject({question_, call, stub::result(stub::later)}).value_or(""));
    }
    return {};
  }

  // The head ends where a later user message would begin too, so that any role can follow it.
  void find_first_opening() {
    std::string opening =
        after_subject({question_, said(Role::assistant, stub::subject), said(Role::user, stub::later)}).value_or("");
    for (const std::string_view instructions : {std::string_view(), stub::instructions}) {
      for (const std::size_t tool_count : {0, 1}) {
        if (const auto head = cutter_.head(instructions, stub::tools().first(tool_count), {}); head.ok()) {
          opening.erase(0, opening.size() - common_suffix(opening, head->str()));
        }
      }
    }
    const std::vector<AddedToken> added = added_tokens_in(opening, tokenizer_);
    cutter_.first_opening = added.empty() ? "" : opening.substr(added.front().offset);
  }

  [[nodiscard]] bool holds_a_turn(std::string_view text) const {
    const std::string plain = text_of({said(Role::system, stub::instructions), question_});
    return contains(text, stub::instructions) ||
           std::ranges::any_of(added_tokens_in(plain, tokenizer_),
                               [&](const AddedToken& token) { return contains(text, tokenizer_.bytes(token.id)); });
  }

  // Finds how many bytes at each end of the head stay the same under every setting of thinking and effort. What lies
  // between them is the preamble.
  Status find_steady_head() {
    HEARTH_ASSIGN(const jinja::Text usual, cutter_.head(stub::instructions, {}, {}));
    const std::string_view head = usual.str();
    const Result<jinja::Text> with_tool = cutter_.head(stub::instructions, stub::tools(), {});
    found_.tool_text_bytes = (with_tool.ok() ? with_tool->str().size() : 0) - head.size();
    found_.gives_tools_a_turn = with_tool.ok() && holds_a_turn(insertion(usual, *with_tool).str());
    std::size_t start = head.size();
    std::size_t end = head.size();
    std::size_t shortest = head.size();
    for (const bool thinking : {false, true}) {
      for (const Effort effort : all_efforts) {
        HEARTH_ASSIGN(const jinja::Text other,
                      cutter_.head(stub::instructions, {}, {found_.switches.variables_for(thinking, effort)}));
        start = std::min(start, common_prefix(head, other.str()));
        end = std::min(end, common_suffix(head, other.str()));
        shortest = std::min(shortest, other.str().size());
      }
    }
    if (start == head.size() && shortest == head.size()) {
      found_.steady_start = start;
      return {};
    }
    // What varies is widened to whole lines, so that it can be quoted.
    found_.steady_start = start == 0 ? 0 : head.find_last_of("\n>]", start - 1) + 1;
    end = std::min(end, shortest - found_.steady_start);
    const std::size_t varying_end = head.size() - end;
    const bool is_at_a_break = varying_end == 0 || head[varying_end - 1] == '\n';
    found_.steady_end =
        is_at_a_break ? end : head.size() - std::min(head.size(), head.find_first_of("\n<[", varying_end));
    return {};
  }

  // The whole method rests on this: the last message and the reply's opening are the same after a stub as after a real
  // history, and a first prompt is the template's to the byte.
  Status check_ending(const TemplateMessages& history, std::span<const tools::ToolRef> tools) const {
    HEARTH_ASSIGN(jinja::Text ending, cutter_.message(Role::assistant, history.back(), {.call_number = 1}));
    HEARTH_ASSIGN(const jinja::Text opening, cutter_.reply_opening(history.back().role, {}));
    HEARTH_ASSIGN(const jinja::Text whole, cutter_.runner.render(history, tools, {}, true));
    if (!whole.str().ends_with(ending.append(opening).str())) {
      return fail(ErrorCode::unsupported,
                  "how it writes a message of the role {} depends on the whole conversation before it",
                  name_of(history.back().role));
    }
    TemplateMessages first{history.front()};
    for (const std::string_view instructions : {std::string_view(), stub::instructions}) {
      if (!instructions.empty()) {
        first.insert(first.begin(), said(Role::system, instructions));
      }
      HEARTH_ASSIGN(jinja::Text ours, cutter_.head(instructions, tools, {}));
      HEARTH_ASSIGN(const jinja::Text question, cutter_.message(std::nullopt, history.front(), {}));
      HEARTH_ASSIGN(const jinja::Text reply, cutter_.reply_opening(Role::user, {}));
      const auto theirs = cutter_.runner.render(first, tools, {}, true);
      if ((instructions.empty() || cutter_.takes_instructions) &&
          (!theirs.ok() || theirs->str() != ours.append(question).append(reply).str())) {
        return fail(ErrorCode::unsupported, "what it writes after the user's words depends on the {}",
                    tools.empty() ? "instructions" : "tools");
      }
    }
    return {};
  }

  Status check_tools() const {
    if (found_.reply.call_shape.empty()) {
      return Error{ErrorCode::unsupported, cutter_.shows_calls ? "hearth cannot parse its tool calls"
                                                               : "it does not show how a call is written"};
    }
    if (cutter_.shows_several_calls) {
      const TemplateMessages history = two_results("One.", "Two.");
      HEARTH_ASSIGN(jinja::Text results, cutter_.message(Role::assistant, history[2], {}));
      HEARTH_ASSIGN(const jinja::Text next, cutter_.message(Role::tool, history[3], {.call_number = 1}));
      if (!contains(text_of(history, true), results.append(next).str())) {
        return fail(ErrorCode::unsupported, "how it writes one of several results depends on the others");
      }
    }
    TemplateMessage first = stub::call("a", "qzother", stub::other_call_id);
    TemplateMessage second = stub::call("b");
    first.text = second.text = {cutter_.shows_calls ? "" : "Wait.", false};
    return check_ending({said(Role::user, "One."), first, stub::result("Two.", "qzother", stub::other_call_id), second,
                         stub::result("Three.")},
                        stub::tools());
  }

  const engine::Tokenizer& tokenizer_;
  StudiedTemplate found_;
  TemplateCutter& cutter_ = found_.cutter;
  const TemplateMessage question_ = said(Role::user, stub::earlier);
};

}  // namespace

Result<StudiedTemplate> study_template(TemplateRunner runner, const engine::Tokenizer& tokenizer, Tokens stop_tokens) {
  return Student(std::move(runner), tokenizer, std::move(stop_tokens)).study();
}

}  // namespace hearth::session
