#include "tools/parse/reply_parser.h"

#include <utility>

#include "base/json/reader.h"
#include "base/text.h"
#include "tools/marker.h"
#include "tools/parse/call_parser.h"

namespace hearth::tools {
namespace {

using Kind = ReplyEvent::Kind;

// Reads a reply in which tags set thinking and calls apart from the text.
class TagParser final : public ReplyParser {
 public:
  TagParser(const ReplySyntax& syntax, const ToolSet& tools);

  ReplyEvents feed(std::string_view text) override;
  ReplyEvents finish(bool ended_turn) override;
  [[nodiscard]] std::size_t held_bytes() const override { return held_.size(); }

 private:
  enum class State : std::uint8_t { start, label, reasoning, call_in_reasoning, text, call, after_call };

  void feed_byte(char byte);
  void feed_again(const std::string& bytes);
  void read_start();
  void read_label();
  void read_prose();
  void read_call(char byte);
  void read_after_call();
  void watch_call_in_reasoning();
  void begin_call(std::string_view lead);
  [[nodiscard]] bool may_begin_call(char byte) const;
  void give_up_call(State prose);
  void give_up_calls_in_reasoning();
  void emit_prose(std::string_view text);
  [[nodiscard]] std::optional<ReplyEvents> calls_that_end_reasoning() const;

  ReplySyntax syntax_;
  const ReplyLayout& layout_;
  const CallSyntax& calls_;
  const ToolSet& tools_;
  State state_;
  std::string held_;    // may yet turn out to be a tag or a call
  std::string spaces_;  // dropped if a tag follows
  bool after_tag_;
  bool calls_ruled_out_ = false;  // in what is being read again
  std::unique_ptr<CallParser> call_;
  std::string call_opening_;  // It is given back as text if no call follows it.
  ReplyEvents events_;
};

TagParser::TagParser(const ReplySyntax& syntax, const ToolSet& tools)
    : syntax_(syntax),
      layout_(*syntax.layout),
      calls_(layout_.calls),
      tools_(tools),
      state_(syntax.thinking == Thinking::open ? State::reasoning : State::start),
      after_tag_(syntax.thinking == Thinking::open) {}

ReplyEvents TagParser::feed(std::string_view text) {
  for (const char byte : text) {
    feed_byte(byte);
  }
  return std::exchange(events_, {});
}

void TagParser::feed_byte(char byte) {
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

void TagParser::feed_again(const std::string& bytes) {
  for (const char byte : bytes) {
    feed_byte(byte);
  }
}

void TagParser::read_start() {
  const std::string_view text = trim_start(held_);
  const bool may_think = syntax_.thinking == Thinking::may_open;
  const auto is_begun = [text](std::string_view tag) { return text != tag && tag.starts_with(text); };
  if (text.empty() || (may_think && (is_begun(layout_.think_open) || is_begun(layout_.think_close)))) {
    return;
  }
  // Some models say that they will not think by closing the thinking at once.
  if (may_think && text == layout_.think_close) {
    state_ = State::text;
    after_tag_ = true;
    held_.clear();
    return;
  }
  if (may_think && text == layout_.think_open) {
    state_ = layout_.think_label.empty() ? State::reasoning : State::label;
    after_tag_ = true;
    held_.clear();
    return;
  }
  const bool bare_call = calls_.open.empty() && text == "{" && !tools_.empty();
  state_ = State::text;
  if (bare_call) {
    begin_call("");
  }
  feed_again(std::exchange(held_, ""));
}

void TagParser::read_label() {
  if (held_ == layout_.think_label) {
    state_ = State::reasoning;
    held_.clear();
  } else if (!layout_.think_label.starts_with(held_)) {
    state_ = State::reasoning;
    feed_again(std::exchange(held_, ""));
  }
}

void TagParser::read_prose() {
  const bool reasoning = state_ == State::reasoning;
  const bool tagged_calls = !calls_ruled_out_ && !tools_.empty() && !calls_.open.empty();
  if (reasoning && held_ == layout_.think_close) {
    state_ = State::text;
    after_tag_ = true;
    spaces_.clear();
    held_.clear();
  } else if (tagged_calls && held_ == calls_.open) {
    call_opening_ = std::exchange(held_, "");
    if (reasoning) {
      state_ = State::call_in_reasoning;
    } else {
      begin_call(calls_.first);
    }
  } else if (!reasoning && (held_ == layout_.text_open || held_ == layout_.text_close)) {
    held_.clear();
  } else {
    const auto may_be_tag = [&] {
      const bool in_own = reasoning ? layout_.think_close.starts_with(held_)
                                    : layout_.text_open.starts_with(held_) || layout_.text_close.starts_with(held_);
      return in_own || (tagged_calls && calls_.open.starts_with(held_));
    };
    while (!held_.empty() && !may_be_tag()) {
      emit_prose(std::string_view(held_).substr(0, 1));
      held_.erase(0, 1);
    }
  }
}

void TagParser::emit_prose(std::string_view text) {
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

void TagParser::begin_call(std::string_view lead) {
  state_ = State::call;
  call_ = make_call_parser(layout_, tools_, lead);
}

bool TagParser::may_begin_call(char byte) const {
  if (!calls_.first.empty()) {
    return match_marker(calls_.first, {&byte, 1}).is_possible();
  }
  return std::holds_alternative<JsonCall>(calls_.arguments) ? byte == '{' : is_word_byte(byte);
}

void TagParser::read_call(char byte) {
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

void TagParser::read_after_call() {
  // White space alone parts the calls of some models, so there anything that does not close them begins the next.
  const bool only_space_between = calls_.between == " ";
  const MarkerMatch next = match_marker(only_space_between ? "" : calls_.between, held_);
  const MarkerMatch close = match_marker(calls_.close, held_);
  if (next.is_whole()) {
    call_opening_ = std::exchange(held_, "");
    begin_call("");
  } else if (next.is_possible() || (close.is_possible() && !close.is_whole()) || trim(held_).empty()) {
    return;
  } else if (only_space_between && !close.is_whole()) {
    call_opening_.clear();
    begin_call("");
    feed_again(std::exchange(held_, ""));
  } else {
    state_ = State::text;
    feed_again(std::exchange(held_, "").substr(close.length));
  }
}

void TagParser::give_up_call(State prose) {
  state_ = prose;
  if (!call_opening_.empty()) {
    emit_prose(std::exchange(call_opening_, ""));
  }
  feed_again(std::exchange(held_, ""));
}

// Call syntax inside reasoning is held back for as long as it could be the calls that end the turn.
void TagParser::watch_call_in_reasoning() {
  const char byte = held_.back();
  if (is_whitespace(byte)) {
    return;
  }
  const std::string_view before = trim(std::string_view(held_).substr(0, held_.size() - 1));
  const bool opens_like_a_call = !before.empty() || may_begin_call(byte);
  const bool follows_calls = !calls_.last_tag().empty() && before.ends_with(calls_.last_tag());
  if (!opens_like_a_call || before.ends_with(layout_.think_close) ||
      (follows_calls && byte != calls_.open.front() && byte != layout_.think_close.front())) {
    give_up_calls_in_reasoning();
  }
}

// Once the first held call has turned out to be only thinking, the calls held after it are thinking too. So they are
// read again as prose. Trying each of them as a call would take quadratic time.
void TagParser::give_up_calls_in_reasoning() {
  const char last = held_.back();
  held_.pop_back();
  calls_ruled_out_ = true;
  give_up_call(State::reasoning);
  calls_ruled_out_ = false;
  feed_byte(last);
}

std::optional<ReplyEvents> TagParser::calls_that_end_reasoning() const {
  std::string_view text = trim(held_);
  text.remove_suffix(text.ends_with(layout_.think_close) ? layout_.think_close.size() : 0);
  TagParser parser({syntax_.layout}, tools_);
  ReplyEvents events = parser.feed(std::string(calls_.open).append(text));
  if ((parser.state_ != State::text && (parser.state_ != State::after_call || !calls_.close.empty())) ||
      !parser.held_.empty()) {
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

ReplyEvents TagParser::finish(bool ended_turn) {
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

}  // namespace

std::unique_ptr<ReplyParser> make_reply_parser(const ReplySyntax& syntax, const ToolSet& tools) {
  return syntax.layout->channels ? make_channel_parser(syntax, tools) : std::make_unique<TagParser>(syntax, tools);
}

}  // namespace hearth::tools
