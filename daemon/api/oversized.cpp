#include "daemon/api/oversized.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/json/skimmer.h"
#include "base/text.h"
#include "daemon/api/host.h"
#include "daemon/api/unread_fields.h"
#include "session/format/token_gauge.h"

namespace hearth::api {
namespace {

// Where a route's body has the text of its prompt.
struct PromptPlaces {
  std::string_view route;
  std::array<std::string_view, 3> fields;
  // A tool's result is an object of this type, and has its text under this key.
  std::string_view result_type;
  std::string_view result_key;
};

// The routes that count tokens are not here, since they answer for a prompt of any length.
constexpr auto prompt_places = std::to_array<PromptPlaces>({
    {"/v1/chat/completions", {"messages"}},
    {"/v1/messages", {"system", "messages"}, "tool_result", "content"},
    {"/v1/responses", {"instructions", "input"}, "function_call_output", "output"},
    {"/v1/completions", {"prompt"}},
    {"/completion", {"prompt"}},
    {"/infill", {"input_prefix", "input_extra", "prompt"}},
    {"/hearth/v1/sessions/{id}/turns", {"messages"}},
    {"/hearth/v1/sessions/{id}/warm", {"messages"}},
    {"/hearth/v1/sessions/{id}/messages", {"messages"}},
});

// Collects the text of a body's instructions, user messages and tool results, with its escapes as they are.
class PromptSkimmer {
 public:
  PromptSkimmer(std::string_view body, const PromptPlaces& places) : json_(body), places_(places) {
    std::vector<std::string_view> seen;
    json_.members([&](std::string_view key) {
      const bool has_prompt = !key.empty() && std::ranges::count(places.fields, key) > 0;
      // Of two members with one name only the later counts, and a key with an escape may be such a twin.
      if (contains(key, "\\") || (has_prompt && std::ranges::count(seen, key) > 0)) {
        json_.give_up();
      }
      if (has_prompt) {
        seen.push_back(key);
        const std::size_t objects = read_value();
        messages = key == "messages" || key == "input" ? objects : messages;
      } else {
        keep_setting(key, json_.skip());
      }
    });
  }

  [[nodiscard]] bool ok() const { return json_.ok(); }

  std::vector<std::string_view> texts;
  std::size_t reply_bytes = 0;  // Formats leave parts of a reply out, so its text is not sure to be in the prompt.
  std::size_t messages = 0;
  json::Object settings;  // These members choose the model, or add to the error.

 private:
  void keep_setting(std::string_view key, std::string_view value) {
    if (key == "model" || std::ranges::count(shortening_fields, key) > 0) {
      settings.set(key, json::Text::raw(std::string(value)));
    }
  }

  // Gives the number of objects, if the value is a list.
  std::size_t read_value() {
    std::size_t objects = 0;
    const char first = json_.peek();
    if (first == '[') {
      json_.items([&] {
        objects += json_.peek() == '{' ? 1 : 0;
        read_value();
      });
    } else if (first == '{') {
      read_object();
    } else if (const std::string_view text = json_.raw_string(); !text.empty()) {
      texts.push_back(text);
    }
    return objects;
  }

  [[nodiscard]] std::string_view key_of_text(std::string_view type, std::string_view role) const {
    if (!role.empty()) {
      return type.empty() || type == "message" ? "content" : "";
    }
    if (type.empty() || type == "text" || type == "input_text") {
      return "text";
    }
    return type == places_.result_type ? places_.result_key : "";
  }

  // An object's type and role may come after its text, which is then taken back.
  void read_object() {
    const std::size_t texts_before = texts.size();
    std::string_view type;
    std::string_view role;
    std::string_view text_key;
    bool is_sure = true;
    json_.members([&](std::string_view key) {
      if (key == "content" || key == "text" || key == "output") {
        is_sure = is_sure && text_key.empty();
        text_key = key;
        read_value();
      } else if (key == "type" || key == "role") {
        (key == "type" ? type : role) = json_.raw_string();
      } else {
        is_sure = is_sure && key != "clear_at" && key != "refusal" && !contains(key, "\\");
        json_.skip();
      }
    });
    const bool is_reply = role == "assistant";
    if (!is_sure || is_reply || contains(role, "\\") || text_key != key_of_text(type, role)) {
      for (const std::string_view text : std::span(texts).subspan(texts_before)) {
        reply_bytes += is_reply ? text.size() : 0;
      }
      texts.resize(texts_before);
    }
  }

  json::Skimmer json_;
  const PromptPlaces& places_;
};

// Gives null unless the model is loaded and takes tokens.
session::ModelRef model_to_gauge_for(const Call& call, std::string name) {
  if (!call.subject.empty() && (!call.host.models.find(name) || call.route.ends_with("/messages"))) {
    const Result<session::SessionRecord> record = call.host.ledger.session(call.tenant, call.subject);
    if (!record) {
      return nullptr;
    }
    name = record->model;
  }
  session::ModelRef model = call.host.models.peek(name);
  return model && !model->chat().is_hosted() ? model : nullptr;
}

Status gauge_texts(const PromptSkimmer& prompt, const session::Model& model) {
  session::TokenGauge gauge(*model.chat().tokenizer, model.info().context_tokens);
  std::uint64_t unread_raw_bytes = prompt.reply_bytes;
  // Escapes make the raw JSON longer than its text. The ratio of these two counts scales the part that is left unread.
  std::uint64_t read_raw_bytes = 1;
  std::uint64_t read_bytes = 1;
  for (std::string_view raw : prompt.texts) {
    read_raw_bytes += raw.size();
    while (!raw.empty() && !gauge.has_seen_enough()) {
      const Result<std::string> text = json::take_unescaped(raw, session::TokenGauge::piece_bytes);
      if (!text) {
        return {};
      }
      read_bytes += text->size();
      // Many formats trim a message.
      gauge.add(trim(*text));
    }
    read_raw_bytes -= raw.size();
    unread_raw_bytes += raw.size();
  }
  gauge.add_unread(unread_raw_bytes * read_bytes / read_raw_bytes);
  return gauge.verdict();
}

}  // namespace

Status refuse_if_oversized(const Call& call) {
  const auto* const places = std::ranges::find(prompt_places, call.route, &PromptPlaces::route);
  if (call.request.body.size() <= session::always_counted_bytes || places == prompt_places.end()) {
    return {};
  }
  const PromptSkimmer prompt(call.request.body, *places);
  const Result<json::Document> settings = json::Document::parse(prompt.ok() ? prompt.settings.str() : "");
  const session::ModelRef model = settings ? model_to_gauge_for(call, (*settings)["model"].string()) : nullptr;
  if (!model) {
    return {};
  }
  HEARTH_TRY(session::check_limits(prompt.messages, 0));
  std::size_t text_bytes = prompt.reply_bytes;
  for (const std::string_view text : prompt.texts) {
    text_bytes += text.size();
  }
  const Status fits = text_bytes > session::always_counted_bytes ? gauge_texts(prompt, *model) : Status();
  return fits ? fits : explain_overflow(fits.error(), settings->root());
}

}  // namespace hearth::api
