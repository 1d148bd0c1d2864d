#include <optional>
#include <utility>

#include "base/json/writer.h"
#include "base/text.h"
#include "base/utf8.h"
#include "tools/parse/call_parser.h"
#include "tools/parse/parameter_types.h"

namespace hearth::tools {
namespace {

using Kind = ReplyEvent::Kind;

constexpr std::string_view function_open = "<function=";
constexpr std::string_view function_close = "</function>";
constexpr std::string_view parameter_open = "<parameter=";
constexpr std::string_view parameter_close = "</parameter>";
constexpr std::size_t longest_name = 256;

enum class Ending : std::uint8_t { no, perhaps, next_parameter, end_of_call };

// A value ends at "</parameter>" only if the next parameter or the end of the call follows: it may hold the tag too.
Ending value_ending(std::string_view text) {
  text.remove_prefix(text.starts_with('\n') ? 1 : 0);
  if (!text.starts_with(parameter_close)) {
    return parameter_close.starts_with(text) ? Ending::perhaps : Ending::no;
  }
  text = trim_start(text.substr(parameter_close.size()));
  if (text == parameter_open) {
    return Ending::next_parameter;
  }
  if (text == function_close || text == common_tags.call_close) {
    return Ending::end_of_call;
  }
  const bool open =
      parameter_open.starts_with(text) || function_close.starts_with(text) || common_tags.call_close.starts_with(text);
  return open ? Ending::perhaps : Ending::no;
}

// Turns <function=NAME><parameter=KEY>VALUE</parameter></function> into JSON arguments as it reads.
class XmlCallParser final : public CallParser {
 public:
  explicit XmlCallParser(const ToolSet& tools) : tools_(tools) {}

  Progress feed(char byte, ReplyEvents& events) override {
    held_ += byte;
    switch (state_) {
      case State::name:
        return read_name(events);
      case State::first_parameter:
        return find_first_parameter(events);
      case State::key:
        return read_key(events);
      case State::value_start:
        state_ = State::value;
        // Only the newline that frames a value is dropped.
        if (byte == '\n') {
          held_.clear();
          return Progress::reading;
        }
        break;
      case State::value:
        break;
    }
    return read_value(events);
  }

  bool finish(ReplyEvents& /*events*/) override { return state_ != State::name; }

 private:
  enum class State : std::uint8_t { name, first_parameter, key, value_start, value };

  Progress read_name(ReplyEvents& events) {
    const std::string_view text = trim(held_);
    if (!text.starts_with(function_open)) {
      return function_open.starts_with(text) && held_.size() < longest_name ? Progress::reading : Progress::not_a_call;
    }
    if (!text.ends_with('>')) {
      return held_.size() < longest_name && held_.back() != '\n' ? Progress::reading : Progress::not_a_call;
    }
    const std::string_view name = trim(text.substr(function_open.size(), text.size() - function_open.size() - 1));
    if (name.empty()) {
      return Progress::not_a_call;
    }
    tool_ = tools_.find(name);
    emit(events, Kind::call, name);
    emit(events, Kind::arguments, "{");
    return enter(State::first_parameter);
  }

  Progress find_first_parameter(ReplyEvents& events) {
    if (held_.ends_with(function_close) || held_.ends_with(common_tags.call_close)) {
      return end_call(events);
    }
    return held_.ends_with(parameter_open) ? enter(State::key) : Progress::reading;
  }

  Progress read_key(ReplyEvents& events) {
    if (!held_.ends_with('>')) {
      return Progress::reading;
    }
    held_.pop_back();
    const std::string_view key = trim(held_);
    emit(events, Kind::arguments, types_ ? ", " : "");
    types_.emplace(tool_.get(), key);
    emit(events, Kind::arguments, json::quote(key) + (types_->only_string() ? ": \"" : ": "));
    return enter(State::value_start);
  }

  Progress read_value(ReplyEvents& events) {
    Ending ending = value_ending(held_);
    for (; ending == Ending::no; ending = value_ending(held_)) {
      value_ += held_.front();
      held_.erase(0, 1);
    }
    const bool streamed = types_ && types_->only_string();
    if (streamed) {
      const std::string quoted = json::quote(characters_.feed(std::exchange(value_, "")));
      emit(events, Kind::arguments, std::string_view(quoted).substr(1, quoted.size() - 2));
    }
    if (ending == Ending::perhaps || !types_) {
      return Progress::reading;
    }
    emit(events, Kind::arguments, streamed ? "\"" : types_->to_json(std::exchange(value_, "")));
    return ending == Ending::next_parameter ? enter(State::key) : end_call(events);
  }

  Progress enter(State state) {
    state_ = state;
    held_.clear();
    return Progress::reading;
  }

  static Progress end_call(ReplyEvents& events) {
    emit(events, Kind::arguments, "}");
    return Progress::complete;
  }

  const ToolSet& tools_;
  ToolRef tool_;
  State state_ = State::name;
  std::string held_;
  std::string value_;
  Utf8Stream characters_;
  std::optional<ParameterTypes> types_;
};

}  // namespace

std::unique_ptr<CallParser> make_xml_call_parser(const ToolSet& tools) {
  return std::make_unique<XmlCallParser>(tools);
}

}  // namespace hearth::tools
