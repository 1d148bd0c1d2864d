#include "engine/model/config.h"

#include "base/text.h"
#include "engine/model/family.h"

namespace hearth::engine {
namespace {

Status refuse_quantization(const ConfigFields& fields) {
  HEARTH_ASSIGN(const ConfigFields quantization, fields.object("quantization_config"));
  if (!quantization.empty()) {
    HEARTH_ASSIGN(const std::string method, quantization.text("quant_method", "unnamed"));
    return fail(ErrorCode::unsupported,
                "config.json: quantization_config ({}) is not supported; use the model's BF16, F16 or F32 weights",
                printable(shorten(method, 60)));
  }
  return {};
}

Result<const Family*> family_of(const ConfigFields& fields) {
  constexpr std::string_view text_only = "_text";
  HEARTH_ASSIGN(std::string model_type, fields.text("model_type"));
  if (model_type.ends_with(text_only)) {
    model_type.resize(model_type.size() - text_only.size());
  }
  return find_family(&Family::model_type, model_type);
}

Status read_common(const ConfigFields& fields, ModelConfig& config) {
  HEARTH_ASSIGN(config.layers, fields.count("num_hidden_layers"));
  HEARTH_ASSIGN(config.width, fields.count("hidden_size"));
  HEARTH_ASSIGN(config.vocabulary_size, fields.count("vocab_size"));
  HEARTH_ASSIGN(config.heads, fields.count("num_attention_heads"));
  HEARTH_ASSIGN(const double epsilon, fields.positive("rms_norm_eps", 1e-6));
  config.norm_epsilon = static_cast<float>(epsilon);
  return {};
}

}  // namespace

Result<ModelConfig> parse_config(std::string_view text) {
  HEARTH_ASSIGN(const nlohmann::json parsed, parse_json_object(text, "config.json"));
  const ConfigFields outer(parsed);
  HEARTH_ASSIGN(const Family* family, family_of(outer));
  HEARTH_TRY(refuse_quantization(outer));
  // A model that also sees or hears describes its text model apart.
  HEARTH_ASSIGN(const ConfigFields inner, outer.object("text_config"));
  const ConfigFields& fields = inner.empty() ? outer : inner;

  ModelConfig config{.architecture = std::string(family->model_type)};
  HEARTH_TRY(read_common(fields, config));
  HEARTH_TRY(family->read_json(fields, config));
  HEARTH_ASSIGN(bool is_tied, fields.flag("tie_word_embeddings", config.output_weights == OutputWeights::embeddings));
  HEARTH_ASSIGN(is_tied, outer.flag("tie_word_embeddings", is_tied));
  config.output_weights = is_tied ? OutputWeights::embeddings : OutputWeights::own;
  HEARTH_TRY(check_config(config));
  return config;
}

}  // namespace hearth::engine
