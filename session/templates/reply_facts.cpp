// Finds how a template writes thinking and calls, and proves it by reading them back.
#include <algorithm>

#include "base/json/reader.h"
#include "base/text.h"
#include "session/templates/call_shapes.h"
#include "session/templates/study.h"
#include "tools/marker.h"
#include "tools/parse/reply_parser.h"

namespace hearth::session {
namespace {

using tools::ReplyEvent;
using tools::ReplyLayout;

const tools::ToolSet& trial_tools() {
  static const tools::ToolSet set = [] {
    tools::ToolSet made;
    made.add(tools::make_tool(
        {.name = "read_file",
         .parameters =
             R"({"type": "object", "properties": {"all": {"type": "boolean"}, "count": {"type": "integer"}, "digits": {"type": "string"}, "path": {"type": "string"}, "where": {"type": "object", "properties": {"lines": {"type": "array", "items": {"type": "integer"}}}}}})"}));
    made.add(tools::make_tool({.name = "wait"}));
    return made;
  }();
  return set;
}

std::vector<ToolCall> trial_calls(bool several) {
  std::vector<ToolCall> calls{
      {std::string(stub::call_id), "read_file",
       R"({"all": true, "count": 40, "digits": "12", "path": "src/a b.c", "where": {"lines": [1, 2]}})"}};
  if (several) {
    calls.push_back({std::string(stub::other_call_id), "wait", "{}"});
  }
  return calls;
}

std::string_view last_tag_of(std::string_view text) {
  text = trim_end(text);
  return text.substr(std::min(text.size(), text.find_last_of("<[")));
}

class ReplyStudent {
 public:
  ReplyStudent(const StudiedTemplate& studied, const engine::Tokenizer& tokenizer)
      : studied_(studied), cutter_(studied.cutter), tokenizer_(tokenizer), scene_{studied.switches.on} {}

  Result<ReplyFacts> study() {
    HEARTH_ASSIGN(const jinja::Text opening, cutter_.reply_opening(Role::user, scene_));
    HEARTH_ASSIGN(const jinja::Text opening_off, cutter_.reply_opening(Role::user, {studied_.switches.off}));
    opening_ = opening.str();
    const std::string plain = spell("", stub::subject, {});
    openings_ = {opening_, opening_off.str(), plain.substr(0, plain.find(stub::subject))};
    for (const tools::LayoutRef& layout : tools::channel_layouts()) {
      if (try_channels(layout, plain)) {
        return facts_;
      }
    }

    find_thinking_tags();
    find_text_tags(plain);
    layout_.calls = tools::tagged_json_layout()->calls;
    facts_.layout = std::make_shared<ReplyLayout>(layout_);
    facts_.opening_ends_like_thinking = trim_end(opening_).ends_with(layout_.think_close);
    if (!reads_back(thinking_sample() + text_sample(), stub::subject, {})) {
      return fail(ErrorCode::unsupported, "hearth cannot tell its thinking from its text");
    }
    find_calls();
    return facts_;
  }

 private:
  // Gives a reply from the end of the user's message to where the stop token stands, or nothing if it is refused.
  [[nodiscard]] std::string spell(std::string_view reasoning, std::string_view text,
                                  std::vector<ToolCall> calls) const {
    const auto reply = cutter_.message(
        Role::user,
        {.role = Role::assistant, .text = {text, false}, .reasoning = {reasoning, false}, .calls = std::move(calls)},
        scene_);
    return reply.ok() ? reply->str() : "";
  }

  // Parses the text as the model's tokens, of which the special ones are invisible unless they are markup.
  [[nodiscard]] bool reads_back(std::string_view reply, std::string_view text,
                                const std::vector<ToolCall>& calls) const {
    const auto parser = tools::make_reply_parser({facts_.layout, facts_.thinking_after(opening_)}, trial_tools());
    Tokens tokens;
    tokenizer_.encode_markup(reply, tokens);
    std::erase_if(tokens, [&](Token token) {
      return tokenizer_.is_special(token) && !facts_.layout->is_markup(tokenizer_.bytes(token));
    });
    tools::ReplyEvents events = parser->feed(tokenizer_.decode(tokens));
    for (const ReplyEvent& event : parser->finish(true)) {
      emit(events, event.kind, event.text);
    }
    tools::ReplyEvents wanted;
    emit(wanted, ReplyEvent::Kind::reasoning, contains(reply, stub::thought) ? stub::thought : "");
    emit(wanted, ReplyEvent::Kind::text, text);
    for (const ToolCall& call : calls) {
      emit(wanted, ReplyEvent::Kind::call, call.name);
      emit(wanted, ReplyEvent::Kind::arguments, call.arguments);
    }
    std::erase_if(events, [](const ReplyEvent& event) { return trim(event.text).empty(); });
    return std::ranges::equal(events, wanted, [](const ReplyEvent& one, const ReplyEvent& other) {
      const auto canonical = [](const ReplyEvent& event) {
        return json::reformat(event.text, json::Layout::canonical).value_or(std::string(trim(event.text)));
      };
      return one.kind == other.kind && canonical(one) == canonical(other);
    });
  }

  bool try_channels(const tools::LayoutRef& layout, const std::string& plain) {
    facts_ = {.layout = layout, .shows_thinking = true};
    const auto sampled = [&](const std::string& reply) {
      return reply.starts_with(opening_) ? reply.substr(opening_.size()) : "";
    };
    if (!contains(plain, layout->channels->message_open) || !reads_back(sampled(plain), stub::subject, {}) ||
        !reads_back(sampled(spell(stub::thought, stub::subject, {})), stub::subject, {})) {
      facts_ = {};
      return false;
    }
    const std::vector<ToolCall> calls = trial_calls(layout->calls.allows_several && cutter_.shows_several_calls);
    facts_.call_shape = reads_back(sampled(spell(stub::thought, "", calls)), "", calls) ? "messages in channels" : "";
    return true;
  }

  // Takes off a reply what the prompt has written already, and an empty thought.
  [[nodiscard]] std::string_view own_part(std::string_view reply, bool skips_thinking) const {
    std::size_t shared = 0;
    for (const std::string& opening : openings_) {
      shared = std::max(shared, shared_tags_length(reply, opening));
    }
    reply = trim_start(reply.substr(shared));
    for (const std::string* tag :
         {&layout_.think_open, &layout_.think_label, &layout_.think_close, &layout_.text_open}) {
      reply = skips_thinking && reply.starts_with(*tag) ? trim_start(reply.substr(tag->size())) : reply;
    }
    return reply;
  }

  // Renders replies with a stub thought, and takes the tags that open and close thinking from the text around it.
  void find_thinking_tags() {
    const std::string with_text = spell(stub::thought, stub::subject, {});
    const std::string with_call = spell(stub::thought, "", trial_calls(false));
    const auto after_thought = [](std::string_view reply) {
      const std::size_t at = reply.find(stub::thought);
      return at == std::string_view::npos
                 ? ""
                 : reply.substr(at + stub::thought.size(), reply.find(stub::subject) - at - stub::thought.size());
    };
    const std::string_view to_text = after_thought(with_text);
    const std::string_view to_call = trim_start(after_thought(with_call));
    const std::string& sample = to_text.empty() ? with_call : with_text;
    const std::string_view before = std::string_view(sample).substr(0, sample.find(stub::thought));
    std::string_view close = to_text.empty() ? to_call.substr(0, first_tag_length(to_call)) : trim(to_text);
    if (!to_text.empty() && !to_call.empty()) {
      close = trim(close.substr(0, shared_tags_length(close, to_call)));
    }
    // A past reply may have an empty thought, and then it begins as this one does.
    std::string_view open = trim(before.substr(shared_tags_length(before, openings_.back())));
    open = open.empty() ? last_tag_of(before) : open;
    if (!close.empty() && first_tag_length(open) > 0) {
      const std::size_t tags_end = open.find_last_of(">]") + 1;
      layout_.think_open = open.substr(0, tags_end);
      layout_.think_label = trim(open.substr(tags_end));
      layout_.think_close = close;
      const std::string_view rest = trim(to_text).substr(std::min(close.size(), trim(to_text).size()));
      layout_.text_open = trim(rest);
      facts_.thinking_end = to_text.empty() ? close : to_text;
      facts_.shows_thinking = true;
      return;
    }
    // A template that drops all thinking still names its tag, if it opens or closes the thinking for the model.
    for (const std::string& opening : openings_) {
      if (std::string tag(last_tag_of(opening));
          contains(to_lower_ascii(tag), "think") && tag.size() == first_tag_length(tag)) {
        std::erase(tag, '/');
        layout_.think_open = tag;
        layout_.think_close = tag.insert(1, "/");
        facts_.shows_thinking = true;
      }
    }
    facts_.thinking_end = "\n" + layout_.think_close + "\n\n";
  }

  void find_text_tags(const std::string& plain) {
    if (layout_.text_open.empty()) {
      const std::string lead = std::move(openings_.back());
      openings_.pop_back();
      const std::string_view open = trim(own_part(lead, true));
      layout_.text_open = first_tag_length(open) > 0 ? open : "";
      openings_.push_back(lead);
    }
    const std::string_view close =
        trim(std::string_view(plain).substr(plain.find(stub::subject) + stub::subject.size()));
    layout_.text_close = first_tag_length(close) > 0 ? close : "";
  }

  [[nodiscard]] std::string thinking_sample() const {
    const tools::Thinking state = facts_.thinking_after(opening_);
    const std::string opening = state == tools::Thinking::open ? "" : layout_.think_open + layout_.think_label + "\n";
    return state == tools::Thinking::none ? "" : opening + std::string(stub::thought) + layout_.think_close;
  }

  [[nodiscard]] std::string text_sample() const {
    return layout_.text_open + std::string(stub::subject) + layout_.text_close;
  }

  void find_calls() {
    if (!cutter_.shows_calls) {
      const auto head = cutter_.head("", stub::tools(), {});
      facts_.calls_go_in_text =
          head.ok() && contains(head->str(), "<tool_call>") && contains(head->str(), R"("arguments")");
      facts_.call_shape = facts_.calls_go_in_text ? describe(layout_.calls) : "";
      return;
    }
    const auto only_calls = [this](const std::vector<ToolCall>& calls) {
      return std::string(own_part(spell("", "", calls), true));
    };
    const auto with_any_ids = [&](const std::vector<ToolCall>& calls) {
      std::string text = only_calls(calls);
      for (const ToolCall& call : calls) {
        const std::string id = cutter_.runner.id_for(call.id);
        for (std::size_t at = text.find(id); at != std::string::npos; at = text.find(id)) {
          text.replace(at, id.size(), 1, tools::any_word);
        }
      }
      return text;
    };
    std::optional<tools::CallSyntax> guess = guess_call_syntax(with_any_ids, cutter_.shows_several_calls);
    if (!guess) {
      return;
    }
    // The tag that opens calls must not be the start of the one that closes the text.
    while (!guess->open.empty() && layout_.text_close.starts_with(guess->open) && !guess->first.empty()) {
      const std::size_t length = std::min(guess->first.find('>'), guess->first.size() - 1) + 1;
      guess->open += trim(guess->first.substr(0, length));
      guess->first = trim(guess->first.substr(length));
    }
    const tools::LayoutRef without_calls = facts_.layout;
    layout_.calls = *guess;
    facts_.layout = std::make_shared<ReplyLayout>(layout_);
    const auto is_read = [&](bool several) {
      return reads_back((guess->open.empty() ? "" : thinking_sample()) + only_calls(trial_calls(several)), "",
                        trial_calls(several));
    };
    if (is_read(false) && is_read(guess->allows_several)) {
      facts_.call_shape = describe(*guess);
    } else {
      facts_.layout = without_calls;
    }
  }

  const StudiedTemplate& studied_;
  const TemplateCutter& cutter_;
  const engine::Tokenizer& tokenizer_;
  Scene scene_;
  std::string opening_;
  std::vector<std::string> openings_;  // They are those with thinking, without it, and of a past reply.
  ReplyLayout layout_;
  ReplyFacts facts_;
};

}  // namespace

tools::Thinking ReplyFacts::thinking_after(std::string_view opening) const {
  opening = trim_end(opening);
  if (layout->channels) {
    return opening.ends_with(layout->channels->thinking_header) ? tools::Thinking::open : tools::Thinking::may_open;
  }
  if (opening.ends_with(layout->think_open + layout->think_label)) {
    return tools::Thinking::open;
  }
  const bool is_closed =
      opening.ends_with(layout->think_close + layout->text_open) || opening.ends_with(layout->think_close);
  return is_closed && !opening_ends_like_thinking ? tools::Thinking::none : tools::Thinking::may_open;
}

Result<ReplyFacts> find_reply_facts(const StudiedTemplate& studied, const engine::Tokenizer& tokenizer) {
  return ReplyStudent(studied, tokenizer).study();
}

}  // namespace hearth::session
