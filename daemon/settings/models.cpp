#include <algorithm>
#include <array>

#include "base/platform.h"
#include "base/spelling.h"
#include "base/text.h"
#include "daemon/settings/sections.h"
#include "daemon/settings/upstreams.h"
#include "daemon/settings/values.h"

namespace hearth::settings {
namespace {

using session::sampling_keys;
using session::SamplingChoices;
using session::SamplingKey;

// A section can set these for its own model. All other settings are about the whole daemon.
constexpr auto own_settings = std::to_array<std::string_view>(
    {"chat_format",  "chat_template", "context",       "device",       "draft_model",      "engine",      "eviction",
     "gpu_math",     "kv_type",       "llama_args",    "llama_server", "signed_thinking",  "speculation", "threads",
     "unload_after", "upstream",      "upstream_auth", "upstream_ca",  "upstream_timeout", "weights"});

bool is_called(const ModelSettings& model, std::string_view name) {
  return !name.empty() && to_lower_ascii(model.name) == to_lower_ascii(name);
}

Status check_name(std::string_view name) {
  constexpr std::size_t longest = 200;
  if (name.empty() || name.size() > longest || printable(name) != name || trim(name) != name) {
    return fail(ErrorCode::invalid, "a model's name needs 1 to {} printable characters, with no space at either end",
                longest);
  }
  return {};
}

Status read_sampling(const SamplingKey& key, std::string_view text, SamplingChoices& sampling) {
  double number = 0;
  const auto [end, error] = platform::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_in_range = number >= key.lowest && number <= key.highest;
  if (error != std::errc() || end != text.data() + text.size() || !is_in_range) {
    return fail(ErrorCode::invalid, "'{}' is not a number from {} to {}", shorten(text, 40), key.lowest, key.highest);
  }
  sampling.*key.member = static_cast<float>(number);
  return {};
}

Error unknown_key(const std::string& key) {
  // Ollama and llama-swap have these names for it.
  if (key == "keep_alive" || key == "keep-alive" || key == "ttl") {
    return fail(ErrorCode::invalid, "a model has no such key; did you mean unload_after?");
  }
  if (find_row(key) != nullptr) {
    return fail(ErrorCode::invalid, "this setting is for all models together, so it goes above the first section");
  }
  std::vector<std::string_view> known{"model", "aliases", "top_k"};
  known.insert(known.end(), own_settings.begin(), own_settings.end());
  std::ranges::transform(sampling_keys, std::back_inserter(known), &SamplingKey::name);
  return fail(ErrorCode::invalid, "a model has no such key; did you mean {}?", nearest_word(key, known));
}

Status apply_to_model(const ConfigEntry& entry, Value value, Settings& own) {
  std::string key = to_lower_ascii(entry.key);
  std::ranges::replace(key, '-', '_');
  if (key == "aliases" || key == "names") {
    return read_lines(value, own.aliases);
  }
  if (entry.is_list && key != "upstream") {
    return fail(ErrorCode::invalid, "it must be a number or text in quotes");
  }
  if (key == "model" || key == "source") {
    return read_model(value, own.source);
  }
  if (key == "top_k") {
    return read_number(value, own.sampling.top_k.emplace());
  }
  if (const auto* const sampling = std::ranges::find(sampling_keys, key, &SamplingKey::name);
      sampling != sampling_keys.end()) {
    return read_sampling(*sampling, value.text, own.sampling);
  }
  if (std::ranges::find(own_settings, key) == own_settings.end()) {
    return unknown_key(key);
  }
  const Row& row = *find_row(key);
  value.choices = row.value_name;
  value.text = value.text.empty() ? row.fallback : value.text;
  return row.apply(value, own);
}

Result<ModelSettings> read_section(const Section& section, const std::filesystem::path& file,
                                   const Environment& environment, const ModelSettings& usual) {
  Settings own{usual};
  own.name = section.name;
  for (const ConfigEntry& entry : section.entries) {
    const Value value{.text = trim(entry.text), .environment = environment, .relative_to = file.parent_path()};
    if (const Status applied = apply_to_model(entry, value, own); !applied) {
      return entry_error(file, entry, applied.error());
    }
  }
  return ModelSettings(own);
}

Status check_section(const ModelSettings& model, std::span<const ModelSettings> earlier) {
  HEARTH_TRY(check_name(model.name));
  if (std::ranges::any_of(earlier, [&](const ModelSettings& other) { return is_called(other, model.name); })) {
    return fail(ErrorCode::invalid, "two models are called {}", model.name);
  }
  const auto is_set = [&](const SamplingKey& key) { return (model.sampling.*key.member).has_value(); };
  if (model.is_hosted() && (model.sampling.top_k || std::ranges::any_of(sampling_keys, is_set))) {
    return fail(ErrorCode::invalid, "a hosted API gets the client's own sampling settings, so {} can have none",
                model.name);
  }
  return {};
}

Error lacks_source(const ModelSettings& model, const std::filesystem::path& file) {
  return fail(ErrorCode::invalid, "{}: the model {} needs model = \"SOURCE\" or an upstream", file.string(),
              model.name);
}

// Under --engine auto, whether llama-server runs the model is known only once its files are here.
Status check_draft_model(const ModelSettings& model) {
  std::string_view obstacle;
  if (!model.upstreams.empty()) {
    obstacle = "an upstream drafts by its own settings; give the draft model to that server";
  } else if (model.engine == EngineChoice::llama) {
    obstacle = llama_drafts_by_itself;
  } else if (model.local.speculation == engine::Speculation::off) {
    obstacle = "--speculation is off; leave one of the two out";
  }
  if (model.draft_source.empty() || obstacle.empty()) {
    return {};
  }
  return fail(ErrorCode::invalid, "--draft-model is set{}, but {}", model.name.empty() ? "" : " for " + model.name,
              obstacle);
}

// --upstream serves the first --model. A hosted API has no use for the source in NAME=SOURCE, so it is then a model of
// its own, as it is beside sections. That model has no name, and can be reached only by being the default.
void place_upstreams(std::vector<Upstream> upstreams, const ModelSettings& usual, bool first_has_section,
                     std::vector<ModelSettings>& listed) {
  if (upstreams.empty()) {
    return;
  }
  if (listed.empty() || first_has_section || (!upstreams.front().takes_tokens() && !listed.front().name.empty())) {
    listed.insert(listed.begin(), usual);
  }
  listed.front().upstreams = std::move(upstreams);
}

}  // namespace

Status read_model_list(const Value& value, std::vector<ModelSettings>& models) {
  for (const std::string_view line : split(value.text, '\n')) {
    Value source = value;
    source.text = trim(line);
    if (source.text.empty()) {
      continue;
    }
    ModelSettings& model = models.emplace_back();
    // A path may hold an equals sign too.
    std::error_code ignored;
    const bool is_path = contains("./~", source.text.substr(0, 1)) || exists(value.relative_to / source.text, ignored);
    if (const std::size_t equals = source.text.find('='); equals != std::string_view::npos && !is_path) {
      model.name = trim(source.text.substr(0, equals));
      source.text = trim(source.text.substr(equals + 1));
      HEARTH_TRY(check_name(model.name));
      if (source.text.empty()) {
        return fail(ErrorCode::invalid, "{}= needs a hub name, a folder or a GGUF file after it", model.name);
      }
    }
    HEARTH_TRY(read_model(source, model.source));
  }
  return {};
}

Status settle_models(const std::vector<Section>& sections, const std::filesystem::path& file,
                     const Environment& environment, Settings& settings) {
  std::vector<Upstream> upstreams = std::exchange(settings.upstreams, {});
  // A draft model suits one vocabulary, so the other models do not inherit it.
  const std::string draft_source = std::exchange(settings.draft_source, "");
  const ModelSettings& usual = settings;
  std::vector<ModelSettings> unlisted;
  for (const Section& section : sections) {
    HEARTH_ASSIGN(ModelSettings model, read_section(section, file, environment, usual));
    if (const Status sound = check_section(model, unlisted); !sound) {
      return fail(ErrorCode::invalid, "{}:{}: {}", file.string(), section.line, sound.error().message);
    }
    unlisted.push_back(std::move(model));
  }
  // `--model NAME` brings the section of that name to the front, and `--model NAME=SOURCE` also replaces its source.
  bool first_has_section = false;
  for (ModelSettings& listed : settings.models) {
    const auto section = std::ranges::find_if(unlisted, [&](const ModelSettings& one) {
      return is_called(one, listed.name.empty() ? listed.source : listed.name);
    });
    ModelSettings model = section == unlisted.end() ? usual : *section;
    if (section == unlisted.end() || !listed.name.empty()) {
      model.name = listed.name;
      model.source = listed.source;
    }
    if (model.source.empty() && model.upstreams.empty()) {
      return lacks_source(model, file);
    }
    if (section != unlisted.end()) {
      first_has_section = first_has_section || &listed == &settings.models.front();
      unlisted.erase(section);
    }
    listed = std::move(model);
  }
  place_upstreams(std::move(upstreams), usual, first_has_section, settings.models);
  for (ModelSettings& model : unlisted) {
    if (model.source.empty() && model.upstreams.empty()) {
      return lacks_source(model, file);
    }
    settings.models.push_back(std::move(model));
  }
  if (settings.models.empty()) {
    settings.models.push_back(usual);
  }
  if (settings.models.front().draft_source.empty()) {
    settings.models.front().draft_source = draft_source;
  }
  for (const ModelSettings& model : settings.models) {
    HEARTH_TRY(check_draft_model(model));
    HEARTH_TRY(check_logins_are_safe(model));
  }
  return give_usual_keys(environment, settings.models);
}

}  // namespace hearth::settings
