#include "daemon/upstream/tokens/image_prompt.h"

#include <algorithm>

#include "base/utf8.h"
#include "session/images/base64.h"

namespace hearth::upstream {
namespace {

constexpr std::string_view zero_width_space = "\u200b";
// Some builds drop all that follows a NUL, so the model reads the symbol for one.
constexpr std::string_view symbol_for_nul = "\u2400";

json::Text in_base64(const engine::PromptImage& image) {
  // Base64 needs no escapes, so its megabytes are spared the search for them.
  return json::Text::raw('"' + session::to_base64(*image.bytes) + '"');
}

}  // namespace

ImagePromptWriter::ImagePromptWriter(const engine::Tokenizer& tokenizer) : tokenizer_(tokenizer) {
  for (Token token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    const std::string_view spelling = tokenizer.bytes(token);
    if (spelling.empty() || tokenizer.find_added_token(spelling) != token) {
      continue;
    }
    Tokens as_text;
    tokenizer.encode_text(spelling, as_text);
    if (as_text != Tokens{token}) {
      markup_.insert(token);
      spellings_.insert(spelling);
      lengths_.insert(spelling.size());
      first_bytes_.set(static_cast<unsigned char>(spelling.front()));
    }
  }
}

bool ImagePromptWriter::begins_with_markup(std::string_view text) const {
  return first_bytes_.test(static_cast<unsigned char>(text.front())) &&
         std::ranges::any_of(lengths_, [&](std::size_t length) { return spellings_.contains(text.substr(0, length)); });
}

void ImagePromptWriter::append_as_text(std::string_view text, std::string_view media_marker,
                                       std::string& prompt) const {
  while (!text.empty()) {
    const auto size =
        static_cast<std::size_t>(std::find_if_not(text.begin() + 1, text.end(), continues_character) - text.begin());
    prompt += text.front() == '\0' ? symbol_for_nul : text.substr(0, size);
    if (begins_with_markup(text) || (!media_marker.empty() && text.starts_with(media_marker))) {
      prompt += zero_width_space;
    }
    text.remove_prefix(size);
  }
}

json::Text ImagePromptWriter::write(const Completion& step, const ServerFacts& facts) const {
  TokenSpan rest = step.prompt;
  // The server would add a second beginning-of-sequence token.
  rest = rest.subspan(static_cast<std::size_t>(std::ranges::mismatch(rest, facts.added_to_text).in1 - rest.begin()));
  std::string prompt;
  while (!rest.empty()) {
    const auto is_no_text = [this](Token token) { return engine::is_image_token(token) || markup_.contains(token); };
    std::size_t taken = static_cast<std::size_t>(std::ranges::find_if(rest, is_no_text) - rest.begin());
    if (taken > 0) {
      append_as_text(tokenizer_.decode(rest.first(taken)), facts.media_marker, prompt);
    } else if (engine::is_image_token(rest.front())) {
      prompt += facts.media_marker;
      taken = std::min<std::size_t>(engine::image_run_tokens, rest.size());
    } else {
      prompt += tokenizer_.bytes(rest.front());
      taken = 1;
    }
    rest = rest.subspan(taken);
  }
  return json::Object().set("prompt_string", prompt).set("multimodal_data", json::Array::of(step.images, in_base64));
}

}  // namespace hearth::upstream
