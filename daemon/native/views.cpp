#include "daemon/native/views.h"

#include <algorithm>
#include <array>

#include "base/units.h"
#include "daemon/native/native.h"
#include "session/ledger/explanation.h"
#include "session/service.h"

namespace hearth::api::native {
namespace {

using Viewer = Result<json::Object> (*)(const View&);

template <Viewer Show>
Status serve(const Call& call) {
  HEARTH_ASSIGN(const json::Object reply, Show(view_of(call)));
  return call.send(reply);
}

struct ViewRoute {
  Route route;
  Viewer viewer;
};

template <Viewer Show>
constexpr ViewRoute route_to(std::string_view path, bool quick) {
  return {{"GET", path, serve<Show>, quick}, Show};
}

constexpr std::array view_routes{route_to<list_requests>("/hearth/v1/requests", true),
                                 route_to<show_request>("/hearth/v1/requests/{id}", true),
                                 route_to<explain_request>("/hearth/v1/requests/{id}/explanation", false),
                                 route_to<list_sessions>("/hearth/v1/sessions", false),
                                 route_to<show_session>("/hearth/v1/sessions/{id}", false),
                                 route_to<export_session>("/hearth/v1/sessions/{id}/export", false),
                                 route_to<show_report>("/hearth/v1/report", false)};

Status send_prompt(const Call& call) {
  HEARTH_ASSIGN(const auto row, call.service.store().request(call.tenant, request_id_of(call.subject)));
  HEARTH_ASSIGN(std::string text, prompt_text(call.service.history(), call.service.model(), row));
  call.responder->send({.headers = reply_headers(call.id, "text/plain; charset=utf-8"), .body = std::move(text)});
  return {};
}

}  // namespace

Result<std::uint32_t> View::limit(std::uint32_t fallback) const {
  constexpr std::uint64_t most = 10'000;
  const auto given = parse_count(request.query_value("limit").value_or(std::to_string(fallback)));
  if (!given.ok()) {
    return fail(ErrorCode::invalid, "limit: {}", given.error().message);
  }
  return static_cast<std::uint32_t>(std::min(*given, most));
}

View view_of(const Call& call) {
  session::Service& service = call.service;
  const engine::Backend& backend = service.backend();
  const session::Circumstances circumstances{backend.info().context_tokens, service.options().retention,
                                             backend.stats().tiers.disk.capacity_tokens > 0};
  return {service.history(), service.model(), &backend,     service.clock().now(),
          call.request,      call.tenant,     call.subject, circumstances};
}

Routes ledger_routes() {
  Routes routes{{"GET", "/hearth/v1/requests/{id}/prompt", send_prompt}};
  for (const ViewRoute& view : view_routes) {
    routes.push_back(view.route);
  }
  return routes;
}

std::optional<Result<json::Object>> view_without_daemon(session::Store& store, std::string_view tenant,
                                                        std::string_view target) {
  const std::size_t mark = std::min(target.find('?'), target.size());
  const http::Request request{.path = std::string(target.substr(0, mark)),
                              .query = std::string(target.substr(std::min(mark + 1, target.size())))};
  for (const ViewRoute& view : view_routes) {
    if (const auto subject = match_path(view.route.path, request.path)) {
      session::History history(store);
      return view.viewer({history, {}, nullptr, system_clock().now(), request, tenant, *subject});
    }
  }
  return std::nullopt;
}

}  // namespace hearth::api::native
