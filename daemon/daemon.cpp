#include "daemon/daemon.h"

#include <cstdlib>
#include <thread>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/router.h"
#include "daemon/state_folder.h"
#include "daemon/upstream/relay/relay.h"
#include "session/managed/janitor.h"
#include "session/replies/response_cache.h"

namespace hearth::daemon {
namespace {

session::Prices prices_of(const settings::Prices& prices) {
  return {prices.input, prices.cache_read, prices.output, prices.per_hour, prices.cache_write, prices.long_cache_write};
}

session::ServiceOptions service_options(const settings::Settings& settings) {
  session::ServiceOptions options{
      .stability = settings.stability == "exact" ? session::Stability::exact : session::Stability::append,
      .prices = {.usual = prices_of(settings.prices)},
      .retention = settings.cache_retention,
      .most_requests = settings.max_requests == 0 ? UINT32_MAX : settings.max_requests,
      .client_facts = settings.client_facts};
  for (const auto& [model, prices] : settings.model_prices) {
    options.prices.by_model.emplace_back(model, prices_of(prices));
  }
  for (const settings::Tenant& tenant : settings.tenants) {
    options.tenants[tenant.name] = {.priority = tenant.priority, .share = tenant.share};
  }
  return options;
}

Result<session::ResponseCacheOptions> response_cache_options(const settings::Settings& settings) {
  const settings::ResponseCacheSettings& cache = settings.response_cache;
  session::ResponseCacheOptions options{
      .ttl = cache.ttl,
      .most_bytes = cache.size,
      .threshold = static_cast<float>(cache.threshold),
      .price_per_token = cache.embedding_price / 1e6,
      .price_per_second = cache.embedding_server ? 0 : settings.prices.per_hour / 3600};
  for (const std::string& text : cache.exclude) {
    const Result<tools::Pattern> pattern = tools::Pattern::compile(text);
    if (!pattern.ok()) {
      return fail(ErrorCode::invalid, "response-cache-exclude: {}: {}", text, pattern.error().message);
    }
    options.excluded.push_back(*pattern);
  }
  return options;
}

// Where a program on this machine finds the daemon.
std::string local_url(const std::string& address, std::uint16_t port) {
  const std::string host = address == "0.0.0.0" || address == "::" ? "127.0.0.1" : address;
  return fmt::format("http://{}:{}", contains(host, ":") ? "[" + host + "]" : host, port);
}

class Daemon {
 public:
  Daemon(const settings::Settings& settings, StateFolder folder, std::unique_ptr<session::Store> store, std::string key)
      : settings_(settings),
        folder_(std::move(folder)),
        store_(std::move(store)),
        router_(Access(settings, std::move(key)), settings.keep_alive),
        server_(http::Server::create(router_)) {}

  Status run(const ModelLoader& load_model) {
    HEARTH_ASSIGN(response_options_, response_cache_options(settings_));
    HEARTH_ASSIGN(port_, server_->listen_tcp(settings_.listen, settings_.port));
    HEARTH_TRY(server_->listen_unix(socket_path(settings_.state_dir)));
    server_->on_termination([this] { lifecycle_.post([this] { stop(); }); });
    std::thread loader([&] { start(load_model); });
    server_->run();
    if (loading_) {
      // A download cannot be interrupted from here. It resumes next time, and nothing else has been written.
      std::_Exit(0);
    }
    loader.join();
    lifecycle_.wait_until_idle();
    stop();
    return outcome_;
  }

 private:
  void start(const ModelLoader& load_model) {
    Result<LoadedModel> loaded = fail(ErrorCode::internal, "there is not enough memory to load the model");
    try {
      loaded = load_model();
    } catch (const std::bad_alloc&) {
      log::debug("an allocation failed while the model was loading");
    }
    const std::scoped_lock lock(mutex_);
    loading_ = false;
    if (!loaded.ok()) {
      outcome_ = loaded.error();
      server_->stop();
      return;
    }
    backend_ = std::move(loaded->backend);
    service_ = std::make_unique<session::Service>(std::move(loaded->chat), *backend_, *store_, system_clock(),
                                                  service_options(settings_));
    open_response_cache(std::move(loaded->embedder));
    sessions_.emplace(*service_);
    sessions_->on_erasing([this](const std::string& session) {
      return session::ResponseCache::erase_session(responses_.get(), responses_path(settings_.state_dir), session);
    });
    relay_ = dynamic_cast<relay::Relay*>(backend_.get());
    if (relay_ != nullptr) {
      relay_->start(*service_);
    }
    host_.emplace(api::Host{*service_, *sessions_, local_url(settings_.listen, port_), relay_, responses_.get(),
                            settings_.response_cache.tag});
    if (settings_.keep_text > Duration::zero()) {
      janitor_.emplace(*sessions_, settings_.keep_text);
    }
    router_.set_host(&*host_);
    announce();
  }

  void open_response_cache(std::unique_ptr<engine::Embedder> embedder) {
    if (settings_.response_cache.mode == settings::ResponseCacheMode::off) {
      return;
    }
    response_options_.embedder = std::move(embedder);
    auto opened =
        session::ResponseCache::open(responses_path(settings_.state_dir), std::move(response_options_), system_clock());
    if (opened.ok()) {
      responses_ = *std::move(opened);
    } else {
      log::warning("the response cache is off: {}", opened.error().message);
    }
  }

  void announce() const {
    const engine::BackendInfo& info = backend_->info();
    for (const settings::Upstream& upstream : settings_.upstreams) {
      log::info("in front of {}, {} a key", upstream.name, upstream.key.empty() ? "without" : "with");
    }
    if (!info.remote) {
      log::info("{}: {} weights on the {} ({}, {} threads), a context of {} tokens, room to cache {}",
                service_->model().name, info.weight_type, info.gpu ? info.gpu->name : info.device, info.kernels,
                info.threads, format_count(info.context_tokens), format_count(backend_->stats().kv_capacity_tokens));
    }
    if (const kvcache::TierStats disk = backend_->stats().tiers.disk; disk.capacity_tokens > 0) {
      log::info("the disk cache holds {} tokens and has room for {}", format_count(disk.stored_tokens),
                format_count(disk.capacity_tokens));
    }
    if (!is_loopback(settings_.listen)) {
      log::warning("other machines can connect to {}, and nothing that they send is encrypted", settings_.listen);
    }
    log::info("serving on {} and {}", host_->url, socket_path(settings_.state_dir).string());
    if (settings_.api_key.empty()) {
      log::info("TCP clients need the key in {}", folder_.key_path().string());
    }
  }

  // Running turns are cancelled, recorded and told so before their connections close.
  void stop() {
    const std::scoped_lock lock(mutex_);
    router_.set_host(nullptr);
    janitor_.reset();
    if (service_) {
      service_->shut_down();
    }
    router_.wait_until_idle();
    if (relay_ != nullptr) {
      relay_->stop();
    }
    server_->stop();
  }

  const settings::Settings& settings_;
  StateFolder folder_;
  std::unique_ptr<session::Store> store_;
  session::ResponseCacheOptions response_options_;
  std::unique_ptr<session::ResponseCache> responses_;
  std::unique_ptr<engine::Backend> backend_;
  relay::Relay* relay_ = nullptr;  // the backend, if it is one
  std::unique_ptr<session::Service> service_;
  std::optional<session::ManagedSessions> sessions_;
  std::optional<session::Janitor> janitor_;
  std::optional<api::Host> host_;
  Router router_;
  std::unique_ptr<http::Server> server_;
  std::uint16_t port_ = 0;
  std::mutex mutex_;  // between starting and stopping
  std::atomic<bool> loading_ = true;
  Status outcome_;
  TaskQueue lifecycle_{1};
};

}  // namespace

Status serve(const settings::Settings& settings, const ModelLoader& load_model) {
  HEARTH_ASSIGN(StateFolder folder, StateFolder::claim(settings.state_dir));
  HEARTH_ASSIGN(std::string key, settings.api_key.empty() ? folder.key() : settings.api_key);
  HEARTH_ASSIGN(auto store, session::Store::open(database_path(settings.state_dir)));
  return Daemon(settings, std::move(folder), std::move(store), std::move(key)).run(load_model);
}

}  // namespace hearth::daemon
