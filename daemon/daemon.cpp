#include "daemon/daemon.h"

#include <algorithm>
#include <cstdlib>
#include <future>

#include "base/log.h"
#include "base/log_file.h"
#include "base/text.h"
#include "base/thread.h"
#include "daemon/api/host.h"
#include "daemon/chat_api/chat.h"
#include "daemon/editor_api/completions.h"
#include "daemon/editor_api/embeddings.h"
#include "daemon/messages_api/messages.h"
#include "daemon/models/sources.h"
#include "daemon/native/native.h"
#include "daemon/plugin/plugin.h"
#include "daemon/response_cache/stage.h"
#include "daemon/response_cache/views.h"
#include "daemon/responses_api/responses.h"
#include "daemon/router.h"
#include "daemon/settings/state_folder.h"
#include "session/managed/janitor.h"

namespace hearth::daemon {
namespace {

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
        router_(Access(settings, std::move(key)), settings.keep_alive, [this] { begin_stopping(); }),
        server_(http::Server::create(router_)) {}

  Status run(const LoadingHooks& hooks) {
    HEARTH_ASSIGN(response_options_, api::response_cache::options_from(settings_));
    HEARTH_ASSIGN(port_, server_->listen_tcp(settings_.listen, settings_.port));
    HEARTH_TRY(server_->listen_unix(socket_path(settings_.state_dir)));
    server_->on_termination([this] { begin_stopping(); });
    Thread loader([&] { start(hooks); });
    server_->run();
    if (loading_) {
      // A download cannot be interrupted from here. It resumes next time, and nothing else has been written.
      std::_Exit(0);
    }
    loader.join();
    lifecycle_.wait_until_idle();
    stop();
    const bool is_embedding_over = !embeddings_ || embeddings_->shut_down();
    if ((models_ && !models_->shut_down()) || !is_embedding_over) {
      // The other models have written their KV, and only a download or a load is left.
      std::_Exit(0);
    }
    return outcome_;
  }

 private:
  // The default model and the remote ones are loaded before the daemon is ready. A failure ends it only if no other
  // model is left to serve.
  Status load_first_models(const LoadingHooks& hooks) {
    ModelSources& sources = sources_.emplace(*pipeline_, settings_, hooks);
    HEARTH_ASSIGN(std::vector<session::ModelSpec> specs, sources.configured());
    session::ModelPool& models = models_.emplace(specs, sources.most_loaded, system_clock());
    std::vector<std::future<void>> tries;
    for (const session::ModelSpec& spec : specs) {
      if (&spec == &specs.front() || spec.card.kind != session::ModelKind::local) {
        const auto tried = std::make_shared<std::promise<void>>();
        models.acquire(spec.card.name, "", [tried](const auto& /*model*/) { tried->set_value(); });
        // A token server that is slow to answer need not hold up the default model.
        if (&spec == &specs.front() || spec.card.kind == session::ModelKind::hosted) {
          tries.push_back(tried->get_future());
        }
      }
    }
    std::ranges::for_each(tries, &std::future<void>::wait);
    const std::string failure = models.statuses().front().failure;
    return failure.empty() || specs.size() > 1 ? Status() : Error{ErrorCode::unavailable, failure};
  }

  [[nodiscard]] api::Routes all_routes() {
    // A provider gets the requests for embeddings, unless they name the model here.
    api::Routes routes{embeddings_->route(true)};
    const auto describe_model = [this](const std::string& name, const std::string& source) {
      return sources_->local(name, source);
    };
    for (const api::Routes& group : {relay::routes(sources_->relays),
                                     api::chat::routes(),
                                     api::messages::routes(),
                                     api::responses::routes(),
                                     api::editor::completion_routes(),
                                     {embeddings_->route(false)},
                                     api::native::status_routes(),
                                     api::native::model_routes(describe_model),
                                     api::native::ledger_routes(),
                                     api::native::live_routes(),
                                     api::native::metrics_routes(),
                                     api::response_cache::routes(responses_.get()),
                                     api::plugin::session_routes(),
                                     api::plugin::turn_routes()}) {
      routes.insert(routes.end(), group.begin(), group.end());
    }
    return routes;
  }

  void start(const LoadingHooks& hooks) {
    session::Pipeline& pipeline = pipeline_.emplace(*store_, system_clock(), settings_.policy);
    const Status loaded = load_first_models(hooks);
    if (loaded.ok() && settings_.response_cache.mode != settings::ResponseCacheMode::off) {
      open_response_cache(hooks);
    }
    const std::scoped_lock lock(mutex_);
    loading_ = false;
    if (!loaded.ok()) {
      outcome_ = loaded;
      server_->stop();
      return;
    }
    sessions_.emplace(pipeline, caches_.emplace(*models_, sources_->disk), [this](std::span<const std::string> ids) {
      return session::ResponseCache::erase_sessions(responses_.get(), responses_path(settings_.state_dir), ids);
    });
    host_.emplace(api::Host{.clock = pipeline.clock,
                            .started_at = pipeline.started_at,
                            .policy = pipeline.policy,
                            .history = pipeline.history,
                            .ledger = store_->ledger,
                            .stored_responses = store_->responses,
                            .running = pipeline.running,
                            .completions = pipeline.completions,
                            .sessions = *sessions_,
                            .managed_turns = managed_turns_.emplace(pipeline, *sessions_),
                            .idle_worker = idle_worker_.emplace(pipeline, *models_),
                            .janitor = janitor_.emplace(pipeline.history, *sessions_, settings_.keep_text),
                            .state_health = state_health_.emplace(*store_, responses_ ? &responses_->store() : nullptr),
                            .models = *models_,
                            .caches = *caches_,
                            .refusals = router_.refusals(),
                            .front_stage = &stage_.emplace(pipeline, responses_.get(), settings_.response_cache.tag),
                            .url = local_url(settings_.listen, port_)});
    embeddings_.emplace(settings_.response_cache.embedding_model,
                        [this, hooks] { return load_embedder(settings_, hooks, EmbeddingUse::route); });
    router_.open(*host_, all_routes());
    announce();
  }

  void open_response_cache(const LoadingHooks& hooks) {
    if (settings_.response_cache.mode == settings::ResponseCacheMode::semantic) {
      if (auto embedder = load_embedder(settings_, hooks); embedder.ok()) {
        response_options_.embedder = *std::move(embedder);
      } else {
        log::warning("the response cache gives only exact hits: {}", embedder.error().message);
      }
    }
    auto opened =
        session::ResponseCache::open(responses_path(settings_.state_dir), std::move(response_options_), system_clock());
    if (opened.ok()) {
      responses_ = *std::move(opened);
    } else {
      log::warning("the response cache is off: {}", opened.error().message);
    }
  }

  void announce() {
    if (const std::vector<session::ModelStatus> models = models_->statuses(); models.size() > 1) {
      log::info("{} models; a request that names none of them gets {}", models.size(), models.front().card.name);
    }
    if (!is_loopback(settings_.listen)) {
      log::warning("other machines can connect to {}, and nothing that they send is encrypted", settings_.listen);
    }
    log::info("serving on {} and {}", host_->url, socket_path(settings_.state_dir).string());
    if (settings_.api_key.empty()) {
      log::info("TCP clients need the key in {}", folder_.key_path().string());
    }
  }

  void begin_stopping() {
    lifecycle_.post([this] { stop(); });
  }

  // Running turns are cancelled, recorded and told so before their connections close.
  void stop() {
    const std::scoped_lock lock(mutex_);
    router_.close();
    if (host_) {
      pipeline_->shut_down();
    }
    router_.wait_until_idle();
    if (janitor_) {
      janitor_->stop();
    }
    idle_worker_.reset();
    if (host_) {
      std::ranges::for_each(sources_->relays, [](const auto& named) { named.second->stop(); });
    }
    server_->stop();
  }

  const settings::Settings& settings_;
  StateFolder folder_;
  std::unique_ptr<session::Store> store_;
  session::ResponseCacheOptions response_options_;
  std::unique_ptr<session::ResponseCache> responses_;
  std::optional<session::Pipeline> pipeline_;
  std::optional<ModelSources> sources_;
  std::optional<session::ModelPool> models_;
  std::optional<session::SessionCaches> caches_;
  std::optional<session::ManagedSessions> sessions_;
  std::optional<session::ManagedTurns> managed_turns_;
  std::optional<api::response_cache::Stage> stage_;
  std::optional<session::Janitor> janitor_;
  std::optional<session::StateHealth> state_health_;
  std::optional<session::IdleWorker> idle_worker_;
  std::optional<api::Host> host_;
  Router router_;
  std::optional<api::editor::Embeddings> embeddings_;
  std::unique_ptr<http::Server> server_;
  std::uint16_t port_ = 0;
  std::mutex mutex_;  // It keeps starting and stopping apart.
  std::atomic<bool> loading_ = true;
  Status outcome_;
  TaskQueue lifecycle_{1};
};

}  // namespace

Status serve(const settings::Settings& settings, const LoadingHooks& hooks) {
  HEARTH_ASSIGN(StateFolder folder, StateFolder::claim(settings.state_dir));
  if (const Status logging = log::write_to_file(log_path(settings.state_dir)); !logging.ok()) {
    log::warning("`hearth logs` will show nothing: {}", logging.error().message);
  }
  HEARTH_ASSIGN(std::string key, settings.api_key.empty() ? folder.key() : settings.api_key);
  HEARTH_ASSIGN(auto store, session::Store::open(database_path(settings.state_dir)));
  return Daemon(settings, std::move(folder), std::move(store), std::move(key)).run(hooks);
}

}  // namespace hearth::daemon
