#pragma once

#include "session/templates/cutter.h"

// What hearth finds out about a template when the model is loaded, by rendering stubs. The method is in
// docs/internals/architecture.md.
namespace hearth::session {

// The variables through which a template is told whether to think, and how hard.
struct ThinkingSwitches {
  Variables on;  // These two are empty if there is no switch.
  Variables off;
  std::map<Effort, Variables> efforts;
  bool is_on_by_default = true;

  [[nodiscard]] Variables variables_for(std::optional<bool> thinking, Effort effort) const;
};

struct ReplyFacts {
  tools::LayoutRef layout;
  bool shows_thinking = false;
  std::string thinking_end;                 // It closes the thinking for a template that always opens it.
  bool opening_ends_like_thinking = false;  // The usual opening of a reply ends in the tag that closes thinking.
  std::string call_shape;                   // It is empty if hearth cannot read the model's calls.
  bool calls_go_in_text = false;            // The template explains the calls, but has no code to render them.

  [[nodiscard]] tools::Thinking thinking_after(std::string_view opening) const;
};

struct StudiedTemplate {
  TemplateCutter cutter;
  Tokens stop_tokens;
  ThinkingSwitches switches;
  ReplyFacts reply;
  bool shows_tools = false;
  bool gives_tools_a_turn = false;  // The tools have a turn of their own, which cannot stand inside an update.
  std::string trouble_with_tools;   // If it is set, a request with tools is refused for this reason.
  // In a head without tools, so many bytes at either end are the same whatever the thinking and the effort.
  std::size_t steady_start = 0;
  std::size_t steady_end = 0;
  std::size_t tool_text_bytes = 0;  // The stub's tool makes the usual head so much longer.
};

// `stop_tokens` are those that the model's files declare. It fails if even a conversation of plain text cannot be
// followed.
[[nodiscard]] Result<StudiedTemplate> study_template(TemplateRunner runner, const engine::Tokenizer& tokenizer,
                                                     Tokens stop_tokens);

// These are steps of the study.
[[nodiscard]] ThinkingSwitches find_thinking_switches(const TemplateCutter& cutter);
[[nodiscard]] Result<ReplyFacts> find_reply_facts(const StudiedTemplate& studied, const engine::Tokenizer& tokenizer);

}  // namespace hearth::session
