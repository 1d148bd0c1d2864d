#include <algorithm>

#include "engine/api/embedder.h"
#include "engine/cpu/kernels/select.h"
#include "engine/encoder/layers.h"
#include "engine/encoder/word_pieces.h"

namespace hearth::engine {
namespace {

using bert::Floats;
using bert::Linear;
using bert::Norm;

Result<json::Document> read_json_file(const std::filesystem::path& file) {
  HEARTH_ASSIGN(const std::string text, read_file(file));
  auto document = json::Document::parse(text);
  return document.ok() ? document : fail(ErrorCode::damaged, "{}: {}", file.string(), document.error().message);
}

std::uint32_t size_in(const json::Document& config, std::string_view name) {
  return static_cast<std::uint32_t>(config[name].required().integer(1, 1 << 20).value_or(1));
}

Status check_plain_bert(const json::Document& config) {
  const auto size = [&](std::string_view name) { return size_in(config, name); };
  if (config["model_type"].text() != "bert" || config["hidden_act"].text("gelu") != "gelu" ||
      config["position_embedding_type"].text("absolute") != "absolute" || size("hidden_size") % cpu::tile != 0 ||
      size("intermediate_size") % cpu::tile != 0 || size("hidden_size") % size("num_attention_heads") != 0) {
    return fail(ErrorCode::unsupported, "it is not a plain BERT model; serve it elsewhere, and use --embedding-server");
  }
  return {};
}

class Encoder final : public Embedder {
 public:
  Encoder(WordPieces pieces, std::uint32_t most_tokens) : pieces_(std::move(pieces)), most_tokens_(most_tokens) {}

  Status load(const json::Document& config, const Safetensors& file) {
    const auto size = [&](std::string_view name) { return size_in(config, name); };
    width_ = size("hidden_size");
    heads_ = size("num_attention_heads");
    const std::uint32_t inner = size("intermediate_size");
    const std::uint32_t layers = size("num_hidden_layers");
    const auto epsilon = static_cast<float>(config["layer_norm_eps"].number(0, 1).value_or(1e-12));
    HEARTH_TRY(config.status());
    HEARTH_TRY(check_plain_bert(config));
    HEARTH_ASSIGN(words_, file.find("embeddings.word_embeddings.weight", {size("vocab_size"), width_}));
    HEARTH_ASSIGN(positions_,
                  file.find("embeddings.position_embeddings.weight", {size("max_position_embeddings"), width_}));
    HEARTH_ASSIGN(const Tensor types,
                  file.find("embeddings.token_type_embeddings.weight", {size("type_vocab_size"), width_}));
    HEARTH_ASSIGN(first_type_, bert::read_floats(types, 0, 1));
    HEARTH_ASSIGN(input_norm_, Norm::read(file, "embeddings.LayerNorm", width_, epsilon));
    for (std::uint32_t index = 0; index < layers; ++index) {
      const std::string name = fmt::format("encoder.layer.{}.", index);
      Layer& layer = layers_.emplace_back();
      HEARTH_ASSIGN(layer.query, Linear::read(file, name + "attention.self.query", width_, width_));
      HEARTH_ASSIGN(layer.key, Linear::read(file, name + "attention.self.key", width_, width_));
      HEARTH_ASSIGN(layer.value, Linear::read(file, name + "attention.self.value", width_, width_));
      HEARTH_ASSIGN(layer.merge, Linear::read(file, name + "attention.output.dense", width_, width_));
      HEARTH_ASSIGN(layer.attention_norm, Norm::read(file, name + "attention.output.LayerNorm", width_, epsilon));
      HEARTH_ASSIGN(layer.up, Linear::read(file, name + "intermediate.dense", inner, width_));
      HEARTH_ASSIGN(layer.down, Linear::read(file, name + "output.dense", width_, inner));
      HEARTH_ASSIGN(layer.output_norm, Norm::read(file, name + "output.LayerNorm", width_, epsilon));
    }
    HEARTH_ASSIGN(const Floats sample, bert::read_floats(words_, 0, std::min(words_.rows, 256U)));
    identity_ = chain(hash_bytes(std::as_bytes(std::span(sample))), fmt::format("bert {} {}", layers, inner));
    return {};
  }

  [[nodiscard]] Hash identity() const override { return identity_; }

  Result<Embedding> embed(std::string_view text) override {
    const std::uint32_t most = std::min(most_tokens_, positions_.rows);
    const Tokens tokens = pieces_.encode(text, most);
    if (tokens.size() > most) {
      return fail(ErrorCode::too_large, "a text of {} tokens or more is too long to embed; the limit is {}",
                  tokens.size(), most);
    }
    HEARTH_ASSIGN(Floats hidden, look_up(tokens));
    for (const Layer& layer : layers_) {
      const Floats heard = bert::attend(layer.query.apply(kernels_, hidden), layer.key.apply(kernels_, hidden),
                                        layer.value.apply(kernels_, hidden), width_, heads_);
      layer.attention_norm.apply(hidden, layer.merge.apply(kernels_, heard));
      Floats inner = layer.up.apply(kernels_, hidden);
      bert::apply_gelu(inner);
      layer.output_norm.apply(hidden, layer.down.apply(kernels_, inner));
    }
    Embedding embedding{Floats(width_), static_cast<std::uint32_t>(tokens.size())};
    for (std::size_t index = 0; index < hidden.size(); ++index) {
      embedding.vector[index % width_] += hidden[index];
    }
    if (!make_unit(embedding.vector)) {
      return fail(ErrorCode::damaged, "the embedding model's weights give no vector");
    }
    return embedding;
  }

 private:
  struct Layer {
    Linear query;
    Linear key;
    Linear value;
    Linear merge;
    Norm attention_norm;
    Linear up;
    Linear down;
    Norm output_norm;
  };

  // The table of words is half of the model, and a text needs a few of its rows. So it stays in the file.
  [[nodiscard]] Result<Floats> look_up(const Tokens& tokens) const {
    Floats hidden;
    for (const Token token : tokens) {
      HEARTH_ASSIGN(const Floats row, bert::read_floats(words_, static_cast<std::uint32_t>(token), 1));
      std::ranges::transform(row, first_type_, std::back_inserter(hidden), std::plus());
    }
    HEARTH_ASSIGN(const Floats places, bert::read_floats(positions_, 0, static_cast<std::uint32_t>(tokens.size())));
    input_norm_.apply(hidden, places);
    return hidden;
  }

  const cpu::Kernels& kernels_ = *cpu::usable_kernels().front();
  WordPieces pieces_;
  std::uint32_t most_tokens_;
  std::uint32_t width_ = 0;
  std::uint32_t heads_ = 0;
  Tensor words_;
  Tensor positions_;
  Floats first_type_;
  Norm input_norm_;
  std::vector<Layer> layers_;
  Hash identity_;
};

}  // namespace

Status check_encoder(const std::filesystem::path& folder) {
  HEARTH_ASSIGN(const json::Document config, read_json_file(folder / "config.json"));
  HEARTH_TRY(check_plain_bert(config));
  HEARTH_ASSIGN(const json::Document tokenizer, read_json_file(folder / "tokenizer.json"));
  HEARTH_TRY(WordPieces::read(tokenizer));
  return {};
}

Result<std::unique_ptr<Embedder>> load_encoder(const std::filesystem::path& folder, std::uint32_t most_tokens) {
  HEARTH_ASSIGN(const json::Document config, read_json_file(folder / "config.json"));
  HEARTH_ASSIGN(const json::Document tokenizer, read_json_file(folder / "tokenizer.json"));
  HEARTH_ASSIGN(WordPieces pieces, WordPieces::read(tokenizer));
  HEARTH_ASSIGN(const Safetensors file, Safetensors::open(folder));
  auto encoder = std::make_unique<Encoder>(std::move(pieces), most_tokens);
  HEARTH_TRY(encoder->load(config, file));
  return std::unique_ptr<Embedder>(std::move(encoder));
}

}  // namespace hearth::engine
