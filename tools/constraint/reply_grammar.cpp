#include "tools/constraint/reply_grammar.h"

#include "base/json/writer.h"
#include "tools/constraint/arguments.h"
#include "tools/constraint/prose.h"

namespace hearth::tools::grammar {
namespace {

StateRef member(std::string_view quoted_key, StateRef value) {
  return literal(quoted_key, gap(0, literal(":", gap(1, std::move(value)))));
}

StateRef maybe(std::string_view tag, const StateRef& then) {
  return tag.empty() ? then : either({then, gap(0, literal(tag, then))});
}

StateRef comma(StateRef then) {
  return gap(0, literal(",", gap(1, std::move(then))));
}

// Where calls are bare JSON, a reply that opens an object with a "name" is a call.
const ObjectShape& object_that_is_no_call() {
  static const Schema schema(R"({"type": "object", "properties": {"name": false}})");
  return *schema.objects().front();
}

StateRef after_brace(const StateRef& object) {
  return either(advance({object}, "{"));
}

}  // namespace

ReplyGrammar::ReplyGrammar(ReplyRules rules, bool endless)
    : rules_(std::move(rules)), layout_(*rules_.syntax.layout), calls_(layout_.calls), endless_(endless) {
  rules_.parallel_calls = rules_.parallel_calls && calls_.allows_several;
  if (rules_.output_schema) {
    output_.emplace(*rules_.output_schema);
  }
}

bool ReplyGrammar::may_call() const {
  return (rules_.calls == CallRule::allowed || rules_.calls == CallRule::required) && !rules_.callable.empty();
}

bool ReplyGrammar::must_call() const {
  return may_call() && rules_.calls == CallRule::required;
}

bool ReplyGrammar::has_tagged_calls() const {
  return !calls_.open.empty();
}

StateRef ReplyGrammar::start(std::string_view prefill) {
  const Thinking mode = rules_.syntax.thinking;
  if (output_ && !must_call() && !prefill.empty() && mode != Thinking::open) {
    if (const StateRef rest = either(advance({output_value()}, prefill))) {
      return mode == Thinking::may_open ? if_opens_with(layout_.think_open, nullptr, rest) : rest;
    }
    // The client's own words have broken the schema already.
    output_.reset();
  }
  if (layout_.channels) {
    return first_message();
  }
  StateRef after_thinking = answer();
  if (mode == Thinking::none) {
    return after_thinking;
  }
  ThinkingRules thought{.tags = {layout_.think_close, calls_.open, calls_.last_tag()},
                        .answer = after_thinking,
                        .may_stop = !must_call() && !output_};
  if (thought.may_stop && may_call() && has_tagged_calls() && !calls_.last_tag().empty()) {
    thought.final_calls = only_calls(either({finish(), literal(layout_.think_close, gap(0, finish()))}));
  }
  StateRef inside = thinking(std::move(thought));
  if (mode == Thinking::open) {
    return inside;
  }
  if (rules_.thinking_budget && !layout_.think_label.empty()) {
    // The model has never seen its thinking closed before the label, so the budget begins after it.
    inside = literal(layout_.think_label, literal("\n", inside));
  }
  return if_opens_with(layout_.think_open, inside, after_thinking);
}

StateRef ReplyGrammar::finish() const {
  return endless_ ? anything() : end();
}

StateRef ReplyGrammar::answer() {
  const StateRef made =
      may_call() ? literal(has_tagged_calls() ? std::string_view(calls_.open) : "{", only_calls(finish())) : nullptr;
  if (made && rules_.calls == CallRule::required) {
    return maybe(layout_.text_open, gap(0, made));
  }
  return output_ ? maybe(layout_.text_open, either({output_value(), gap(0, made)})) : free_text();
}

StateRef ReplyGrammar::free_text() {
  if (rules_.calls == CallRule::unwatched) {
    return anything();
  }
  if (!has_tagged_calls()) {
    const StateRef other_object =
        lazily([] { return after_brace(json_object(object_that_is_no_call(), 0, anything())); });
    return if_opens_with("{", either({may_call() ? only_calls(finish()) : nullptr, other_object}), anything());
  }
  if (!may_call()) {
    return text_until(calls_.open, nullptr);
  }
  return text_until(calls_.open,
                    calls(rules_.parallel_calls ? lazily([this] { return free_text(); }) : gap(0, finish())));
}

StateRef ReplyGrammar::output_value() const {
  const StateRef then = gap(0, maybe(layout_.channels ? layout_.think_close : layout_.text_close, finish()));
  if (may_call() && has_tagged_calls()) {
    return gap(0, without_tag(calls_.open, json_value(output_->values(), 0, end()), then));
  }
  return gap(0, json_value(output_->values(), 0, then));
}

StateRef ReplyGrammar::only_calls(const StateRef& then) {
  return calls(lazily([this, then] {
    const bool more = rules_.parallel_calls && has_tagged_calls();
    return gap(0, either({then, more ? literal(calls_.open, only_calls(then)) : nullptr}));
  }));
}

StateRef ReplyGrammar::calls(const StateRef& then) {
  return lazily([this, then] {
    const auto* bare = has_tagged_calls() ? nullptr : std::get_if<JsonCall>(&calls_.arguments);
    return bare != nullptr ? json_call_members(*bare, std::nullopt, then)
                           : marker(calls_.first, call(std::nullopt, then));
  });
}

StateRef ReplyGrammar::call(std::optional<std::size_t> only, const StateRef& then) {
  return lazily([this, only, then] {
    const bool may_go_on = rules_.parallel_calls && !calls_.between.empty();
    const StateRef after =
        either({marker(calls_.close, then), may_go_on ? marker(calls_.between, call(std::nullopt, then)) : nullptr});
    if (const auto* shape = std::get_if<JsonCall>(&calls_.arguments)) {
      return gap(0, literal("{", json_call_members(*shape, only, after)));
    }
    const StateRef named = tool_name(false, only, [this, after](std::size_t tool) {
      return rest_of_marker(calls_.after_name, arguments(tool, after));
    });
    // A name that follows a quote or an equals sign has no space before it.
    const std::string& lead = calls_.first.empty() ? calls_.between : calls_.first;
    return lead.empty() || std::string_view(" ,[>]").find(lead.back()) != std::string_view::npos ? gap(0, named)
                                                                                                 : named;
  });
}

StateRef ReplyGrammar::tool_name(bool is_quoted, std::optional<std::size_t> only, AfterWord then) const {
  std::vector<std::string> names;
  const std::size_t first = only.value_or(0);
  for (std::size_t tool = first; tool < (only ? first + 1 : rules_.callable.size()); ++tool) {
    names.push_back(is_quoted ? json::quote(rules_.callable[tool]->name) : rules_.callable[tool]->name);
  }
  return one_of(std::move(names), [first, then = std::move(then)](std::size_t index) { return then(first + index); });
}

StateRef ReplyGrammar::json_call_members(const JsonCall& shape, std::optional<std::size_t> only, const StateRef& then) {
  const auto after_name = [this, &shape, then](std::size_t tool) {
    StateRef value = gap(0, literal(":", gap(1, arguments(tool, gap(1, literal("}", then))))));
    return comma(
        literal("\"", one_of(shape.arguments_keys, [value](std::size_t /*index*/) { return literal("\"", value); })));
  };
  const StateRef named = member(R"("name")", tool_name(true, only, after_name));
  // Llama often copies the definition's first member into its call.
  const bool is_bare = !has_tagged_calls() && !layout_.channels;
  return gap(1, either({named, is_bare ? member(R"("type")", literal(R"("function")", comma(named))) : nullptr}));
}

StateRef ReplyGrammar::arguments(std::size_t tool, const StateRef& then) {
  return lazily([this, tool, then] {
    const Schema& schema = parameters_.try_emplace(tool, rules_.callable[tool]->parameters).first->second;
    States options;
    for (const ObjectShape* shape : schema.objects()) {
      if (const auto* tagged = std::get_if<TaggedArguments>(&calls_.arguments)) {
        options.push_back(tagged_arguments(*tagged, *shape, then));
      } else if (const auto* nested = std::get_if<NestedArguments>(&calls_.arguments)) {
        options.push_back(nested_arguments(*nested, *shape, then));
      } else if (std::holds_alternative<PythonArguments>(calls_.arguments)) {
        options.push_back(python_arguments(*shape, then));
      } else if (std::holds_alternative<GemmaArguments>(calls_.arguments)) {
        options.push_back(json_object(*shape, 0, then, gemma_notation()));
      } else {
        const StateRef object = json_object(*shape, 0, then);
        options.push_back(std::holds_alternative<JsonArguments>(calls_.arguments) ? gap(0, object) : object);
      }
    }
    return either(std::move(options));
  });
}

// The model thinks once, if at all, so that a budget for its thinking holds.
StateRef ReplyGrammar::first_message() {
  const Channels& channels = *layout_.channels;
  if (rules_.syntax.thinking == Thinking::none) {
    return text_of_message();
  }
  StateRef inside = thinking({.tags = {layout_.think_close},
                              .answer = literal(channels.message_open, answer_message()),
                              .may_stop = !must_call() && !output_});
  if (rules_.syntax.thinking == Thinking::open) {
    return inside;
  }
  return maybe(channels.message_open, either({marker(channels.thinking_header, inside), answer_message()}));
}

StateRef ReplyGrammar::answer_message() {
  return lazily([this] {
    States options{may_call() ? call_message() : nullptr};
    if (!must_call()) {
      for (const std::string& header : layout_.channels->text_headers) {
        options.push_back(marker(header, text_of_message()));
      }
    }
    return either(std::move(options));
  });
}

StateRef ReplyGrammar::text_of_message() {
  const std::string& message_open = layout_.channels->message_open;
  if (must_call()) {
    return literal(layout_.think_close, literal(message_open, call_message()));
  }
  return output_ ? output_value()
                 : text_until(layout_.think_close, either({finish(), literal(message_open, answer_message())}));
}

StateRef ReplyGrammar::call_message() {
  return lazily([this] {
    const Channels& channels = *layout_.channels;
    const StateRef next = rules_.parallel_calls ? literal(channels.message_open, call_message()) : nullptr;
    const StateRef after = either({finish(), gap(0, literal(layout_.think_close, either({finish(), next})))});
    States options;
    for (const Channels::CallHeader& header : channels.call_headers) {
      const auto after_name = [this, &channels, &header, after](std::size_t tool) {
        // Two words of a header need the space between them.
        const StateRef body =
            channels.body_names_the_tool ? marker(calls_.first, call(tool, after)) : arguments(tool, after);
        const StateRef rest = marker(header.after_name, body);
        return header.after_name.starts_with('<') ? rest : literal(" ", rest);
      };
      options.push_back(marker(header.before_name, tool_name(false, std::nullopt, after_name)));
    }
    return either(std::move(options));
  });
}

}  // namespace hearth::tools::grammar
