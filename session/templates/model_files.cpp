#include "session/templates/model_files.h"

#include <algorithm>

#include "base/files.h"
#include "base/json/reader.h"
#include "engine/gguf/header.h"

namespace hearth::session {
namespace {

// A missing file reads as an empty object.
Result<json::Document> read_optional_json(const std::filesystem::path& file) {
  const auto text = read_file(file);
  if (!text.ok() && text.error().code != ErrorCode::not_found) {
    return text.error();
  }
  auto document = json::Document::parse(text.value_or("{}"));
  if (!document.ok()) {
    return fail(ErrorCode::damaged, "{}: {}", file.string(), document.error().message);
  }
  return document;
}

// A model may have a second template for requests with tools. `transformers` chooses between them in this way.
std::string either_template(const std::string& usual, const std::string& for_tools) {
  if (usual.empty() || for_tools.empty()) {
    return usual + for_tools;
  }
  return fmt::format("{{%- if tools -%}}{}{{%- else -%}}{}{{%- endif -%}}", for_tools, usual);
}

Status read_template(const std::filesystem::path& folder, const json::Document& config, ModelFiles& model) {
  if (const auto text = read_file(folder / "chat_template.jinja"); text.ok()) {
    const auto for_tools = read_file(folder / "additional_chat_templates/tool_use.jinja");
    model.chat_template = either_template(*text, for_tools.value_or(""));
    model.template_place = "chat_template.jinja";
    return {};
  }
  HEARTH_ASSIGN(const auto of_processor, read_optional_json(folder / "chat_template.json"));
  const json::Field given = config["chat_template"].or_else(of_processor["chat_template"]);
  const auto named = [&](std::string_view name) {
    const std::vector<json::Field> items = given.items();
    const auto found = std::ranges::find(items, name, [](const json::Field& item) { return item["name"].text(); });
    return found == items.end() ? "" : (*found)["template"].string();
  };
  model.chat_template = given.is_array() ? either_template(named("default"), named("tool_use")) : given.string();
  model.template_place = config["chat_template"].present() ? "tokenizer_config.json" : "chat_template.json";
  return {};
}

Status read_generation_config(const std::filesystem::path& file, ModelFiles& model) {
  HEARTH_ASSIGN(const auto config, read_optional_json(file));
  engine::SamplingSettings& sampling = model.sampling;
  sampling.temperature = static_cast<float>(config["temperature"].number(0, 100).value_or(1));
  sampling.top_p = static_cast<float>(config["top_p"].number(0, 1).value_or(1));
  sampling.min_p = static_cast<float>(config["min_p"].number(0, 1).value_or(0));
  sampling.repetition_penalty = static_cast<float>(config["repetition_penalty"].number(0.01, 100).value_or(1));
  sampling.top_k =
      static_cast<std::uint32_t>(std::max<std::int64_t>(0, config["top_k"].integer(-1, INT32_MAX).value_or(0)));
  sampling.stated = {.temperature = config["temperature"].present(),
                     .top_k = config["top_k"].present(),
                     .top_p = config["top_p"].present(),
                     .min_p = config["min_p"].present(),
                     .repetition_penalty = config["repetition_penalty"].present()};
  const json::Field ends = config["eos_token_id"];
  for (const json::Field& end : ends.is_array() ? ends.items() : std::vector{ends}) {
    if (const auto token = end.integer(0, INT32_MAX)) {
      add_stop_token(model.stop_tokens, static_cast<Token>(*token));
    }
  }
  if (const Status status = config.status(); !status.ok()) {
    return fail(ErrorCode::damaged, "{}: {}", file.string(), status.error().message);
  }
  return {};
}

Status read_gguf_defaults(const engine::gguf::Metadata& metadata, ModelFiles& model) {
  engine::SamplingSettings& sampling = model.sampling;
  for (const auto& [key, setting] :
       {std::pair{"temp", &sampling.temperature}, std::pair{"top_p", &sampling.top_p},
        std::pair{"min_p", &sampling.min_p}, std::pair{"penalty_repeat", &sampling.repetition_penalty}}) {
    HEARTH_ASSIGN(const double value, metadata.number(fmt::format("general.sampling.{}", key), *setting));
    *setting = static_cast<float>(value);
  }
  HEARTH_ASSIGN(sampling.top_k, metadata.whole("general.sampling.top_k", 0));
  sampling.stated = {.temperature = metadata.contains("general.sampling.temp"),
                     .top_k = metadata.contains("general.sampling.top_k"),
                     .top_p = metadata.contains("general.sampling.top_p"),
                     .min_p = metadata.contains("general.sampling.min_p"),
                     .repetition_penalty = metadata.contains("general.sampling.penalty_repeat")};
  for (const char* end : {"eos", "eot", "eom"}) {
    if (const std::string key = fmt::format("tokenizer.ggml.{}_token_id", end); metadata.contains(key)) {
      HEARTH_ASSIGN(const std::uint32_t token, metadata.whole(key));
      add_stop_token(model.stop_tokens, static_cast<Token>(token));
    }
  }
  return {};
}

Result<ModelFiles> read_gguf(const std::filesystem::path& file) {
  using engine::gguf::in_file;
  HEARTH_ASSIGN(const engine::gguf::Header header, engine::gguf::read_header(file));
  const engine::gguf::Metadata& metadata = header.metadata;
  ModelFiles model{.template_place = file.filename().string()};
  HEARTH_ASSIGN(model.tokenizer, engine::Tokenizer::from_gguf(metadata, file));
  HEARTH_ASSIGN(const std::string usual, in_file(file, metadata.text("tokenizer.chat_template", "")));
  HEARTH_ASSIGN(const std::string for_tools, in_file(file, metadata.text("tokenizer.chat_template.tool_use", "")));
  model.chat_template = either_template(usual, for_tools);
  for (const auto& [name, key] :
       {std::pair("bos", "bos"), std::pair("eos", "eos"), std::pair("pad", "padding"), std::pair("unk", "unknown")}) {
    if (const auto token = metadata.whole(fmt::format("tokenizer.ggml.{}_token_id", key)); token.ok()) {
      model.special_tokens.emplace_back(fmt::format("{}_token", name),
                                        model.tokenizer->bytes(static_cast<Token>(*token)));
    }
  }
  HEARTH_TRY(in_file(file, read_gguf_defaults(metadata, model)));
  return model;
}

}  // namespace

Result<ModelFiles> read_model_files(const std::filesystem::path& path) {
  if (engine::gguf::is_model_file(path)) {
    return read_gguf(path);
  }
  ModelFiles model;
  HEARTH_ASSIGN(model.tokenizer, engine::Tokenizer::load(path / "tokenizer.json"));
  HEARTH_ASSIGN(const auto config, read_optional_json(path / "tokenizer_config.json"));
  HEARTH_ASSIGN(const auto older_list, read_optional_json(path / "special_tokens_map.json"));
  HEARTH_TRY(read_template(path, config, model));
  for (const char* name :
       {"bos_token", "eos_token", "pad_token", "unk_token", "sep_token", "cls_token", "mask_token"}) {
    if (const json::Field token = config[name].or_else(older_list[name]); token.present()) {
      model.special_tokens.emplace_back(name, token.is_object() ? token["content"].text() : token.text());
    }
  }
  HEARTH_TRY(read_generation_config(path / "generation_config.json", model));
  return model;
}

}  // namespace hearth::session
