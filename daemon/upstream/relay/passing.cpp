#include "daemon/upstream/relay/passing.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "daemon/api/errors.h"
#include "daemon/upstream/relay/items.h"
#include "daemon/upstream/relay/relay.h"

namespace hearth::relay {
namespace {

constexpr auto never_passed =
    std::to_array<std::string_view>({"accept-encoding", "alt-svc", "api-key", "authorization", "cache-control",
                                     "connection", "cookie", "date", "expect", "host", "keep-alive", "location",
                                     "origin", "referer", "server", "set-cookie", "strict-transport-security", "te",
                                     "trailer", "transfer-encoding", "upgrade", "x-api-key", "x-content-type-options",
                                     // hearth sets these itself.
                                     "x-dynamo-session-final", "x-dynamo-session-id", "x-llm-d-inference-fairness-id",
                                     "x-session-id", "x-session-token", "x-smg-routing-key"});
constexpr auto never_passed_prefixes =
    std::to_array<std::string_view>({"access-control-", "content-", "hearth-", "proxy-"});

bool passes(std::string_view name) {
  return std::ranges::find(never_passed, name) == never_passed.end() &&
         std::ranges::none_of(never_passed_prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

}  // namespace

http::Headers login_headers(const api::Call& call) {
  http::Headers login;
  for (const auto& [name, value] : call.request.headers) {
    if ((name == "authorization" || name == "x-api-key") && !value.empty() && !contains(value, call.key)) {
      login.emplace_back(name, value);
    }
  }
  return login;
}

upstream::Outgoing pass_request(const api::Call& call, const Relay& relay, api::Vendor vendor,
                                std::span<const std::string> betas) {
  const http::Request& request = call.request;
  const std::size_t version = vendor == api::Vendor::openai ? std::string_view("/v1").size() : 0;
  upstream::Outgoing outgoing{
      .method = request.method == "HEAD" ? "GET" : request.method,
      .path = request.path.substr(version) + (request.query.empty() ? "" : "?" + request.query)};
  outgoing.has_own_login = relay.passes_login(call);
  outgoing.headers = outgoing.has_own_login ? login_headers(call) : http::Headers();
  std::vector<std::string> all_betas;
  for (const auto& [name, value] : request.headers) {
    if (name == "anthropic-beta") {
      all_betas.push_back(value);
    } else if (passes(name)) {
      outgoing.headers.emplace_back(name, value);
    }
  }
  const std::string theirs = join(all_betas, ",");
  std::ranges::copy_if(betas, std::back_inserter(all_betas),
                       [&](const std::string& beta) { return !contains(theirs, beta); });
  if (!all_betas.empty()) {
    outgoing.headers.emplace_back("anthropic-beta", join(all_betas, ","));
  }
  if (vendor == api::Vendor::anthropic && request.header("anthropic-version").empty()) {
    outgoing.headers.emplace_back("anthropic-version", "2023-06-01");
  }
  return outgoing;
}

void replace_member(api::Call& call, const json::Field& body, std::string_view key, std::string_view value) {
  call.request.body = copy_without(body, {key}).set(key, value).str();
  call.parsed_body.reset();
}

http::Headers pass_headers(const api::Call& call, const upstream::IncomingReply& transfer) {
  const bool is_stream = transfer.header("content-type").starts_with("text/event-stream");
  http::Headers headers = api::reply_headers(call.id, is_stream ? "text/event-stream" : "application/json");
  for (const auto& [name, value] : transfer.headers()) {
    if (name == "request-id" || name == "x-request-id") {
      headers.emplace_back("hearth-upstream-request-id", value);
    } else if (passes(name)) {
      headers.emplace_back(name, value);
    }
  }
  return headers;
}

http::Response pass_refusal(const api::Call& call, api::Vendor vendor, const upstream::Fleet::Opened& opened) {
  upstream::IncomingReply& transfer = *opened.transfer;
  const std::string body = opened.link->without_key(transfer.read_all().value_or(""));
  const auto document = json::Document::parse(body);
  http::Response response{.status = transfer.status(), .body = body};
  if (transfer.status() < 400 || !document.ok() || !(*document)["error"].is_object()) {
    response = api::error_response(vendor, opened.link->refusal(transfer.status(), body), call.id);
  }
  response.headers = pass_headers(call, transfer);
  for (auto& [name, value] : response.headers) {
    value = name == "content-type" ? "application/json" : opened.link->without_key(value);
  }
  return response;
}

}  // namespace hearth::relay
