#pragma once

#include <atomic>

#include "base/task_queue.h"
#include "daemon/access.h"
#include "daemon/api/call.h"
#include "daemon/api/refusals.h"
#include "daemon/http/server.h"

namespace hearth::daemon {

// Checks each request's key on the loop, and hands it to its route on a worker.
class Router final : public http::Handler {
 public:
  // `stop` is called on the loop when the daemon's owner asks it to stop.
  Router(Access access, Duration keep_alive, std::function<void()> stop)
      : access_(std::move(access)), keep_alive_(keep_alive), stop_(std::move(stop)) {}

  // Before `open` and after `close`, requests are told to wait. The first route that fits a request gets it.
  void open(const api::Host& host, api::Routes routes);
  void close() { host_ = nullptr; }
  void wait_until_idle();
  [[nodiscard]] api::Refusals& refusals() { return refusals_; }

  std::optional<http::Response> admit(const http::Request& head) override;
  void handle(http::Request request, std::shared_ptr<http::Responder> responder) override;
  http::Response refuse(const http::Request& head, const Error& error) override;

 private:
  [[nodiscard]] http::Response count_refusal(const http::Request& head, const Error& error);
  void dispatch(const api::Host& host, http::Request request, std::shared_ptr<http::Responder> responder);
  void post(const std::vector<const api::Route*>& fitting, const std::shared_ptr<api::Call>& call);

  Access access_;
  Duration keep_alive_;
  std::function<void()> stop_;
  api::Refusals refusals_;
  api::Routes routes_;
  std::atomic<const api::Host*> host_ = nullptr;
  // Large bodies are read one at a time, so that they neither hold up small ones nor multiply in memory. The other
  // workers may hand a call on to this one, which must therefore outlive them.
  TaskQueue large_worker_{1};
  TaskQueue workers_{2};
  TaskQueue quick_worker_{1};
};

}  // namespace hearth::daemon
