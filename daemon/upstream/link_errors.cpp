// What an upstream's answers mean when they are not what was asked for.
#include "base/text.h"
#include "daemon/upstream/link.h"

namespace hearth::upstream {
namespace {

std::string message_in(std::string_view body) {
  const auto document = json::Document::parse(body);
  if (document.ok()) {
    const json::Field root = document->root();
    for (const json::Field& field : {root["error"]["message"], root["message"], root["error"], root["detail"]}) {
      if (field.is_string()) {
        return field.string();
      }
    }
  }
  return std::string(trim(body));
}

ErrorCode code_for(int status) {
  switch (status) {
    case 400:
    case 422:
      return ErrorCode::invalid;
    case 413:
      return ErrorCode::too_large;
    case 429:
      return ErrorCode::rate_limited;
    case 503:
    case 529:
      return ErrorCode::overloaded;
    default:
      return ErrorCode::network;
  }
}

}  // namespace

std::string Link::without_key(std::string text) const {
  constexpr std::string_view mask = "[key]";
  const std::string& key = address_.key;
  // A shorter one is a placeholder, and replacing it would only garble the text.
  constexpr std::size_t shortest_secret = 6;
  for (std::size_t at = 0; key.size() >= shortest_secret && (at = text.find(key, at)) != std::string::npos;
       at += mask.size()) {
    text.replace(at, key.size(), mask);
  }
  return text;
}

Error Link::broken(std::string_view problem) const {
  return fail(ErrorCode::network, "the upstream {} {}", address_.name, without_key(std::string(problem)));
}

Error Link::refusal(int status, std::string_view body) const {
  const std::string said = printable(shorten(without_key(message_in(body)), 300));
  const std::string_view hint = status == 401 || status == 403 ? " to the key that hearth has for it" : "";
  return fail(code_for(status), "the upstream {} answered {}{}: {}", address_.name, status, hint, said);
}

Error Link::refusal(IncomingReply& transfer) const {
  return refusal(transfer, transfer.read_all().value_or(""));
}

Error Link::refusal(const IncomingReply& transfer, std::string_view body) const {
  Error error = refusal(transfer.status(), body);
  const Duration wait = transfer.retry_after().value_or(Duration::zero());
  error.retry_after_seconds = static_cast<std::uint32_t>(std::chrono::ceil<std::chrono::seconds>(wait).count());
  return error;
}

Result<json::Document> Link::ask(Outgoing request, const Cancellation& cancellation) {
  const std::string path = request.path;
  HEARTH_ASSIGN(const std::unique_ptr<IncomingReply> transfer, open(std::move(request), cancellation));
  if (transfer->status() != 200) {
    return refusal(*transfer);
  }
  HEARTH_ASSIGN(const std::string body, transfer->read_all());
  auto document = json::Document::parse(body);
  return document.ok() ? document : broken(fmt::format("answered {} with something other than JSON", path));
}

}  // namespace hearth::upstream
