#include "daemon/router.h"

#include <algorithm>
#include <array>

#include "base/random_id.h"
#include "base/text.h"
#include "daemon/api/errors.h"
#include "daemon/api/host.h"
#include "daemon/api/oversized.h"
#include "daemon/cors.h"
#include "daemon/dashboard/dashboard.h"
#include "daemon/http/compression.h"

namespace hearth::daemon {
namespace {

constexpr std::string_view health_path = "/health";
constexpr std::string_view stop_path = "/hearth/v1/stop";
constexpr std::size_t large_body_bytes = std::size_t{1} << 20U;

bool is_read(const http::Request& request) {
  return request.method == "GET" || request.method == "HEAD";
}

bool has_body(const http::Request& head) {
  const std::string_view length = head.header("content-length");
  return !head.header("transfer-encoding").empty() || (!length.empty() && length != "0");
}

http::Response ok_response(std::string_view status) {
  return {.headers = {{"content-type", "application/json"}}, .body = json::Object().set("status", status).str()};
}

http::Response error_for(const http::Request& head, const Error& error) {
  return api::error_response(api::vendor_of(head), error, random_id("req_"));
}

Error no_route(const http::Request& request) {
  return fail(ErrorCode::not_found, "there is no route {} {}", request.method, printable(shorten(request.path, 200)));
}

// SDKs disagree on who adds /v1 to a base URL, so it often comes twice or not at all, or with a slash too many.
std::string intended_path(const std::string& path, const api::Routes& routes) {
  const auto is_served = [&](const std::string& candidate) {
    return std::ranges::any_of(
        routes, [&](const api::Route& route) { return api::match_path(route.path, candidate).has_value(); });
  };
  std::string bare;
  for (const std::string_view part : split(path, '/')) {
    if (!part.empty() && (part != "v1" || !bare.empty())) {
      bare.append("/").append(part);
    }
  }
  const std::array candidates{path, "/v1" + bare, bare};
  const auto* const found = std::ranges::find_if(candidates, is_served);
  return found == candidates.end() ? path : *found;
}

// On this status Codex goes back to HTTP at once. On any other it tries a WebSocket again and again.
http::Response refuse_websocket(const http::Request& head) {
  http::Response response = error_for(head, fail(ErrorCode::unsupported, "hearth has no WebSocket; use plain HTTP"));
  response.status = 426;
  return response;
}

http::Response health(const http::Request& request, const api::Host& host, const session::StateFaults& faults) {
  const auto has_lost_device = [](const session::ModelRef& model) { return model->stats().device_is_lost; };
  if (std::ranges::any_of(host.models.peek_all(), has_lost_device)) {
    return error_for(request, fail(ErrorCode::overloaded, "the GPU has failed; restart hearth to go on"));
  }
  if (faults.database) {
    return error_for(request, {ErrorCode::overloaded, faults.database->message});
  }
  http::Response response = ok_response("ok");
  // Turns are served without the response cache, so the daemon is still fit for requests.
  if (faults.response_cache) {
    response.body = json::Object().set("status", "ok").set("warning", faults.response_cache->message).str();
  }
  return response;
}

Status run_route(const std::vector<const api::Route*>& fitting, const api::Call& call) {
  HEARTH_TRY(api::refuse_if_oversized(call));
  for (const api::Route* route : fitting) {
    if (!route->applies || route->applies(call)) {
      return route->handler(call);
    }
  }
  return no_route(call.request);
}

}  // namespace

void Router::open(const api::Host& host, api::Routes routes) {
  routes_ = std::move(routes);
  host_ = &host;
}

void Router::wait_until_idle() {
  workers_.wait_until_idle();
  quick_worker_.wait_until_idle();
  large_worker_.wait_until_idle();
}

void Router::post(const std::vector<const api::Route*>& fitting, const std::shared_ptr<api::Call>& call) {
  call->worker = call->request.body.size() > large_body_bytes ? &large_worker_ : call->worker;
  call->worker->post([this, fitting, call] {
    const Status status = api::run_guarded([&]() -> Status {
      const bool is_large = call->worker == &large_worker_;
      const Status expanded = http::expand_body(call->request, is_large ? http::Limits().body_bytes : large_body_bytes);
      // A compressed body shows its size only now.
      if (!is_large && !expanded && expanded.error().code == ErrorCode::too_large) {
        call->worker = &large_worker_;
        post(fitting, call);
        return {};
      }
      return expanded ? run_route(fitting, *call) : expanded;
    });
    if (!status.ok()) {
      call->refuse(status.error());
    }
  });
}

std::optional<http::Response> Router::admit(const http::Request& head) {
  if (const Status site = access_.check_site(head); !site.ok()) {
    return refuse(head, site.error());
  }
  const Result<std::string> tenant = access_.tenant_of(head);
  // Nobody without a key gets to fill the daemon's memory with a body.
  const bool is_public = !has_body(head) && (head.path == health_path || is_preflight(head) ||
                                             (is_read(head) && dashboard::find_file(head.path)));
  return tenant.ok() || is_public ? std::nullopt : std::optional(refuse(head, tenant.error()));
}

http::Response Router::refuse(const http::Request& head, const Error& error) {
  http::Response response = count_refusal(head, error);
  if (const std::string_view origin = access_.admitted_origin(head); !origin.empty()) {
    allow_origin(origin, response.headers);
  }
  return response;
}

http::Response Router::count_refusal(const http::Request& head, const Error& error) {
  const Result<std::string> tenant = access_.tenant_of(head);
  refusals_.note(tenant.value_or(std::string(settings::default_tenant)), head, "", error);
  return error_for(head, error);
}

void Router::handle(http::Request request, std::shared_ptr<http::Responder> responder) {
  if (const std::string_view origin = access_.admitted_origin(request); !origin.empty()) {
    responder = allowing_origin(origin, std::move(responder));
  }
  if (is_preflight(request)) {
    responder->send(answer_preflight(request));
    return;
  }
  if (auto file = is_read(request) ? dashboard::find_file(request.path) : std::nullopt) {
    responder->send(std::move(*file));
    return;
  }
  // This works while the first model loads, too.
  if (request.path == stop_path && request.method == "POST") {
    const Status allowed = api::check_owner(request);
    responder->send(allowed.ok() ? ok_response("stopping") : count_refusal(request, allowed.error()));
    if (allowed.ok()) {
      stop_();
    }
    return;
  }
  const api::Host* host = host_;
  if (host == nullptr) {
    // Programs poll until the daemon is ready, so only a request for work counts as refused.
    const Error early = fail(ErrorCode::overloaded, "hearth is not ready: it is loading its model, or stopping");
    responder->send(is_read(request) ? error_for(request, early) : count_refusal(request, early));
    return;
  }
  if (request.path == health_path) {
    // Checking a database may take seconds, which the loop cannot spare.
    if (host->state_health.needs_check()) {
      quick_worker_.post(
          [host, request, responder] { responder->send(health(request, *host, host->state_health.faults())); });
    } else {
      responder->send(health(request, *host, host->state_health.known_faults()));
    }
    return;
  }
  if (is_read(request) && to_lower_ascii(request.header("upgrade")) == "websocket") {
    responder->send(refuse_websocket(request));
    return;
  }
  request.path = intended_path(request.path, routes_);
  dispatch(*host, std::move(request), std::move(responder));
}

void Router::dispatch(const api::Host& host, http::Request request, std::shared_ptr<http::Responder> responder) {
  std::vector<const api::Route*> fitting;
  std::vector<std::string> methods;
  for (const api::Route& route : routes_) {
    if (!api::match_path(route.path, request.path)) {
      continue;
    }
    if (route.method == (is_read(request) ? "GET" : request.method)) {
      fitting.push_back(&route);
    } else if (std::ranges::find(methods, route.method) == methods.end()) {
      methods.emplace_back(route.method);
    }
  }
  if (!fitting.empty()) {
    const api::Route& first = *fitting.front();
    const std::string tenant = *access_.tenant_of(request);
    const auto call =
        std::make_shared<api::Call>(api::Call{.host = host,
                                              .responder = std::move(responder),
                                              .id = random_id("req_"),
                                              .tenant = tenant,
                                              .subject = std::string(*api::match_path(first.path, request.path)),
                                              .keep_alive = keep_alive_,
                                              .worker = first.quick ? &quick_worker_ : &workers_,
                                              .key = access_.key_of(tenant),
                                              .route = first.path});
    call->request = std::move(request);
    post(fitting, call);
    return;
  }
  Error error = no_route(request);
  if (methods.empty()) {
    error.message += fmt::format("; the base URL is {0}/v1 for OpenAI's clients, and {0} for Anthropic's", host.url);
  }
  http::Response response = count_refusal(request, error);
  if (!methods.empty()) {
    response.status = 405;
    response.headers.emplace_back("allow", join(methods, ", "));
  }
  responder->send(std::move(response));
}

}  // namespace hearth::daemon
