#include "session/templates/cutter.h"

#include "base/text.h"

namespace hearth::session {
namespace {

using jinja::Text;

Error no_place_for(std::string_view what) {
  return fail(ErrorCode::unsupported, "it has no place for {}", what);
}

// The message with a stub's word in place of all that the client wrote.
TemplateMessage stub_of(const TemplateMessage& message) {
  TemplateMessage copy = stub::said(message.role, stub::subject);
  if (!message.calls.empty()) {
    copy = {.role = Role::assistant, .has_stub_arguments = true};
  }
  for (const ToolCall& call : message.calls) {
    const std::string_view word = &call == &message.calls.back() ? stub::subject : stub::earlier;
    copy.calls.push_back(stub::call(word, call.name, call.id).calls.front());
  }
  copy.reasoning = {message.reasoning.str().empty() ? "" : stub::thought, false};
  copy.call_id = message.call_id;
  copy.tool = message.tool;
  return copy;
}

TemplateMessage filler_calls(std::size_t count) {
  TemplateMessage reply = stub::call(stub::earlier, stub::tool_name, stub::earlier);
  reply.calls.resize(count, ToolCall(reply.calls.front()));
  return reply;
}

// Gives the reply whose call an open result answers. If another result comes next, the reply has that one's call too.
TemplateMessage reply_before_result(const TemplateCutter& cutter, const TemplateMessage* next) {
  TemplateMessage reply =
      stub::call(stub::earlier, next != nullptr && !cutter.shows_several_calls ? next->tool : stub::tool_name);
  if (next != nullptr && cutter.shows_several_calls) {
    reply.calls.push_back(stub::call(stub::earlier, next->tool, next->call_id).calls.front());
  }
  reply.text = {cutter.shows_calls ? "" : stub::earlier, false};
  return reply;
}

// Templates show a reply's thinking only while it is part of the latest turn, and so a reply with thinking is rendered
// as the last message. Any other reply is rendered as a past one.
TemplateMessages followers_of(const TemplateMessage& message) {
  TemplateMessages results;
  for (const ToolCall& call : message.calls) {
    results.push_back(stub::result(stub::later, call.name, call.id));
  }
  const bool is_past_reply = message.role == Role::assistant && message.reasoning.str().empty() && results.empty();
  return is_past_reply || message.role == Role::system ? TemplateMessages{stub::said(Role::user, stub::later)}
                                                       : results;
}

}  // namespace

// A short conversation that leaves a turn open as the real one does.
struct TemplateCutter::Context {
  TemplateMessages messages;
  std::string ending;
  bool has_tools = false;
  bool is_head = false;
};

Result<Text> TemplateCutter::head(std::string_view instructions, std::span<const tools::ToolRef> tools,
                                  const Scene& scene, std::optional<Time> now) const {
  TemplateMessages messages{{.role = Role::user}};
  if (!instructions.empty() && takes_instructions) {
    messages.insert(messages.begin(), {.role = Role::system, .text = {instructions, true}});
  } else if (!instructions.empty()) {
    messages.back().text.append(instructions, true).append("\n\n", false);
  }
  messages.back().text.append(stub::subject, false);
  HEARTH_ASSIGN(const Text whole, runner.render(messages, tools, scene.variables, true, now));
  const std::optional<std::size_t> end = stub::find(whole, stub::subject);
  if (!end || !std::string_view(whole.str()).substr(0, *end).ends_with(first_opening)) {
    return no_place_for("a user's message after these instructions");
  }
  return whole.substr(0, *end - first_opening.size());
}

// Some templates write a call's id after its arguments or after its result.
std::string TemplateCutter::ending_of(const TemplateMessage& message) const {
  const auto found = endings.find(message.role);
  std::string ending = found == endings.end() ? "" : found->second;
  ending = message.calls.empty() ? ending : call_ending;
  const std::string stub_id = runner.id_for(std::string(stub::call_id));
  const std::size_t at = ending.find(stub_id);
  const std::string& id = message.calls.empty() ? message.call_id : message.calls.back().id;
  return at == std::string::npos ? ending : ending.replace(at, stub_id.size(), runner.id_for(id));
}

TemplateCutter::Context TemplateCutter::context_of(OpenTurn open, const TemplateMessage* next,
                                                   const Scene& scene) const {
  Context context{.is_head = !open};
  TemplateMessages& messages = context.messages;
  if (takes_instructions && (!open || !scene.soft_switch.empty())) {
    messages.push_back(stub::said(Role::system, std::string(stub::instructions) + scene.soft_switch));
  }
  if (!open) {
    return context;
  }
  const Role role = *open == Role::system && !keeps_late_system ? Role::user : *open;
  const bool is_result = next != nullptr && next->role == Role::tool;
  context.ending = ending_of(stub::said(role, ""));
  // Some templates list the tools before the latest user message, where the stub's tool must not appear.
  context.has_tools = next == nullptr ? role == Role::tool : is_result || !next->calls.empty();
  // When the open turn is a result, the stub conversation already holds one call, so it needs one filler call fewer.
  const std::size_t in_the_stub = role == Role::tool && (!is_result || shows_several_calls) ? 1 : 0;
  if (numbers_calls && scene.call_number > in_the_stub) {
    messages.insert(messages.end(),
                    {stub::said(Role::user, stub::earlier), filler_calls(scene.call_number - in_the_stub)});
  }
  if (role != Role::user) {
    messages.push_back(stub::said(Role::user, stub::earlier));
  }
  if (role == Role::assistant && is_result && shows_calls) {
    messages.push_back(stub::call(stub::previous, next->tool, next->call_id));
    context.ending = ending_of(messages.back());
    return context;
  }
  if (role == Role::tool) {
    messages.push_back(reply_before_result(*this, is_result ? next : nullptr));
  } else if (role == Role::system) {
    messages.push_back(stub::said(Role::assistant, stub::earlier));
  }
  messages.push_back(stub::said(role, stub::previous));
  return context;
}

Result<Text> TemplateCutter::after(const Context& context, const TemplateMessages& more, bool opens_reply,
                                   const Scene& scene) const {
  TemplateMessages messages = context.messages;
  messages.insert(messages.end(), more.begin(), more.end());
  const auto tools = context.has_tools ? stub::tools() : std::span<const tools::ToolRef>();
  HEARTH_ASSIGN(const Text whole, runner.render(messages, tools, scene.variables, opens_reply));
  if (context.is_head) {
    HEARTH_ASSIGN(const Text top, head(context.messages.empty() ? "" : context.messages.front().text.str(), {}, scene));
    return whole.str().starts_with(top.str()) ? Result<Text>(whole.substr(top.str().size()))
                                              : no_place_for("this first message");
  }
  const std::optional<std::size_t> word = stub::find(whole, stub::previous);
  if (!word) {
    return no_place_for(fmt::format("a message of the role {}", name_of(context.messages.back().role)));
  }
  const std::size_t end = *word + stub::previous.size();
  return whole.substr(end + common_prefix(context.ending, std::string_view(whole.str()).substr(end)));
}

Result<Text> TemplateCutter::cut(OpenTurn open, const TemplateMessage* message, const Scene& scene) const {
  const Context context = context_of(open, message, scene);
  if (message == nullptr) {
    return after(context, {}, true, scene);
  }
  // The stub shows what the template writes after the message, which is then taken off the real rendering.
  TemplateMessages more = followers_of(*message);
  const bool opens_reply = message->role != Role::assistant || !more.empty();
  more.insert(more.begin(), stub_of(*message));
  HEARTH_ASSIGN(const Text model, after(context, more, opens_reply, scene));
  const std::optional<std::size_t> word = stub::find(model, stub::subject);
  if (!word) {
    return no_place_for(message->calls.empty() ? fmt::format("a message of the role {}", name_of(message->role))
                                               : "tool calls");
  }
  const std::string_view rest = std::string_view(model.str()).substr(*word + stub::subject.size());
  const std::size_t kept = common_prefix(ending_of(*message), rest);

  more.front() = *message;
  const Result<Text> real = after(context, more, opens_reply, scene);
  if (real.ok() && real->str().ends_with(rest.substr(kept))) {
    return real->substr(0, real->str().size() - (rest.size() - kept));
  }
  if (!message->calls.empty() || (!real.ok() && !trim(message->text.str()).empty())) {
    return real.ok() ? no_place_for("this reply with its calls") : real.error();
  }
  // The template treats this text specially, as many do an empty one. So the stub's rendering is used, with the real
  // text in place of the stub's word. Thinking is left out first, or the stub's thought would stay in the prompt.
  if (stub::find(model, stub::thought)) {
    TemplateMessage unthinking = *message;
    unthinking.reasoning = {};
    return cut(open, &unthinking, scene);
  }
  return model.substr(0, *word).append(message->text).append(rest.substr(0, kept), false);
}

// Templates refuse some orders of roles that agents use all the time, such as a user's words right after a result. The
// open turn is then closed as at the end of a conversation, and the message begins as it would in its usual place.
Result<Text> TemplateCutter::cut_or_splice(OpenTurn open, const TemplateMessage* message, const Scene& scene) const {
  Result<Text> direct = cut(open, message, scene);
  const Role usual = message == nullptr || message->role == Role::assistant ? Role::user : Role::assistant;
  if (direct.ok() || open == usual) {
    return direct;
  }
  HEARTH_ASSIGN(const Text in_usual_place, cut(usual, message, scene));
  HEARTH_ASSIGN(const Text usual_closing, after(context_of(usual, message, scene), {}, false, scene));
  const Text opening = in_usual_place.substr(common_prefix(usual_closing.str(), in_usual_place.str()));
  if (open) {
    HEARTH_ASSIGN(Text closing, after(context_of(open, nullptr, scene), {}, false, scene));
    return closing.append(opening);
  }
  // A conversation must begin with the user, whose first turn therefore stays empty.
  const TemplateMessage empty{.role = Role::user};
  HEARTH_ASSIGN(Text first, cut(std::nullopt, &empty, scene));
  HEARTH_ASSIGN(const Text rest, cut_or_splice(Role::user, message, scene));
  return first.append(rest);
}

Result<Text> TemplateCutter::calls_one_by_one(OpenTurn open, const TemplateMessage& reply, const Scene& scene) const {
  TemplateMessages parts;
  if (!reply.text.str().empty()) {
    parts.push_back({.role = Role::assistant, .text = reply.text});
  }
  for (const ToolCall& call : reply.calls) {
    parts.push_back({.role = Role::assistant, .calls = {call}});
  }
  parts.front().reasoning = reply.reasoning;
  Text all;
  for (const TemplateMessage& part : parts) {
    HEARTH_ASSIGN(const Text text, cut_or_splice(std::exchange(open, Role::assistant), &part, scene));
    all.append(text);
  }
  return all;
}

Result<Text> TemplateCutter::message(OpenTurn open, TemplateMessage message, const Scene& scene) const {
  if (message.role == Role::system && !keeps_late_system) {
    message.role = Role::user;
  }
  if (message.calls.size() > 1 && !shows_several_calls) {
    return calls_one_by_one(open, message, scene);
  }
  Result<Text> whole = cut_or_splice(open, &message, scene);
  return whole.ok() || message.calls.empty() || message.text.str().empty() ? whole
                                                                           : calls_one_by_one(open, message, scene);
}

Result<Text> TemplateCutter::reply_opening(OpenTurn open, const Scene& scene) const {
  return cut_or_splice(open, nullptr, scene);
}

}  // namespace hearth::session
