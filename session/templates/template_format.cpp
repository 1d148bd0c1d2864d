#include "session/templates/template_format.h"

#include <algorithm>

#include "base/json/reader.h"
#include "base/text.h"
#include "session/format/chatml.h"

namespace hearth::session {
namespace {

using jinja::Text;

// In a preamble, this comes before the part that no note to the model can make up for.
constexpr std::string_view fixed_part = "\nRendered with: ";

// A template is given this word for an image, as llama-server gives it a marker: the server puts the model's own markup
// around the picture. The word counts only as the template's own text, so a client that types it gets no image.
constexpr std::string_view image_word = "qzimage";

// Writes the template's own text, and takes an image off the front of `images` for each word that stands for one.
void write_markup(std::string_view markup, std::span<const Hash>& images, PromptText& out) {
  for (std::size_t at = 0; !images.empty() && (at = markup.find(image_word)) != std::string_view::npos;) {
    out.markup(markup.substr(0, at)).image(images.front());
    markup.remove_prefix(at + image_word.size());
    images = images.subspan(1);
  }
  out.markup(markup);
}

void write_out(const Result<Text>& text, PromptText& out, std::span<const Hash> images = {}) {
  if (!text.ok()) {
    out.refuse(fail(ErrorCode::invalid, "the model's chat template cannot render this conversation: {}",
                    printable(shorten(text.error().message, 500))));
    return;
  }
  for (const Text::Piece& piece : text->pieces()) {
    if (piece.is_client) {
      out.text(piece.text);
    } else {
      write_markup(piece.text, images, out);
    }
  }
  if (!images.empty()) {
    out.refuse(fail(ErrorCode::unsupported, "the model's chat template leaves out an image of this conversation"));
  }
}

Text to_template_text(const PromptText& content) {
  Text text;
  for (const PromptText::Piece& piece : content.pieces()) {
    text.append(piece.image ? image_word : piece.text, !piece.is_markup && !piece.image);
  }
  return text;
}

class TemplateFormat final : public ChatFormat {
 public:
  TemplateFormat(std::shared_ptr<const StudiedTemplate> studied, const PromptSettings& settings,
                 std::string_view instructions)
      : studied_(std::move(studied)),
        cutter_(studied_->cutter),
        scene_{studied_->switches.variables_for(settings.thinking, settings.effort)},
        unthinking_{studied_->switches.off} {
    const std::string usual_head = head_text(stub::tools());
    const std::string varying = head_text({});
    if (const std::size_t steady = studied_->steady_start + studied_->steady_end; varying.size() > steady) {
      preamble_ = trim(std::string_view(varying).substr(studied_->steady_start, varying.size() - steady));
    }
    // Some templates explain their tools in other words when the model is to think.
    if (usual_head.size() - varying.size() != studied_->tool_text_bytes) {
      preamble_ += fmt::format("{}{} bytes about tools", fixed_part, usual_head.size() - varying.size());
    }
    if (const auto own = json::Document::parse(settings.variables); own.ok()) {
      for (const auto& [name, value] : own->root().members()) {
        scene_.variables.emplace_back(name, jinja::Value::from_json(value, true));
        unthinking_.variables.push_back(scene_.variables.back());
      }
      preamble_ += head_text(stub::tools()) == usual_head ? "" : std::string(fixed_part) + settings.variables;
    }
    // Some templates look for these words in the instructions, and a stub must then hold them too.
    for (const char* word : {"/think", "/nothink", "/no_think"}) {
      if (const Scene with{scene_.variables, std::string(" ") + word};
          contains(instructions, word) && opening_text(with) != opening_text({scene_.variables})) {
        scene_.soft_switch = with.soft_switch;
      }
    }
  }

  [[nodiscard]] std::string_view name() const override { return "template"; }
  [[nodiscard]] std::vector<std::string_view> stop_markers() const override { return {}; }

  [[nodiscard]] FormatAbilities abilities() const override {
    const ThinkingSwitches& switches = studied_->switches;
    return {.shows_tools = studied_->shows_tools,
            .call_shape = studied_->reply.call_shape,
            .trouble_with_tools = studied_->trouble_with_tools,
            .adds_first_tools = !studied_->gives_tools_a_turn,
            .keeps_late_system = cutter_.keeps_late_system,
            .thinks = studied_->reply.shows_thinking || !switches.off.empty(),
            .has_efforts = !switches.efforts.empty()};
  }

  [[nodiscard]] bool reads_any_of(std::string_view variables) const override {
    const auto document = json::Document::parse(variables);
    return document.ok() && std::ranges::any_of(document->root().members(), [this](const auto& member) {
             return cutter_.runner.code.reads(member.first);
           });
  }

  [[nodiscard]] std::shared_ptr<const ChatFormat> for_request(const PromptSettings& settings,
                                                              std::string_view instructions) const override {
    return std::make_shared<TemplateFormat>(studied_, settings, instructions);
  }

  [[nodiscard]] std::shared_ptr<const ChatFormat> at_call(const std::function<std::size_t()>& number) const override {
    if (!cutter_.numbers_calls) {
      return nullptr;
    }
    auto copy = std::make_shared<TemplateFormat>(*this);
    copy->scene_.call_number = number();
    return copy;
  }

  [[nodiscard]] std::string_view preamble(bool /*thinking*/, Effort /*effort*/) const override { return preamble_; }

  [[nodiscard]] bool can_follow(std::string_view head_preamble, bool thinking) const override {
    const auto fixed = [](std::string_view preamble) {
      return preamble.substr(std::min(preamble.size(), preamble.find(fixed_part)));
    };
    return head_preamble == preamble_ ||
           (fixed(head_preamble) == fixed(preamble_) && (!needs_note(thinking) || !note().empty()));
  }

  OpenTurn write_head(const Head& head, PromptText& out) const override {
    std::string instructions(head.instructions);
    append_block(instructions, head.varying);
    write_out(cutter_.head(instructions, head.tools, scene_, system_clock().now()), out);
    return std::nullopt;
  }

  void write_turn(OpenTurn open, Role role, const PromptText& content, PromptText& out) const override {
    write_out(cutter_.message(open, {.role = role, .text = to_template_text(content)}, scene_), out, content.images());
  }

  void write_result(OpenTurn open, const ToolCall& call, const PromptText& content, PromptText& out) const override {
    write_out(cutter_.message(
                  open, {.role = Role::tool, .text = to_template_text(content), .call_id = call.id, .tool = call.name},
                  scene_),
              out, content.images());
  }

  void write_assistant(OpenTurn open, const Message& message, PromptText& out) const override {
    TemplateMessage reply{.role = Role::assistant,
                          .text = {message.text(), true},
                          .reasoning = {message.reasoning, true},
                          .calls = message.calls};
    if (studied_->reply.calls_go_in_text) {
      PromptText calls;
      write_json_calls(message, calls);
      reply.text.append(to_template_text(calls));
      reply.calls.clear();
    }
    write_out(cutter_.message(open, std::move(reply), scene_), out);
  }

  tools::ReplySyntax open_reply(OpenTurn open, const ReplyOpening& opening, PromptText& out) const override {
    const ReplyFacts& reply = studied_->reply;
    if (opening.head_preamble != preamble_ && needs_note(opening.thinking)) {
      write_turn(open, Role::system, PromptText().text("For the next reply: ").text(note()), out);
      open = Role::system;
    }
    if (opening.is_prefilled && reply.layout->channels) {
      const Result<Text> begun = cutter_.message(open, stub::said(Role::assistant, stub::thought), scene_);
      write_out(begun.ok() ? begun->substr(0, stub::find(*begun, stub::thought).value_or(0)) : begun, out);
      return {reply.layout, tools::Thinking::none};
    }
    const Result<Text> text = cutter_.reply_opening(open, opening.is_prefilled ? unthinking_ : scene_);
    write_out(text, out);
    tools::Thinking thinking = reply.thinking_after(text.ok() ? text->str() : "");
    if (thinking == tools::Thinking::open && !opening.thinking && !reply.layout->channels &&
        (opening.is_prefilled || scene_.soft_switch.empty())) {
      out.markup(reply.thinking_end);
      thinking = tools::Thinking::none;
    }
    return {reply.layout, thinking};
  }

  // A tool's text is the difference between a head with it and one without.
  void write_tools(std::span<const tools::ToolRef> tools, bool explain, PromptText& out) const override {
    const auto held = stub::tools().first(explain ? 0 : 1);
    std::vector<tools::ToolRef> all(held.begin(), held.end());
    all.insert(all.end(), tools.begin(), tools.end());
    const Result<Text> without = cutter_.head(stub::instructions, held, scene_);
    const Result<Text> with = cutter_.head(stub::instructions, all, scene_);
    if (!with.ok() || !without.ok()) {
      write_out(with.ok() ? without : with, out);
      return;
    }
    const Text added = insertion(*without, *with);
    // A template that lists each tool in several places, or in a turn of their own, gets plain definitions here.
    if (explain ? studied_->gives_tools_a_turn : contains(added.str(), stub::tool_name)) {
      for (const tools::ToolRef& tool : tools) {
        out.text(tool->definition()).text(&tool == &tools.back() ? "" : "\n");
      }
      return;
    }
    const std::size_t begin = std::min(added.str().size(), added.str().find_first_not_of(", \n"));
    write_out(added.substr(begin, trim_end(std::string_view(added.str()).substr(begin)).size()), out);
  }

 private:
  [[nodiscard]] std::string head_text(std::span<const tools::ToolRef> tools) const {
    const Result<Text> head = cutter_.head(stub::instructions, tools, scene_);
    return head.ok() ? head->str() : "";
  }

  [[nodiscard]] std::string opening_text(const Scene& scene) const {
    const Result<Text> opening = cutter_.reply_opening(Role::user, scene);
    return opening.ok() ? opening->str() : "";
  }

  // Whether a note is needed when this request's thinking or effort differs from the head's. With thinking off, none is
  // needed if the reply's opening closes the thinking, since that tells the model already.
  [[nodiscard]] bool needs_note(bool thinking) const {
    return thinking || studied_->reply.thinking_after(opening_text(scene_)) == tools::Thinking::may_open;
  }

  // Gives the head's own words for this request's thinking and effort, if they can stand in a message.
  [[nodiscard]] std::string_view note() const {
    const std::string_view words = std::string_view(preamble_).substr(0, preamble_.find(fixed_part));
    return contains(words, "<") || contains(words, stub::instructions) ? "" : words;
  }

  std::shared_ptr<const StudiedTemplate> studied_;
  const TemplateCutter& cutter_;
  Scene scene_;
  Scene unthinking_;
  std::string preamble_;
};

}  // namespace

std::shared_ptr<const ChatFormat> make_template_format(std::shared_ptr<const StudiedTemplate> studied) {
  return std::make_shared<TemplateFormat>(std::move(studied), PromptSettings(), "");
}

}  // namespace hearth::session
