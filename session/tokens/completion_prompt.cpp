#include "session/tokens/completion_prompt.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "session/format/token_gauge.h"

namespace hearth::session {
namespace {

// The tokens with which a family was trained to fill in the middle. The last two may be empty.
struct InfillMarkers {
  std::string_view prefix;
  std::string_view suffix;
  std::string_view middle;
  std::string_view project;
  std::string_view file;
};

constexpr auto infill_families = std::to_array<InfillMarkers>({
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"},  // Qwen
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>", "<repo_name>", "<file_sep>"},            // StarCoder, Granite
    {"<fim-prefix>", "<fim-suffix>", "<fim-middle>", "", ""},                                 // SantaCoder
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>", "", ""},                           // DeepSeek
    {"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>", "", ""},                        // GLM
});

// A document ends with one of these, where a reply in a chat ends with a marker of its format.
constexpr auto ends_of_text = std::to_array<std::string_view>(
    {"<|endoftext|>", "<|end_of_text|>", "<eos>", "</s>", "<｜end▁of▁sentence｜>", "<|fim_pad|>", "<fim_pad>"});

const InfillMarkers* find_infill_markers(const engine::Tokenizer& tokenizer) {
  const auto* const found = std::ranges::find_if(infill_families, [&](const InfillMarkers& markers) {
    return tokenizer.find_added_token(markers.prefix) && tokenizer.find_added_token(markers.suffix) &&
           tokenizer.find_added_token(markers.middle);
  });
  return found == infill_families.end() ? nullptr : found;
}

// The other files come first, since they change less often than the text at the cursor.
PromptText write_other_files(const Infill& infill, const InfillMarkers* markers, const engine::Tokenizer& tokenizer) {
  const bool marks_files = markers != nullptr && tokenizer.find_added_token(markers->project) &&
                           tokenizer.find_added_token(markers->file) && !infill.other_files.empty();
  PromptText out;
  if (marks_files) {
    out.markup(markers->project).text("project\n");
  }
  const auto open_file = [&](const std::string& name) {
    if (marks_files) {
      out.markup(markers->file).text((name.empty() ? "untitled" : name) + "\n");
    }
  };
  for (const auto& [name, text] : infill.other_files) {
    open_file(name);
    out.text(text).text(marks_files ? "" : "\n\n");
  }
  open_file(infill.file_name);
  return out;
}

Status encode_infill(const Infill& infill, const InfillMarkers* markers, const ChatModel& model,
                     std::uint32_t context_tokens, CompletionPrompt& prompt) {
  const PromptText others = write_other_files(infill, markers, *model.tokenizer);
  PromptText own;
  if (markers != nullptr) {
    own.markup(markers->prefix).text(infill.prefix).markup(markers->suffix).text(infill.suffix);
    own.markup(markers->middle).text(infill.middle);
  } else {
    own.text(infill.prefix + infill.middle);
  }
  if (others.size() + own.size() > always_counted_bytes) {
    HEARTH_TRY(TokenGauge(*model.tokenizer, context_tokens).add(others).add(own).verdict());
  }
  prompt.tokens = model.encode(others);
  std::ranges::copy(model.encode(own), std::back_inserter(prompt.tokens));
  return {};
}

// A line's end may merge with what is typed after it, so these are the positions before that token.
std::vector<std::uint32_t> starts_of_edits(const Tokens& tokens, const InfillMarkers* markers,
                                           const engine::Tokenizer& tokenizer) {
  const auto place_of = [&](std::string_view InfillMarkers::* marker) {
    return markers == nullptr ? tokens.end() : std::ranges::find(tokens, tokenizer.find_added_token(markers->*marker));
  };
  const auto ends_line = [&](Token token) { return contains(tokenizer.bytes(token), "\n"); };
  const auto line = std::find_if(std::reverse_iterator(place_of(&InfillMarkers::suffix)), tokens.rend(), ends_line);
  std::vector<std::uint32_t> positions;
  for (const auto place : {place_of(&InfillMarkers::prefix), line == tokens.rend() ? tokens.end() : line.base() - 1}) {
    if (place != tokens.begin() && place != tokens.end()) {
      positions.push_back(static_cast<std::uint32_t>(place - tokens.begin()));
    }
  }
  return positions;
}

Tokens stop_tokens_for(const ChatModel& model, const InfillMarkers* markers) {
  std::vector<std::string_view> spellings(ends_of_text.begin(), ends_of_text.end());
  if (markers != nullptr) {
    spellings.insert(spellings.end(),
                     {markers->prefix, markers->suffix, markers->middle, markers->project, markers->file});
  }
  Tokens stops = model.stop_tokens;
  for (const std::string_view spelling : spellings) {
    if (const auto token = model.tokenizer->find_added_token(spelling)) {
      add_stop_token(stops, *token);
    }
  }
  return stops;
}

}  // namespace

Result<CompletionPrompt> make_completion_prompt(const ChatModel& model, std::uint32_t context_tokens,
                                                CompletionRequest& request) {
  const engine::Tokenizer& tokenizer = *model.tokenizer;
  const InfillMarkers* const markers = find_infill_markers(tokenizer);
  CompletionPrompt prompt{.stop_tokens = request.reply.ignore_eos ? Tokens() : stop_tokens_for(model, markers)};
  if (const auto* const text = std::get_if<std::string>(&request.prompt)) {
    if (text->size() > always_counted_bytes) {
      HEARTH_TRY(TokenGauge(tokenizer, context_tokens).add(*text).verdict());
    }
    tokenizer.encode_markup(*text, prompt.tokens);
  } else if (const auto* const infill = std::get_if<Infill>(&request.prompt)) {
    HEARTH_TRY(encode_infill(*infill, markers, model, context_tokens, prompt));
    if (markers == nullptr && !trim(infill->suffix).empty()) {
      request.notes.emplace_back("the suffix was left out, because the model has no tokens to fill in the middle");
    }
  }
  if (const auto* const given = std::get_if<Tokens>(&request.prompt)) {
    prompt.tokens = *given;
  } else if (const auto first = tokenizer.first_token();
             first && (prompt.tokens.empty() || prompt.tokens[0] != first)) {
    prompt.tokens.insert(prompt.tokens.begin(), *first);
  }
  prompt.resume_points = starts_of_edits(prompt.tokens, markers, tokenizer);
  return prompt;
}

}  // namespace hearth::session
