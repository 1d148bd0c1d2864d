#include "session/templates/load.h"

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "session/templates/model_files.h"
#include "session/templates/template_format.h"

namespace hearth::session {
namespace {

Result<ChatModel> with_hand_written_format(std::string name, const ModelFiles& files, std::string_view format_name,
                                           std::string reason) {
  HEARTH_ASSIGN(ChatModel model, make_chat_model(std::move(name), files.tokenizer, format_name));
  for (const Token token : files.stop_tokens) {
    add_stop_token(model.stop_tokens, token);
  }
  model.sampling = files.sampling;
  model.format_reason = std::move(reason);
  return model;
}

// Without a template, only the tokenizer's markers tell the family.
Result<ChatModel> without_template(std::string name, const ModelFiles& files) {
  std::string_view format = files.tokenizer->find_added_token("<|start_header_id|>") ? "llama3" : "chatml";
  format = files.tokenizer->find_added_token("<|turn>") ? "gemma4-e" : format;
  HEARTH_ASSIGN(ChatModel model,
                with_hand_written_format(std::move(name), files, format,
                                         "the model has no chat template, so this is a guess from its tokens"));
  log::warning("{} has no chat template, so hearth guesses the format {}; set --chat-template or --chat-format",
               model.name, format);
  return model;
}

Result<StudiedTemplate> study(const ModelFiles& files) {
  HEARTH_ASSIGN(jinja::Template code, jinja::Template::parse(files.chat_template));
  TemplateRunner runner{.code = std::move(code), .loaded_at = system_clock().now()};
  Tokens stop_tokens = files.stop_tokens;
  for (const auto& [name, spelling] : files.special_tokens) {
    runner.special_tokens.emplace_back(name, jinja::Value::string({spelling, false}));
    if (const auto token = name == "eos_token" ? files.tokenizer->find_added_token(spelling) : std::nullopt) {
      add_stop_token(stop_tokens, *token);
    }
  }
  return study_template(std::move(runner), *files.tokenizer, std::move(stop_tokens));
}

}  // namespace

Result<ChatModel> load_chat_model(std::string name, const std::filesystem::path& path, const FormatChoice& choice) {
  HEARTH_ASSIGN(ModelFiles files, read_model_files(path));
  if (choice.name != "auto" && choice.name != "template") {
    return with_hand_written_format(std::move(name), files, choice.name, "--chat-format names it");
  }
  if (!choice.template_file.empty()) {
    HEARTH_ASSIGN(files.chat_template, read_file(choice.template_file));
    // An editor's byte-order mark would otherwise become the first character of every prompt.
    files.chat_template = std::string(without_byte_order_mark(files.chat_template));
    files.template_place = choice.template_file.string();
  } else if (trim(files.chat_template).empty() && choice.name == "auto") {
    return without_template(std::move(name), files);
  }
  Result<StudiedTemplate> found = study(files);
  if (!found.ok()) {
    return fail(ErrorCode::unsupported,
                "hearth cannot follow the chat template of {} ({}): {}; give another with --chat-template, or name a "
                "--chat-format",
                name, files.template_place, printable(shorten(found.error().message, 500)));
  }
  const auto studied = std::make_shared<const StudiedTemplate>(*std::move(found));
  ChatModel model{.name = name,
                  .tokenizer = files.tokenizer,
                  .format = make_template_format(studied),
                  .stop_tokens = studied->stop_tokens,
                  .sampling = files.sampling,
                  .render_id = chain(chain(files.tokenizer->identity(), "template 1"), files.chat_template),
                  .format_reason = "it follows " + files.template_place,
                  .thinks_by_default = studied->switches.is_on_by_default};
  for (const std::string& format : choice.name == "auto" ? chat_format_names() : std::vector<std::string>()) {
    auto written =
        with_hand_written_format(name, files, format, "it gives the same prompts as " + files.template_place);
    if (written.ok() && matches_template(*written->format, *studied)) {
      written->thinks_by_default = model.thinks_by_default;
      written->by_template = std::make_shared<const ChatModel>(std::move(model));
      return written;
    }
  }
  return model;
}

}  // namespace hearth::session
