#include "session/managed/sessions.h"

#include <algorithm>
#include <thread>

#include "base/stopwatch.h"
#include "base/text.h"
#include "session/format/token_gauge.h"
#include "session/history/branch_builder.h"
#include "session/history/plan.h"
#include "session/turn/fit_images.h"
#include "tools/search/search.h"

namespace hearth::session {
namespace {

constexpr std::string_view search_tool_name = "search_tools";

// The model finds deferred tools through a tool of hearth's, which it has for as long as there are any.
void offer_search(tools::ToolSet& tools) {
  const tools::ToolRef present = tools.find(search_tool_name);
  const bool needed = std::ranges::any_of(tools.all(), [](const tools::ToolRef& tool) { return tool->deferred; });
  if (needed && !present) {
    tools.add(tools::make_search_tool(std::string(search_tool_name), tools::ToolKind::bm25_search));
  } else if (!needed && present && present->runs_on_server()) {
    tools.remove(search_tool_name);
  }
}

// Entries belong to one session, so that erasing one never touches another. The KV is shared all the same.
EntryRef copy_branch(const Entry& tip, const std::string& session, const ClientTable& clients) {
  EntryRef copy;
  for (const Entry* entry : tip.branch()) {
    EntryRecord record = *static_cast<const EntryRecord*>(entry);
    record.id = chain(hash_text(session), entry->id);
    record.parent = copy ? copy->id : Hash();
    record.session = session;
    copy = std::make_shared<const Entry>(std::move(record), copy, clients);
  }
  return copy;
}

}  // namespace

Result<std::shared_ptr<ManagedSessions::Claim>> ManagedSessions::claim(std::string_view tenant, std::string_view id) {
  HEARTH_ASSIGN(const SessionRecord record, pipeline_.store.ledger.session(tenant, id));
  auto claim = std::make_shared<Claim>();
  HEARTH_ASSIGN(claim->release, pipeline_.running.claim(record.id));
  HEARTH_ASSIGN(claim->session, load_snapshot(pipeline_.history, tenant, record.id));
  return claim;
}

Status ManagedSessions::move_tip(Model* model, SessionRecord record, const EntryRef& tip, std::uint32_t paid_tokens,
                                 const ImageFiles& new_images) {
  record.tip = tip->id;
  record.context_tokens = tip->end();
  record.used_at = pipeline_.clock.now();
  HEARTH_TRY(pipeline_.history.save({.session = record, .image_files = new_images}, tip, paid_tokens));
  if (model != nullptr) {
    model->renew_pin(pipeline_.history, record, *tip);
  }
  return {};
}

Status ManagedSessions::replace_conversation(Model& model, Snapshot& session, Conversation conversation) {
  normalise(conversation, pipeline_.history.clients());
  HEARTH_TRY(
      fit_images(conversation, model.info().sees_images, session.record.tenant, pipeline_.store.images).verdict(false));
  const Plan plan = make_plan(pipeline_.history, model.chat(),
                              IndexedConversation(session.record.tenant, conversation, pipeline_.history.clients()),
                              {.identity = {.session = session.record.id},
                               .stability = session.record.stability,
                               .cached_prefix = [](TokenSpan /*tokens*/) { return 0U; }});
  HEARTH_TRY(plan.refusal ? Status(*plan.refusal)
                          : move_tip(&model, session.record, plan.tip, 0, conversation.image_files));
  session.tip = plan.tip;
  session.conversation = std::move(conversation);
  return {};
}

Result<std::string> ManagedSessions::create(Model& model, const Origin& origin, Conversation conversation,
                                            std::string title) {
  offer_search(conversation.tools);
  Snapshot session{.record = {.id = new_session_id(),
                              .tenant = origin.tenant,
                              .title = std::move(title),
                              .client = origin.client,
                              .created_at = pipeline_.clock.now(),
                              .model = model.chat().name,
                              .cache_namespace = cache_namespace_of(origin),
                              .cache_root = cache_root_of(model.info().identity, origin),
                              .stability = origin.stability.value_or(pipeline_.policy.stability)}};
  // A session that is refused for an image must leave nothing behind.
  HEARTH_TRY(fit_images(conversation, model.info().sees_images, origin.tenant, pipeline_.store.images).verdict(false));
  HEARTH_TRY(pipeline_.store.settings.set_tools(origin.tenant, session.record.id, conversation.tools));
  HEARTH_TRY(replace_conversation(model, session, std::move(conversation)));
  return session.record.id;
}

Result<EntryRef> ManagedSessions::find_place(const Snapshot& session, const Place& place) const {
  if (place.message_count) {
    EntryRef found;
    std::size_t count = 0;
    for (const Entry* entry : session.tip->branch()) {
      count += entry->is_message() ? 1 : 0;
      found = !found && count == *place.message_count ? entry->shared_from_this() : found;
    }
    if (!found) {
      return fail(ErrorCode::invalid, "the session has only {} messages", count);
    }
    return found;
  }
  if (place.name.empty()) {
    return session.tip;
  }
  Hash id;
  if (const auto named = session.settings.breakpoints.find(place.name); named != session.settings.breakpoints.end()) {
    id = named->second;
  } else if (const auto row = pipeline_.store.ledger.request(session.record.tenant, place.name);
             row.ok() && row->session == session.record.id) {
    id = row->reply_entry;
  }
  if (EntryRef entry = pipeline_.history.find(id)) {
    return entry;
  }
  return fail(ErrorCode::not_found, "session {} has no breakpoint or request \"{}\"", session.record.id,
              printable(shorten(place.name, 80)));
}

Result<std::string> ManagedSessions::fork(std::string_view tenant, std::string_view id, const Place& at) {
  HEARTH_ASSIGN(const Snapshot session, load_snapshot(pipeline_.history, tenant, id));
  HEARTH_ASSIGN(const EntryRef place, find_place(session, at));
  SessionRecord record = session.record;
  record.id = new_session_id();
  record.hint.clear();
  record.created_at = pipeline_.clock.now();
  HEARTH_TRY(pipeline_.store.settings.set_tools(tenant, record.id, session.conversation.tools));
  if (session.settings.instructions) {
    HEARTH_TRY(pipeline_.store.settings.set_instructions(tenant, record.id, *session.settings.instructions));
  }
  HEARTH_TRY(
      move_tip(nullptr, record, copy_branch(*place, record.id, pipeline_.history.clients()), place->paid_tokens()));
  return record.id;
}

Status ManagedSessions::rewind(Model& model, std::string_view tenant, std::string_view id, const Place& to) {
  HEARTH_ASSIGN(const auto held, claim(tenant, id));
  HEARTH_ASSIGN(const EntryRef place, find_place(held->session, to));
  return move_tip(&model, held->session.record, place, 0);
}

Status ManagedSessions::change_instructions(std::string_view tenant, std::string_view id,
                                            std::string_view instructions) {
  HEARTH_ASSIGN(const auto held, claim(tenant, id));
  return pipeline_.store.settings.set_instructions(tenant, held->session.record.id, instructions);
}

// The messages go right after the tip, with no plan. So news of tools or instructions waits for the next turn, and can
// never come between a call and a result that is yet to be appended.
Status ManagedSessions::append(Model& model, std::string_view tenant, std::string_view id, Conversation addition) {
  HEARTH_ASSIGN(const auto held, claim(tenant, id));
  Snapshot& session = held->session;
  HEARTH_TRY(check_opening(session, addition));
  HEARTH_TRY(
      fit_images(addition, model.info().sees_images, session.record.tenant, pipeline_.store.images).verdict(false));
  Conversation whole = in_session(session, {.conversation = std::move(addition)}).conversation;
  HEARTH_TRY(check_limits(whole.messages.size(), 0));
  const ChatModel chat = model.chat().that_rendered(session.tip->render_id).for_request({}, *session.tip->instructions);
  if (chat.render_id != session.tip->render_id) {
    return replace_conversation(model, session, std::move(whole));
  }
  const IndexedConversation indexed(session.record.tenant, whole, pipeline_.history.clients());
  BranchBuilder branch(pipeline_.history, chat,
                       {.session = session.record.id,
                        .first_request_keys = session.tip->first_request_keys,
                        .context_tokens = model.info().context_tokens},
                       session.tip);
  for (std::size_t index = session.conversation.messages.size(); index < whole.messages.size(); ++index) {
    branch.add_message(indexed, index);
  }
  if (const std::optional<Error>& refusal = branch.refusal()) {
    return *refusal;
  }
  HEARTH_TRY(check_prompt_fits(branch.tip()->end() + 1, model.info().context_tokens));
  return move_tip(&model, session.record, branch.tip(), 0, whole.image_files);
}

Status ManagedSessions::change_tools(std::string_view tenant, std::string_view id, const tools::ToolSet& added,
                                     const std::vector<std::string>& removed) {
  HEARTH_ASSIGN(const auto held, claim(tenant, id));
  tools::ToolSet& tools = held->session.conversation.tools;
  for (const std::string& name : removed) {
    tools.remove(name);
  }
  for (const tools::ToolRef& tool : added.all()) {
    tools.add(tool);
  }
  offer_search(tools);
  HEARTH_TRY(check_limits(0, tools.all().size()));
  return pipeline_.store.settings.set_tools(tenant, held->session.record.id, tools);
}

Status ManagedSessions::erase_claimed(std::span<const std::string> ids) {
  for (const std::string& id : ids) {
    pipeline_.running.wait_for_cancelled_work(id);
  }
  HEARTH_TRY(pipeline_.history.erase(ids));
  for (const std::string& id : ids) {
    caches_.erase(id);
  }
  return erase_elsewhere_(ids);
}

Status ManagedSessions::erase(std::string_view tenant, std::string_view id) {
  HEARTH_ASSIGN(const SessionRecord record, pipeline_.store.ledger.session(tenant, id));
  HEARTH_ASSIGN(const auto held, pipeline_.running.claim(record.id));
  Status erased = erase_claimed(std::span(&record.id, 1));
  HEARTH_TRY(pipeline_.store.empty_log());
  return erased;
}

Status ManagedSessions::prune_batch(std::span<const SessionRecord> unused, std::vector<std::string>& erased) {
  std::vector<std::shared_ptr<void>> claims;
  std::vector<std::string> ids;
  for (const SessionRecord& session : unused) {
    // It may have been taken up again since it was listed.
    const auto is_as_listed = [&] {
      const auto now = pipeline_.store.ledger.session(session.tenant, session.id);
      return now.ok() && now->used_at == session.used_at && !caches_.may_hold_promise(session.id);
    };
    if (!is_as_listed()) {
      continue;
    }
    if (auto held = pipeline_.running.claim(session.id); held.ok() && is_as_listed()) {
      claims.push_back(*std::move(held));
      ids.push_back(session.id);
    }
  }
  HEARTH_TRY(ids.empty() ? Status() : erase_claimed(ids));
  erased.insert(erased.end(), ids.begin(), ids.end());
  return {};
}

Result<std::vector<std::string>> ManagedSessions::prune(const PruneRequest& request, const std::stop_token& stop) {
  HEARTH_ASSIGN(std::vector<SessionRecord> unused,
                pipeline_.store.ledger.sessions_unused_since(pipeline_.clock.now() - request.age));
  std::erase_if(unused, [&](const SessionRecord& one) { return one.tenant != request.tenant.value_or(one.tenant); });
  std::vector<std::string> erased;
  if (request.dry_run) {
    for (const SessionRecord& session : unused) {
      if (!caches_.may_hold_promise(session.id)) {
        erased.push_back(session.id);
      }
    }
    return erased;
  }
  Status status;
  std::optional<std::uint64_t> arrivals = pipeline_.running.arrivals_if_quiet();
  for (std::span rest(unused); !rest.empty() && status.ok();) {
    // Large batches write the least. But while turns arrive, small ones with pauses between them keep the waits short.
    const std::optional<std::uint64_t> before = std::exchange(arrivals, pipeline_.running.arrivals_if_quiet());
    const bool is_busy = !arrivals || arrivals != before;
    const std::size_t count = is_busy ? (size_of_batch(rest) + 7) / 8 : size_of_batch(rest);
    const Stopwatch batch(system_clock());
    status = stop.stop_requested()
                 ? fail(ErrorCode::cancelled, "hearth is stopping, and has erased {} sessions so far", erased.size())
                 : prune_batch(rest.first(count), erased);
    rest = rest.subspan(count);
    std::this_thread::sleep_for(is_busy ? batch.elapsed() : Duration::zero());
  }
  HEARTH_TRY(unused.empty() ? Status() : pipeline_.store.empty_log());
  HEARTH_TRY(status);
  return erased;
}

Status ManagedSessions::set_promise(Model& model, const Snapshot& session, const std::string& name, Duration ttl) {
  if (ttl != Duration::zero()) {
    return model.promise(session.record, *session.tip, name, ttl);
  }
  caches_.release(session.record.id, name);
  return {};
}

Status ManagedSessions::set_breakpoint(Model& model, std::string_view tenant, std::string_view id,
                                       const std::string& name, Duration ttl) {
  HEARTH_ASSIGN(const auto held, claim(tenant, id));
  const Snapshot& session = held->session;
  const auto store = [&](const std::optional<Hash>& entry) {
    return pipeline_.store.settings.set_breakpoint(session.record.id, name, entry);
  };
  HEARTH_TRY(store(ttl == Duration() ? std::nullopt : std::optional(session.tip->id)));
  Status promised = set_promise(model, session, std::string(breakpoint_lease_prefix) + name, ttl);
  if (const auto before = session.settings.breakpoints.find(name); !promised.ok()) {
    HEARTH_TRY(store(before == session.settings.breakpoints.end() ? std::nullopt : std::optional(before->second)));
  }
  return promised;
}

// The stored setting is the truth, and every turn renews the promise from it. So it is written first, and is taken back
// if the promise is refused, which itself changes nothing. A breakpoint is set in the same order.
Status ManagedSessions::pin(Model& model, std::string_view tenant, std::string_view id, Duration retention) {
  HEARTH_ASSIGN(const Snapshot session, load_snapshot(pipeline_.history, tenant, id));
  SettingsTable& settings = pipeline_.store.settings;
  HEARTH_TRY(settings.set_pin(session.record.id, retention == Duration() ? std::nullopt : std::optional(retention)));
  Status promised = set_promise(model, session, std::string(pin_lease_name), retention);
  if (!promised.ok()) {
    HEARTH_TRY(settings.set_pin(session.record.id, session.settings.pin));
  }
  return promised;
}

Status ManagedSessions::remove_breakpoint(std::string_view tenant, std::string_view id, const std::string& name) {
  HEARTH_ASSIGN(const auto held, claim(tenant, id));
  const Snapshot& session = held->session;
  if (!session.settings.breakpoints.contains(name)) {
    return fail(ErrorCode::not_found, "session {} has no breakpoint \"{}\"", session.record.id,
                printable(shorten(name, 80)));
  }
  HEARTH_TRY(pipeline_.store.settings.set_breakpoint(session.record.id, name, std::nullopt));
  caches_.release(session.record.id, std::string(breakpoint_lease_prefix) + name);
  return {};
}

Status ManagedSessions::cancel(std::string_view tenant, std::string_view id, bool keeps_reply,
                               std::function<void(Cancellation)> done) {
  HEARTH_ASSIGN(const SessionRecord before, pipeline_.store.ledger.session(tenant, id));
  pipeline_.running.stop(before.id, keeps_reply, [this, before, keeps_reply, done = std::move(done)](bool was_running) {
    const auto after = pipeline_.store.ledger.session(before.tenant, before.id);
    done({.was_running = was_running,
          .reply_is_kept = keeps_reply && was_running && after.ok() && after->tip != before.tip});
  });
  return {};
}

}  // namespace hearth::session
