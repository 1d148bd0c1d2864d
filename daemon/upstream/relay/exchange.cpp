#include "base/text.h"
#include "daemon/api/dispatch.h"
#include "daemon/api/errors.h"
#include "daemon/api/fields.h"
#include "daemon/upstream/event_reader.h"
#include "daemon/upstream/relay/passing.h"
#include "daemon/upstream/relay/relay.h"

namespace hearth::relay {
namespace {

using session::Outcome;
using session::Stability;
using upstream::Fleet;

// Compatible servers answer 500 when a chat template refuses a message.
bool may_object_to_hearth(const Fleet::Opened& opened) {
  const int status = opened.transfer->status();
  return status == 400 || status == 413 || status == 422 || (status == 500 && !opened.link->address().is_vendor);
}

// One request's way to a provider and back.
class Exchange {
 public:
  Exchange(api::Call call, Relay& relay, const HostedApi& api, Fleet& fleet)
      : call_(std::move(call)), api_(api), relay_(relay), fleet_(fleet), watcher_(api.watch()) {}

  // Returns false if the front stage has answered.
  Result<bool> prepare() {
    HEARTH_ASSIGN(const json::Document document, read());
    const json::Field body = document.root();
    HEARTH_ASSIGN(session::Origin origin, api::read_origin(call_, body, api_.name()));
    if (api::FrontStage* const stage = call_.host.front_stage; stage != nullptr && document.status().ok()) {
      verdict_ = stage->meet(call_, body, relay_, reading_.conversation, origin,
                             [&] { return api_.make_responder(call_, body); });
    }
    if (verdict_.has_answered) {
      return false;
    }
    plan(document, std::move(origin), true);
    HEARTH_TRY(turn_->admit());
    turn_->running->on_cancel([this] { cancellation_.cancel(); });
    return true;
  }

  // Gives what a turn would send in the place of this request to count tokens, if that differs.
  Result<std::optional<upstream::Outgoing>> repaired_count() {
    HEARTH_ASSIGN(const json::Document document, read());
    HEARTH_ASSIGN(session::Origin origin, api::read_origin(call_, document.root(), api_.name()));
    plan(document, std::move(origin), false);
    return is_rewritten_ ? std::optional(outgoing(written_.reply_settings)) : std::nullopt;
  }

  void run() {
    relay_.warm_keeper().drop(routing_.session);
    const Result<Fleet::Opened> opened = open();
    if (!opened.ok()) {
      end(opened.error());
      return;
    }
    reply_.upstream = opened->link->address().name;
    if (const int status = opened->transfer->status(); status != 200) {
      record(fail(ErrorCode::network, "the upstream {} answered {}", reply_.upstream, status));
      call_.responder->send(pass_refusal(call_, api_.vendor(), *opened));
      return;
    }
    headers_ = pass_headers(call_, *opened->transfer);
    headers_.emplace_back("hearth-session", turn_->plan().session);
    headers_.emplace_back("hearth-cache", name_of(turn_->result.row.response_cache));
    const bool is_stream = opened->transfer->header("content-type").starts_with("text/event-stream");
    const Result<std::string> ending = is_stream ? pass_stream(*opened) : read_whole(*opened);
    if (!ending.ok()) {
      fleet_.note_failure(opened->server, ending.error());
    } else if (relay_.warm_keeper().is_on()) {
      keep_warm(relay_.warm_keeper(), *opened->link);
    }
    end(ending);
  }

 private:
  Result<json::Document> read() {
    HEARTH_ASSIGN(const json::Document as_sent, call_.body());
    name_the_providers_response(as_sent.root());
    HEARTH_ASSIGN(json::Document document, call_.body());
    call_.parsed_body.reset();
    HEARTH_ASSIGN(reading_, read_request(api_, document, call_.host.history.clients()));
    HEARTH_TRY(check_owner(reading_.facts.continues));
    reading_.facts.model = printable(shorten(document["model"].text(), 200));
    return document;
  }

  [[nodiscard]] Repairer::Terms terms_for(const json::Field& body, const session::Origin& origin) const {
    const std::string& model = reading_.facts.model;
    Repairer::Terms terms{.refused = relay_.refused(subject_),
                          .repairs_signed_thinking = relay_.repairs_signed_thinking()};
    terms.refused.system_updates = terms.refused.system_updates || !api_.takes_system_updates(model);
    terms.cache = api_.cache_terms(body, reading_, keeps_long() && !terms.refused.hints);
    terms.cache.model = model;
    terms.cache.root = cache_root_of(reading_.facts.settings, origin);
    terms.cache.now = call_.host.clock.now();
    if (const session::Prices& prices = call_.host.policy.prices.of(model); prices.input > 0 && prices.cache_read > 0) {
      terms.cache.read_price = prices.cache_read / prices.input;
    }
    return terms;
  }

  [[nodiscard]] bool keeps_long() const { return call_.host.policy.retention > std::chrono::minutes(5); }

  // A breakpoint makes a write, which costs more than plain input. So one is added only for a read that is likely.
  [[nodiscard]] CacheHints choose_hints(const session::RetentionRequest& role, Duration lifetime) {
    const session::Conversation& conversation = turn_->request.conversation;
    const Hash head = chain(chain(hash_text(subject_), conversation.instructions), conversation.tools.identity());
    const bool abandons = relay_.note_turn(chain(hash_text(subject_), conversation.tools.identity()), turn_->goes_on());
    const bool is_agent = !conversation.tools.empty() && !reading_.forces_a_call && !abandons;
    // Both of these settings ask for a session to be kept through its pauses.
    const bool is_kept = keeps_long() || (relay_.warm_keeper().is_on() && is_worth_warming_);
    const bool marks_prompt = is_kept || (!role.session_ends && turn_->expects_next_turn_within(lifetime, is_agent));
    const bool is_head_shared = relay_.note_head(head, lifetime);
    return {.marks_head = marks_prompt || is_head_shared, .marks_prompt = marks_prompt, .keep_long = keeps_long()};
  }

  void plan(const json::Document& document, session::Origin origin, bool is_turn) {
    const json::Field body = document.root();
    const session::RetentionRequest role = api::read_session_role(call_.request, call_.host.history.clients());
    const std::string model = reading_.facts.model;
    subject_ = fmt::format("{} on {}", model, api_.name());
    const Repairer::Terms terms = terms_for(body, origin);
    // What hearth cannot read, it can still pass on: the provider is the judge of it.
    const bool is_understood = document.status().ok();
    repairer_.emplace(api_, terms, reading_);
    routing_ = {
        .tenant = call_.tenant, .must_stay = !reading_.facts.continues.empty(), .session_ends = role.session_ends};
    const bool is_agent_or_chat = !reading_.conversation.tools.empty() || !reading_.facts.echo_digests.empty();
    is_worth_warming_ = is_agent_or_chat && !role.subagent && !role.session_ends;
    turn_ = relay_.begin_turn({std::move(origin), std::move(reading_.conversation)}, std::move(reading_.facts));
    turn_->plan_for(*repairer_, is_understood && reading_.is_repairable ? turn_->stability() : Stability::exact,
                    relay_.info().context_tokens);

    routing_.session = turn_->plan().session;
    routing_.home = turn_->home();
    routing_.prefix =
        upstream::prefix_keys(chain(cache_namespace_of(turn_->request.origin), model), turn_->plan().prompt);
    if (!is_understood) {
      return;
    }
    const bool may_hint = is_turn && call_.host.policy.retention > Duration::zero() && !terms.refused.hints;
    Drafted drafted = make_draft(reading_, *turn_);
    written_ = api_.write(body, std::move(drafted.draft),
                          may_hint ? choose_hints(role, terms.cache.shortest_life) : CacheHints());
    features_ = drafted.features;
    features_.hints = written_.adds_hints || written_.hides_usage;
    is_rewritten_ = drafted.is_repaired || (features_.hints && !terms.refused.hints);
  }

  // Tenants share the provider's account, in which one could go on from another's conversation.
  Status check_owner(const std::string& stored_reply) const {
    if (stored_reply.empty()) {
      return {};
    }
    HEARTH_ASSIGN(const bool is_foreign, call_.host.ledger.is_upstream_id_of_others(call_.tenant, stored_reply));
    if (is_foreign) {
      return fail(ErrorCode::not_found, "there is no stored response \"{}\"", printable(shorten(stored_reply, 80)));
    }
    return {};
  }

  // A reply that hearth gave by itself has an id of hearth's, which stands for the provider's.
  void name_the_providers_response(const json::Field& body) {
    const json::Field previous = body["previous_response_id"];
    const std::string id = previous.is_string() ? api::request_id_of(previous.text()) : "";
    const auto row = id.empty() ? Error() : call_.host.ledger.request(call_.tenant, id);
    if (row.ok() && row->id == id && !row->upstream_id.empty()) {
      replace_member(call_, body, "previous_response_id", row->upstream_id);
    }
  }

  [[nodiscard]] upstream::Outgoing outgoing(const json::Object& reply_settings) const {
    upstream::Outgoing request = pass_request(call_, relay_, api_.vendor(), written_.betas);
    request.body = json::Object(written_.body).extend(reply_settings).str();
    return request;
  }

  // A request that hearth has changed and the provider refuses is sent again as the client wrote it.
  Result<Fleet::Opened> open() {
    if (is_rewritten_) {
      auto opened =
          fleet_.open(routing_, cancellation_, [this](std::size_t) { return outgoing(written_.reply_settings); });
      if (opened.ok() && opened->transfer->status() == 200) {
        relay_.note_accepted(subject_, features_);
      }
      if (!opened.ok() || !may_object_to_hearth(*opened)) {
        return opened;
      }
      opened->transfer->finish();
      written_.prewarm.reset();
    }
    written_.hides_usage = false;
    auto opened = fleet_.open(routing_, cancellation_, [this](std::size_t) {
      upstream::Outgoing request = pass_request(call_, relay_, api_.vendor());
      request.body = call_.request.body;
      return request;
    });
    if (is_rewritten_ && opened.ok() && opened->transfer->status() == 200) {
      relay_.note_refused(subject_, features_);
      // Only now: a branch that the provider never accepted would draw the session's next request away from its cache.
      turn_->plan_for(*repairer_, Stability::exact, relay_.info().context_tokens);
    }
    return opened;
  }

  Result<std::string> read_whole(const Fleet::Opened& opened) {
    HEARTH_ASSIGN(std::string body, opened.transfer->read_all());
    const auto document = json::Document::parse(body);
    if (!document.ok() || !watcher_->read_whole(document->root(), reply_)) {
      return opened.link->broken("answered with something other than a reply");
    }
    reply_.first_byte_seconds = turn_->seconds();
    return body;
  }

  // Passes on all but the last event, which it returns: that one follows the ledger's row.
  Result<std::string> pass_stream(const Fleet::Opened& opened) {
    streams_ = true;
    call_.responder->begin_stream(200, headers_);
    call_.responder->on_silence(call_.keep_alive, [responder = call_.responder, event = watcher_->keep_alive_event()] {
      responder->write(event);
    });
    upstream::EventReader events([&] { return opened.transfer->read(); });
    while (true) {
      HEARTH_TRY(upstream::wait_for_client([this] { return call_.responder->is_backed_up(); }, relay_.timeout(),
                                           cancellation_));
      HEARTH_ASSIGN(std::optional<upstream::Event> event, events.next());
      if (!event || event->data == "[DONE]") {
        opened.transfer->finish();
        if (reply_.outcome == Outcome::failed) {
          return opened.link->broken("ended its reply before it was complete");
        }
        return event ? event->raw : "";
      }
      HEARTH_ASSIGN(const ReplyWatcher::Kind kind, watch(*event, *opened.link));
      if (kind == ReplyWatcher::Kind::last) {
        opened.transfer->finish();
        return event->raw;
      }
      if (kind == ReplyWatcher::Kind::content || !written_.hides_usage) {
        call_.responder->write(std::move(event->raw));
      }
    }
  }

  Result<ReplyWatcher::Kind> watch(upstream::Event& event, const upstream::Link& link) {
    if (event.data.empty()) {
      return ReplyWatcher::Kind::content;
    }
    const auto document = json::Document::parse(event.data);
    if (!document.ok() || !document->root().is_object()) {
      return link.broken("sent an event that is not a JSON object");
    }
    reply_.first_byte_seconds = reply_.first_byte_seconds.value_or(turn_->seconds());
    event.raw = link.without_key(std::move(event.raw));
    return watcher_->read_event(document->root(), reply_);
  }

  void keep_warm(WarmKeeper& keeper, upstream::Link& link) const {
    const session::LedgerRow& row = turn_->result.row;
    if (is_worth_warming_ && written_.prewarm && reply_.usage && reply_.outcome != Outcome::failed) {
      keeper.keep(row.session, {.api = &api_,
                                .link = &link,
                                .request = outgoing(*written_.prewarm),
                                .tenant = row.tenant,
                                .model = row.model,
                                .renewed_at = row.started_at,
                                .lifetime = written_.lifetime,
                                .costs = warmth_costs(*reply_.usage, call_.host.policy.prices.of(row.model))});
    }
  }

  void record(const Status& status) {
    if (!status.ok()) {
      reply_.outcome = status.error().code == ErrorCode::cancelled ? Outcome::cancelled : Outcome::failed;
    }
    // The reply is paid for, and the client has the history, so a passing fault such as a full disk does not cost it.
    static_cast<void>(turn_->record(reply_, written_.lifetime));
    if (verdict_.after_turn && reply_.message.calls.empty()) {
      verdict_.after_turn({.row = turn_->result.row, .parts = {{.text = reply_.message.text()}}});
    }
    turn_->end(status);
  }

  // `ending` is the whole body, or a stream's last event.
  void end(Result<std::string> ending) {
    record(ending.ok() ? Status() : ending.error());
    // A database that was found damaged or gone during this turn refuses it, as it will all later ones.
    if (const std::optional<Error> fault = call_.host.state_health.known_faults().database; fault && ending.ok()) {
      ending = *fault;
    }
    if (!ending.ok()) {
      ending = call_.host.running.for_the_client(ending.error());
    }
    http::Responder& responder = *call_.responder;
    if (streams_) {
      responder.write(ending.ok() ? *ending : watcher_->error_event(ending.error(), call_.id));
      responder.end_stream();
    } else if (ending.ok()) {
      responder.send({.headers = headers_, .body = *ending});
    } else {
      responder.send(api::error_response(api_.vendor(), ending.error(), call_.id));
    }
  }

  api::Call call_;
  const HostedApi& api_;
  Relay& relay_;
  Fleet& fleet_;
  std::unique_ptr<ReplyWatcher> watcher_;
  std::string subject_;
  Reading reading_;
  std::optional<Repairer> repairer_;
  api::FrontStage::Verdict verdict_;
  std::unique_ptr<session::HostedTurn> turn_;
  upstream::RoutingHints routing_;
  Written written_;
  Features features_;
  bool is_rewritten_ = false;
  bool is_worth_warming_ = false;
  upstream::Cancellation cancellation_;

  session::ProviderReply reply_;
  http::Headers headers_;
  bool streams_ = false;
};

}  // namespace

std::optional<upstream::Outgoing> repair_count(const api::Call& call, Relay& relay, const HostedApi& api,
                                               upstream::Fleet& fleet) {
  return Exchange(call, relay, api, fleet).repaired_count().value_or(std::nullopt);
}

Status start_exchange(const api::Call& call, Relay& relay, const HostedApi& api) {
  HEARTH_ASSIGN(Fleet* const fleet, relay.fleet_for(call, api.vendor()));
  const auto exchange = std::make_shared<Exchange>(call, relay, api, *fleet);
  HEARTH_ASSIGN(const bool needs_provider, exchange->prepare());
  if (!needs_provider) {
    return {};
  }
  cancel_on_disconnect(call);
  relay.run([exchange] { exchange->run(); });
  return {};
}

}  // namespace hearth::relay
