#include "cli/client.h"

#include <curl/curl.h>

#include <memory>

#include "base/text.h"
#include "daemon/http/sockets.h"
#include "daemon/native/views.h"
#include "daemon/settings/state_folder.h"

namespace hearth::cli {
namespace {

struct Receiver {
  const Client::EventHandler* on_event;
  std::string unread;
  bool hung_up = false;

  void pass_on_events() {
    constexpr std::string_view data = "data: ";
    for (std::size_t end = unread.find("\n\n"); end != std::string::npos && !hung_up; end = unread.find("\n\n")) {
      for (const std::string_view line : split(std::string_view(unread).substr(0, end), '\n')) {
        hung_up = hung_up || (line.starts_with(data) && !(*on_event)(line.substr(data.size())));
      }
      unread.erase(0, end + 2);
    }
  }

  static std::size_t receive(const char* bytes, std::size_t /*one*/, std::size_t count, void* self) {
    auto& receiver = *static_cast<Receiver*>(self);
    receiver.unread.append(bytes, count);
    if (receiver.on_event != nullptr) {
      receiver.pass_on_events();
    }
    return receiver.hung_up ? 0 : count;
  }
};

Error error_from(long status, const std::string& body) {
  const auto reply = json::Document::parse(body);
  const std::string message = reply.ok() ? (*reply)["error"]["message"].string() : "";
  return fail(status == 503 ? ErrorCode::overloaded : ErrorCode::invalid, "{}",
              message.empty() ? fmt::format("the daemon answered with status {}", status) : message);
}

}  // namespace

std::string escape_url(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(curl_easy_escape(nullptr, std::string(text).c_str(), 0),
                                                            curl_free);
  return escaped ? escaped.get() : "";
}

Client Client::with_time_limit(Duration limit) const {
  Client limited = *this;
  limited.time_limit_ = limit;
  return limited;
}

// The daemon's loop sends the dashboard's page itself, so even a busy daemon does so at once. `/health` would not do,
// since it may have to check a database first.
Result<std::string> Client::ping() const {
  constexpr Duration usual_limit = std::chrono::seconds(3);
  return with_time_limit(time_limit_ == Duration::zero() ? usual_limit : time_limit_)
      .transfer("GET", "/", nullptr, nullptr);
}

bool Client::finds_daemon() const {
  const Result<std::string> answer = ping();
  return answer.ok() || answer.error().code != ErrorCode::network;
}

// On the socket, a key that the daemon does not know would act for the default tenant.
Status Client::confirm_tenant() const {
  HEARTH_ASSIGN(const std::string body, transfer("GET", "/hearth/v1/status", nullptr, nullptr));
  HEARTH_ASSIGN(const json::Document status, json::Document::parse(body));
  if (status["tenant"].text() != tenant_.name) {
    return fail(ErrorCode::unauthorized,
                "the daemon does not know the tenant {} by this key; it reads its tenants when it starts",
                tenant_.name);
  }
  return {};
}

Result<std::string> Client::exchange(const char* method, const std::string& path, const std::string* body,
                                     const EventHandler* on_event) const {
  // A request may rightly take hours, but a suspended daemon would accept it and never answer.
  if (const Result<std::string> answer = ping(); !answer.ok() && answer.error().code == ErrorCode::timeout) {
    return answer.error();
  }
  if (tenant_.name != settings::default_tenant) {
    HEARTH_TRY(confirm_tenant());
  }
  return transfer(method, path, body, on_event);
}

Result<std::string> Client::transfer(const char* method, const std::string& path, const std::string* body,
                                     const EventHandler* on_event) const {
  const Error absent =
      fail(ErrorCode::network, "no daemon is serving from {}; start one with `hearth serve`", state_dir_.string());
  const auto socket = http::SocketName::of(daemon::socket_path(state_dir_));
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(), curl_easy_cleanup);
  if (!socket.ok() || !curl) {
    return absent;
  }
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "content-type: application/json"), curl_slist_free_all);
  Receiver receiver{on_event};
  curl_easy_setopt(curl.get(), CURLOPT_UNIX_SOCKET_PATH, socket->text().c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");
  curl_easy_setopt(curl.get(), CURLOPT_URL, ("http://localhost" + path).c_str());
  curl_easy_setopt(curl.get(), CURLOPT_CUSTOMREQUEST, method);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT_MS, static_cast<long>(time_limit_ / std::chrono::milliseconds(1)));
  curl_easy_setopt(curl.get(), CURLOPT_USERAGENT, "hearth");
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, &Receiver::receive);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &receiver);
  if (tenant_.name != settings::default_tenant) {
    curl_easy_setopt(curl.get(), CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl.get(), CURLOPT_XOAUTH2_BEARER, tenant_.key.c_str());
  }
  if (body != nullptr) {
    curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl.get(), CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body->size()));
    curl_easy_setopt(curl.get(), CURLOPT_POSTFIELDS, body->c_str());
  }
  const CURLcode code = curl_easy_perform(curl.get());
  if (code == CURLE_COULDNT_CONNECT) {
    return absent;
  }
  if (code == CURLE_OPERATION_TIMEDOUT) {
    return fail(
        ErrorCode::timeout,
        "the daemon of {} does not answer; if it was suspended, as by Ctrl-Z, resume it with `fg` or `kill -CONT`",
        state_dir_.string());
  }
  if (code != CURLE_OK && !receiver.hung_up) {
    return fail(ErrorCode::network, "the connection to the daemon broke: {}", curl_easy_strerror(code));
  }
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  if (status != 200) {
    return error_from(status, receiver.unread);
  }
  return std::move(receiver.unread);
}

Result<json::Document> Client::get(const std::string& path) const {
  const Result<std::string> body = exchange("GET", path, nullptr, nullptr);
  if (!body.ok()) {
    return body.error().code == ErrorCode::network ? get_without_daemon(path, body.error()) : body.error();
  }
  return json::Document::parse(*body);
}

Result<json::Document> Client::get_without_daemon(const std::string& path, const Error& absent) const {
  std::error_code ignored;
  if (!std::filesystem::exists(daemon::database_path(state_dir_), ignored)) {
    return absent;
  }
  HEARTH_ASSIGN(const auto store, session::Store::open(daemon::database_path(state_dir_)));
  session::History history(*store);
  HEARTH_ASSIGN(const json::Object reply,
                api::native::view_without_daemon(history, tenant_.name, path).value_or(absent));
  return json::Document::parse(reply.str());
}

Result<json::Document> Client::send(const char* method, const std::string& path, const std::string& body) const {
  HEARTH_ASSIGN(const std::string reply, exchange(method, path, &body, nullptr));
  return json::Document::parse(reply);
}

Status Client::post_for_events(const std::string& path, const std::string& body, const EventHandler& on_event) const {
  HEARTH_TRY(exchange("POST", path, &body, &on_event));
  return {};
}

}  // namespace hearth::cli
