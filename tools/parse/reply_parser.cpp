#include "tools/parse/reply_parser.h"

#include <utility>

#include "base/json/reader.h"
#include "base/text.h"

namespace hearth::tools {
namespace {

using Kind = ReplyEvent::Kind;

char first_byte_of_call(CallSyntax syntax) {
  if (syntax == CallSyntax::gemma) {
    return 'c';
  }
  return syntax == CallSyntax::qwen_xml ? '<' : '{';
}

}  // namespace

ReplyParser::ReplyParser(ReplySyntax syntax, const ToolSet& tools)
    : syntax_(syntax),
      tags_(syntax.tags()),
      tools_(tools),
      state_(syntax.thinking == Thinking::open ? State::reasoning : State::start),
      after_tag_(syntax.thinking == Thinking::open) {}

ReplyEvents ReplyParser::feed(std::string_view text) {
  for (const char byte : text) {
    feed_byte(byte);
  }
  return std::exchange(events_, {});
}

void ReplyParser::feed_byte(char byte) {
  held_ += byte;
  switch (state_) {
    case State::start:
      read_start();
      break;
    case State::label:
      read_label();
      break;
    case State::reasoning:
    case State::text:
      read_prose();
      break;
    case State::call_in_reasoning:
      watch_call_in_reasoning();
      break;
    case State::call:
      read_call(byte);
      break;
    case State::after_call:
      read_after_call();
      break;
  }
}

void ReplyParser::feed_again(const std::string& bytes) {
  for (const char byte : bytes) {
    feed_byte(byte);
  }
}

void ReplyParser::read_start() {
  const std::string_view text = trim_start(held_);
  const bool may_think = syntax_.thinking == Thinking::may_open;
  if (text.empty() || (may_think && text != tags_.think_open && tags_.think_open.starts_with(text))) {
    return;
  }
  if (may_think && text == tags_.think_open) {
    state_ = tags_.think_label.empty() ? State::reasoning : State::label;
    after_tag_ = true;
    held_.clear();
    return;
  }
  const bool bare_call = syntax_.calls == CallSyntax::bare_json && text == "{" && !tools_.empty();
  state_ = State::text;
  if (bare_call) {
    begin_call();
  }
  feed_again(std::exchange(held_, ""));
}

void ReplyParser::read_label() {
  if (held_ == tags_.think_label) {
    state_ = State::reasoning;
    held_.clear();
  } else if (!tags_.think_label.starts_with(held_)) {
    state_ = State::reasoning;
    feed_again(std::exchange(held_, ""));
  }
}

void ReplyParser::read_prose() {
  const bool reasoning = state_ == State::reasoning;
  const bool tagged_calls = !calls_ruled_out_ && !tools_.empty() && syntax_.calls != CallSyntax::bare_json;
  if (reasoning && held_ == tags_.think_close) {
    state_ = State::text;
    after_tag_ = true;
    spaces_.clear();
    held_.clear();
  } else if (tagged_calls && held_ == tags_.call_open) {
    held_.clear();
    if (reasoning) {
      state_ = State::call_in_reasoning;
    } else {
      begin_call();
    }
  } else {
    while (!held_.empty() && !(reasoning && tags_.think_close.starts_with(held_)) &&
           !(tagged_calls && tags_.call_open.starts_with(held_))) {
      emit_prose(std::string_view(held_).substr(0, 1));
      held_.erase(0, 1);
    }
  }
}

void ReplyParser::emit_prose(std::string_view text) {
  if (trim(text).empty()) {
    // Newlines frame a tag; spaces after one may be indentation.
    spaces_ = after_tag_ && text == "\n" ? "" : std::move(spaces_).append(text);
    return;
  }
  const Kind kind = state_ == State::reasoning ? Kind::reasoning : Kind::text;
  emit(events_, kind, std::exchange(spaces_, ""));
  emit(events_, kind, text);
  after_tag_ = false;
}

void ReplyParser::begin_call() {
  state_ = State::call;
  if (syntax_.calls == CallSyntax::qwen_xml) {
    call_ = make_xml_call_parser(tools_);
  } else if (syntax_.calls == CallSyntax::gemma) {
    call_ = make_gemma_call_parser(tools_);
  } else {
    call_ = make_json_call_parser(tools_, syntax_.calls == CallSyntax::bare_json);
  }
}

void ReplyParser::read_call(char byte) {
  const CallParser::Progress progress = call_->feed(byte, events_);
  if (progress == CallParser::Progress::not_a_call) {
    give_up_call(State::text);
  } else if (progress == CallParser::Progress::complete) {
    state_ = State::after_call;
    after_tag_ = true;
    spaces_.clear();
    held_.clear();
  }
}

void ReplyParser::read_after_call() {
  const std::string_view text = trim_start(held_);
  if (text == tags_.call_close) {
    state_ = State::text;
    held_.clear();
  } else if (!tags_.call_close.starts_with(text)) {
    state_ = State::text;
    feed_again(std::exchange(held_, ""));
  }
}

void ReplyParser::give_up_call(State prose) {
  state_ = prose;
  if (syntax_.calls != CallSyntax::bare_json) {
    emit_prose(tags_.call_open);
  }
  feed_again(std::exchange(held_, ""));
}

// Call syntax inside reasoning is held back for as long as it could be the calls that end the turn.
void ReplyParser::watch_call_in_reasoning() {
  const char byte = held_.back();
  if (is_whitespace(byte)) {
    return;
  }
  const std::string_view before = trim(std::string_view(held_).substr(0, held_.size() - 1));
  const bool opens_like_a_call = !before.empty() || byte == first_byte_of_call(syntax_.calls);
  if (!opens_like_a_call || before.ends_with(tags_.think_close) ||
      (before.ends_with(tags_.call_close) && byte != '<')) {
    give_up_calls_in_reasoning();
  }
}

// What ended the hope for the first call ends it for those held behind it. Trying each would take quadratic time.
void ReplyParser::give_up_calls_in_reasoning() {
  const char last = held_.back();
  held_.pop_back();
  calls_ruled_out_ = true;
  give_up_call(State::reasoning);
  calls_ruled_out_ = false;
  feed_byte(last);
}

std::optional<ReplyEvents> ReplyParser::calls_that_end_reasoning() const {
  std::string_view text = trim(held_);
  text.remove_suffix(text.ends_with(tags_.think_close) ? tags_.think_close.size() : 0);
  ReplyParser parser({.calls = syntax_.calls}, tools_);
  ReplyEvents events = parser.feed(std::string(tags_.call_open).append(text));
  if (parser.state_ != State::text || !parser.held_.empty()) {
    return std::nullopt;
  }
  for (const ReplyEvent& event : events) {
    const bool declared = event.kind == Kind::call && tools_.find(event.text) != nullptr;
    const bool well_formed = event.kind == Kind::arguments && json::Document::parse(event.text).ok();
    if (!declared && !well_formed) {
      return std::nullopt;
    }
  }
  return events;
}

ReplyEvents ReplyParser::finish(bool ended_turn) {
  // Each try reads all that is held, and a model that repeats itself can open thousands of calls.
  constexpr int most_tries = 16;
  for (int tries = 1; state_ == State::call_in_reasoning || state_ == State::call; ++tries) {
    if (state_ == State::call && call_->finish(events_)) {
      return std::exchange(events_, {});
    }
    if (const auto calls = state_ != State::call && ended_turn ? calls_that_end_reasoning() : std::nullopt) {
      events_.insert(events_.end(), calls->begin(), calls->end());
      return std::exchange(events_, {});
    }
    calls_ruled_out_ = tries == most_tries;
    give_up_call(state_ == State::call ? State::text : State::reasoning);
  }
  if (state_ != State::after_call && state_ != State::label) {
    emit_prose(held_);
  }
  if (!after_tag_ && state_ != State::reasoning) {
    emit(events_, Kind::text, spaces_);
  }
  return std::exchange(events_, {});
}

}  // namespace hearth::tools
